import ml_dtypes
import numpy as np
import pytest

import cudakit
from cudakit import KernelArgumentError
from cudakit.core import NVRTCError

SOURCE = """
#include <cudakit/tensor.h>
#define N 3
template <class T> __global__ void move(const T* __restrict__ from, T* to, T extra) { to[0] = *from, to[1] = extra; }
template <class T, class U = int> __global__ void sizes(int* out, T a, T b, U c) {
    out[0] = sizeof(T), out[1] = sizeof(U);
}
namespace ops {
struct Double { __device__ int operator()(int x) const { return 2 * x; } };
struct Same { __device__ int operator()(int x) const { return x; } };
enum class Mode { off, on };
template <class T> struct Wider { using type = double; };
template <class T, class Sum = typename Wider<T>::type, char SIGN = '+', class Op = Same, int SCALE = sizeof(T) * N,
          bool FLAG = false, Mode MODE = Mode::off>
__global__ void tuned(T* out) {
    out[0] = sizeof(Sum), out[1] = SIGN, out[2] = Op()(SCALE), out[3] = FLAG + 2 * (MODE == Mode::on);
}
}
template <class T> using Any = cudakit::tensor<const T, 1>;
template <class T, int RANK> __global__ void rank(Any<T> like, cudakit::tensor<T, RANK> x) {
    *x.data() = RANK + like(0);
}
template <int COUNT, class T> __global__ void first(T* out) { *out = COUNT; }
template <class... T> __global__ void total(int* out, const T*... each) { *out = (0 + ... + sizeof(T)); }
template <class T> __global__ void twin(T* out) { *out = 1; }
template <class T> __global__ void twin(T* out, int value) { *out = value; }
template <class T> __global__ void axes(cudakit::tensor<T, 1> out) { out(0) = 1; }
template <class T> __global__ void axes(cudakit::tensor<T, 2> out) { out(0, 0) = 2; }
template <bool> struct Only {};
template <> struct Only<true> { using type = int; };
template <class T, typename Only<sizeof(T) == 4>::type = 0> __global__ void wide(T* out) { *out = 4; }
template <class T, typename Only<sizeof(T) == 8>::type = 0> __global__ void wide(T* out) { *out = 8; }
"""
NARROW = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
DTYPES = list(map(np.dtype, [*"?bBhHiIqQefdFD", *NARROW]))


@pytest.fixture
def m(device):
    return cudakit.module(SOURCE)


def result(prepared, dtype, count, *arguments, **keywords):
    prepared(out := cudakit.zeros(count, dtype), *arguments, **keywords)
    return out.to_numpy().tolist()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype_is_deduced_and_a_python_number_adapts(m, dtype):
    extra = {"b": True, "c": 2 - 1j, "i": 3, "u": 3}.get(dtype.kind, 1.5)
    m.move[1, 1](cudakit.to_device(np.ones(1, dtype)), out := cudakit.zeros(2, dtype), extra)
    assert out.to_numpy().tobytes() == np.array([1, extra], dtype).tobytes()


def test_an_array_decides_before_a_numpy_scalar_and_that_before_a_default(m):
    m.move[1, 1](cudakit.zeros(1, np.float32), out := cudakit.zeros(2, np.float32), np.float64(0.1))
    assert out.to_numpy()[1] == np.float32(0.1)
    assert result(m.sizes[1, 1], np.int32, 2, 1, np.int16(1), 1) == [2, 4]
    assert result(m.sizes[1, 1], np.int32, 2, 1, np.int16(1), np.int64(1)) == [2, 8]


def test_keywords_give_values_and_types_past_defaults(m):
    tuned = m.tuned[1, 1]
    assert result(tuned, np.int32, 4) == [8, ord("+"), 12, 0]
    assert result(tuned, np.int32, 4, Op="Double", MODE=1) == [8, ord("+"), 24, 2]
    for scale in 5, 6, 5:
        assert result(tuned, np.int32, 4, SCALE=scale, Sum=np.float16, FLAG=True) == [2, ord("+"), scale, 1]


def test_a_rank_is_deduced_and_an_alias_is_seen_through(m):
    for shape in (), (1, 1):
        m.rank[1, 1](x=(out := cudakit.zeros(shape)), like=cudakit.to_device([10.0]))
        assert out.to_numpy().item() == 10 + len(shape)


