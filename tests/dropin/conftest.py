import os
import subprocess
import sys

import pytest


@pytest.fixture
def cudakit_run():
    """Runs `cudakit run` with these words. Keywords set environment variables; None unsets one."""

    def run(*words, check=True, cwd=None, **variables):
        environment = {name: str(text) for name, text in (os.environ | variables).items() if text is not None}
        command = [sys.executable, "-m", "cudakit", "run", *map(str, words)]
        done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=100)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run
