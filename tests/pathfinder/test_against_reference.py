"""The catalogue and the results on this machine, beside cuda.pathfinder's."""

import ast

import pytest
from differences import is_declared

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


SURVEY = """
    import ctypes, importlib, os
    finder = importlib.import_module("{package}.pathfinder")
    for path in {preloaded}:
        ctypes.CDLL(path)
    is_public = lambda kind: kind.__module__ == "builtins" or hasattr(finder, kind.__name__)
    questions = {{
        "load_nvidia_dynamic_lib": ["nvrtc", "nvJitLink", "nvvm", "nvfatbin", "cudart", "cuda", "cudss", "nvcudla"],
        "locate_nvidia_header_directory": finder.SUPPORTED_HEADERS_CTK,
        "locate_static_lib": finder.SUPPORTED_STATIC_LIBS,
        "locate_bitcode_lib": finder.SUPPORTED_BITCODE_LIBS,
        "find_nvidia_binary_utility": finder.SUPPORTED_BINARY_UTILITIES,
    }}
    for function, names in questions.items():
        for name in [*sorted(names), "nonsense", "", None, 3]:
            try:
                found = getattr(finder, function)(name)
                fields = ("abs_path", "found_via", "was_already_loaded_from_elsewhere", "filename")
                answer = [getattr(found, field) for field in fields if hasattr(found, field)] or found
                if isinstance(answer, list):  # Either may leave a link in the path.
                    answer[0] = os.path.realpath(answer[0])
            except Exception as error:
                answer = tuple(kind.__name__ for kind in type(error).__mro__ if is_public(kind))
            print(repr((f"{{function}}({{name!r}})", answer)))
"""


@pytest.mark.parametrize("is_nvrtc_loaded", [False, True])
def test_both_give_the_same_answers_in_this_environment(run_python, is_nvrtc_loaded):
    preloaded = [pathfinder.locate_nvidia_dynamic_lib("nvrtc").abs_path] * is_nvrtc_loaded
    ours, theirs = (
        dict(
            map(
                ast.literal_eval,
                run_python(SURVEY.format(package=package, preloaded=preloaded)).stdout.splitlines(),
            )
        )
        for package in ("cudakit", "cuda")
    )
    undeclared = {}
    for question, expected in theirs.items():
        answer = ours[question]
        is_error = isinstance(expected, tuple)
        if expected[0] in answer if is_error and isinstance(answer, tuple) else answer == expected:
            continue
        is_missed = not isinstance(answer, tuple) and (expected is None or "NotFound" in expected[0])
        if not is_declared(f"pathfinder.{question}: {'only we find it' if is_missed else 'differs'}"):
            undeclared[question] = answer, expected
    assert undeclared == {}


@pytest.mark.parametrize("function", ["find_static_lib", "find_bitcode_lib", "find_nvidia_header_directory"])
def test_an_unknown_name_raises_the_same_kind_of_error(function):
    with pytest.raises(Exception, match="nonsense") as theirs:
        getattr(reference, function)("nonsense")
    with pytest.raises(theirs.type, match=r"'nonsense'; choose from"):
        getattr(pathfinder, function)("nonsense")
