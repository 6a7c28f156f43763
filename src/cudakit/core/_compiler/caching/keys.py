"""The keys under which compiles are cached."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable

from ..backends.choice import backend_for, native_backend_for
from ..backends.interface import Identity
from ..entry import FORMAT_VERSION
from ..flags import OptionTypeError
from ..job import Job, make_job
from ..options import ProgramOptions
from ..source import decode

# A hit would not write the files, or measure the times, that these ask for.
SIDE_EFFECTS = ("time", "fdevice_time_trace", "create_pch")
# A precompiled header hides the files that it was made from.
PRECOMPILED = ("pch", "use_pch", "pch_dir")
_READ_FILES = ("include_path", "pre_include", "use_libdevice", *PRECOMPILED)
_QUOTED_INCLUDE = re.compile(rb"include\s*(?:\(\s*)?[^<(\s]")


def key_of(job: Job, compiler: str, *more: object) -> bytes:
    described = (FORMAT_VERSION, compiler, job.code_type, job.target, job.name, job.settings, job.expressions)
    # The repr has no zero byte, so the separator shows where it ends and the code begins.
    return hashlib.sha256(ascii((*described, *more)).encode() + b"\0" + job.code).digest()


def default_key(job: Job, compiler: Identity) -> bytes:
    try:
        folder = os.getcwd() if _depends_on_folder(job) else ""
    except FileNotFoundError:
        folder = "deleted"
    return key_of(job, compiler.portable, compiler.local, folder)


def _depends_on_folder(job: Job) -> bool:
    settings = job.settings
    if "lineinfo" in settings or "debug" in settings:
        return True
    if not job.may_include:
        return False
    searched = [*settings.get("include_path", ()), *settings.get("pre_include", ())]
    if _QUOTED_INCLUDE.search(job.code):
        searched.append(job.name)
    return not all(map(os.path.isabs, searched))


def refuse(job: Job, options: Iterable[str], reason: str) -> None:
    if names := [name for name in options if name in job.settings]:
        raise ValueError(f"a compile with {', '.join(names)} cannot be cached{reason}")


def make_program_cache_key(
    *,
    code: str | bytes,
    code_type: str,
    options: ProgramOptions,
    target_type: str,
    name_expressions: Iterable[str | bytes] = (),
    extra_digest: bytes | None = None,
) -> bytes:
    """Returns the key of a compile, for code that uses a `ProgramCacheResource` by hand.

    It covers the arguments and the compiler's build, but no header: `extra_digest` stands for whatever
    else the result depends on. With none, it is the key that `Program.compile(cache=...)` uses.

    Raises:
        ValueError: `Program` would refuse the arguments, an option has a side effect that a hit would
            skip, or an option reads files and there is no `extra_digest`.
    """
    if not (isinstance(code_type, str) and isinstance(target_type, str)):
        raise OptionTypeError(f"code_type and target_type must be str, not {code_type!r} and {target_type!r}")
    if isinstance(code, bytes) and code_type.lower() != "nvvm":
        code = decode(code)
    try:
        job = make_job(code, code_type, options).aimed_at(target_type, name_expressions)
    except RuntimeError as error:
        raise ValueError(str(error)) from error
    native_backend_for(job).check(job)
    refuse(job, SIDE_EFFECTS, ": a hit would skip its side effect")
    compiler = backend_for(job).identity(job).portable
    if extra_digest is not None:
        return key_of(job, compiler, bytes(extra_digest))
    refuse(job, _READ_FILES, " without an extra_digest of the files that it reads")
    if job.code_type == "c++" and os.path.dirname(job.name):
        raise ValueError(f"name={job.name!r} adds a folder to the include path, so it needs an extra_digest")
    return key_of(job, compiler)
