import gc
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cudakit
from cudakit import KernelArgumentError
from cudakit.core import LaunchConfig, launch

SOURCE = """
__device__ int count = 5;
__constant__ float weights[2][3];
namespace tables { static __device__ float2 points[2]; __device__ const short fixed = 7; }
namespace { __device__ unsigned long long hidden; }
struct Pair { int a; float b; };
__device__ Pair pair;
__global__ void bump(int by) { atomicAdd(&count, by); }
namespace io {
__global__ void read(float* out, int row) { *out = count + weights[row][2] + tables::points[1].y + hidden + pair.b; }
}
__global__ void shape(int* out) {
    if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y == 0) {
        out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z, out[3] = blockDim.x, out[4] = blockDim.y;
    }
}
__global__ void __launch_bounds__(64) narrow(int* out) { *out = blockDim.x; }
__global__ void both(int* out) { *out = 1; }
__global__ void both(float* out, float value) { *out = value; }
"""
PUT = "template <class T> __global__ void put(T* out) { *out = value; }"


@pytest.fixture
def m(device):
    return cudakit.module(SOURCE)


def read(module, row=0):
    module.read[1, 1](out := cudakit.zeros(1, np.float32), row)
    return out.to_numpy().item()


def test_kernels_share_one_image_and_its_variables(m):
    m.bump[1, 4](2)
    assert read(m) == 13 and m.variable("count").to_numpy() == 13
    assert m.bump.object_code is m["io::read"].object_code is m.object_code
    assert read(cudakit.module(SOURCE)) == 5


