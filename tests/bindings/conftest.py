"""Runs the checks that need a process of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def run_report():
    """Runs a module of this folder as a program, and returns the JSON that it prints last."""

    def run(module, *arguments, **variables):
        command = [sys.executable, "-X", "faulthandler", "-m", f"bindings.{module}", *map(str, arguments)]
        tests, environment = Path(__file__).parent.parent, os.environ | variables
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tests), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=110)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run
