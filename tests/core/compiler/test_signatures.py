import pickle
import shutil
import subprocess

import pytest
from core.compiler.compiling import STORE, build, log_of, nvvm_kernel, signature, spellings
from hypothesis import given
from hypothesis import strategies as st

from cudakit.core import CUDAError, Linker, ObjectCode
from cudakit.core._compiler import mangling
from cudakit.core._compiler.signature import Parameter
from cudakit.core.utils import FileStreamProgramCache, InMemoryProgramCache

pytestmark = pytest.mark.nvidia_compiler

DECLARATIONS = """
struct __half { short bits; };
struct __nv_bfloat16 { short bits; };
enum class Mode : char { on };
struct Triple { int a[3]; using Value = double; };
namespace cuda::std { inline namespace __4 { template<class T> struct complex { T re, im; }; } }
namespace ns { template<class T, int N, bool B> struct Tile { T a; }; }
"""
PARAMETERS = [
    Parameter("pointer", 8, "const float*", "float", True),
    Parameter("pointer", 8, "volatile unsigned long long*", "unsigned long long"),
    Parameter("pointer", 8, "int* const*", "int*", True),
    Parameter("pointer", 8, "void*", "void"),
    Parameter("pointer", 8, "cuda::std::complex<float>*", "cuda::std::complex<float>"),
    Parameter("pointer", 8, "float(*)[4]", "float[4]"),
    Parameter("pointer", 8, "int(*)(const float*, Triple)", "int(const float*, Triple)"),
    Parameter("bool", 1, "bool"),
    Parameter("integer", 1, "signed char"),
    Parameter("integer", 2, "unsigned short"),
    Parameter("integer", 8, "long"),
    Parameter("float", 4, "float"),
    Parameter("float", 8, "double"),
    Parameter("half", 2, "__half"),
    Parameter("bfloat16", 2, "__nv_bfloat16"),
    Parameter("named", 1, "Mode"),
    Parameter("named", 12, "Triple"),
    Parameter("named", 16, "float4"),
    Parameter("named", 12, "ns::Tile<Triple, -3, true>"),
]


@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
def test_each_kind_of_parameter_is_known(linkage):
    declared = ", ".join(parameter.spelling for parameter in PARAMETERS)
    code = build(f"{DECLARATIONS} {linkage} __global__ void k({declared}) {{}}", "cubin")
    assert signature(code, "k") == ("k", tuple(PARAMETERS))


def test_a_probe_resolves_what_a_templates_symbol_leaves_open():
    source = (
        DECLARATIONS + "template<class T> __global__ void k(T*, typename T::Value, typename T::Value*) {}"
    )
    code = build(source, names=["k<Triple>"])
    assert spellings(code, "k<Triple>") == ["Triple*", "double", "double*"]
    known, value, pointer = mangling.parameters_of(code.symbol_mapping["k<Triple>"].decode())
    assert (known.pointee, value.kind, pointer.pointee) == ("Triple", "unknown", "void")


@pytest.mark.parametrize(
    "source",
    [
        'extern "C" {\n__global__ void k(float* __restrict__ p, const int n) {}\n}',
        'namespace a::b { namespace c {} extern "C" __global__ void k(float*, int) {} }',
        'extern "C" __global__ void __launch_bounds__((4 * (32)), 1) /* f( */ k(float*, int) {}',
        'extern "C" void __global__\nk(float*, int);\nvoid __global__ k(float*, int) {}',
        '#if 0\nextern "C" __global__ void off() {}\n#endif\nextern "C" __global__ void k(float*, int) {}',
        "// __global__ void a()\n__device__ char c = '{'; extern \"C\" __global__ void k(float*, int) {} //",
        '__global__ void f(int) {} __global__ void f(char) {} extern "C" __global__ void k(float*, int) {}',
        '#define KERNEL extern "C" __global__\nKERNEL void k(float*, int) {}',
    ],
)
def test_an_extern_c_kernel_is_found_however_it_is_written(source):
    assert spellings(build(source), "k") == ["float*", "int"]


def names(code, kernel):
    return [parameter.name for parameter in signature(code, kernel).parameters]


