"""`cudakit run` is `python`, with the drop-in in it and in every Python that it starts."""

import json
import os
import signal
import subprocess
import sys
import venv

import pytest

WHOSE = "import cuda.pathfinder; print(cuda.pathfinder.__name__)"


def path_with(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_a_script_sees_what_it_would_under_python(cudakit_run, tmp_path):
    script = tmp_path / "my folder" / "é; $x.py"
    script.parent.mkdir()
    source = "\ufeffimport json, sys  # é\r\nprint(json.dumps([__name__, sys.argv, sys.path]))\r\n"
    script.write_bytes(source.encode())
    words = [script, "-h", "--version", "--", "-m", "", "two words", "-I"]
    expected = subprocess.run([sys.executable, *words], capture_output=True, check=True).stdout
    assert json.loads(cudakit_run(*words).stdout) == json.loads(expected)


def test_it_runs_pytest_as_a_module(cudakit_run, tmp_path):
    (tmp_path / "test_theirs.py").write_text(
        "import cuda.core\ndef test(): assert cuda.core.__name__ == 'cudakit.core'"
    )
    done = cudakit_run("-m", "pytest", "-q", cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "1 passed" in done.stdout


@pytest.mark.parametrize(
    ("program", "status"), [("exit(7)", 7), ("import os; os.kill(os.getpid(), 15)", -signal.SIGTERM)]
)
def test_the_exit_status_is_the_programs(cudakit_run, program, status):
    assert cudakit_run("-u", "-X", "dev", "-c", program, check=False).returncode == status


def test_a_missing_script_is_named(cudakit_run):
    done = cudakit_run("absent.py", check=False)
    assert done.returncode == 2 and "absent.py" in done.stderr and "Traceback" not in done.stderr


def test_help_is_ours(cudakit_run):
    assert "usage: cudakit run" in cudakit_run("--help").stdout


@pytest.mark.parametrize("options", [["-I"], ["-uE"], ["-W", "error", "-S"], ["-uW", "error", "-I"]])
def test_options_that_would_leave_the_reference_in_place_are_refused(cudakit_run, options):
    done = cudakit_run(*options, "-c", WHOSE, check=False)
    assert done.returncode == 2 and f"with {options[-1]}, Python skips" in done.stderr


@pytest.mark.parametrize("by", ["run", "install"])
def test_children_and_grandchildren_are_served(cudakit_run, tmp_path, by):
    script = tmp_path / "parent.py"
    script.write_text(f"""
import multiprocessing, subprocess, sys

def report():
    {WHOSE}
    sys.stdout.flush()
    subprocess.run([sys.executable, "-c", {WHOSE!r}], check=True)

if __name__ == "__main__":
    if sys.argv[1:]:
        import cudakit
        cudakit.dropin.install()
    for method in ("fork", "spawn", "forkserver"):
        child = multiprocessing.get_context(method).Process(target=report)
        child.start()
        child.join()
""")
    if by == "run":
        printed = cudakit_run(script).stdout
    else:
        printed = subprocess.check_output([sys.executable, script, by], text=True)
    assert printed.split() == ["cudakit.pathfinder"] * 6


def test_the_users_sitecustomize_runs_once_and_is_served(cudakit_run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif sys.argv[0] == '-c':\n    import cuda.pathfinder as found\n    print('ran')"
    )
    program = "import sitecustomize; print(sitecustomize.found.__name__)"
    done = cudakit_run("-c", program, PYTHONPATH=path_with(tmp_path))
    assert done.stdout.split() == ["ran", "cudakit.pathfinder"] and done.stderr == ""


def test_a_broken_sitecustomize_is_reported_and_the_program_is_still_served(cudakit_run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nif sys.argv[0] == '-c': import absent_module")
    done = cudakit_run("-c", WHOSE, PYTHONPATH=path_with(tmp_path))
    assert done.stdout == "cudakit.pathfinder\n" and "absent_module" in done.stderr


def test_a_child_python_without_cudakit_is_left_alone(cudakit_run, tmp_path):
    venv.create(tmp_path, symlinks=True)
    child = [str(tmp_path / "bin" / "python"), "-c", "print('alone')"]
    done = cudakit_run("-c", f"import subprocess; subprocess.run({child})", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("alone\n", "")
