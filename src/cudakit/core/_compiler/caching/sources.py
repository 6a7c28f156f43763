"""Gives source that is only a string a file, in which debuggers and profilers can show its lines."""

from __future__ import annotations

import hashlib
import os

from ..folders import cache_folder, make_private, open_private
from ..job import Job
from ..options import DEFAULT_NAME
from ..source import line_directive


def _path(digest: str) -> str:
    return os.path.join(cache_folder(), "sources", f"{DEFAULT_NAME}-{digest}.cu")


def with_source_file(job: Job) -> Job:
    """Returns the job with its lines in a file, if it records lines and its author named no file."""
    if job.name != DEFAULT_NAME or not ("debug" in job.settings or "lineinfo" in job.settings):
        return job
    path = _path(hashlib.sha256(job.code).hexdigest()[:16])
    try:
        if not os.path.exists(path) or os.path.getsize(path) != len(job.code):
            make_private(os.path.dirname(path))
            with open(path, "wb", opener=open_private) as file:
                file.write(job.code)
    except OSError:
        return job
    # Unlike a new name, the directive does not change where quoted includes are searched.
    return job._replace(code=line_directive(1, path) + job.code)


def clear() -> None:
    import glob

    folder, pattern = os.path.split(_path("[0-9a-f]" * 16))
    for name in glob.glob(pattern, root_dir=folder):
        os.unlink(os.path.join(folder, name))
