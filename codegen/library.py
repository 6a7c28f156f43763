"""All that the generator knows of one library."""

from pathlib import Path

from codegen.functions import Functions
from codegen.headers import Headers
from codegen.layout_check import check_layout
from codegen.rules import Rules
from codegen.types import Types


class Library:
    """`name` is that of its TOML file. The runtime borrows types from `driver`."""

    types: Types

    def __init__(self, name: str, folder: Path, driver: "Library | None" = None) -> None:
        self.name, self.rules = name, Rules.read(name)
        self.types = Types(Headers(folder, self.rules.headers), self.rules, driver.types if driver else None)
        self.functions = Functions(self.types)
        confirmed = check_layout(self.types)
        print(f"{name}: {len(self.functions.table)} functions; gcc confirms {confirmed} layouts and values")