def test_an_extern_c_kernel_from_a_macro_or_a_header_is_known_in_full(tmp_path):
    (tmp_path / "own.h").write_text('namespace n { extern "C" __global__ void far(const int* table) {} }')
    source = """
        #include <own.h>
        #define FILL(T) extern "C" __global__ void fill_##T(T* out, T value) {}
        #ifdef WIDE
        FILL(double)
        #else
        FILL(float)
        #endif"""
    code = build(source, include_path=tmp_path, define_macro={"WIDE": True})
    assert (spellings(code, "far"), names(code, "far")) == (["const int*"], ["table"])
    assert (spellings(code, "fill_double"), names(code, "fill_double")) == (
        ["double*", "double"],
        ["out", "value"],
    )


def test_a_kernel_that_only_the_ptx_shows_is_typed_too():
    source = f"#include <limits.h>\n#if INT_MAX\n{STORE}\n#endif"
    assert spellings(build(source, "cubin"), "store") == ["float*", "int"]


def test_an_explicit_instance_is_known_in_full():
    source = """
        template<class T> __global__ void k(const typename T::Value* from, typename T::Value by) {}
        template __global__ void k<Triple>(const double*, double);"""
    code = build(DECLARATIONS + source, "cubin")
    assert (spellings(code, "k<Triple>"), names(code, "k<Triple>")) == (
        ["const double*", "double"],
        ["from", "by"],
    )


def test_overloads_have_their_own_names_or_none():
    code = build("""
        __global__ void k(int* a) {} __global__ void k(float (*rows)[4], int) {}
        __global__ void alike(int one) {} __global__ void alike(float other) {}""")
    assert names(code, "k(int*)") == ["a"] and names(code, "k(float(*)[4], int)") == ["rows", ""]
    assert names(code, "alike(int)") == [""]


def test_a_static_kernel_is_still_reported_as_unused():
    assert '"quiet" was declared but never referenced' in log_of(STORE + "static __global__ void quiet() {}")


def test_without_probes_the_ptx_entry_gives_kinds_and_sizes():
    code = build(STORE, std="c++03")
    expected = Parameter("integer", 8, name="out"), Parameter("integer", 4, name="n")
    assert signature(code, "store").parameters == expected
    code = build(nvvm_kernel("%result = fadd float %x, %x"), code_type="nvvm")
    assert signature(code, "k").parameters == (Parameter("integer", 8), Parameter("float", 4))


def test_ptx_written_by_hand_is_read(tmp_path):
    (tmp_path / "k.ptx").write_text("""
        // .entry commented(.param .u32 a)
        .file 1 "a//b/.entry quoted.cu"
        .visible .entry k (.param .b32 a, /* , */ .param .u64 .ptr .global .align 16 b,
                           .param .align 8 .b8 c[24], .param .s16 d, .param .f64 e) { ret; }
        .entry bare { ret; }""")
    code = ObjectCode.from_ptx(tmp_path / "k.ptx")
    assert code._kernel_names() == ["k", "bare"]
    expected = [("unknown", 4), ("integer", 8), ("named", 24), ("integer", 2), ("float", 8)]
    assert [parameter[:2] for parameter in signature(code, "k").parameters] == expected
    assert signature(code, "bare").parameters == ()


def test_a_signature_is_the_same_by_every_route(tmp_path):
    source = DECLARATIONS + STORE + "template<class T> __global__ void k(typename T::Value, const T*) {}"
    names, lto = ["k<Triple>"], {"arch": "sm_80", "link_time_optimization": True}
    direct = build(source, "cubin", names)
    routes = [build(source, "cubin", names), pickle.loads(pickle.dumps(direct))]
    for cache in InMemoryProgramCache(), FileStreamProgramCache(tmp_path):
        routes += [build(source, "cubin", names, cache=cache) for _ in range(2)]
        cache["by hand"] = direct
        routes.append(ObjectCode.from_cubin(cache["by hand"]))
    relocatable = build(source, "cubin", names, relocatable_device_code=True)
    routes.append(Linker(relocatable, options={"arch": "sm_80"}).link("cubin"))
    routes.append(Linker(build(source, "ltoir", names), options=lto).link("cubin"))
    assert spellings(direct, "k<Triple>") == ["double", "const Triple*"]
    for code in routes:
        assert [signature(code, name) for name in ("store", *names)] == [
            signature(direct, name) for name in ("store", *names)
        ]


