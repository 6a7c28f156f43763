"""NVIDIA's own headers: CUB, libcu++, fp8, complex numbers and cuRAND."""

import ml_dtypes
import numpy as np
import pytest
from cpu.kernels.expressions import assert_all_equal, evaluate
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import empty, kernel, to_device, zeros
from cudakit.core import LaunchConfig, Program, launch
from cudakit.cpu._headers import outdated_cccl
from cudakit.pathfinder import find_nvidia_header_directory

needs_later_cccl = pytest.mark.skipif(bool(outdated_cccl()), reason="CUDA 12.4's CCCL is for nvcc only")


@pytest.fixture(autouse=True)
def checking(monkeypatch, device):
    """These headers are slow to compile, so they run in one mode only."""
    monkeypatch.setenv("CUDAKIT_CHECK", "1")


@needs_later_cccl
def test_cubs_block_and_warp_collectives(random):
    collectives = kernel("""
    #include <cub/block/block_discontinuity.cuh>
    #include <cub/block/block_histogram.cuh>
    #include <cub/block/block_load.cuh>
    #include <cub/block/block_radix_sort.cuh>
    #include <cub/block/block_reduce.cuh>
    #include <cub/block/block_scan.cuh>
    #include <cub/block/block_store.cuh>
    #include <cub/warp/warp_merge_sort.cuh>
    #include <cub/warp/warp_reduce.cuh>
    #include <cub/warp/warp_scan.cuh>
    #define WITH(n, ...) using Type = __VA_ARGS__; __shared__ Type::TempStorage storage[n]; int v[] = {x[0], x[1]};
    #define KEEP(row) cub::StoreDirectBlocked(t, out + 192 * row, v);
    __global__ void collectives(const int* in, int* out) {
        int t = threadIdx.x, x[2];
        auto larger = [](int a, int b) { return a > b ? a : b; };
        using Load = cub::BlockLoad<int, 96, 2, cub::BLOCK_LOAD_TRANSPOSE>;
        __shared__ Load::TempStorage loading;
        Load(loading).Load(in, x);
        { WITH(1, cub::BlockScan<int, 96>)
          Type(*storage).ExclusiveSum(v, v); KEEP(0) }
        { WITH(1, cub::BlockScan<int, 96, cub::BLOCK_SCAN_WARP_SCANS>)
          Type(*storage).InclusiveScan(v, v, larger); KEEP(1) }
        { WITH(1, cub::BlockRadixSort<int, 96, 2>)
          Type(*storage).Sort(v); KEEP(2) }
        { WITH(6, cub::WarpMergeSort<int, 2>)
          Type(storage[t / 32]).Sort(v, [](int a, int b) { return a > b; }); KEEP(3) }
        { WITH(1, cub::BlockDiscontinuity<int, 96>)
          Type(*storage).FlagHeads(v, x, [](int a, int b) { return a < b; }); KEEP(4) }
        { WITH(6, cub::WarpScan<float, 16>)
          float sum; Type(storage[t / 16]).InclusiveSum(x[0], sum); v[0] = v[1] = sum; KEEP(5) }
        { WITH(1, cub::BlockStore<int, 96, 2, cub::BLOCK_STORE_WARP_TRANSPOSE>)
          Type(*storage).Store(out + 192 * 6, v, 150); }
        int* few = out + 192 * 7;
        { WITH(1, cub::BlockReduce<float, 96>)
          float sum = Type(*storage).Sum(float(x[0]), 70); if (!t) few[0] = sum; }
        { WITH(1, cub::BlockReduce<int, 96, cub::BLOCK_REDUCE_RAKING>)
          int top = Type(*storage).Reduce(v, larger); if (!t) few[1] = top; }
        { WITH(6, cub::WarpReduce<long long>)
          int sum = Type(storage[t / 32]).Sum(x[1]); if (t % 32 == 0) few[2 + t / 32] = sum; }
        { WITH(1, cub::BlockHistogram<int, 96, 2, 8, cub::BLOCK_HISTO_SORT>)
          __shared__ int bins[8];
          v[0] &= 7, v[1] &= 7; Type(*storage).Histogram(v, bins); __syncthreads(); if (t < 8) few[5 + t] = bins[t]; }
    }""")
    x, out = random.integers(-999, 999, 192, np.int32), zeros((8, 192), np.int32)
    collectives[1, 96](to_device(x), out)
    few = [x[:140:2].sum(), x.max(), *x[1::2].reshape(3, 32).sum(1), *np.bincount(x & 7)]
    expected = [
        x.cumsum() - x,
        np.maximum.accumulate(x),
        np.sort(x),
        np.sort(x.reshape(3, 64))[:, ::-1].ravel(),
        [1, *(x[:-1] < x[1:])],
        x[::2].reshape(6, 16).cumsum(1).repeat(2),
        np.pad(x[:150], (0, 42)),
        np.pad(few, (0, 192 - len(few))),
    ]
    assert_array_equal(out.to_numpy(), expected)


