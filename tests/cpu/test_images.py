import pickle
import platform
from pathlib import Path

import numpy as np
import pytest

from cudakit import empty, kernel, to_device
from cudakit.core import CUDAError, LaunchConfig, ObjectCode, Program, launch
from cudakit.cpu import _assembly
from cudakit.cpu._compiler import build

SOURCE = """
__constant__ int offsets[2];
__device__ int launches = 10;
extern __device__ const int fixed[2] = {1, 2};
extern "C" __global__ void __launch_bounds__(64) count(int* out) {
    __shared__ int tile[100];
    tile[threadIdx.x] = offsets[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[1 - threadIdx.x] + launches;
    __syncthreads();
    if (threadIdx.x == 0) ++launches;
}"""


def test_each_load_has_its_own_variables_which_the_host_can_write(stream):
    image = Program(SOURCE, "c++").compile("cubin").code
    first, second = ObjectCode.from_cubin(image), ObjectCode.from_cubin(image)
    first.get_variable("offsets").copy_from(np.array([100, 200], np.int32), stream=stream)
    first.get_variable("fixed").copy_from(np.array([3, 4], np.int32), stream=stream)
    results = []
    for code in (first, first, second):
        out = empty(2, np.int32)
        launch(stream, LaunchConfig(grid=1, block=2), code.get_kernel("count"), out)
        stream.sync()
        results.append(out.to_numpy().tolist())
    assert results == [[210, 110], [211, 111], [10, 10]]


def test_a_kernel_tells_its_shared_memory_and_its_bound(device):
    attributes = Program(SOURCE, "c++").compile("cubin").get_kernel("count").attributes
    assert (attributes.shared_size_bytes, attributes.max_threads_per_block) == (400, 64)


@pytest.mark.parametrize("bounds", ["N * 2", "Twice<N, 1>::value, 2", "N > 4 ? twice<N> : 1"])
def test_a_bound_may_be_any_constant_expression(device, bounds):
    source = f"""
    template <int N> constexpr int twice = 2 * N;
    template <int N, int> struct Twice {{ static constexpr int value = 2 * N; }};
    template <int N> __launch_bounds__({bounds}) __global__ void bounded() {{}}"""
    assert kernel(source, "bounded<48>").kernel.attributes.max_threads_per_block == 96


def test_a_reference_parameter_takes_an_address(device):
    total, amount = to_device(np.int32([40])), to_device(np.float64([2]))
    kernel("__global__ void add(char sign, int& total, const double& x) { total += sign * x; }")[1, 1](
        1, total, amount
    )
    assert total.to_numpy().tolist() == [42]


@pytest.mark.cpu
def test_dynamic_shared_memory_however_it_is_declared(device, each_compiler):
    source = """
    #include <iostream>
    namespace { extern __shared__ int outer[]; }
    template <class T> __device__ T* as() { extern __shared__ __align__(16) char bytes[]; return (T*)bytes; }
    __global__ void declare(int* out, int way) {
        extern __shared__ int s[];
        extern __shared__ int s[];
        s[0] = 1;
        out[0] = [=] { return s[0]; }();
        switch (way) {
            case 0: extern __shared__ int rows[][2]; rows[0][0] = 2; out[1] = s[0]; break;
            default: out[1] = -1;
        }
        *as<int>() = 3;
        out[2] = outer[0];
    }"""
    out = empty(3, np.int32)
    kernel(source)[1, 1, None, 16](out, 0)
    assert out.to_numpy().tolist() == [1, 2, 3]


@pytest.mark.cpu
def test_an_image_of_another_release_is_refused(device, monkeypatch):
    monkeypatch.setattr(_assembly, "IMAGE_FORMAT", 0)
    with pytest.raises(CUDAError, match="another release"):
        ObjectCode.from_cubin(build(SOURCE, "old.cu").image).get_kernel("count")


@pytest.mark.cpu
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the sample is x86-64 code")
@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_image_still_runs(stream, version):
    stored = Path(__file__).parent.parent / f"core/compiler/stored/cpu-image-{version}-x86_64.pickle"
    code, pair = pickle.loads(stored.read_bytes()), to_device(np.int32([3, 4]))
    launch(stream, LaunchConfig(grid=1, block=2), code.get_kernel("swap_pair"), pair)
    assert pair.to_numpy().tolist() == [4, 3]


@pytest.mark.cpu
def test_a_damaged_image_is_refused(device):
    image = Program(SOURCE, "c++").compile("cubin").code
    for damaged in (image[: len(image) // 2], image[:64] + bytes(512) + image[576:]):
        with pytest.raises((CUDAError, ValueError), match="cut short"):
            ObjectCode.from_cubin(damaged).get_kernel("count")


@pytest.mark.cpu
def test_ptx_is_refused_by_name(device):
    with pytest.raises(CUDAError, match="the CPU device lacks GPU binaries and PTX"):
        Program(SOURCE, "c++").compile("ptx").get_kernel("count")