def test_a_variable_has_its_own_dtype_and_shape(m):
    found = {
        name: m.variable(name) for name in ("count", "weights", "points", "tables::fixed", "hidden", "pair")
    }
    assert [(array.dtype, array.shape) for array in found.values()] == [
        (np.int32, ()),
        (np.float32, (2, 3)),
        (np.float32, (2, 2)),
        (np.int16, ()),
        (np.uint64, ()),
        (np.dtype("V8"), ()),
    ]
    found["count"].copy_from(1)
    found["weights"].copy_from([[0, 0, 0], [0, 0, 20]])
    found["points"].copy_from(cudakit.to_device(np.float32([[0, 0], [0, 300]])))
    found["hidden"].copy_from(4000)
    found["pair"].copy_from(np.array((0, 0.5), "i4,f4"))
    assert read(m, 1) == 4321.5 and found["tables::fixed"].to_numpy() == 7


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("count", 1.5, "cannot hold"),
        ("count", 2**40, "cannot hold"),
        ("count", "1", "the values are <U1"),
        ("weights", [1, 2], r"shape \(2, 3\)"),
        ("weights", 1j, "complex"),
        ("pair", b"short", "8 bytes"),
        ("fixed", 1, "is const"),
    ],
    ids=["a fraction", "too large", "text", "another shape", "complex", "too few bytes", "const"],
)
def test_values_that_do_not_fit_a_variable_are_refused(m, name, values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        m.variable(name).copy_from(values)
    assert read(m) == 5


def test_core_finds_a_variable_of_internal_linkage(m):
    code = cudakit.core.Program(SOURCE, "c++").compile("cubin")
    assert [code.get_variable(name).size for name in ("tables::points", "hidden")] == [16, 8]


def test_it_lists_its_kernels_with_no_device():
    module = cudakit.module(
        f"{SOURCE}namespace n {{ template <class T, int N = 2> __global__ void k(T* x) {{}} }}"
    )
    assert {"bump", "read", "k", "variable"} <= set(dir(module))
    assert "\n  io::read(float* out, int row)\n" in repr(module)
    assert repr(module).endswith("n::k<class T, int N = 2>(T* x)>")
    assert module.k is module.k and not hasattr(module, "_repr_html_")


def test_a_wrong_name_lists_the_right_ones(m):
    with pytest.raises(AttributeError, match=r"no kernel named bmup. It has: bump, io::read"):
        m.bmup  # noqa: B018
    with pytest.raises(KeyError, match="no kernel named bump<int>"):
        m["bump<int>"]
    with pytest.raises(KeyError, match=r"no variable named bump. It has: count, weights"):
        m.variable("bump")
    with pytest.raises(TypeError, match=r"module.name\[grid, block\]"):
        m[1, 32]


def test_arguments_go_by_name_and_overloads_by_type(m):
    out = cudakit.zeros(1, np.float32)
    m["both(float*, float)"][1, 1](value=2.5, out=out)
    assert out.to_numpy() == 2.5
    m.read.over(1)(out, row=0)
    assert out.to_numpy() == 5
    for arguments, keywords, message in (
        ((out,), {"line": 0}, "no parameter named 'line'. It has: out, row"),
        ((out, 0), {"row": 0}, "row is given twice"),
        ((), {"row": 0}, "lacks out"),
    ):
        with pytest.raises(KernelArgumentError, match=message):
            m.read[1, 1](*arguments, **keywords)


@pytest.mark.parametrize(
    ("sizes", "block", "expected"),
    [
        ((1000,), 128, [8, 1, 1, 128, 1]),
        ((np.int64(1024), 3, 2), 128, [8, 3, 2, 128, 1]),
        ((33, 9), (16, 8), [3, 2, 1, 16, 8]),
        ((40, 2), None, [1, 2, 1, 64, 1]),
    ],
    ids=["one axis", "three axes", "a block of two axes", "the default block"],
)
def test_over_rounds_the_grid_up(m, stream, sizes, block, expected):
    m.shape.over(*sizes, block=block, stream=stream, shmem_size=16)(out := cudakit.zeros(5, np.int32))
    assert out.to_numpy().tolist() == expected


def test_the_default_block_fills_the_device_within_the_kernels_limit(m):
    out = cudakit.zeros(5, np.int32)
    m.shape.over(100_000)(out)
    blocks, *_, block, _ = out.to_numpy().tolist()
    resident = [
        size * m.shape.kernel.occupancy.max_active_blocks_per_multiprocessor(size, 0)
        for size in range(32, 1025, 32)
    ]
    assert blocks == -(-100_000 // block) and resident[block // 32 - 1] == max(resident)
    m.narrow.over(64, 1)(out)
    assert out.to_numpy()[0] == 64


def test_a_size_of_zero_launches_nothing_and_still_checks(m):
    for prepared in m.bump.over(0), m.bump.over(5, 0, block=32), m.bump[0, 32], m.bump[(4, 0), 32]:
        prepared(1)
        with pytest.raises(KernelArgumentError):
            prepared(1.5)
    assert read(m) == 5


@pytest.mark.parametrize(
    ("sizes", "keywords", "error"),
    [
        ((-1,), {}, ValueError),
        ((1.5,), {}, TypeError),
        (((4, 4),), {}, TypeError),
        ((1, 70_000), {}, ValueError),
        ((2**70,), {}, ValueError),
        ((2**50,), {}, ValueError),
        ((4,), {"block": 0}, ValueError),
        ((0,), {"block": 2000}, ValueError),
    ],
    ids=[
        *("negative", "a float", "a tuple", "too many rows", "over 64 bits", "too many blocks"),
        *("an empty block", "a large block for no threads"),
    ],
)
def test_a_size_out_of_range_is_refused(m, sizes, keywords, error):
    with pytest.raises(error):
        m.bump.over(*sizes, **keywords)(1)


def test_kernels_that_are_pickled_together_share_their_variables(m):
    module, bump = pickle.loads(pickle.dumps((m, m.bump)))
    bump[1, 1](1)
    assert (read(module), read(m)) == (6, 5)


def test_a_pickle_in_format_1_still_runs(device):
    stored = Path(__file__).parent.parent / "core/compiler/stored/module-1.pickle"
    module, put = pickle.loads(stored.read_bytes())
    module.variable("value").copy_from(3)
    put[1, 1](out := cudakit.zeros(1))
    assert out.to_numpy() == 6


def test_one_kernel_of_a_source_with_variables_warns():
    with pytest.warns(UserWarning, match=r"own copy of count, weights.*cudakit\.module"):
        cudakit.kernel(SOURCE, "bump")
    with warnings.catch_warnings(action="error"):
        cudakit.kernel("__device__ int n; __global__ void only() {}", "only")
        cudakit.kernel("__device__ const int n = 1; __global__ void a() {} __global__ void b() {}", "a")


@pytest.mark.parametrize(
    "storage", ["__device__ int n; __global__ void k(int* p) {", "__global__ void k(int* p) { static int n;"]
)
def test_each_kernel_object_has_its_own_variables(device, storage):
    for _ in range(2):
        cudakit.kernel(storage + " *p = ++n; }")[1, 1](out := cudakit.zeros(1, np.int32))
        assert out.to_numpy() == 1


def test_code_with_no_variables_is_loaded_once(device, tmp_path):
    source = "static __device__ int one() { return 1; } __global__ void k(int* p) { *p = one(); }"
    (tmp_path / "own.h").write_text(source)
    for text, options in (source, {}), ("#include <own.h>", {"include_path": tmp_path}):
        first = int(cudakit.kernel(text, **options).object_code.handle)
        gc.collect()
        assert int(cudakit.kernel(text, **options).object_code.handle) == first
        assert cudakit.module(text, **options).k.kernel is cudakit.kernel(text, **options).kernel


def test_sources_with_the_same_machine_code_keep_their_own_signatures(device):
    for kind, dtype in ("float", np.float32), ("int", np.int32):
        cudakit.kernel(f'extern "C" __global__ void k({kind}* p) {{}}')[1, 1](cudakit.zeros(1, dtype))


def test_a_constant_reaches_every_instance_and_later_ones(device):
    module, outs = (
        cudakit.module(f"__constant__ int value; {PUT}"),
        [cudakit.zeros(1, kind) for kind in "fdi"],
    )
    module.put[1, 1](outs[0])
    module.variable("value").copy_from(3)
    for out in outs:
        module.put[1, 1](out)
    assert [out.to_numpy().item() for out in outs] == [3, 3, 3]
    with pytest.raises(KernelArgumentError, match="read-only"):  # It would reach only one of them.
        module.put[1, 1](module.variable("value"))


COUNTING = """
__device__ int counts[2];
__device__ int* cursor = counts + 1;
template <class T> __global__ void put(T* out) { *out = ++*cursor; }
__global__ void skip() { counts[1] += 10; }
"""


def test_instances_that_write_a_variable_share_it(device):
    module, outs = cudakit.module(COUNTING), [cudakit.zeros(1, kind) for kind in "fdf"]
    counts, prepared = module.variable("counts"), module.skip[1, 1]
    for out in outs:
        module.put[1, 1](out)
        prepared()
    assert [out.to_numpy().item() for out in outs] == [1, 12, 23]
    assert counts.to_numpy().tolist() == [0, 33]


@pytest.mark.parametrize("holder", ["graph", "capsule", "interface", "kernel"])
def test_a_new_instance_is_refused_while_the_old_variables_are_in_use(device, stream, holder):
    module, first, second = cudakit.module(COUNTING), cudakit.zeros(1, np.float32), cudakit.zeros(1)
    module.put[1, 1](first)
    counts = module.variable("counts")
    if holder == "graph":
        with stream.capture() as held:
            module.put[1, 1](first)
    else:
        held = {
            "capsule": lambda: module.variable("counts").__dlpack__(),
            "interface": lambda: [array := module.variable("counts"), array.__cuda_array_interface__],
            "kernel": lambda: module.skip.kernel,
        }[holder]()
    with pytest.raises(RuntimeError, match=r"put<double> cannot be added"):
        module.put[1, 1](second)
    module.put[1, 1](first)
    assert counts.to_numpy()[1] == 2
    del held
    module.put[1, 1](second)
    assert second.to_numpy() == counts.to_numpy()[1] == 3


def test_threads_may_make_the_first_launches_at_once(device, stream):
    module = cudakit.module(f"constexpr int value = 4; {PUT}")

    def work(kind):
        module.put[1, 1](out := cudakit.zeros(1, kind))
        return out.to_numpy().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, "fdfd")) == [4] * 4
    launch(
        stream, LaunchConfig(grid=1, block=1), module["put<int>"].kernel, out := cudakit.zeros(1, np.int32)
    )
    assert out.to_numpy() == 4


