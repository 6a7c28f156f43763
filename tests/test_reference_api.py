"""Nothing that the reference offers is missing: no name, member, enum value or parameter."""

import importlib
import inspect
import warnings

import pytest

MODULES = [
    "pathfinder",
    "core",
    *(
        f"core.{name}"
        for name in ("checkpoint", "graph", "system", "system.typing", "texture", "typing", "utils")
    ),
    *(f"bindings.{name}" for name in ("cufile", "driver", "nvfatbin", "nvjitlink", "nvml", "nvrtc", "nvvm")),
    *(f"bindings.{name}" for name in ("runtime", "utils", "cudla", "_v2.driver", "_v2.nvrtc")),
]
# What leaks out of the way that the reference is built.
MACHINERY = (
    "_",
    "anon_",
    "reserved",
    "RESERVED",
    "dbg_",
    "FastEnum",
    "FastInt",
    "TYPE_CHECKING",
    "annotations",
)


def public(names):
    return {name for name in names if not name.startswith(MACHINERY)}


def is_theirs(value):
    home = value if isinstance(value, type) or inspect.isroutine(value) else type(value)
    return isinstance(value, int | str | tuple) or str(getattr(home, "__module__", "")).startswith("cuda.")


def members_of(cls):
    builtin = {
        name
        for base in cls.__mro__
        if not base.__module__.startswith(("cuda", "_cython"))
        for name in dir(base)
    }
    declared = {*getattr(cls, "__members__", ()), *getattr(cls, "__dataclass_fields__", ())}
    return public(set(dir(cls)) - builtin | declared)


def keywords_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return set()
    names = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    return {name for name in names if not name.startswith("_")} - {"self", "cls"}


def gaps(path, ours, theirs):
    if inspect.isroutine(theirs) or hasattr(theirs, "__dataclass_fields__"):
        yield from (f"{path}({name}=)" for name in keywords_of(theirs) - keywords_of(ours))
    if isinstance(theirs, type) and hasattr(theirs, "__members__"):
        values = {name: member.value for name, member in ours.__members__.items()}
        for name in public(theirs.__members__):
            if name not in values or values[name] != theirs.__members__[name].value:
                yield f"{path}.{name}"
    elif isinstance(theirs, type):
        known = {*dir(ours), *getattr(ours, "__dataclass_fields__", ())}
        for name in members_of(theirs):
            if name not in known:
                yield f"{path}.{name}"
            elif inspect.isroutine(member := getattr(theirs, name, None)):
                yield from gaps(f"{path}.{name}", getattr(ours, name), member)


@pytest.mark.parametrize("module", MODULES)
def test_nothing_of_the_reference_is_missing(module):
    ours, theirs = (importlib.import_module(f"{package}.{module}") for package in ("cudakit", "cuda"))
    listed, missing = getattr(theirs, "__all__", None), []
    with warnings.catch_warnings(action="ignore"):
        names = public(listed or [name for name in dir(theirs) if is_theirs(getattr(theirs, name))])
        for name in names:
            if not hasattr(ours, name):
                missing.append(f"{module}.{name}")
            elif is_theirs(getattr(theirs, name)):
                missing += gaps(f"{module}.{name}", getattr(ours, name), getattr(theirs, name))
    assert names and not missing, sorted(missing)


def test_each_public_module_of_the_references_core_is_compared():
    core = importlib.import_module("cuda.core")
    found = {name for name in dir(core) if inspect.ismodule(getattr(core, name))}
    assert {f"core.{name}" for name in public(found) - {"cuda", "cu12", "cu13"}} <= set(MODULES)
