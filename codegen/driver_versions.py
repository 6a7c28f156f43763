"""Works out at which versions the driver offers each function with the signature that we declare."""

import re
from collections import defaultdict
from pathlib import Path

from clang.cindex import CursorKind

from codegen.headers import GenerationError, Headers

TYPEDEFS = [f"cuda{part}Typedefs.h" for part in ("", "Profiler", "GL", "EGL", "VDPAU")]

# The name to pass to cuGetProcAddress, the versions that have our signature (newest first), and the same for
# the per-thread default stream variant.
Entry = tuple[str, tuple[int, ...], tuple[int, ...]]


def entry_points(folder: Path) -> dict[str, Entry]:
    headers = Headers(folder, ["vdpau/vdpau.h", *TYPEDEFS])
    offered = defaultdict(list)
    for cursor in headers.of_kind(CursorKind.TYPEDEF_DECL):
        if match := re.fullmatch(r"PFN_(\w+)_v(\d+)(_ptsz|_ptds)?", cursor.spelling):
            signature = cursor.underlying_typedef_type.get_pointee().get_canonical().spelling
            offered[match[1], signature, bool(match[3])].append(int(match[2]))
    entries = {}
    for name, cursor in headers.functions.items():
        base, signature = re.sub(r"_v\d+$", "", cursor.spelling), cursor.type.get_canonical().spelling
        plain, per_thread = (tuple(sorted(offered[base, signature, twin])[::-1]) for twin in (False, True))
        if not plain:
            raise GenerationError(f"no version of {base} has the signature {signature}")
        entries[name] = (base, plain, per_thread)
    # A function and its `_v2` may have the same signature but behave differently, so split the versions.
    for name, (base, versions, twins) in entries.items():
        if name != base and name.startswith(f"{base}_v") and entries[base][1] == versions:
            entries[name], entries[base] = (base, versions[:1], twins[:1]), (base, versions[1:], twins[1:])
    return entries
