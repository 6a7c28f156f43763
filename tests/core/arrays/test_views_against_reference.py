"""Views seeded host arrays through the reference and through cudakit. It needs no device."""

import warnings
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from cuda.core.utils import StridedMemoryView as TheirView
from differences import is_declared

from cudakit.core.utils import StridedMemoryView

DTYPES = [
    *["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"],
    *[">f4", "S3", "M8[s]", "f4,i4"],
    ml_dtypes.bfloat16,
]
FACTS = ("ptr", "shape", "strides", "dtype", "size", "device_id", "is_device_accessible", "readonly")


def through_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


ROUTES = {
    "from_dlpack": lambda kind, array: kind.from_dlpack(array, -1),
    "from_dlpack of a wrapper": lambda kind, array: kind.from_dlpack(through_dlpack(array), -1),
    "from_any_interface": lambda kind, array: kind.from_any_interface(array, -1),
    "from_array_interface": lambda kind, array: kind.from_array_interface(array),
    "the constructor": lambda kind, array: kind(array, -1),
    "a view of a view": lambda kind, array: kind.from_dlpack(kind.from_array_interface(array), -1),
}


def random_array(chance):
    shape = tuple(chance.choice([0, 1, 2, 3, 4], chance.integers(5), p=[0.04, 0.24, 0.24, 0.24, 0.24]))
    array = np.zeros(shape, DTYPES[chance.integers(len(DTYPES))], order=chance.choice(["C", "F"]))
    if chance.random() < 0.6:
        cuts = (slice(chance.choice([None, None, 1]), None, chance.choice([1, 1, 2, -1])) for _ in shape)
        array = array[(*cuts, ...)].transpose(chance.permutation(len(shape)))
    if chance.random() < 0.1:
        array = np.broadcast_to(array, (2, *array.shape))
    if chance.random() < 0.2:
        array.flags.writeable = False
    return array


def outcome(action):
    try:
        return action()
    except Exception as error:
        return error


def exported(view):
    array = np.from_dlpack(view)
    layout = [
        (extent, stride if extent > 1 else 0)
        for extent, stride in zip(array.shape, array.strides, strict=True)
    ]
    return array.dtype, array.shape, array.flags.writeable, array.size and (array.ctypes.data, layout)


def facts_of(kind, route, array):
    with warnings.catch_warnings(record=True, action="always") as caught:
        view = outcome(lambda: route(kind, array))
    if isinstance(view, Exception):
        return {"the view": view}
    return {
        "the view": [each.category for each in caught],
        **{name: outcome(lambda name=name: getattr(view, name)) for name in FACTS},
        "exporting_obj": view.exporting_obj is array,
        "its device": outcome(view.__dlpack_device__),
        "its export": outcome(lambda: exported(view)),
    }


def difference(theirs, ours):
    if isinstance(theirs, Exception):
        if isinstance(ours, type(theirs)):
            return None
        return (
            f"it raises {type(theirs).__name__}" + isinstance(ours, Exception) * f", we {type(ours).__name__}"
        )
    return "only we raise" if isinstance(ours, Exception) else "differs" if theirs != ours else None


@pytest.mark.parametrize("name", ROUTES)
def test_a_view_of_a_host_array_is_the_references(name):
    chance, undeclared, viewed = np.random.default_rng(17), {}, 0
    for _ in range(1000):
        array = random_array(chance)
        theirs, ours = (facts_of(kind, ROUTES[name], array) for kind in (TheirView, StridedMemoryView))
        viewed += len(theirs) > 1
        form = "an empty" if not array.size else "an" if array.ndim else "a 0-d"
        for fact in theirs.keys() & ours.keys():
            label = f"core.views.{name}, {form} array of {array.dtype}, {fact}: {difference(theirs[fact], ours[fact])}"
            if not label.endswith("None") and not is_declared(label):
                undeclared[label] = array.shape, array.strides, theirs[fact], ours[fact]
    assert viewed > 30
    assert not undeclared, "\n".join(f"{label} {example}" for label, example in sorted(undeclared.items()))
