"""The catalogue and the results on this machine, beside cuda.pathfinder's."""

import ast

import pytest

from cudakit import pathfinder
from cudakit.pathfinder._catalogue import LIBRARIES

reference = pytest.importorskip("cuda.pathfinder", reason="compares with cuda-pathfinder")


@pytest.mark.parametrize("name", [name for name in pathfinder.__all__ if name.startswith("SUPPORTED")])
def test_the_supported_names_are_the_same(name):
    assert getattr(pathfinder, name) == getattr(reference, name)


def test_every_library_that_the_reference_knows_is_in_the_catalogue():
    with pytest.raises(reference.DynamicLibUnknownError) as caught:
        reference.load_nvidia_dynamic_lib("?")
    assert set(ast.literal_eval(str(caught.value).partition("Known names: ")[2])) <= set(LIBRARIES)


def test_every_dependency_is_in_the_catalogue():
    assert {needed for library in LIBRARIES.values() for needed in library.needs} <= set(LIBRARIES)


def test_both_find_the_same_files_in_this_environment(run_python):
    program = """
        import {}.pathfinder as finder
        loaded = finder.load_nvidia_dynamic_lib("nvrtc")
        print(loaded.abs_path, loaded.found_via, loaded.was_already_loaded_from_elsewhere)
        print(finder.locate_nvidia_header_directory("cudart"), finder.locate_static_lib("cudadevrt"))
    """
    ours, theirs = (run_python(program.format(name), CUDAKIT_TOOLKIT=None) for name in ("cudakit", "cuda"))
    assert ours.stdout == theirs.stdout


@pytest.mark.parametrize("function", ["find_static_lib", "find_bitcode_lib", "find_nvidia_header_directory"])
def test_an_unknown_name_raises_the_same_kind_of_error(function):
    with pytest.raises(Exception, match="nonsense") as theirs:
        getattr(reference, function)("nonsense")
    with pytest.raises(theirs.type, match=r"'nonsense'; choose from"):
        getattr(pathfinder, function)("nonsense")
