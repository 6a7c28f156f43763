"""Which release of CUDA can load which version of PTX."""

# From PTX 7.0 on, PTX x.y came with CUDA (x + 4).y. These are the older versions, and the exceptions.
_IRREGULAR = {
    "1.0": 1000, "1.1": 1010, "1.2": 2000, "1.3": 2010, "1.4": 2020, "2.0": 3000, "2.1": 3010, "2.2": 3020,
    "2.3": 4000, "3.0": 4010, "3.1": 5000, "3.2": 5050, "4.0": 6000, "4.1": 6050, "4.2": 7000, "4.3": 7050,
    "5.0": 8000, "6.0": 9000, "6.1": 9010, "6.2": 9020, "6.3": 10000, "6.4": 10010, "6.5": 10020,
    "8.6": 12070, "8.7": 12080, "8.8": 12090,
}  # fmt: skip
_LAST_REGULAR_MINOR = {7: 8, 8: 5, 9: 5}


def get_ptx_ver(ptx: str) -> str:
    """The version in PTX text's .version directive, such as "8.8". Raises ValueError if it has none."""
    import re

    for match in re.finditer(r"//[^\n]*|/\*.*?(?:\*/|\Z)|\.version\s+(\d+\.\d+)", ptx, re.DOTALL):
        if match[1]:
            return match[1]
    raise ValueError("the text has no .version directive, so it is not PTX")


def get_minimal_required_cuda_ver_from_ptx_ver(ptx_version: str) -> int:
    """The oldest driver or linker that loads a version of PTX: 12090 (CUDA 12.9) for "8.8".

    Raises ValueError for an unknown version.
    """
    releases = _IRREGULAR | {
        f"{major}.{minor}": 1000 * (major + 4) + 10 * minor
        for major, last in _LAST_REGULAR_MINOR.items()
        for minor in range(last + 1)
    }
    if ptx_version not in releases:
        raise ValueError(f"{ptx_version!r} is not a known version of PTX")
    return releases[ptx_version]
