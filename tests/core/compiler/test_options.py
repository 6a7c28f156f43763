"""Each option either changes what a back end does, or raises."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest
from core.compiler.compiling import STORE, build, needs_nvrtc, nvvm_kernel, reference

from cudakit.bindings import nvjitlink, nvvm
from cudakit.core import CUDAError, Linker, LinkerOptions, NVRTCError, Program, ProgramOptions

pytestmark = pytest.mark.nvidia_compiler

MATH = "__global__ void k(float* p, float a, float b) { *p = sqrtf(a) * b + a / b; }"
CALL = "__device__ int f(); __global__ void k(int* p) { *p = f(); }"
RUNTIME_CALL = "__global__ void k(int* p) { cudaGetDevice(p); }"
UNUSED = "__global__ void k() { int unused; }"
INLINED = "__device__ int f(int a) { return a * a; } __global__ void k(int* p) { *p = f(*p); }"
HUNGRY = """extern "C" __global__ void k(float* p) {
    float a[40];
    for (int i = 0; i < 40; i++) a[i] = ((volatile float*)p)[i];
    for (int i = 0; i < 40; i++) ((volatile float*)p)[i] = a[39 - i];
}"""
NO_SPILLS = " 0 bytes spill stores"
ERROR = "error"
INCLUDING = '#include "here.h"\n__global__ void k() {}'

# The value, a source, the text that the option adds to or takes from the outcome, and other options.
NVRTC_EFFECTS = {
    "name": ("other.cu", UNUSED, "other.cu(1)", {}),
    "arch": ("sm_90", MATH, ".target sm_90", {}),
    "relocatable_device_code": (True, CALL, "Unresolved extern", {"target": "cubin"}),
    "extensible_whole_program": (True, RUNTIME_CALL, "Unresolved extern", {"target": "cubin"}),
    "debug": (True, MATH, ".debug_info", {}),
    "lineinfo": (True, MATH, ".loc\t", {}),
    "device_code_optimize": (True, INLINED, "call.uni", {"debug": True}),
    "ptxas_options": ("-v", MATH, "registers", {"target": "cubin"}),
    "max_register_count": (24, HUNGRY, NO_SPILLS, {"target": "cubin", "ptxas_options": "-v"}),
    "ftz": (True, MATH, ".ftz", {}),
    "prec_sqrt": (False, MATH, "sqrt.approx", {}),
    "prec_div": (False, MATH, "div.full", {}),
    "fma": (False, MATH, "fma.rn", {}),
    "use_fast_math": (True, MATH, "div.approx", {}),
    "define_macro": (("A", 3), "static_assert(A == 3);", ERROR, {}),
    "undefine_macro": ("A", "static_assert(A);", ERROR, {"define_macro": "A"}),
    "include_path": (Path("."), "#include <here.h>", ERROR, {}),
    "pre_include": (Path("here.h"), "static_assert(HERE);", ERROR, {}),
    "no_source_include": (True, INCLUDING, ERROR, {}),
    "std": ("c++20", "template<class T> concept Any = true;", ERROR, {}),
    "builtin_move_forward": (False, "__device__ int f(int a) { return std::move(a); }", ERROR, {}),
    "builtin_initializer_list": (False, "using List = std::initializer_list<int>;", ERROR, {}),
    "disable_warnings": (True, UNUSED, "warning", {}),
    "restrict": (True, "__global__ void k(int* p, const int* q) { *p = *q; }", "ld.global.nc", {}),
    "device_as_default_execution_space": (True, "int f() { return 1; }", ERROR, {}),
    "device_int128": (True, "__device__ __int128 wide;", ERROR, {}),
    "device_float128": (True, "__device__ __float128 wide;", ERROR, {"arch": "sm_100"}),
    "optimization_info": ("inline", INLINED, "inlined into", {}),
    "no_display_error_number": (True, UNUSED, "#177", {}),
    "diag_error": (177, UNUSED, ERROR, {}),
    "diag_suppress": ([177, 550], UNUSED, "warning", {}),
    "diag_warn": ((20012, 177), UNUSED, ERROR, {"diag_error": 177}),
    "brief_diagnostics": (True, UNUSED, "^", {}),
    "time": ("times.csv", MATH, "times.csv", {}),
    "fdevice_time_trace": ("trace", MATH, "trace.json", {}),
    "fdevice_syntax_only": (True, MATH, ".entry", {}),
    "minimal": (True, "using Texture = cudaTextureObject_t;", ERROR, {}),
    "ofast_compile": ("max", INLINED, "call.uni", {}),
    "pch": (True, INCLUDING, "creating precompiled header", {}),
    "create_pch": ("made.pch", INCLUDING, "made.pch", {}),
    "use_pch": ("absent.pch", INCLUDING, "absent.pch", {}),
    "pch_dir": ("folder", INCLUDING, "folder/made.pch", {"create_pch": "made.pch"}),
    "pch_messages": (False, INCLUDING, "creating precompiled header", {"create_pch": "made.pch"}),
}
# These steer only how hard or how the compiler works. It must accept them, and flags are held to the
# reference's below.
NVRTC_ACCEPTS = {
    "extra_device_vectorization": True,
    "split_compile": 2,
    "frandom_seed": "7",
    "pch_verbose": False,
    "instantiate_templates_in_pch": False,
}
# They have tests of their own, here or beside the feature.
NVRTC_ELSEWHERE = {"link_time_optimization", "gen_opt_lto", "use_bundled_headers", "no_cache", "numba_debug"}
FIRST_NVRTC = {name: (12, 8) for name in (*NVRTC_EFFECTS, *NVRTC_ACCEPTS) if "pch" in name}
FIRST_NVRTC |= {"device_float128": (12, 8), "fdevice_time_trace": (12, 8)}
FIRST_NVRTC |= {"ofast_compile": (12, 9), "frandom_seed": (12, 9)}

IR_MATH = nvvm_kernel(
    """%root = call float @__nv_sqrtf(float %x)
       %ratio = fdiv float %root, %x
       %square = fmul float %ratio, %ratio
       %result = fadd float %square, %x""",
    "declare float @__nv_sqrtf(float)",
)
NVVM_EFFECTS = {
    "arch": ("sm_90", ".target sm_90"),
    "device_code_optimize": (False, "st.global"),
    "ftz": (True, ".ftz"),
    "prec_sqrt": (False, "sqrt.approx"),
    "prec_div": (False, "div.full"),
    "fma": (False, "fma.rn"),
    "use_libdevice": (False, ".extern .func"),
}
NVVM_ELSEWHERE = {"name", "debug", "link_time_optimization", "extra_sources", "no_cache", "numba_debug"}
PTX_TAKES = {field.name for field in dataclasses.fields(LinkerOptions)}

LINKED = """
__device__ int spare = 1;
extern "C" __global__ void other(float* p) { *p = 1; }
extern "C" __global__ void k(float* p, float a, float b) { *p = sqrtf(a) * b + a / b; }"""
AS_PTX = {"link_time_optimization": True, "ptx": True}
LINKER_EFFECTS = {
    "arch": ("sm_90", LINKED, ".target sm_90", AS_PTX),
    "max_register_count": (24, HUNGRY, NO_SPILLS, {"ptxas_options": "-v"}),
    "time": (True, LINKED, "time", {}),
    "verbose": (True, LINKED, "registers", {}),
    "optimization_level": (0, LINKED, None, {}),
    "debug": (True, LINKED, None, {}),
    "lineinfo": (True, LINKED, "debug_line", {}),
    "ftz": (True, LINKED, ".ftz", AS_PTX),
    "prec_div": (False, LINKED, "div.full", AS_PTX),
    "fma": (False, LINKED, "fma.rn", AS_PTX),
    "kernels_used": (("k",), LINKED, ".entry other", AS_PTX),
    "variables_used": (("spare",), LINKED, "spare", {**AS_PTX, "optimize_unused_variables": True}),
    "optimize_unused_variables": (True, LINKED, "spare", AS_PTX),
    "ptxas_options": (("-v",), LINKED, "registers", {}),
}
# nvJitLink takes prec_sqrt, but NVRTC has by then chosen the instruction in its own LTO IR.
LINKER_ACCEPTS = {"prec_sqrt": False, "split_compile": 2, "split_compile_extended": 2, "no_cache": True}
LINKER_ELSEWHERE = {"name", "link_time_optimization", "ptx", "incremental", "numba_debug"}


def names(options):
    return {field.name for field in dataclasses.fields(options)}


def sample(name):
    if name in NVRTC_EFFECTS:
        return NVRTC_EFFECTS[name][0]
    return {**NVRTC_ACCEPTS, "extra_sources": [("extra", "text")]}.get(name, True)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")
    Path("here.h").write_text("#define HERE 1\nstruct Here {};")
    Path("folder").mkdir()


def outcome(source, target="ptx", **options):
    """The code, the log and the files written, or the error, as text."""
    logs = io.StringIO()
    try:
        code = build(source, target, logs=logs, **options).code.decode("latin-1")
    except NVRTCError as error:
        assert "command-line" not in error.log.lower() or "use_pch" in options, error.log
        assert "INVALID_OPTION" not in str(error)
        return f"{ERROR} {error.log}"
    return f"{code} {logs.getvalue()} {list(Path().rglob('*'))}"


def test_the_tables_here_cover_every_option():
    covered = {*NVRTC_EFFECTS, *NVRTC_ACCEPTS, *NVRTC_ELSEWHERE, "extra_sources", "use_libdevice"}
    assert covered == names(ProgramOptions)
    assert {*LINKER_EFFECTS, *LINKER_ACCEPTS, *LINKER_ELSEWHERE} == names(LinkerOptions)


@pytest.mark.parametrize("name", NVRTC_EFFECTS)
def test_an_option_takes_effect_in_nvrtc(name):
    needs_nvrtc(*FIRST_NVRTC.get(name, (12, 4)))
    value, source, marker, others = NVRTC_EFFECTS[name]
    assert (marker in outcome(source, **others)) != (marker in outcome(source, **{**others, name: value}))


@pytest.mark.parametrize("name", NVRTC_ACCEPTS)
def test_nvrtc_accepts_a_hint(name):
    needs_nvrtc(*FIRST_NVRTC.get(name, (12, 4)))
    assert b".entry" in build(MATH, **{name: NVRTC_ACCEPTS[name]}).code


def test_optimised_lto_ir_differs():
    assert build(INLINED, "ltoir", gen_opt_lto=True).code != build(INLINED, "ltoir").code


@pytest.mark.parametrize(("source", "code_type"), [(MATH, "c++"), (IR_MATH, "nvvm")])
def test_numba_debug_reaches_the_compiler(source, code_type):
    try:
        assert b".entry" in build(source, code_type=code_type, numba_debug=True, debug=True).code
    except (NVRTCError, nvvm.nvvmError) as error:  # Only some builds of the compilers have it.
        assert "numba-debug" in error.log


@pytest.mark.parametrize("name", NVVM_EFFECTS)
def test_an_option_takes_effect_in_nvvm(name):
    value, marker = NVVM_EFFECTS[name]
    base = {"code_type": "nvvm", "use_libdevice": True}
    assert (marker in outcome(IR_MATH, **base)) != (marker in outcome(IR_MATH, **{**base, name: value}))


def linked(source, **options):
    is_lto = "link_time_optimization" in options
    part = build(source, "ltoir" if is_lto else "ptx", relocatable_device_code=True)
    linker = Linker(part, options=LinkerOptions(**{"arch": "sm_80", "no_cache": True, **options}))
    code = linker.link("ptx" if "ptx" in options else "cubin").code
    return code.decode("latin-1") + linker.get_info_log() + linker.get_error_log()


@pytest.mark.parametrize("name", LINKER_EFFECTS)
def test_an_option_takes_effect_in_nvjitlink(name):
    value, source, marker, others = LINKER_EFFECTS[name]
    before, after = linked(source, **others), linked(source, **{**others, name: value})
    assert (marker in before) != (marker in after) if marker else before != after


@pytest.mark.parametrize("name", LINKER_ACCEPTS)
def test_nvjitlink_accepts_a_hint(name):
    assert ".entry k" in linked(LINKED, **AS_PTX, **{name: LINKER_ACCEPTS[name]})


def test_an_option_of_a_ptx_program_reaches_the_linker():
    ptx = build(HUNGRY).code.decode()
    # A hit in nvJitLink's own cache, which outlasts the process, has no log.
    common = {"target": "cubin", "code_type": "ptx", "ptxas_options": "-v", "no_cache": True}
    assert NO_SPILLS in outcome(ptx, **common)
    assert NO_SPILLS not in outcome(ptx, **common, max_register_count=24)


@pytest.mark.parametrize(
    ("code_type", "refused"),
    [
        ("c++", {"extra_sources"}),
        ("nvvm", names(ProgramOptions) - {*NVVM_EFFECTS, *NVVM_ELSEWHERE}),
        ("ptx", {"extra_sources"}),
    ],
)
def test_every_other_option_raises_and_is_named(code_type, refused):
    for name in refused:
        with pytest.raises(CUDAError, match=f"not supported by .*: {name}$"):
            Program("", code_type, ProgramOptions(arch="sm_80", **{name: sample(name)}))


def test_what_the_drivers_linker_lacks_raises(driver_linker):
    part = build(STORE)
    takes = {"name", "arch", "max_register_count", "verbose", "optimization_level", "debug", "lineinfo"}
    for name in names(LinkerOptions) - takes - {"no_cache", "numba_debug"}:
        value = LINKER_EFFECTS[name][0] if name in LINKER_EFFECTS else LINKER_ACCEPTS.get(name, True)
        with pytest.raises(ValueError, match=f"not supported by the driver's linker: {name}$"):
            Linker(part, options=LinkerOptions(arch="sm_80", **{name: value}))


def test_options_that_can_do_nothing_say_so():
    for name in names(ProgramOptions) - PTX_TAKES - {"extra_sources"}:
        with pytest.warns(UserWarning, match=f"^{name} is ignored"):
            Program("", "ptx", ProgramOptions(arch="sm_80", **{name: sample(name)}))
    with pytest.warns(UserWarning, match="use_libdevice is ignored"):
        assert build(STORE, use_libdevice=True).code == build(STORE, create_pch=False).code
    with pytest.warns(UserWarning, match="only with debug=True"):
        build(STORE, device_code_optimize=False)
    with pytest.warns(UserWarning, match="numba_debug is ignored"):
        Program("", "ptx", ProgramOptions(arch="sm_80", numba_debug=True))
    with pytest.warns(DeprecationWarning, match="numba_debug"):
        assert LinkerOptions(arch="sm_80", numba_debug=True).as_bytes() == [b"-arch=sm_80"]
    with pytest.raises(nvjitlink.nvJitLinkError, match="sm_12"):
        Linker(build(STORE), options=LinkerOptions(arch="sm_12"))


def test_fields_defaults_and_flags_are_the_references():
    core = reference()
    for ours, theirs in (ProgramOptions, core.ProgramOptions), (LinkerOptions, core.LinkerOptions):
        assert [(f.name, f.default) for f in dataclasses.fields(ours)] == [
            (f.name, f.default) for f in dataclasses.fields(theirs)
        ]
    as_theirs = {"define_macro": ("A", "3"), "include_path": ".", "pre_include": "here.h"}
    for name in names(ProgramOptions) - {"use_bundled_headers", "extra_sources", "use_libdevice"}:
        given = {"arch": "sm_80", name: as_theirs.get(name) or sample(name)}
        assert ProgramOptions(**given).as_bytes("nvrtc") == core.ProgramOptions(**given).as_bytes("nvrtc")
    for name in [*NVVM_EFFECTS, "debug", "numba_debug"]:
        given = {"arch": "sm_80", name: sample(name)}
        expected = core.ProgramOptions(**given).as_bytes("nvvm", "ltoir")
        assert ProgramOptions(**given).as_bytes("nvvm", "ltoir") == expected
    values = {name: row[0] for name, row in LINKER_EFFECTS.items()} | LINKER_ACCEPTS | AS_PTX
    for name, value in values.items():
        given = {"arch": "sm_80", name: list(value) if isinstance(value, tuple) else value}
        assert LinkerOptions(**given).as_bytes() == core.LinkerOptions(**given).as_bytes()


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ({"time": False}, []),
        ({"time": True}, [b"--time=-"]),
        ({"ptxas_options": "-O2 -v"}, [b"--ptxas-options=-O2 -v"]),
        ({"include_path": (Path("a b"), "é")}, [b"--include-path=a b", "--include-path=é".encode()]),
        ({"define_macro": ("A", "B")}, [b"--define-macro=A=B"]),
        ({"define_macro": ["A", ("B", 2)]}, [b"--define-macro=A", b"--define-macro=B=2"]),
        ({"define_macro": ("A=1", "B=2")}, [b"--define-macro=A=1", b"--define-macro=B=2"]),
        ({"define_macro": ("A", np.int64(7))}, [b"--define-macro=A=7"]),
        ({"define_macro": "S={0}"}, [b"--define-macro=S={0}"]),
    ],
)
def test_values_mean_what_they_say(given, flags):
    assert ProgramOptions(arch="sm_80", **given).as_bytes("nvrtc")[1:] == flags


@pytest.mark.parametrize("arch", ["sm_9", "90", "sm90", "sm_90 -G"])
def test_a_misspelt_architecture_is_refused(arch):
    with pytest.raises(ValueError, match="is not an architecture"):
        LinkerOptions(arch=arch)


def test_macros_may_be_a_dict_of_numbers():
    macros = {"N": 4, "FAST": True, "SLOW": False, "EPSILON": 1e-5, "TYPE": "unsigned int", "BARE": None}
    build(
        'static_assert(N == 4 && FAST && !SLOW && EPSILON == 1e-5 && (TYPE)0 + BARE, "");',
        define_macro=macros,
    )


def test_a_linker_switch_that_is_false_is_off():
    options = LinkerOptions(arch="sm_80", time=False, optimize_unused_variables=False)
    assert options.as_bytes() == [b"-arch=sm_80"]


@pytest.mark.parametrize(
    "given",
    [
        {"debug": "false"},
        {"max_register_count": "many"},
        {"max_register_count": 3.5},
        {"arch": 80},
        {"include_path": [3]},
        {"define_macro": {"A": [1]}},
        {"std": "c++17\0"},
        {"extra_sources": ["text"]},
    ],
)
def test_a_value_of_the_wrong_type_names_its_option(given):
    with pytest.raises(TypeError, match=f"the option {next(iter(given))} takes"):
        ProgramOptions(**{"arch": "sm_80", **given})
