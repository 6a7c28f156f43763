"""The layouts here are the PTX manual's. The matrices hold small whole numbers, so every product is exact."""

import ml_dtypes
import numpy as np
import pytest
from core.compiler.compiling import nvrtc_version
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import empty, kernel, to_device, zeros
from cudakit.core import LaunchConfig, Program, launch
from cudakit.cpu import is_selected

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
}
DTYPES |= {"s8": np.int8, "u8": np.uint8, "s32": np.int32, "e4m3": ml_dtypes.float8_e4m3fn}


@pytest.fixture(autouse=True)
def tensor_cores(device):
    if device.compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")


def by_lane(matrix, run):
    """Four lanes share a row, each with a run of neighbours. Their next runs are 8 rows down, then further along."""
    rows, columns = matrix.shape
    return (
        matrix.reshape(rows // 8, 8, columns // (4 * run), 4, run)
        .transpose(1, 3, 2, 0, 4)
        .reshape(32, -1)
        .copy()
    )


def run_each(stream, header, bodies, operands):
    """Runs each body in a warp, and yields its result. All are compiled together."""
    source = header + "".join(
        f'\nextern "C" __global__ void k{index}(char* a, char* b, char* c) {{ {body} }}'
        for index, body in enumerate(bodies)
    )
    code = Program(source, "c++").compile("cubin")
    for index, arrays in enumerate(operands):
        a, b, c = (to_device(array.ravel().view(np.int8)) for array in arrays)
        launch(stream, LaunchConfig(grid=1, block=32), code.get_kernel(f"k{index}"), a, b, c)
        yield c.to_numpy().view(arrays[2].dtype).reshape(arrays[2].shape)


def test_mma_multiplies_fragments_in_the_hardwares_layouts(random, stream):
    forms = [(16, 16, "f16", "f32"), (16, 8, "f16", "f16"), (16, 16, "bf16", "f32"), (16, 8, "tf32", "f32")]
    forms += [(16, 4, "tf32", "f32"), (16, 32, "s8", "s32"), (8, 16, "u8", "s32"), (16, 32, "e4m3", "f32")]
    forms += [(8, 4, "f64", "f64")]
    if not is_selected() and nvrtc_version() == (12, 4):  # Its code for this form is wrong on an H100.
        forms.remove((16, 32, "e4m3", "f32"))
    bodies, operands, expected = [], [], []
    for m, k, factor, total in forms:
        a, b, c = (random.integers(-8 * (factor != "u8"), 9, shape) for shape in [(m, k), (k, 8), (m, 8)])
        run = max(1, 4 // np.dtype(DTYPES[factor]).itemsize)
        held = [by_lane(a, run).astype(DTYPES[factor]), by_lane(b.T, run).astype(DTYPES[factor])]
        held.append(by_lane(c, 2).astype(DTYPES[total]))
        lists, constraints = {}, []
        for name, array, kind in zip("cab", [held[2], *held[:2]], [total, factor, factor], strict=True):
            letter, word = {"f32": ("f", "float"), "f64": ("d", "double")}.get(kind, ("r", "int"))
            count = array[0].nbytes // (8 if letter == "d" else 4)
            lists[name] = "{" + ", ".join(f"%{sum(map(len, constraints)) + i}" for i in range(count)) + "}"
            letter = "+" * (name == "c") + letter
            constraints.append(
                [f'"{letter}"((({word}*){name})[threadIdx.x * {count} + {i}])' for i in range(count)]
            )
        instruction = f"mma.sync.aligned.m{m}n8k{k}.row.col.{total}.{factor}.{factor}.{total}"
        bodies.append(
            f'asm("{instruction} {lists["c"]}, {lists["a"]}, {lists["b"]}, {lists["c"]};"'
            f" : {', '.join(constraints[0])} : {', '.join(constraints[1] + constraints[2])});"
        )
        operands.append(held)
        expected.append(by_lane(a @ b + c, 2))
    for form, result, wanted in zip(forms, run_each(stream, "", bodies, operands), expected, strict=True):
        assert_array_equal(result, wanted, err_msg=str(form))


def test_wmma_holds_its_fragments_as_the_hardware_does(random, stream):
    forms = [(16, 16, 16, "f16", "f32"), (32, 8, 16, "f16", "f16"), (8, 32, 16, "bf16", "f32")]
    forms += [(8, 32, 16, "s8", "s32"), (16, 16, 8, "tf32", "f32"), (8, 8, 4, "f64", "f64")]
    header = """
    #include <mma.h>
    using namespace nvcuda::wmma;
    using f16 = half; using bf16 = __nv_bfloat16; using s8 = signed char; using precision::tf32;
    using f32 = float; using f64 = double; using s32 = int;
    template <int m, int n, int k, class T, class Sum> __device__ void multiply(char* a, char* b, Sum* c) {
        fragment<matrix_a, m, n, k, T, row_major> x;
        fragment<matrix_b, m, n, k, T, col_major> y;
        fragment<accumulator, m, n, k, Sum> z;
        using Stored = typename decltype(x)::storage_element_type;
        load_matrix_sync(x, (Stored*)a, k);
        load_matrix_sync(y, (Stored*)b, k);
        load_matrix_sync(z, c, n, mem_row_major);
        mma_sync(z, x, y, z);
        store_matrix_sync(c + m * n, z, m, mem_col_major);
        Sum* held = c + 2 * m * n + threadIdx.x * 40;
        for (auto element : z.x) *held++ = element;
        for (auto element : x.x) *held++ = float(element);
        for (auto element : y.x) *held++ = float(element);
    }"""

    def tiles(matrix, rows, run, repeats_to=0):
        held = np.hstack([by_lane(matrix[top : top + rows], run) for top in range(0, len(matrix), rows)])
        return np.tile(held, max(1, repeats_to // held.shape[1]))

    bodies, operands, expected = [], [], []
    for m, n, k, factor, total in forms:
        a, b, c = (random.integers(-8, 9, shape) for shape in [(m, k), (k, n), (m, n)])
        d, run, least = a @ b + c, max(1, 4 // np.dtype(DTYPES[factor]).itemsize), 16 * (factor == "f16")
        held = [
            tiles(d.T if n == 32 else d, 16, 2),
            tiles(a, 16, run, least),
            tiles(b.T, 16 if n == 32 else 8, run, least),
        ]
        held = np.hstack([*held, np.zeros((32, 40))])[:, :40]
        bodies.append(f"multiply<{m}, {n}, {k}, {factor}>(a, b, ({total}*)c);")
        room = np.pad(c.ravel(), (0, m * n + held.size)).astype(DTYPES[total])
        operands.append([a.astype(DTYPES[factor]), b.T.astype(DTYPES[factor]), room])
        expected.append(np.concatenate([c, d.T, held], axis=None))
    for form, result, wanted in zip(forms, run_each(stream, header, bodies, operands), expected, strict=True):
        assert_array_equal(result, wanted, err_msg=str(form))


def test_a_tiled_wmma_product_is_within_a_ten_thousandth(random):
    matmul = kernel("""
    #include <mma.h>
    using namespace nvcuda;
    __global__ void matmul(const half* a, const half* b, float* c, int n) {
        __shared__ alignas(32) half tiles[2][16][24];
        auto& tile = tiles[threadIdx.y];
        int top = (blockIdx.y * 2 + threadIdx.y) * 16, left = blockIdx.x * 16;
        wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> x;
        wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> y;
        wmma::fragment<wmma::accumulator, 16, 16, 16, float> z;
        wmma::fill_fragment(z, 0.0f);
        for (int k = 0; k < n; k += 16) {
            for (int i = threadIdx.x; i < 256; i += 32) tile[i / 16][i % 16] = a[(top + i / 16) * n + k + i % 16];
            __syncwarp();
            wmma::load_matrix_sync(x, &tile[0][0], 24);
            wmma::load_matrix_sync(y, b + k * n + left, n);
            wmma::mma_sync(z, x, y, z);
        }
        wmma::store_matrix_sync(c + top * n + left, z, n, wmma::mem_row_major);
    }""")
    (a, b), c = random.standard_normal((2, 64, 64)).astype(np.float16), empty((64, 64), np.float32)
    matmul[(4, 2), (32, 2)](to_device(a), to_device(b), c, 64)
    assert_allclose(c.to_numpy(), a.astype(np.float64) @ b, atol=1e-4)


def test_matrices_move_between_shared_memory_and_lanes():
    move = kernel("""
    __global__ void move(const uint4* in, unsigned* held, uint4* stored) {
        __shared__ uint4 rows[32];
        unsigned t = threadIdx.x, at = __cvta_generic_to_shared(rows + t), *r = held + 7 * t;
        rows[t] = in[t];
        __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
        asm volatile("ldmatrix.sync.aligned.x2.trans.m8n8.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[4]), "=r"(r[5]) : "r"(at) : "memory");
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[6]) : "r"(r[3]));
        asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" :: "r"(at), "r"(r[3]) : "memory");
        asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};"
                     :: "r"(at + (t < 16 ? 256 : 0)), "r"(r[0]), "r"(r[1]) : "memory");
        __syncwarp();
        stored[t] = rows[t];
    }""")
    x = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    held, stored = zeros((32, 7), np.uint32), zeros(x.shape, np.uint16)
    move[1, 32](to_device(x).buffer, held, stored.buffer)
    matrices = [*x, x[0].T, x[1].T, x[3].T]
    assert_array_equal(held.to_numpy().view(np.uint16), np.hstack([by_lane(each, 2) for each in matrices]))
    assert_array_equal(stored.to_numpy(), [x[3], x[1], x[0].T, x[1].T])
