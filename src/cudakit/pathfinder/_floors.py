"""The oldest versions that work, and the version that each optional feature needs.

Raise a minimum only when the code needs a newer version. A test checks that the package's extras and the
tables in docs/reference/versions.md agree with this file.
"""

from cudakit.pathfinder._catalogue import LIBRARIES, MAJORS
from cudakit.pathfinder._errors import VersionError

Version = tuple[int, int]

# By library, then by CUDA major. The driver's version is the CUDA version that it reports.
FLOORS: dict[str, dict[int, Version]] = {
    "driver": {12: (12, 4), 13: (13, 0)},
    "nvrtc": {12: (12, 4), 13: (13, 0)},
    "nvJitLink": {12: (12, 4), 13: (13, 0)},
}

# Each key starts a sentence: "... needs NVRTC 12.8".
FEATURES: dict[str, tuple[str, Version]] = {
    "a graph's if-else node": ("driver", (12, 8)),
    "a graph's switch node": ("driver", (12, 8)),
    "a graph node that allocates managed memory": ("driver", (13, 0)),
    "the ID of a graph or node": ("driver", (13, 1)),
    "reading a conditional node that other code added": ("driver", (13, 2)),
    "counting a kernel's parameters": ("driver", (13, 2)),
    "a precompiled header": ("nvrtc", (12, 8)),
    "turning off NVRTC's own cache": ("nvrtc", (12, 9)),
    "the option use_bundled_headers": ("nvrtc", (13, 3)),
    "turning off nvJitLink's own cache": ("nvJitLink", (12, 5)),
    "an incremental link": ("nvJitLink", (13, 2)),
    "linking to LTO IR": ("nvJitLink", (13, 3)),
    "a batch as one call": ("driver", (13, 0)),
    "a copy that reads its source during the call": ("driver", (13, 0)),
    "a managed memory pool": ("driver", (13, 0)),
    "a pinned pool on no particular NUMA node": ("driver", (13, 0)),
    "discarding managed memory": ("driver", (13, 0)),
    "checkpointing a process": ("driver", (12, 8)),
    "restoring a process on other GPUs": ("driver", (13, 0)),
    "an uneven or constrained split of multiprocessors": ("driver", (13, 1)),
    "a work-queue resource": ("driver", (13, 1)),
}

TITLES = {"driver": "a driver for CUDA", "nvrtc": "NVRTC", "nvJitLink": "nvJitLink"}


def as_version(found: Version | int) -> Version:
    """Converts a number such as 12040 to (12, 4). A pair is returned unchanged."""
    return (found // 1000, found % 1000 // 10) if isinstance(found, int) else found


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def floor(library: str, major: int) -> Version:
    """The oldest supported version of a library in this major, or in the nearest one that we know."""
    return FLOORS[library][min(max(major, min(MAJORS)), max(MAJORS))]


def supports(feature: str, found: Version | int) -> bool:
    """Whether this version of the feature's library has it."""
    return as_version(found) >= FEATURES[feature][1]


def require(feature: str, found: Version | int) -> None:
    """Raises VersionError unless this version of the feature's library has it."""
    library, needed = FEATURES[feature]
    require_version(feature, library, needed, found)


def require_floor(library: str, found: Version | int) -> None:
    """Raises VersionError if a library is older than any that cudakit supports."""
    require_version("cudakit", library, floor(library, as_version(found)[0]), found)


def require_version(subject: str, library: str, needed: Version, found: Version | int) -> None:
    """Raises VersionError, with both versions and the remedy, if `found` is older than `needed`."""
    if as_version(found) < needed:
        raise VersionError(
            f"{subject} needs {TITLES.get(library, library)} {dotted(needed)} or later, "
            f"and this one is {dotted(as_version(found))}. {upgrade_advice(library, needed)}"
        )


def upgrade_advice(library: str, needed: Version) -> str:
    if library == "driver":
        return "Update NVIDIA's display driver."
    major = needed[0]
    wheel = LIBRARIES[library].package.wheels[major]
    return f'Install it with: pip install --upgrade "{wheel}>={dotted(needed)},<{major + 1}"'