def test_a_name_may_give_the_first_arguments(m):
    assert result(m["first<N + 1>"][1, 1], np.int32, 1) == [4]
    assert result(m["ops::tuned<int>"][1, 1], np.int32, 4, SCALE=5)[2] == 5


def test_a_pack_takes_any_number_of_arrays(m):
    assert result(m.total[1, 1], np.int32, 1, cudakit.zeros(1, np.int16), cudakit.zeros(1)) == [10]


def test_overloads_are_told_apart_by_their_arguments(m):
    assert result(m.twin[1, 1], np.int32, 1) + result(m.twin[1, 1], np.int32, 1, 7) == [1, 7]
    assert result(m.axes[1, 1], np.int32, 1) + result(m.axes[1, 1], np.int32, (1, 1)) == [1, [2]]
    assert result(m.wide[1, 1], np.int64, 1) + result(m["wide<int>"][1, 1], np.int32, 1) == [8, 4]


def test_a_sources_only_template_needs_no_name(device):
    put = cudakit.kernel("template <class T> __global__ void put(T* p, T value) { *p = value; }")
    assert result(put[1, 1], float, 1, 2) == [2]
    with pytest.raises(ValueError, match=r'name an instance, "put<T>"'):
        put.kernel  # noqa: B018


def test_an_explicit_instance_is_a_sources_only_kernel(device):
    source = "template <int N> __global__ void k(int* p) { *p = N; } template __global__ void k<4>(int*);"
    assert result(cudakit.kernel(source)[1, 1], np.int32, 1) == [4]


def test_a_mistake_names_the_template_parameter(m):
    ints, unsigned, records = (cudakit.zeros(4, dtype) for dtype in (np.int32, np.uint32, "i4,i4"))
    for kernel, arguments, keywords, message in (
        (
            m.move,
            (ints, unsigned, 1),
            {},
            r"T cannot be both int and unsigned int: argument 1 \(from\) is int32",
        ),
        (m.move, (records, records, 1), {}, "T cannot be deduced: argument 1"),
        (m.move, (1 << 40, None, 1), {}, r"T cannot be deduced: .*argument 2 \(to\) is None"),
        (m.move, (ints.buffer, ints.buffer, 1), {}, "T cannot be deduced.*is of type Buffer"),
        (m.move, (ints, ints), {}, "takes 3 arguments, not 2: .*, extra"),
        (m.sizes, (ints, 1.0, 2.0, 3), {}, "T cannot be deduced.*T=..."),
        (m.sizes, (ints, np.int8(1), np.int16(1), 3), {}, "T cannot be both signed char and short"),
        (m.first, (ints,), {}, "COUNT cannot be deduced: no argument decides it"),
        (m.first, (ints,), {"COUNT": 1.5}, "COUNT takes a value of type int"),
        (m.first, (ints,), {"COUNT": [1]}, "COUNT takes a value of type int"),
        (m.first, (ints,), {"COUNT": 1, "T": 3}, "T takes a dtype"),
        (m.first, (ints,), {"count": 1}, "no parameter named 'count'. It has: out, COUNT, T"),
        (m["first<1>"], (ints,), {"COUNT": 1}, "COUNT is given in its name already"),
    ):
        with pytest.raises(KernelArgumentError, match=message):
            kernel[1, 1](*arguments, **keywords)
    with pytest.raises(NVRTCError) as caught:
        m.first[1, 1](ints, COUNT=2**40)
    assert caught.value.__notes__ == [f"It was compiled for first<{2**40}, int>."]


@pytest.mark.parametrize(("first", "second"), ["fd", "fi", "fB", "eH", "iI", "B?"])
def test_a_conflict_is_named_after_a_call_that_had_none(m, first, second):
    one, other = cudakit.zeros(2, first), cudakit.zeros(2, second)
    for _ in range(2):
        m.move[1, 1](one, one, 1)
    with pytest.raises(KernelArgumentError, match="T cannot be both"):
        m.move[1, 1](one, other, 1)


