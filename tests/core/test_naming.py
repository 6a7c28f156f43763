"""The rules for core's public names. Where the reference's own name breaks one, its name wins."""

import ast
import functools
import importlib
import inspect
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

MODULES = ["", ".checkpoint", ".graph", ".system", ".system.typing", ".texture", ".typing", ".utils"]


class Name(NamedTuple):
    path: str
    value: object
    declaration: ast.FunctionDef | ast.AnnAssign | ast.ClassDef | None
    is_the_references: bool
    is_in_class_docstring: bool = False

    @property
    def word(self):
        return self.path.rpartition(".")[2]

    @property
    def is_method(self):
        decorators = getattr(self.declaration, "decorator_list", ())
        is_property = any("property" in ast.unparse(each) for each in decorators)
        return isinstance(self.declaration, ast.FunctionDef) and not is_property

    @property
    def parameters(self):
        found = ast.walk(self.declaration.args) if self.is_method else ()
        return [each for each in found if isinstance(each, ast.arg) and each.arg not in ("self", "cls")]

    @property
    def type(self):
        given = getattr(self.declaration, "returns", None) or getattr(self.declaration, "annotation", None)
        return given and ast.unparse(given)


@functools.cache
def source_of(module):
    """A compiled module's declarations are in its stub."""
    path = Path(sys.modules[module].__file__)
    path = path if path.suffix == ".py" else path.with_name(module.rpartition(".")[2] + ".pyi")
    return ast.parse(path.read_text(encoding="utf-8"))


def declared_in(scope):
    found = {}
    for node in reversed(scope.body):  # A getter comes before its setter.
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            found[ast.unparse(node.target)] = node
    return found


def is_cores(value):
    is_defined = isinstance(value, type) or inspect.isroutine(value)
    return is_defined and value.__module__.startswith("cudakit.core")


def names_in(path, value, theirs):
    declaration = declared_in(source_of(value.__module__)).get(value.__name__)
    yield Name(path, value, declaration, theirs is not None)
    if not isinstance(value, type) or hasattr(value, "__members__"):
        return
    members = {}
    for base in filter(is_cores, reversed(value.__mro__)):
        scope = declared_in(source_of(base.__module__)).get(base.__name__)
        declared = declared_in(scope) if scope else {}
        words = (word for word in {*vars(base), *declared} if not word.startswith("_"))
        members |= {word: declared.get(word) or members.get(word) for word in words}
    for word, declaration in members.items():
        is_theirs = word in {*dir(theirs), *getattr(theirs, "__dataclass_fields__", ())}
        is_listed = f"    {word}: " in (value.__doc__ or "")
        yield Name(f"{path}.{word}", getattr(value, word, None), declaration, is_theirs, is_listed)


def paths(names):
    return " ".join(sorted(name.path for name in names))


@pytest.fixture(scope="module")
def names():
    found = []
    for suffix in MODULES:
        ours, theirs = (importlib.import_module(f"{package}.core{suffix}") for package in ("cudakit", "cuda"))
        for word in ours.__all__:
            if is_cores(value := getattr(ours, word)):
                found += names_in(f"core{suffix}.{word}", value, getattr(theirs, word, None))
    assert {"core.Device.sync", "core.Stream.priority", "core.launch"} <= {name.path for name in found}
    return found


def test_each_class_function_and_property_has_a_docstring(names):
    def is_documented(name):
        is_field = isinstance(name.declaration, ast.AnnAssign) and not isinstance(name.value, property)
        text = name.value.__doc__ if isinstance(name.value, type) else inspect.getdoc(name.value)
        return is_field or name.is_in_class_docstring or text

    assert not (found := paths(name for name in names if not is_documented(name))), found


def test_each_result_and_parameter_has_a_type(names):
    def is_typed(name):
        return isinstance(name.value, type) or (
            name.type and all(each.annotation for each in name.parameters)
        )

    assert not (found := paths(name for name in names if not is_typed(name))), found


def test_a_yes_or_no_starts_with_is(names):
    ours = [name for name in names if not name.is_the_references and not name.parameters]
    assert not (
        found := paths(name for name in ours if (name.type == "bool") != name.word.startswith("is_"))
    ), found


def test_a_fact_is_a_property(names):
    """A method that takes nothing must do something, so it is no getter, and it is not named for a fact."""
    facts = {name.word for name in names if isinstance(name.value, property)}
    methods = [
        name for name in names if name.is_method and not name.parameters and not name.is_the_references
    ]
    is_fact = lambda word: word.startswith(("get_", "is_", "has_", "num_")) or word in facts  # noqa: E731
    assert not (found := paths(name for name in methods if is_fact(name.word))), found
