"""Rewrites the host compiler's log to show the user's source, and to name features the CPU device lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudakit.cpu import _headers
from cudakit.pathfinder import _catalogue, _toolkit

_LACKING_NAMES = {
    r"(tex|surf)Cubemap\w*": "cube maps",
    r"tex[123]D\w*Grad": "texture gradients",
    r"__cluster\w+|this_cluster|cluster_group": "thread block clusters",
    r"experimental": "wmma for 4-bit and 1-bit integers",
}
_LACKING_HEADERS = r"cooperative_groups/.+"
# The set of NVIDIA's headers that each belongs to.
_HEADER_SETS = {
    r"(cub|thrust|cuda|nv)/.+": "cccl",
    r"curand\w*\.h": "curand",
    r"cuda_\w+\.h|cuComplex\.h": "cudart",
}


def tidy(log: str, name: str, source: str) -> Iterator[str]:
    """Yields the messages, each with the line of the source `name` that it is about."""
    if "error" in log and (folder := _headers.outdated_cccl()) and folder in log:
        yield "The CPU device cannot use CUDA 12.4's CCCL. To get a later one: pip install -U nvidia-cuda-cccl-cu12\n"
    lines = source.split("\n")
    for line in log.splitlines():
        if re.search(r": (In (static member )?function|At global scope)|compilation terminated", line):
            continue
        if match := re.match(r"(.*?:(\d+): )(?:fatal )?(error|warning): (.*)", line):
            place, number, severity, message = match.groups()
            is_shown = place.startswith(f"{name}:") and 0 < int(number) <= len(lines)
            code = lines[int(number) - 1].strip() if is_shown else ""
            line = f"{place}{severity}: {_explained(message, code)}" + f"\n  {code}" * is_shown
        yield line + "\n"


def _explained(message: str, code: str) -> str:
    if "<<<" in code and "expected" in message:
        return "the CPU device lacks launches from a kernel"
    if missing := re.match(r"'?(.+?)(: No such file|' file not found)", message):
        if re.fullmatch(_LACKING_HEADERS, missing[1]):
            return f"the CPU device lacks <{missing[1]}>"
        for pattern, header_set in _HEADER_SETS.items():
            if re.fullmatch(pattern, missing[1]):
                command = _toolkit.toolkit().install_command(_catalogue.HEADERS[header_set][0])
                return f"<{missing[1]}> was not found. To get NVIDIA's headers: {command}"
    if re.search("declared|not name a type|unknown type|member|before", message):
        for word in re.findall(r"\w+", message.partition("did you mean")[0]):
            for pattern, part in _LACKING_NAMES.items():
                if re.fullmatch(pattern, word):
                    return f"the CPU device lacks {part}"
    return message
