"""The form that the generated tables are kept in."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def texts_beside(module: str) -> dict[str, str]:
    """Reads the .txt file beside a module, and returns the text under each "[TITLE]".

    The rows are not in the module itself, because its bytecode would double their size on disk.
    """
    with open(module.rpartition(".")[0] + ".txt", "rb") as file:
        texts = dict(section.partition("]")[::2] for section in file.read().decode().split("\n[")[1:])
    if sys.platform == "win32":
        # The rows that differ on Windows, such as those with a `long`, come last and so override the others.
        return {title: text + texts.get(f"{title} ON WINDOWS", "") for title, text in texts.items()}
    return texts


class Table:
    """Rows by name, from text with one on each line: the name, a space, and a Python literal.

    A row is parsed on first use. As plain literals, the driver's tables take 50 ms to import wherever
    Python has no bytecode for them, as in many containers.
    """

    def __init__(self, text: str) -> None:
        self._texts = dict(line.split(" ", 1) for line in text.splitlines() if line)
        self._rows: dict[str, Any] = {}
        self.inherited: set[str] = set()  # in a variant, the names of the rows that come from its base

    def variant(self, absent: str, text: str) -> Table:
        """This table without the names in `absent`, and with the rows in `text`."""
        table = Table(text)
        table.inherited = self._texts.keys() - absent.split() - table._texts.keys()
        table._texts = {
            name: row for name, row in self._texts.items() if name in table.inherited
        } | table._texts
        return table

    def __contains__(self, name: object) -> bool:
        return name in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __getitem__(self, name: str) -> Any:
        if name not in self._rows:
            self._rows[name] = eval(self._texts[name], {})
        return self._rows[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._texts else default

    def items(self) -> Iterator[tuple[str, Any]]:
        return ((name, self[name]) for name in self)
