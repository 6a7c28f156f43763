"""The declared differences that no sweep meets. Each is still real, and cudakit's side is as the manual says."""

import pytest
from bindings.tables import ours, theirs
from differences import is_declared


def aliasing(module_of):
    config = module_of("driver").CUlaunchConfig()
    stream, config.hStream = config.hStream, 5
    return int(stream) == 0


def equality(module_of):
    return module_of("driver").CUdeviceptr(1) == module_of("driver").CUdeviceptr(1)


def typedefs(module_of):
    return isinstance(module_of("driver").CUmemLocation_st(), module_of("driver").CUmemLocation)


@pytest.mark.parametrize("holds", [aliasing, equality, typedefs])
def test_it_holds_for_cudakit_and_not_for_the_reference(holds):
    assert is_declared(f"bindings.{holds.__name__}") and holds(ours) and not holds(theirs)
