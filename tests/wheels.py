"""Each wheel in dist/ works on its own Python, in a clean environment. `make test-wheels` builds and runs them."""

import os
import shutil
import subprocess

import pytest
from installs import MOST_BYTES, ROOT, installed_bytes, run

WHEELS = {
    tag: wheel
    for wheel in sorted(ROOT.glob("dist/*manylinux*.whl"))
    if (tag := wheel.name.split("-")[3]) in os.environ.get("WHEELS", tag).split()
}
SOURCE = "__global__ void twice(double* x) { x[threadIdx.x] *= 2; }"
LAUNCH = f"""
import cudakit
x = cudakit.to_device([1.0, 2.0])
cudakit.kernel({SOURCE!r})[1, 2](x)
print(x.to_numpy())
"""


@pytest.fixture(scope="module", params=WHEELS)
def environment(request, tmp_path_factory):
    """A virtual environment that has the wheel, NVRTC and the test runner."""
    folder = tmp_path_factory.mktemp(request.param) / "josé's env"
    run(ROOT / f"build/wheels/{request.param}/bin/python", "-m", "venv", folder)
    packages = [f"{WHEELS[request.param]}[cu13]", "hypothesis", "pytest", "pytest-timeout"]
    run(folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *packages)
    return folder


@pytest.fixture
def python(environment, tmp_path):
    """Runs the environment's Python on the CPU device. Keywords set environment variables."""

    def run_python(*arguments, **variables):
        variables = {
            "CUDAKIT_DEVICE": "cpu",
            "CUDAKIT_CACHE_DIR": tmp_path,
            "PATH": os.environ["PATH"],
        } | variables
        command = [environment / "bin/python", *arguments]
        return subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)

    return run_python


def is_free_threaded(environment):
    return any(environment.glob("lib/python3.*t"))


def test_it_is_small(environment):
    assert installed_bytes(environment) <= MOST_BYTES


def test_with_no_compiler_nvrtc_compiles_a_kernel(python, tmp_path):
    (tmp_path / "twice.cu").write_text(SOURCE)
    done = python("-m", "cudakit", "compile", "twice.cu", "--arch", "sm_90", PATH=tmp_path, CUDAKIT_DEVICE="")
    assert done.returncode == 0, done.stderr
    assert b"_Z5twicePd" in (tmp_path / "twice.cubin").read_bytes()


def test_with_no_compiler_the_cpu_device_says_which_to_install(python, tmp_path):
    assert "apt install g++" in python("-c", LAUNCH, PATH=tmp_path).stderr.splitlines()[-1]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("checked", ["0", "1"], ids=["unchecked", "checked"])
def test_the_cpu_device_works_with_the_users_compiler(python, compiler, checked):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    done = python("-c", LAUNCH, CUDAKIT_CXX=compiler, CUDAKIT_CHECK=checked)
    assert done.stdout == "[2. 4.]\n", done.stderr


@pytest.mark.parametrize("file", ["frameworks/test_eager_use.py", "stress/threads.py"])
def test_what_depends_on_the_interpreter_holds(python, file):
    options = "-p", "no:cacheprovider", "-k", "not torch"
    done = python("-m", "pytest", *options, ROOT / "tests" / file, STRESS_SECONDS="10")
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def test_free_threaded_python_takes_the_gil_back_and_may_not_be_kept_from_it(python, environment):
    if not is_free_threaded(environment):
        pytest.skip("this Python always has the GIL")
    assert python("-c", f"{LAUNCH}import sys; print(sys._is_gil_enabled())").stdout == "[2. 4.]\nTrue\n"
    assert "cudakit needs the GIL" in python("-c", LAUNCH, PYTHON_GIL="0").stderr.splitlines()[-1]
