"""Shortens a long log to what its reader needs first."""

from __future__ import annotations

import re

_SHOWN_WHOLE = 3000
_DIAGNOSTIC = re.compile(r"^(\S.*?)\((\d+)\): (?:catastrophic )?(error|warning|remark)\b(.*)", re.MULTILINE)
_INSTANTIATED_AT = re.compile(r"at line (\d+) of (.+)$", re.MULTILINE)


def _clipped(text: str) -> str:
    lines = [
        line if len(line) <= 240 else f"{line[:160]} ... {line[-75:]}" for line in text.strip().splitlines()
    ]
    return "\n".join(lines if len(lines) <= 12 else [*lines[:7], "  ...", *lines[-4:]])


def summary(log: str, library_folders: tuple[str, ...]) -> str:
    """Returns NVRTC's log if it is short, and else the first error that is in the user's code or comes from it."""
    found = list(_DIAGNOSTIC.finditer(log))
    ends = [*(each.start() for each in found[1:]), len(log)]
    errors = [
        (each, log[each.start() : end]) for each, end in zip(found, ends, strict=False) if each[3] == "error"
    ]
    if not errors:
        return log
    lead, place_of_use = errors[0][1], ""
    for error, text in errors:
        if not error[1].startswith(library_folders):
            lead = text
            break
        places = (
            place for place in _INSTANTIATED_AT.finditer(text) if not place[2].startswith(library_folders)
        )
        if place := next(places, None):
            lead, place_of_use = (
                text,
                f"{place[2]}({place[1]}): error in a library's code that this line uses\n",
            )
            break
    if len(log) <= _SHOWN_WHOLE and found[0] is errors[0][0]:
        return place_of_use + log
    count = f"{len(errors)} errors" if len(errors) > 1 else "1 error"
    rest = f"The whole log, with {count} in {len(log):,} characters, is this exception's `log`."
    return f"{place_of_use}{_clipped(lead)}\n\n{rest}\n"
