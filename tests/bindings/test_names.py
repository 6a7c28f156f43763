"""Every public name of the reference, with its value, layout or parameters."""

import ast
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bindings.likeness import differences
from bindings.tables import IS_12, LIBRARIES, engine_of, ours, theirs

pytestmark = pytest.mark.parametrize("library", LIBRARIES)

# The reference's own machinery.
INTERNAL = ("_", "anon_", "cudaBindings")


def pairs(library, is_wanted):
    reference = theirs(library)
    for name in getattr(reference, "__all__", None) or dir(reference):
        if not name.startswith(INTERNAL) and is_wanted(value := getattr(reference, name)):
            yield name, getattr(ours(library), name), value


def is_class_with(attribute):
    return lambda value: isinstance(value, type) and hasattr(value, attribute)


def test_constants_and_enums_have_the_references_values(library):
    for name, mine, reference in pairs(library, lambda value: type(value) is int):
        assert mine == reference, name
    for name, mine, reference in pairs(library, is_class_with("__members__")):
        for label, member in reference.__members__.items():
            assert int(mine[label]) == int(member), (name, label)


def test_functions_have_the_references_parameters(library):
    is_function = lambda value: inspect.isroutine(value) and "cuda." in value.__module__  # noqa: E731
    for name, mine, reference in pairs(library, is_function):
        listed = [
            [(p.name, p.default) for p in inspect.signature(f).parameters.values()] for f in (mine, reference)
        ]
        assert listed[0] == listed[1], name
        assert mine.__doc__


def test_new_structs_and_handles_look_like_the_references(library):
    for name, mine, reference in pairs(
        library, is_class_with("getPtr" if library in LIBRARIES[:3] else "ptr")
    ):
        # It shows one clique of the array, gives a pointer its target's class, and cannot make the last.
        if not re.fullmatch("GpuFabricInfo_v4|CUmemDecompressParams.*|CUstreamMemOp.*_st", name):
            assert not list(differences(mine(), reference(), name))


def test_sizes_and_dtypes_are_the_references(library):
    for name, mine, reference in pairs(library, is_class_with("getPtr")):
        try:
            size = theirs(library).sizeof(reference)
        except TypeError:  # it does not know all of its own classes
            continue
        assert ours(library).sizeof(mine) == size, name
    for name, mine, reference in pairs(library, lambda value: isinstance(value, np.dtype)):
        assert (mine.names, mine.itemsize) == (reference.names, reference.itemsize), name
        assert [mine.fields[member][1] for member in mine.names] == [
            reference.fields[m][1] for m in mine.names
        ]


def test_every_name_can_be_made_and_pickles_by_name(library):
    module = ours(library)
    for name in module.__all__:
        value = getattr(module, name)
        assert pickle.loads(pickle.dumps(value)) == value, name
    for name in engine_of(library).tables.STRUCTS:
        assert repr(engine_of(library)[name]())


@pytest.mark.skipif(IS_12, reason="only the current release has stubs")
def test_the_stubs_have_the_functions_parameters(library):
    stub = Path(engine_of(library).tables.__file__).with_name(f"{engine_of(library).name}_api.pyi")
    functions = [node for node in ast.parse(stub.read_text()).body if isinstance(node, ast.FunctionDef)]
    assert {node.name for node in functions} == {
        n for n in engine_of(library).tables.FUNCTIONS if n[0] != "_"
    }
    for node in functions:
        real = inspect.signature(getattr(ours(library), node.name))
        assert [argument.arg for argument in node.args.args] == list(real.parameters), node.name


def test_an_import_loads_no_library_and_nothing_heavy(library):
    program = (
        f"import sys, cudakit.bindings.{library}; print(*sys.modules); print(open('/proc/self/maps').read())"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert not {"numpy", "ctypes", "cudakit.pathfinder"} & set(loaded.split())
    assert "libnv" not in loaded and "libcuda" not in loaded
