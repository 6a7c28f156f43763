"""All that the generator knows of one library."""

from functools import cached_property
from pathlib import Path

from codegen.functions import Functions
from codegen.headers import Headers
from codegen.layout_check import check_layout
from codegen.rules import Rules
from codegen.types import Types

ONLY_ON_LINUX = ("cudla", "cufile")
# The bindings have the same names on both systems.
_ONLY_ON_WINDOWS = r"cu(da)?WGLGetDevice"


class Library:
    """`name` is that of its TOML file. The runtime borrows types from `driver`."""

    types: Types

    def __init__(
        self, name: str, folder: Path, driver: "Library | None" = None, *, for_windows: bool = False
    ) -> None:
        self.name, self.rules, self.driver = name, Rules.read(name), driver
        if for_windows:
            self.rules.skip.append(_ONLY_ON_WINDOWS)
        headers = Headers(folder, self.rules.headers, for_windows=for_windows)
        self.types = Types(headers, self.rules, driver.types if driver else None)
        self.functions = Functions(self.types)
        if not for_windows:
            confirmed = check_layout(self.types)
            print(
                f"{name}: {len(self.functions.table)} functions; gcc confirms {confirmed} layouts and values"
            )

    @cached_property
    def on_windows(self) -> "Library":
        """The same headers as a compiler for Windows reads them. A library that Windows lacks stays as it is."""
        if self.name in ONLY_ON_LINUX:
            return self
        driver = self.driver and self.driver.on_windows
        return Library(self.name, self.types.headers.folder, driver, for_windows=True)