@needs_later_cccl
def test_atomics_barriers_and_pipelines(random, stream):
    source = """
    #include <cooperative_groups.h>
    #include <cooperative_groups/memcpy_async.h>
    #include <cuda/atomic>
    #include <cuda/barrier>
    #include <cuda/pipeline>
    #include <cuda_pipeline.h>
    #pragma nv_diag_suppress static_var_with_dynamic_init
    namespace cg = cooperative_groups;
    using Counter = cuda::atomic_ref<int, cuda::thread_scope_device>;

    // Each block waits for the one before it, and adds its sum to that one's.
    extern "C" __global__ void chained(const int* x, int* out) {
        __shared__ int sum;
        int t = threadIdx.x, b = blockIdx.x, *ready = out + 4;
        if (t == 0) sum = 0;
        __syncthreads();
        cuda::atomic_ref<int, cuda::thread_scope_block>(sum) += x[b * 64 + t];
        Counter(out[8]).fetch_max(x[b * 64 + t], cuda::memory_order_relaxed);
        cuda::atomic_ref<int>(out[9]).fetch_add(1);
        __syncthreads();
        if (t) return;
        if (b) Counter(ready[b - 1]).wait(0, cuda::memory_order_acquire);
        out[b] = sum + (b ? out[b - 1] : 0);
        Counter(ready[b]).store(1, cuda::memory_order_release);
    }
    extern "C" __global__ void with_barrier(const int* x, int* out) {
        __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
        __shared__ alignas(16) int tile[128];
        auto block = cg::this_thread_block();
        if (threadIdx.x == 0) init(&barrier, 64);
        block.sync();
        x += blockIdx.x * 64;
        cuda::memcpy_async(block, tile, x, 128, barrier);
        cuda::memcpy_async(block, tile + 32, x + 32, cuda::aligned_size_t<16>(128), barrier);
        barrier.arrive_and_wait();
        tile[64 + threadIdx.x] = tile[threadIdx.x ^ 1];
        auto token = barrier.arrive();
        barrier.wait(cuda::std::move(token));
        out[blockIdx.x * 64 + threadIdx.x] = tile[64 + (threadIdx.x ^ 62)];
    }
    extern "C" __global__ void with_pipeline(const int* x, int* out) {
        __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
        __shared__ int tiles[2][64];
        auto block = cg::this_thread_block();
        auto pipeline = cuda::make_pipeline(block, &state);
        for (int used = 0, fetched = 0; used < 4; ++used) {
            for (; fetched < 4 && fetched < used + 2; ++fetched) {
                pipeline.producer_acquire();
                cuda::memcpy_async(block, tiles[fetched % 2], x + fetched * 64, 256, pipeline);
                pipeline.producer_commit();
            }
            pipeline.consumer_wait();
            if (used == blockIdx.x) out[used * 64 + threadIdx.x] = tiles[used % 2][63 - threadIdx.x];
            pipeline.consumer_release();
        }
    }
    extern "C" __global__ void with_primitives(const int* x, int* out) {
        __shared__ int tile[64];
        int t = threadIdx.x;
        x += blockIdx.x * 64;
        cg::memcpy_async(cg::this_thread_block(), tile, x, 64);
        cg::wait(cg::this_thread_block());
        auto own = cuda::make_pipeline();
        own.producer_acquire();
        if (t >= 32) cuda::memcpy_async(tile + t, x + t, 4, own);
        own.producer_commit();
        own.consumer_wait();
        if (t / 16 == 1) __pipeline_memcpy_async(tile + t, x + t, 4);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads();
        out[blockIdx.x * 64 + t] = tile[63 - t];
    }"""
    code, x = Program(source, "c++").compile("cubin"), random.integers(0, 999, (4, 64), np.int32)

    def run(name):
        out = zeros(x.shape, np.int32)
        launch(stream, LaunchConfig(grid=4, block=64), code.get_kernel(name), to_device(x), out)
        return out.to_numpy()

    assert run("chained")[0, :10].tolist() == [*x.sum(1).cumsum(), 1, 1, 1, 1, x.max(), 256]
    for name in ("with_barrier", "with_pipeline", "with_primitives"):
        assert_array_equal(run(name), x[:, ::-1], err_msg=name)