def test_kernels_go_by_the_names_their_author_wrote():
    source = """
        namespace a { __global__ void same() {} __global__ void only(int) {} }
        namespace b { __global__ void same() {} }
        namespace { __global__ void unnamed() {} }
        __global__ void over(int) {}
        __global__ void over(const float*, char) {}
        template<class T, int N> __global__ void tile(T) {}"""
    code = build(source + STORE, names=["tile<unsigned,4>"])
    names = {"a::same", "b::same", "a::only", "unnamed", "over(int)", "over(const float*, char)", "store"}
    assert set(code._kernel_names()) == {*names, "tile<unsigned int, 4>"}
    assert len({code._resolve(name) for name in code._kernel_names()}) == 8
    assert code._resolve("only") == "_ZN1a4onlyEi"
    with pytest.raises(CUDAError, match="several kernels named 'same': a::same, b::same"):
        code.get_kernel("same")
    with pytest.raises(
        CUDAError, match=r"no kernel named 'tile<int, 1>'.*a::only.*name_expressions"
    ) as caught:
        code.get_kernel("tile<int, 1>")
    assert caught.value.status == 500


def test_symbols_read_as_the_host_compiler_and_demangler_have_them(tmp_path):
    if not (shutil.which("c++") and shutil.which("nm")):
        pytest.skip("needs c++ and nm")
    (tmp_path / "a.cpp").write_text("""
        namespace std { template<class T> struct box {}; struct plain {}; }
        namespace n { struct A { struct B {}; }; template<class...> struct L {}; template<int> struct I {}; }
        using namespace n;
        void f1(A, A::B, A*, const A*, A*, const A::B*, const A*) {}
        void f2(L<A, L<int>>, L<int>, L<A::B, A>*, L<>, I<-1>) {}
        void f3(std::box<int>, std::box<std::plain>, std::plain*, std::box<int>&) {}
        namespace n { void f4(A, I<2>, I<3>, char16_t, unsigned __int128) {} }
        template<class T, class U> void f5(U, const T*, L<T, U>, T*, U*) {}
        template void f5<A, float>(float, const A*, L<A, float>, A*, float*);
        template<int N, class... T> void f6(I<N>, T*..., L<T...>, float (*)[N]) {}
        template void f6<3, int, A>(I<3>, int*, A*, L<int, A>, float (*)[3]);
        void f7(char*, short*, int*, long*, float*, double*, bool*, A*, A::B*, void*, int**, bool*, int**) {}
    """)
    subprocess.run(["c++", "-std=c++17", "-c", "a.cpp"], cwd=tmp_path, check=True)

    def listed(*flags):
        lines = subprocess.check_output(["nm", "--no-sort", *flags, "a.o"], cwd=tmp_path, text=True)
        return [line.split(maxsplit=2)[2] for line in lines.splitlines() if line.split()[1] in "TW"]

    def comparable(text):
        return sorted(text.replace("const", "?").replace(" ", "")), text.replace("const", "").replace(" ", "")

    assert len(listed()) == 7
    for symbol, expected in zip(listed(), listed("--demangle"), strict=True):
        types = ", ".join(parameter.spelling for parameter in mangling.parameters_of(symbol))
        ours = f"{mangling.written_name(symbol)}({types})"
        assert comparable(ours) == comparable(expected.removeprefix("void "))


@given(st.text("NESITJLXFPKAD_0123pitvfk", max_size=30))
def test_a_damaged_symbol_is_unknown_and_never_an_exception(tail):
    for symbol in f"_Z{tail}", f"_Z1kI{tail}", f"_Z1kIJifEEv{tail}":
        assert isinstance(mangling.written_name(symbol), str)
        for parameters in mangling.parameters_of(symbol), mangling.parameters_in_probe(symbol):
            assert parameters is None or all(isinstance(item, Parameter) for item in parameters)
