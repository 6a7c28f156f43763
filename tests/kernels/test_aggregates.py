"""Structs, vectors and tables of pointers as arguments. The kernels read back what they were given."""

import dataclasses
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import cudakit
from cudakit import KernelArgumentError, KernelArgumentWarning
from cudakit.core import LaunchConfig, launch
from cudakit.core.graph import GraphDefinition

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("error::cudakit.KernelArgumentWarning")]

SOURCE = """
#include <cudakit/tensor.h>
enum class Mode { add = 1, subtract = 2 };
struct Base { char tag; };
namespace physics {
typedef struct { double mass; float3 at; } Body;
template <class T> struct __align__(16) Scene : Base {
    static constexpr int limit = 3;
    const T* weights;
    Body body;
    short grid[2][2];
    Mode mode;
    cudakit::tensor<T, 1> out;
    __device__ T first() const { return weights[0]; }
};
}
struct Pair { int low, high; };
struct Padded { double value; int id; };
struct Flags { double value; int id; int is_set : 1; };
union Either { int whole; float real; };
class Hidden { int secret; public: int shown; };

__global__ void unpack(physics::Scene<float> scene) {
    float seen[] = {(float)scene.tag, scene.first(), (float)scene.body.mass, scene.body.at.z,
                    (float)scene.grid[1][0], (float)scene.mode};
    for (int i = 0; i < 6; i++) scene.out(i) = seen[i];
}
__global__ void pair(Pair p, Mode mode, int* out) { out[0] = p.low, out[1] = p.high, out[2] = (int)mode; }
__global__ void records(const Padded* items) {}
__global__ void flags(Flags f) {}
__global__ void either(Either e) {}
__global__ void hidden(Hidden h) {}
__global__ void gather(const float* const* rows, int count, float* out) {
    for (int i = 0; i < count; i++) out[i] = rows[i] ? rows[i][0] : -1;
}
__global__ void late(float* x) {
    for (long long start = clock64(); clock64() - start < 20000000;) {}
    *x = 7;
}
"""


@pytest.fixture(scope="module")
def kernels():
    return cudakit.module(SOURCE)


@dataclasses.dataclass
class Body:
    at: tuple
    mass: float


class Pair(NamedTuple):
    high: int
    low: int


def floats(*values, **options):
    return cudakit.to_device(np.float32(values), **options)


def scene(**changes):
    members = {
        "tag": 1,
        "weights": floats(2),
        "body": Body((0, 0, 4), 3),
        "grid": [[0, 0], [5, 0]],
        "mode": 2,
    }
    return members | {"out": cudakit.zeros(6, "float32")} | changes


def test_each_member_of_a_dict_reaches_its_place(kernels):
    given = scene()
    kernels.unpack[1, 1](given)
    assert given["out"].to_numpy().tolist() == [1, 2, 3, 4, 5, 2]


@pytest.mark.parametrize(
    "value",
    [(3, 4), [3, 4], Pair(low=3, high=4), {"high": 4, "low": 3}],
    ids=["a tuple", "a list", "named fields", "a dict"],
)
def test_a_struct_takes_its_members_in_order_or_by_name(kernels, value):
    out = cudakit.zeros(3, "int32")
    kernels.pair[1, 1](value, 2, out)
    assert out.to_numpy().tolist() == [3, 4, 2]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"weights": np.zeros(1)}, r"\(scene\.weights\) is a float64 array"),
        ({"body": {"mass": 1}}, r"\(scene\.body\) lacks at of physics::Body"),
        ({"body": (1, (0, 0, "4"))}, r"\(scene\.body\.at\.z\) is a str"),
        ({"grid": [0, 0, 0, 0]}, r"needs a sequence of shape \(2, 2\) for grid"),
        ({"grid": [[0, 0], [1 << 20, 0]]}, r"\(scene\.grid\[1\]\[0\]\) is 1048576, which is out of range"),
        ({"limit": 3}, "has 'limit', but the members of .* are tag, weights, body, grid, mode, out"),
    ],
    ids=["another dtype", "a missing member", "text", "another shape", "out of range", "an unknown member"],
)
def test_a_wrong_member_is_named(kernels, change, words):
    with pytest.raises(KernelArgumentError, match=f"argument 1 .*{words}"):
        kernels.unpack[1, 1](scene(**change))


@pytest.mark.parametrize(
    ("name", "value"),
    [("flags", {"value": 1, "id": 2}), ("either", {"whole": 1}), ("hidden", {"shown": 1})],
    ids=["flags", "either", "hidden"],
)
def test_a_struct_whose_members_cannot_all_be_set_takes_no_dict(kernels, name, value):
    with pytest.raises(KernelArgumentError, match="is a dict"):
        kernels[name][1, 1](value)


def test_a_kernel_without_its_source_takes_no_dict(kernels, stream):
    kernel = pickle.loads(pickle.dumps(kernels.object_code)).get_kernel("pair")
    with pytest.raises(KernelArgumentError, match="is a dict") as caught:
        launch(stream, LaunchConfig(grid=1, block=1), kernel, {"low": 1, "high": 2}, 1, None)
    assert "ctypes.Structure" in caught.value.__notes__[0]


def test_an_int_is_right_for_an_enum_and_suspect_for_a_struct():
    out = cudakit.zeros(3, "int32")
    with pytest.warns(KernelArgumentWarning, match=r"argument 1 \(p\) is the number 2") as caught:
        cudakit.module(SOURCE + "__device__ int own;").pair[1, 1](2, 1, out)
    assert len(caught) == 1 and out.to_numpy().tolist() == [2, 0, 1]


def test_records_of_another_size_than_the_struct_are_suspect(kernels):
    kernels.records[1, 1](cudakit.zeros(2, np.dtype("f8,i4", align=True)))
    with pytest.raises(KernelArgumentWarning, match="12-byte records, but Padded has 16 bytes"):
        kernels.records[1, 1](cudakit.zeros(2, np.dtype("f8,i4")))


def test_a_list_of_arrays_is_a_table_of_pointers(kernels):
    out = cudakit.zeros(3, "float32")
    kernels.gather[1, 1]([floats(1), None, floats(3)], 3, out)
    assert out.to_numpy().tolist() == [1, -1, 3]
    kernels.gather[1, 1]((floats(4),), 1, out)
    kernels.gather[1, 1]([], 0, out)
    assert out.to_numpy().tolist() == [4, -1, 3]


def test_arrays_in_a_list_or_a_struct_are_waited_for(kernels, device, stream):
    with device.create_stream() as other:
        for use in ("list", "struct"):
            x, given = floats(0, stream=other), scene()
            kernels.late[1, 1](x)
            if use == "list":
                kernels.gather[1, 1, stream]([None, x], 2, given["out"])
            else:
                kernels.unpack[1, 1, stream](given | {"weights": x})
            stream.sync()
            assert given["out"].to_numpy()[1] == 7


@pytest.mark.parametrize("route", ["capture", "node"])
def test_a_graph_keeps_a_table_and_its_arrays(kernels, device, stream, route):
    out, rows = cudakit.zeros(2, "float32"), [floats(1), floats(2)]
    device.sync()
    if route == "capture":
        with stream.capture() as graph:
            kernels.gather[1, 1](rows, 2, out)
    else:
        definition = GraphDefinition()
        definition.launch(LaunchConfig(grid=1, block=1), kernels.gather.kernel, rows, 2, out)
        graph = definition.instantiate()
    del rows
    others = [floats(9, 9, 9, 9) for _ in range(8)]
    for _ in range(2):
        graph.launch(stream)
    stream.sync()
    assert out.to_numpy().tolist() == [1, 2] and others
