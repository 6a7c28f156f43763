import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudakit.core._compiler.syntax.outline import Outline, Type
from cudakit.core._compiler.syntax.preprocessor import Preprocessed

SETTINGS = {"arch": ("sm_90",)}
MACROS = r"""
#define ONE 1
#define TWICE(x) (x + x)  // a comment
#define JOIN(a, b) a ## b
#define LATE(a, b) JOIN(a, b)
#define QUOTE(x) #x
#define ALL(first, ...) f(first, ##__VA_ARGS__)
#define ALIAS TWICE
#define SELF SELF + \
    ONE
#define NOTHING()
TWICE(TWICE(ONE)) JOIN(a, ONE) LATE(a, ONE) QUOTE(say "x") ALL(1) ALL(1, (2, 3), 4) ALIAS(2) SELF NOTHING() TWICE
"ONE // kept" '"' ONE /* #define ONE 2
#error */ 1'000 ONE R"x(
#define ONE 3 )" )x" ONE
#if defined(ONE) && !defined TWO && (TWICE(ONE) << 3) / 010 == 0x2u ? 1 : 1 / 0
  yes
  #if 0
    no
  #elif UNKNOWN + 1 > 0 || 1 / 0
    yes
  #else
    no
  #endif
#elif 1
  no
#endif
#undef ONE
#ifndef ONE
ONE
#endif
"""


def outline(source):
    return Outline(source.encode(), "k.cu", SETTINGS)


def test_preprocessing_agrees_with_the_hosts():
    if not shutil.which("c++"):
        pytest.skip("needs c++")
    expected = subprocess.check_output(["c++", "-E", "-P", "-xc++", "-"], input=MACROS.encode())
    ours = Preprocessed(MACROS.encode(), "k.cu", SETTINGS).text
    assert re.sub(rb"\s", b"", ours) == re.sub(rb"\s", b"", expected)


def test_a_template_is_read_through_attributes_prototypes_and_aliases():
    (kernel,) = outline("""
        namespace a::b { namespace {
        template <class T> using Rows = cudakit::tensor<T, 2>;
        template <class T, int N = 2 + 1> __global__ void k(Rows<const T>, T* const*);
        template <class T, int N> __global__ __cluster_dims__(2, 1, 1) void __launch_bounds__(N)
        k(Rows<const T> x, T* const* y) { UNKNOWN(if, {) }) }
        }}""").kernels
    assert kernel.qualified_name == "a::b::k"
    assert [each[:3] for each in kernel.template] == [("T", "class", ""), ("N", "int", "2 + 1")]
    assert [each[:2] for each in kernel.parameters] == [
        ("x", Type("cudakit::tensor", (Type("T"), Type("2")))),
        ("y", Type("T", (), 2)),
    ]


def test_variables_are_told_from_functions_and_by_who_may_write_them():
    found = outline("""
        __device__ __align__(16) float table[4] = {1}, *cursor;
        namespace n { static __constant__ int c; }
        __device__ const int fixed = 1; __device__ const char* text; __device__ int (*pointer)(int);
        __device__ int function(int); extern __device__ int elsewhere; int host;""").variables
    writable = {"table": True, "cursor": True, "n::c": False, "fixed": False, "text": True, "pointer": True}
    assert {each.qualified_name: each.is_writable for each in found} == writable


@pytest.mark.parametrize(
    "source",
    [
        "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(60)) + "M0",
        '#include "k.cu"\n#include "k.cu"\n',
        "namespace a {" * 5000 + "}" * 5000,
    ],
    ids=["macros", "includes", "namespaces"],
)
def test_a_source_that_nests_without_end_declares_nothing(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cu").write_text(source)
    assert outline(source + "\n__global__ void k() {}").kernels == []


WORDS = (
    "template < > ( ) { } [ ] ; , * :: = ... __global__ __device__ void k T class using namespace operator"
)
WORDS += ' extern "C" friend " /* #if #else #endif #define #include \\ ## 1'


@given(st.lists(st.sampled_from([*WORDS.split(), "\n"]), max_size=40))
def test_nonsense_raises_nothing(words):
    assert all(kernel.name for kernel in outline(" ".join(words)).kernels)
