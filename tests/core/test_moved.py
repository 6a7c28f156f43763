"""What the first release pickled, which names its module paths."""

from pathlib import Path

import pytest

STORED = Path(__file__).parent / "compiler/stored/objects-1.pickle"
LOAD = f"import pickle; stored = pickle.load(open({str(STORED)!r}, 'rb'))\n"


def test_every_public_class_and_function_is_found(run_python):
    program = """
import pkgutil
assert [name for name, found in stored["names"].items() if pkgutil.resolve_name(name) is not found] == []
print(len(stored["names"]))
"""
    assert run_python(LOAD + program).stdout == "120\n"


def test_options_errors_and_descriptors_open_whole(run_python):
    program = """
assert [(shown, thing) for shown, thing in stored["things"] if repr(thing) != shown] == []
print(len(stored["things"]))
"""
    assert run_python(LOAD + program).stdout == "34\n"


@pytest.mark.cpu
def test_a_device_and_its_memory_resources_open(run_python):
    program = "print([pickle.loads(each).device_id for each in stored['on the CPU device']])"
    assert run_python(LOAD + program).stdout == "[0, 0, 0, -1]\n"
