"""All that the Python code of `core`, and of the layers above it, does differently on Linux and on Windows."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from mmap import mmap
    from typing import Any, BinaryIO

IS_WINDOWS = sys.platform == "win32"
# NVRTC follows the host's C compiler in kernels too.
LONG_BYTES, WCHAR_BYTES, DATA_MODEL_MACRO = (4, 2, b"_WIN64") if IS_WINDOWS else (8, 4, b"__LP64__")


def require_file_descriptors() -> None:
    if IS_WINDOWS:
        raise RuntimeError(
            "Memory is shared between processes by file descriptors, which needs Linux or WSL."
        )


def _touch(file: int | str) -> None:
    # The file system's own clock ticks too slowly to order uses.
    now = time.time_ns()
    os.utime(file, ns=(now, now))


if sys.platform == "win32":
    READ_BINARY = os.O_RDONLY | os.O_BINARY
    # The arguments of Popen for a process that Ctrl-C does not reach. The flag is CREATE_NEW_PROCESS_GROUP.
    WITHOUT_CTRL_C: dict[str, Any] = {"creationflags": 0x200}
    # The library and the symbol of c10::impl::tls_is_dispatch_key_included. Torch has loaded the library.
    TORCH_KEY_TEST = "c10.dll", "?tls_is_dispatch_key_included@impl@c10@@YA_NW4DispatchKey@2@@Z"

    _RETRY_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
    _long_names: dict[str, str] = {}  # What each short name that was handed out stands for.

    def encode_path(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> bytes:
        """A path as NVIDIA's libraries open it: in the ANSI code page, by its short name if need be."""
        given = os.fsdecode(path)
        with suppress(UnicodeEncodeError):
            return given.encode("mbcs")
        short = _short_path(given)
        try:
            encoded = short.encode("mbcs")
        except UnicodeEncodeError:
            raise ValueError(
                f"NVIDIA's libraries cannot open {given}: it has characters outside the system's code page, and "
                "no short name. Rename it, or choose UTF-8 as the system locale in Windows's region settings."
            ) from None
        _long_names[short] = given
        return encoded

    def _short_path(path: str) -> str:
        import ctypes

        short = ctypes.create_unicode_buffer(32768)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(os.path.abspath(path), short, len(short)):
            return str(short.value)
        folder, name = os.path.split(path)  # The file may be yet to be written.
        return os.path.join(_short_path(folder), name) if folder and folder != path else path

    def decode_path(path: bytes) -> str:
        """Undoes `encode_path`, also inside a longer text."""
        return _with_long_names(path.decode("mbcs", "replace"))

    def decode_message(message: bytes | bytearray) -> str:
        """A compiler's message. Its lines of source are UTF-8, and the paths in its other lines are not."""

        def decode(line: bytes | bytearray) -> str:
            try:
                return line.decode()
            except UnicodeDecodeError:
                return line.decode("mbcs", "replace")

        return _with_long_names("\n".join(map(decode, message.split(b"\n"))))

    def _with_long_names(text: str) -> str:
        for short in sorted(_long_names, key=len, reverse=True):
            text = text.replace(short, _long_names[short])
        return text

    def program_name(name: str) -> str:
        """What to call a program in NVRTC, which here cannot find its own source under a name that is not ASCII."""
        return "".join(each if each.isascii() else f"%{ord(each):04X}" for each in name)

    def changed_ns(status: os.stat_result) -> int:
        """When a file last changed, as near as the system tells."""
        return status.st_mtime_ns  # Here st_ctime is the time of creation.

    def mark_as_used(descriptor: int, path: str) -> None:
        """Sets an open file's modification time to now."""
        _touch(path)

    def hold(file: BinaryIO) -> None:
        """Shows `is_held` that this file's writer is alive. Here nobody can remove an open file anyway."""

    def is_held(path: str) -> bool:
        try:
            os.rename(path, path)
        except OSError:
            return True
        return False

    def publish(file: BinaryIO, path: str) -> None:
        """Gives a file that has been written its final name, in one step, and marks it as used."""
        file.close()
        _touch(file.name)
        # A file cannot be replaced while a reader, or a virus scanner, has it open.
        for seconds in _RETRY_SECONDS:
            with suppress(PermissionError):
                return os.replace(file.name, path)
            time.sleep(seconds)
        os.replace(file.name, path)

    def remove(path: str) -> None:
        """Removes a file if it is there. One that another process has open is left for a later sweep."""
        with suppress(FileNotFoundError, PermissionError):
            os.unlink(path)

    def after_fork_in_child(function: Callable[[], object]) -> None:
        """Windows cannot fork."""

    def swap_thread_locale(locale: int | None) -> int | None:
        """Sets this thread's own C locale, unless given None, and returns the old one. Python ignores it here."""
        return None

    def usable_cores() -> int:
        return os.cpu_count() or 1

    def private_pages(size: int) -> mmap:
        from mmap import mmap

        return mmap(-1, size)

else:
    READ_BINARY = os.O_RDONLY
    WITHOUT_CTRL_C: dict[str, Any] = {"start_new_session": True}
    # Any library that depends on c10 serves.
    TORCH_KEY_TEST = None, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"

    encode_path, decode_path = os.fsencode, os.fsdecode

    def decode_message(message: bytes | bytearray) -> str:
        return message.decode(errors="replace")

    def program_name(name: str) -> str:
        return name

    def changed_ns(status: os.stat_result) -> int:
        return status.st_ctime_ns

    def mark_as_used(descriptor: int, path: str) -> None:
        _touch(descriptor)

    def hold(file: BinaryIO) -> None:
        import fcntl

        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)

    def is_held(path: str) -> bool:
        import fcntl

        try:
            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
        return False

    def publish(file: BinaryIO, path: str) -> None:
        file.flush()
        _touch(file.fileno())
        os.replace(file.name, path)

    def remove(path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path)

    def after_fork_in_child(function: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=function)

    def swap_thread_locale(locale: int | None) -> int | None:
        import ctypes

        uselocale = ctypes.pythonapi.uselocale
        uselocale.restype = ctypes.c_void_p
        old: int = uselocale(ctypes.c_void_p(locale))
        return old

    def usable_cores() -> int:
        return len(os.sched_getaffinity(0))

    def private_pages(size: int) -> mmap:
        from mmap import MAP_PRIVATE, mmap

        return mmap(-1, size, flags=MAP_PRIVATE)
