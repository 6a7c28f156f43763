"""What a search returns. In each, `found_via` names the kind of place that the file was in."""


class _Result:
    """Compares and prints by its attributes. Importing dataclasses would cost more than this package."""

    _names: tuple[str, ...]

    def _fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self._names}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._fields() == self._fields()

    def __hash__(self) -> int:
        return hash(tuple(self._fields().values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"


class LoadedDL(_Result):
    """A library in this process. `_handle_uint` is the system's handle, which must never be closed."""

    __slots__ = _names = ("abs_path", "was_already_loaded_from_elsewhere", "_handle_uint", "found_via")

    def __init__(
        self, abs_path: str, was_already_loaded_from_elsewhere: bool, _handle_uint: int, found_via: str
    ) -> None:
        self.abs_path = abs_path
        self.was_already_loaded_from_elsewhere = was_already_loaded_from_elsewhere
        self._handle_uint = _handle_uint
        self.found_via = found_via


class LocatedHeaderDir(_Result):
    """A folder to put on a compiler's include path."""

    __slots__ = _names = ("abs_path", "found_via")

    def __init__(self, abs_path: str, found_via: str) -> None:
        self.abs_path = abs_path
        self.found_via = found_via


class _LocatedFile(_Result):
    __slots__ = _names = ("name", "abs_path", "filename", "found_via")

    def __init__(self, name: str, abs_path: str, filename: str, found_via: str) -> None:
        self.name = name
        self.abs_path = abs_path
        self.filename = filename
        self.found_via = found_via


class LocatedDynamicLib(_LocatedFile):
    """The file that `load_nvidia_dynamic_lib(name)` opens."""


class LocatedStaticLib(_LocatedFile):
    """An archive to give a linker."""


class LocatedBitcodeLib(_LocatedFile):
    """A file of LLVM bitcode to give NVVM."""
