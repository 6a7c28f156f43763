"""Runs the threads' test for a minute on a sanitized build: sanitized.py address|thread FOLDER."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

kind, build = sys.argv[1:]
libraries = [{"address": "libasan.so", "thread": "libtsan.so"}[kind], "libstdc++.so"]
environment = {
    "STRESS_SECONDS": "60",
    **os.environ,
    "CUDAKIT_DEVICE": "cpu",
    # Python is not built with the sanitizer, so its runtime has to be loaded first.
    "LD_PRELOAD": " ".join(
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip() for name in libraries
    ),
    "PYTHONMALLOC": "malloc",
    "PYTHONPATH": os.pathsep.join([os.path.abspath(build), sysconfig.get_path("purelib")]),
    "ASAN_OPTIONS": "detect_leaks=0",  # Handles are left to the driver at exit.
    "TSAN_OPTIONS": f"halt_on_error=1 suppressions={Path(__file__).resolve().with_name('suppressions.txt')}",
}
# With -S, the editable install cannot take the place of the sanitized one.
command = [
    sys.executable,
    "-S",
    "-m",
    "pytest",
    "--timeout=900",
    "--capture=no",
    Path(__file__).with_name("threads.py"),
]
sys.exit(subprocess.run(command, env=environment).returncode)
