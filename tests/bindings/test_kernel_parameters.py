"""Each pair of a value and a type in `(values, types)`, through both implementations."""

import ctypes
import enum

import numpy as np
import pytest
from bindings.edge_values import disagreement
from bindings.tables import ours, theirs
from differences import is_declared

SCALARS = (
    "bool char wchar byte ubyte short ushort int uint long ulong size_t float double longdouble void_p char_p"
)
TYPES = [None, *(getattr(ctypes, f"c_{name}") for name in SCALARS.split()), int, np.int32]


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_float))


class IndexedPair(Pair):
    def __getitem__(self, index):
        return (self.a, self.b)[index]


class Colour(enum.IntEnum):
    RED = 3


class Wrapper:
    storage = ctypes.c_long(77)

    def getPtr(self):
        return ctypes.addressof(self.storage)


def values(module_of):
    driver, runtime = module_of("driver"), module_of("runtime")
    plain = [
        3,
        -3,
        3.0,
        3.5,
        True,
        200,
        2**40,
        b"a",
        b"ab",
        "a",
        None,
        [1],
        Colour.RED,
        np.float32(3),
        np.int32(3),
    ]
    typed = [
        ctypes.c_int(3),
        ctypes.c_float(0.5),
        ctypes.c_double(0.5),
        ctypes.c_char(b"a"),
        ctypes.c_bool(True),
    ]
    return {repr(value): value for value in [*plain, *typed, ctypes.c_void_p(3)]} | {
        "an array": np.arange(2),
        "a ctypes struct": Pair(1, 2),
        "a ctypes struct with items": IndexedPair(1, 2),
        "a wrapper": Wrapper(),
        "an enum": driver.CUresult(1),
        "a handle": driver.CUdeviceptr(3),
        "a dim3": runtime.dim3(),
        "an extent": runtime.make_cudaExtent(1, 2, 3),
    }


def packed(module_of, label, ctype):
    """The bytes that the driver would copy, or the exception."""
    node, value = module_of("driver").CUDA_KERNEL_NODE_PARAMS(), values(module_of)[label]
    try:
        node.kernelParams = ((value,), (ctype,))
    except Exception as error:
        return error
    size = {"a dim3": 12, "an extent": 24, "a handle": 8, "a ctypes struct": 8}.get(label, 1)
    size = ctypes.sizeof(ctype) if hasattr(ctype, "_type_") else size
    content = ctypes.string_at(ctypes.c_void_p.from_address(node.kernelParams).value, size)
    is_its_address = hasattr(value, "getPtr") and content == value.getPtr().to_bytes(8, "little")
    return "its address" if is_its_address else content


@pytest.mark.parametrize("ctype", TYPES, ids=lambda ctype: getattr(ctype, "__name__", "None"))
def test_a_kernel_receives_what_it_does_from_the_reference(ctype):
    found = []
    for label in values(ours):
        mine, reference = packed(ours, label, ctype), packed(theirs, label, ctype)
        if isinstance(mine, Exception) or isinstance(reference, Exception):
            how = disagreement(mine, reference)
            how = "it wraps" if how == "only we raise" and isinstance(mine, OverflowError) else how
        else:
            how = None if mine == reference else "the bytes differ"
        case = f"bindings.driver.kernelParams {getattr(ctype, '__name__', None)} = {label}: {how}"
        if how and not is_declared(case):
            found.append(f"{case}: {mine!r}, not {reference!r}")
    assert not found, "\n".join(found)