@np.errstate(all="ignore")
def test_eight_bit_floats_round_as_ml_dtypes_does(random):
    x = (random.standard_normal(256) * 2.0 ** random.integers(-18, 18, 256)).astype(np.float32)
    x[:4], every = [np.nan, np.inf, -0.0, 464], np.arange(256, dtype=np.uint8)
    expected = {}
    for name, dtype in [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]:
        largest = float(ml_dtypes.finfo(dtype).max)
        nearest = x.clip(-largest, largest).astype(dtype).astype(np.float32)
        expected |= {
            f"float(__nv_fp8_{name}(x))": nearest,
            f"float2(__nv_fp8x2_{name}(make_float2(1, x))).y": nearest,
            f"float(__half(__nv_fp8_{name}(double(x))))": nearest,
            f"float(*(__nv_fp8_{name}*)&i)": every.view(dtype).astype(np.float32),
        }
    results = evaluate(expected, "float", np.float32, "float x", x, header="#include <cuda_fp8.h>")
    assert_all_equal(results, expected)


@needs_later_cccl
def test_cub_leaves_out_nvtx_where_that_is_installed(tmp_path):
    (tmp_path / "nvtx3").mkdir()
    (tmp_path / "nvtx3/nvToolsExt.h").write_text("#error NVTX was included")
    source = """#include <cub/warp/warp_reduce.cuh>
    extern "C" __global__ void total(int* out) {
        __shared__ cub::WarpReduce<int>::TempStorage storage;
        int sum = cub::WarpReduce<int>(storage).Sum(1);
        if (!threadIdx.x) *out = sum;
    }"""
    kernel(source, include_path=tmp_path)[1, 32](out := zeros(1, np.int32))
    assert out.to_numpy().item() == 32


@needs_later_cccl
def test_complex_numbers(random):
    z = (random.standard_normal(32) + 1j * random.standard_normal(32)).astype(np.complex64)
    expected = {
        "cuCdivf(cuCfmaf(z, z, z), cuConjf(z))": (z * z + z) / z.conj(),
        "make_cuComplex(cuCabsf(z), 0)": abs(z),
        "pair(exp(cuda::std::complex<float>(z.x, z.y)))": np.exp(z),
        "pair(thrust::sqrt(thrust::complex<float>(z.x, z.y)))": np.sqrt(z),
    }
    header = """
    #include <cuComplex.h>
    #include <cuda/std/complex>
    #include <thrust/complex.h>
    template <class Z> __device__ float2 pair(Z z) { return {z.real(), z.imag()}; }"""
    for name, values in evaluate(expected, "float2", np.complex64, "float2 z", z, header=header).items():
        assert_allclose(values, expected[name], rtol=2e-6, err_msg=name)


def philox(counter, key):
    """Philox4x32-10, from its paper by Salmon, Moraes, Dror and Shaw."""
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [
            second >> 32 ^ counter[1] ^ key[0],
            second % 2**32,
            first >> 32 ^ counter[3] ^ key[1],
            first % 2**32,
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


@pytest.mark.skipif(not find_nvidia_header_directory("curand"), reason="needs cuRAND's headers")
def test_curands_generators():
    draw = kernel("""
    #include <curand_kernel.h>
    __global__ void draw(unsigned* bits, float* normal) {
        int t = threadIdx.x;
        curandStatePhilox4_32_10_t counter;
        curand_init(42, t, 0, &counter);
        ((uint4*)bits)[t] = curand4(&counter);
        curandState stepped, skipped;
        curand_init(42, t, 0, &stepped);
        curand_init(42, t, 100, &skipped);
        for (int i = 0; i < 100; ++i) normal[t * 100 + i] = curand_normal(&stepped);
        bits[4 * blockDim.x + t] = curand(&stepped) ^ curand(&skipped);
    }""")
    bits, normal = empty(5 * 64, np.uint32), empty(6400, np.float32)
    draw[1, 64](bits, normal)
    expected = [word for t in range(64) for word in philox([0, 0, t, 0], [42, 0])]
    assert bits.to_numpy().tolist() == expected + [0] * 64
    assert_allclose([normal.to_numpy().mean(), normal.to_numpy().std()], [0, 1], atol=0.04)
