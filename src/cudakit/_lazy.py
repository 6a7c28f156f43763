"""Lets a public module offer names without importing them until they are used."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def exports(module: str) -> "tuple[Callable[[str], object], Callable[[], list[str]], list[str]]":
    """A module's `__getattr__`, `__dir__` and `__all__`, from the imports in its stub file.

    The stub is the one list of its names, for type checkers and at run time. It holds only statements of the
    form `from cudakit.x import name as name`. Reading those by hand costs a hundredth of importing `ast`.
    """
    namespace = vars(sys.modules[module])
    homes = {}
    with open(namespace["__file__"] + "i", encoding="utf-8") as stub:
        for statement in f"\n{stub.read()}".split("\nfrom ")[1:]:
            home, _, name, *_ = statement.replace("(", "").split()
            homes[name] = home

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if homes[name] == module:
            __import__(f"{module}.{name}")
        else:
            namespace[name] = getattr(__import__(homes[name], fromlist=[name]), name)
        return namespace[name]

    names = [name for name, home in homes.items() if home != module]
    return find, lambda: sorted({*namespace, *homes}), names