def after_two_instances(declarations, first, second):
    """Runs the statement `first` in one instance, and returns the expression `second` from another."""
    module = cudakit.module(f"""{declarations}
        template <class T> __global__ void put(T*) {{ {first}; }}
        template <class T> __global__ void get(T* out) {{ *out = {second}; }}""")
    for kernel in module.put, module.get:
        kernel[1, 1](out := cudakit.zeros(1, np.int32))
    return out.to_numpy().item()


@pytest.mark.filterwarnings("error")
def test_a_pointer_to_a_variable_follows_it_from_anywhere(device):
    declarations = """
        template <class T> struct Span { T *start, *end; long long count; };
        __device__ int pool[2][4];
        __device__ Span<const int> span{pool[0], pool[1] + 4, 1};
        __device__ int (*rows)[4];"""
    first = "pool[0][0] = 1, rows = pool + 1, span.count = 3000"
    second = "(pool[0][0] = 2, pool[1][1] = 10, *span.start + rows[0][1] + 100 * (span.end - span.start) + span.count)"
    assert after_two_instances(declarations, first, second) == 3812


def test_addresses_of_functions_and_strings_start_afresh_with_a_warning(device):
    declarations = """
        __device__ int twice(int x) { return 2 * x; }
        __device__ int (*function)(int) = twice;
        struct Named { const char* name; long long number; };
        __device__ Named named{"abc", 0};"""
    with pytest.warns(UserWarning, match="functions and strings in function, named"):
        found = after_two_instances(
            declarations, "named.number = 500", "function(named.number) + named.name[1]"
        )
    assert found == 1000 + ord("b")


def test_variables_that_instances_cannot_share_give_a_warning(device):
    declarations = """
        template <class T> __device__ T total;
        template <class T> __device__ constexpr T fixed = 1;
        __device__ int& counter() { static const int unused = 1; static int count; return count; }"""
    with pytest.warns(UserWarning, match="do not share total, count:"):
        after_two_instances(declarations, "total<T> = counter() = 7", "total<T> + counter()")


def test_a_constant_reaches_an_instance_that_is_first_launched_in_a_capture(device, stream):
    module, out = cudakit.module(f"__constant__ int value; {PUT}"), cudakit.zeros(1, np.float32)
    module.variable("value").copy_from(3)
    with stream.capture() as graph:
        module.put[1, 1](out)
    graph.launch(stream)
    assert out.to_numpy() == 3


def test_an_instance_that_would_move_variables_leaves_a_capture_intact(device, stream):
    module, first, second = cudakit.module(COUNTING), cudakit.zeros(1, np.float32), cudakit.zeros(1)
    module.put[1, 1](first)
    device.sync()
    with stream.capture() as graph:
        with pytest.raises(RuntimeError, match=r"put<double> cannot be added.*captured"):
            module.put[1, 1](second)
        module.put[1, 1](first)
    graph.launch(stream)
    assert first.to_numpy() == 2
