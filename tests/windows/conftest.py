"""These tests run under Wine, through `make test-windows`, which also gives them a stand-in driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

collect_ignore_glob = [] if sys.platform == "win32" else ["*"]


@pytest.fixture(scope="session")
def wheels():
    """The folder that NVIDIA's wheels are installed in."""
    return Path(os.environ["PYTHONPATH"])


@pytest.fixture
def command():
    """Runs `cudakit` with these arguments. Keywords set its environment variables."""

    def run(*words, input="", **variables):
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"} | variables
        line = [sys.executable, "-m", "cudakit", *words]
        return subprocess.run(line, env=environment, input=input, capture_output=True, encoding="utf-8")

    return run