def test_each_instance_is_compiled_once_and_then_found_on_disk(device, run_python):
    program = """
        import cudakit
        from cudakit.core._compiler.backends import host, nvrtc
        jobs = []
        for backend in host.Host, nvrtc.Nvrtc:
            backend.compile = lambda *a, real=backend.compile, **k: jobs.append(a) or real(*a, **k)
        m = cudakit.module("#include <cuda/std/cstdint>\\ntemplate <class T> __global__ void once(T* p) {}")
        for dtype in "fdfd":
            m.once[1, 1](cudakit.zeros(1, dtype))
        print(len(jobs))
    """
    assert [run_python(program).stdout for _ in range(2)] == ["2\n", "0\n"]


@pytest.mark.nvidia_compiler
def test_precompiled_headers_do_not_hide_an_edit(tmp_path, monkeypatch):
    from cudakit._kernels.source import Source

    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path))
    text = "#include <cuda/std/cstdint>\n#include <own.h>\ntemplate <class T> __global__ void k(T* p) { *p = own; }"

    def ptx(name):
        from cudakit.core._compiler.caching import lookup

        job = (
            Source(text, {"include_path": tmp_path}, "sm_80").job("ptx", [name])._replace(reuses_headers=True)
        )
        return lookup.compile_or_fetch(job, None).code

    for value in 1234, 5678:
        (tmp_path / "own.h").write_text(f"constexpr int own = {value};")
        assert all(b"%d" % value in ptx(name) for name in ("k<int>", "k<long>", "k<int>"))


@pytest.mark.gpu
def test_torchs_and_cupys_dtypes_are_deduced_and_taken_by_keyword(m, torch, cupy):
    for dtype in torch.bfloat16, torch.float8_e4m3fn, torch.complex64, torch.bool, torch.int64:
        ones, out = torch.ones(1, device="cuda").to(dtype), torch.zeros(2, device="cuda").to(dtype)
        m.move[1, 1](ones, out, 1)
        assert out.cpu().to(torch.complex64).tolist() == [1, 1]
    m.tuned[1, 1](out := cupy.zeros(4, cupy.int16), Sum=torch.bfloat16)
    assert out.tolist() == [2, ord("+"), 6, 0]


def test_an_address_in_a_numpy_integer_says_nothing_of_its_type(m):
    address = np.uint64((out := cudakit.zeros(1, np.float32)).buffer.handle)
    with pytest.raises(KernelArgumentError, match="T cannot be deduced"):
        m.first[1, 1](address, COUNT=1)
    m.first[1, 1](address, COUNT=1, T="float")
    assert out.to_numpy() == 1


def test_a_value_has_its_parameters_type(device):
    module = cudakit.module("""
        template <unsigned A, long long B = A - 2, int LAST = 0> __global__ void later(long long* out) { *out = B; }
        using Index = short;
        __device__ int five() { return 5; }
        template <int (*F)(), int LAST = 0> __global__ void pointer(long long* out) { *out = F(); }
        template <Index VALUE> __global__ void narrow(long long* out) { *out = VALUE; }""")
    assert result(module.later[1, 1], np.int64, 1, A=1, LAST=0) == [2**32 - 1]
    assert result(module.pointer[1, 1], np.int64, 1, F="five") == [5]
    assert result(module.narrow[1, 1], np.int64, 1, VALUE=np.array(-5)) == [-5]
    with pytest.raises(NVRTCError, match="70000 does not fit the template parameter VALUE"):
        result(module.narrow[1, 1], np.int64, 1, VALUE=70_000)


@pytest.mark.parametrize("name", ["int64_t", "long long"])
def test_an_int64_array_reaches_the_sources_special_case(device, name):
    kernel = cudakit.kernel(f"""
        #include <cstdint>
        template <class T> struct Code {{ static constexpr int value = 1; }};
        template <> struct Code<{name}> {{ static constexpr int value = 2; }};
        template <class T> __global__ void k(T* out) {{ *out = Code<T>::value; }}""")
    assert result(kernel[1, 1], np.int64, 1) == [2]


def test_an_array_that_cannot_be_read_gives_its_reason_for_deciding_nothing(device):
    class Masked:
        @property
        def __cuda_array_interface__(self):
            return {"shape": (1,), "typestr": "<f4", "data": (0, False), "version": 3, "mask": self}

    with pytest.raises(cudakit.KernelArgumentError, match="masked arrays are not supported"):
        cudakit.kernel("template <class T> __global__ void k(T* x) {}")[1, 1](Masked())
