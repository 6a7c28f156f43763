"""All that the commands do differently on Linux and on Windows."""

import os
import sys
from collections.abc import Mapping
from typing import NoReturn

if sys.platform == "win32":
    # Never a batch file, whose arguments the shell would interpret.
    PROGRAM_SUFFIX = ".exe"

    def become(command: list[str], environment: Mapping[str, str]) -> NoReturn:
        """Runs a program in this one's place. Windows has no exec, so this process waits and passes on the status."""
        import ctypes
        import signal
        import subprocess

        # The console sends these signals to the child too, so let the child decide whether to exit.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        with subprocess.Popen(command, env=environment, close_fds=False) as process:
            _end_with_this_process(process._handle)  # type: ignore[attr-defined]
        # The status of a crash is too large for `exit` unless it is converted to a signed int.
        sys.exit(ctypes.c_int(process.returncode).value)

    def _end_with_this_process(process: int) -> None:
        """Makes Windows kill `process` if this one is killed. Its children may outlive it, as usual."""
        from ctypes import WinDLL, c_uint32, c_void_p, sizeof

        extended_limits, kill_on_close, children_break_away = 9, 0x2000, 0x1000
        limits = (c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose fifth word holds the flags
        limits[4] = kill_on_close | children_break_away
        kernel32 = WinDLL("kernel32")
        kernel32.CreateJobObjectW.restype = c_void_p
        job = c_void_p(kernel32.CreateJobObjectW(None, None))
        kernel32.SetInformationJobObject(job, extended_limits, limits, sizeof(limits))
        kernel32.AssignProcessToJobObject(job, c_void_p(process))

else:
    PROGRAM_SUFFIX = ""

    def become(command: list[str], environment: Mapping[str, str]) -> NoReturn:
        os.execve(command[0], command, environment)
