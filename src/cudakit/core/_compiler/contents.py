"""What is known about the inside of object code. It follows the code through links, caches and pickles."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

# The symbol of a kernel's probe or "", and its parameter types in PTX ("u64 b8[12]") or None. These are
# the compiler's own words, read only when the kernel is asked for: so a compile pays nothing for
# signatures, and what is stored does not depend on the form of `Signature`.
Record = tuple[str, str | None]
NO_RECORD: Record = ("", None)

# An unclosed bracket must not be scanned again from every opening one, or the time would be quadratic.
_PTX_COMMENT_OR_STRING = r'//.*|/\*(?s:.*?)(?:\*/|\Z)|"[^"\n]*"'
_PTX_ENTRY = r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?"
_PTX_INTERNAL_VARIABLE = rb"(?m)^(?:\.\w+ )?\.(?:global|const) [^=;\n]*? (_ZN\d+_INTERNAL_\w+)"
_PTX_TYPE = r"\.([busf](?:8|16|32|64|128))\s[^[]*(\[\d+\])?"


def internal_variables_in_ptx(ptx: bytes) -> list[str]:
    """Returns the symbols that the compiler has made up for `static` variables and those of unnamed namespaces."""
    return (
        [symbol.decode() for symbol in re.findall(_PTX_INTERNAL_VARIABLE, ptx)]
        if b"_INTERNAL_" in ptx
        else []
    )


def records_in_ptx(ptx: bytes) -> dict[str, Record]:
    """Returns a record for each kernel in PTX, by its symbol."""
    code = re.sub(_PTX_COMMENT_OR_STRING, " ", ptx.decode("latin-1"))
    records: dict[str, Record] = {}
    for symbol, declared in re.findall(_PTX_ENTRY, code):
        types = [re.search(_PTX_TYPE, parameter) for parameter in declared.split(",") if parameter.strip()]
        spelled = " ".join("".join(found.groups("")) for found in types if found)
        records[symbol] = ("", spelled if all(types) else None)
    return records


class Contents(NamedTuple):
    """Caches and pickles store the fields in this order.

    Attributes:
        kernels: The kernels, by symbol.
        is_complete: Whether those are all and only its kernels.
        symbols: Symbols by name expression, and as `&name` those of variables that no rule can derive.
        names: The names of each kernel's parameters, by its symbol, where they are known.
    """

    kernels: dict[str, Record]
    is_complete: bool
    symbols: dict[str, str]
    names: dict[str, list[str]] = {}  # noqa: RUF012

    def as_notes(self) -> dict[str, object]:
        """The names get their own key, so that a release that does not know them can share the cache."""
        return {"contents": self[:3], "names": self.names}

    @classmethod
    def in_notes(cls, notes: dict[str, Any]) -> Contents:
        return cls(*notes["contents"])._replace(names=notes.get("names", {}))

    @classmethod
    def in_ptx(cls, ptx: bytes) -> Contents:
        return cls(records_in_ptx(ptx), True, {})

    @classmethod
    def linked(cls, parts: Iterable[Contents], *, is_pruned: bool) -> Contents:
        """Returns the contents of a link of these parts, which may have dropped kernels if pruned."""
        # An incomplete part's records are guesses, so a complete part's replace them.
        ordered = sorted(parts, key=lambda part: part.is_complete)
        return cls(
            {symbol: record for part in ordered for symbol, record in part.kernels.items()},
            ordered[0].is_complete and not is_pruned,
            {name: symbol for part in ordered for name, symbol in part.symbols.items()},
            {symbol: names for part in ordered for symbol, names in part.names.items()},
        )


UNKNOWN = Contents({}, False, {})
