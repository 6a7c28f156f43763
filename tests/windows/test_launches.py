"""What launches hand to the stand-in driver. The expected bytes are laid out by ctypes, as a C compiler would."""

import asyncio
import ctypes
import signal
import threading
from ctypes import (
    c_bool,
    c_char,
    c_double,
    c_float,
    c_int,
    c_long,
    c_longlong,
    c_size_t,
    c_uint,
    c_ulong,
    c_void_p,
)

import numpy
import pytest

import cudakit
from cudakit.bindings import driver
from cudakit.core import Device, DeviceMemoryResource, LaunchConfig, Program, VirtualMemoryResource, launch
from cudakit.core._launch import routes

SCALARS = """
extern "C" __global__ void scalars(bool a, long b, unsigned long c, long long d, size_t e, wchar_t f, float g, double h,
                                   float* out) {}
"""
TYPES = c_bool, c_long, c_ulong, c_longlong, c_size_t, ctypes.c_uint16, c_float, c_double, c_void_p
VALUES = True, -(2**31), 2**32 - 1, -(2**40), 2**63 + 1, 0xABCD, 1.5, -2.25


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_char * 256),
        ("shape", c_uint * 7),
        ("is_graph", c_uint),
        ("stream", c_void_p),
        ("size", c_size_t),
        ("parameters", ctypes.c_ubyte * 4096),
    )

    def __bytes__(self):
        return bytes(self.parameters[: self.size])


@pytest.fixture
def gpu():
    device = Device(0)
    device.set_current()
    return device


@pytest.fixture
def stand_in(gpu):
    return ctypes.CDLL("nvcuda.dll")


@pytest.fixture
def last(stand_in):
    stand_in.stand_in_last_launch.restype = ctypes.POINTER(Launch)
    return stand_in.stand_in_last_launch().contents


def struct(*types):
    return type(
        "Struct", (ctypes.Structure,), {"_fields_": [(f"member{n}", kind) for n, kind in enumerate(types)]}
    )


@pytest.mark.parametrize("route", ["plain", "graph"])
def test_each_scalar_arrives_at_its_size_by_either_route(gpu, last, route):
    kernel = Program(SCALARS, "c++").compile("cubin").get_kernel("scalars")
    config, stream = LaunchConfig(grid=(2**31 - 1, 2, 3), block=(4, 5, 6), shmem_size=7), gpu.create_stream()
    routes.choose(route)
    try:
        for buffer in (gpu.allocate(4, stream=stream), gpu.allocate(4, stream=stream)):
            launch(stream, config, kernel, *VALUES, buffer)
            assert int(buffer.handle) > 2**32
            assert bytes(last) == bytes(struct(*TYPES)(*VALUES, int(buffer.handle)))
    finally:
        routes.choose("")
    assert (last.kernel, last.stream, last.is_graph) == (b"scalars", int(stream.handle), route == "graph")
    assert list(last.shape) == [2**31 - 1, 2, 3, 4, 5, 6, 7]


def test_the_bindings_pack_ctypes_values(last):
    kernel = Program(SCALARS, "c++").compile("cubin").get_kernel("scalars")
    values = (*VALUES, 2**47)
    assert driver.cuLaunchKernel(kernel.handle, 1, 2, 3, 4, 5, 6, 7, 2**40, (values, TYPES), 0) == (0,)
    assert (bytes(last), last.stream) == (bytes(struct(*TYPES)(*values)), 2**40)


def test_a_long_takes_32_bits_and_so_does_a_pointer_to_one(last):
    kernel = cudakit.kernel("__global__ void k(long* out, long value, long2 pair) {}")[1, 1]
    out = cudakit.zeros(2, "int32")
    kernel(out, -5, (6, -7))
    assert bytes(last) == bytes(struct(c_void_p, c_long, c_int, c_long * 2)(address_of(out), -5, 0, (6, -7)))
    with pytest.raises(cudakit.KernelArgumentError, match="int64"):
        kernel(cudakit.zeros(2, "int64"), 1, (1, 1))
    with pytest.raises(OverflowError):
        kernel(out, 2**40, (1, 1))


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


def test_a_struct_is_packed_from_a_dict(last):
    source = "struct S { char a; long b; long c[3]; double d; };\n__global__ void k(S s) {}"
    cudakit.kernel(source)[1, 1]({"a": 1, "b": -2, "c": (3, 4, 5), "d": 0.5})
    assert bytes(last) == bytes(struct(ctypes.c_byte, c_long, c_long * 3, c_double)(1, -2, (3, 4, 5), 0.5))


def test_a_template_is_deduced_and_a_tensor_keeps_sizes_past_32_bits(last):
    class Huge:
        dtype = numpy.dtype("int64")

        @property
        def __cuda_array_interface__(self):
            shape, strides = (2**33, 3), (8, 2**36)
            return {
                "data": (address_of(array), False),
                "shape": shape,
                "strides": strides,
                "typestr": "<i8",
                "version": 3,
            }

    source = (
        "#include <cudakit/tensor.h>\ntemplate <class T> __global__ void k(cudakit::tensor<T, 2> x, T a) {}"
    )
    array = cudakit.zeros(1, "int64")
    cudakit.kernel(source).over(2**35, block=256)(Huge(), 2**62)
    assert bytes(last) == bytes((c_longlong * 6)(address_of(array), 2**33, 3, 1, 2**33, 2**62))
    assert list(last.shape) == [2**27, 1, 1, 256, 1, 1, 0]


def test_a_checked_tensor_gets_a_page_for_its_report(last, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CHECK", "1")
    source = "#include <cudakit/tensor.h>\n__global__ void checked(cudakit::tensor<float, 1> x) { x(9) = 1; }"
    cudakit.kernel(source)[1, 1](cudakit.zeros(4, "float32"))
    (page,) = (word for word in numpy.frombuffer(bytes(last), "uint64")[1:].tolist() if word > 4)
    assert page % 4096 == 0
    assert ctypes.string_at(page, 4096) == bytes(4096)


def test_an_array_goes_to_the_device_and_back(gpu):
    values = numpy.arange(24, dtype="int64").reshape(4, 6) << 33
    assert numpy.array_equal(cudakit.to_device(values).to_numpy(), values)


def test_a_long_wait_ends_with_the_work_or_at_ctrl_c(gpu, stand_in):
    stream = gpu.create_stream()
    stand_in.stand_in_stay_busy(100)
    stream.sync()
    assert driver.cuStreamQuery(stream.handle) == (0,)
    stand_in.stand_in_stay_busy(600_000)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            stream.sync()
    finally:
        stand_in.stand_in_stay_busy(0)


def test_a_stream_can_be_awaited(gpu):
    async def wait():
        await gpu.create_stream()
        return "done"

    assert asyncio.run(wait()) == "done"


def test_sharing_by_file_descriptors_is_refused_and_is_no_default(gpu):
    assert not VirtualMemoryResource(gpu).is_ipc_enabled
    with pytest.raises(RuntimeError, match="Linux or WSL"):
        VirtualMemoryResource(gpu, {"handle_type": "posix_fd"})
    with pytest.raises(RuntimeError, match="Linux or WSL"):
        DeviceMemoryResource(gpu, {"ipc_enabled": True})
