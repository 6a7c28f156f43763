"""Each way of installing gives a working package outside the checkout. `make test-installs` runs it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MOST_BYTES = 8_000_000


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def built(kind, folder):
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", ROOT)
    return next((folder / "dist").iterdir())


def installed_bytes(environment):
    """The size of the package, without the bytecode that Python may add."""
    (package,) = environment.glob("lib/*/site-packages/cudakit")
    size = sum(path.stat().st_size for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    print(f"{size:,} bytes installed")
    return size


@pytest.mark.parametrize("origin", ["wheel", "sdist", "git"])
def test_the_demo_runs_in_a_clean_environment(origin, tmp_path):
    source = f"git+{ROOT.as_uri()}" if origin == "git" else built(origin, tmp_path)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/python", "-m", "pip", "install", "--no-compile", source)
    assert any(tmp_path.glob("env/lib/*/site-packages/cudakit/py.typed"))
    assert installed_bytes(tmp_path / "env") <= MOST_BYTES
    printed = run(
        tmp_path / "env/bin/cudakit", "demo", cwd=tmp_path, env=os.environ | {"CUDAKIT_DEVICE": "cpu"}
    )
    assert "none of" in printed and (tmp_path / "demo.png").exists()
