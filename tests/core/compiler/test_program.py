import io
import os
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from core.compiler.compiling import NVVM_HEAD, STORE, build, log_of, needs_nvrtc, nvvm_kernel, reference

from cudakit.bindings import nvjitlink, nvrtc, nvvm
from cudakit.core import NVRTCError, Program, ProgramOptions
from cudakit.core._compiler.source import read_source

pytestmark = pytest.mark.nvidia_compiler

SM_80 = ProgramOptions(arch="sm_80")
MIXED = """
#warning beware
namespace { __global__ void unused(int) {} }
template<class T> __global__ void twice(T* p) { p[threadIdx.x] *= 2; }
extern "C" __global__ void wave(float* p, float a) { p[threadIdx.x] = sinf(a) / a; }
"""
DOUBLING_IR = nvvm_kernel("%result = fadd float %x, %x")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("cubin", {}),
        ("cubin", {"name": "k.cu", "lineinfo": True, "use_fast_math": True, "max_register_count": 32}),
        ("cubin", {"relocatable_device_code": True, "std": "c++20"}),
        ("ltoir", {"link_time_optimization": True}),
    ],
)
def test_code_symbols_and_log_are_the_references(target, options):
    core, names = reference(), ["twice<float>", b"twice<int>"]
    their_log, our_log = io.StringIO(), io.StringIO()
    theirs = core.Program(MIXED, "c++", core.ProgramOptions(arch="sm_80", **options))
    expected = theirs.compile(target, sorted(names, key=str), their_log)
    ours = build(MIXED, target, sorted(names, key=str), logs=our_log, **options)
    assert (ours.code, ours.code_type, ours.name) == (expected.code, expected.code_type, expected.name)
    assert ours.symbol_mapping == expected.symbol_mapping
    assert our_log.getvalue() == their_log.getvalue().rstrip("\0")


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"lineinfo": True, "ftz": True}])
def test_ptx_is_what_the_references_flags_give(options):
    # The reference's own Program makes PTX only where there is a driver.
    options = {"name": "k.cu", **options}
    flags = reference().ProgramOptions(arch="sm_80", **options).as_bytes("nvrtc")
    from cuda.bindings import nvrtc as theirs

    _, program = theirs.nvrtcCreateProgram(MIXED.encode(), b"k.cu", 0, [], [])
    theirs.nvrtcAddNameExpression(program, b"twice<float>")
    theirs.nvrtcCompileProgram(program, len(flags), flags)
    expected = bytearray(theirs.nvrtcGetPTXSize(program)[1])
    theirs.nvrtcGetPTX(program, expected)
    assert build(MIXED, "ptx", ["twice<float>"], **options).code == expected


@pytest.mark.filterwarnings("ignore")
def test_ptx_and_nvvm_ir_compile_as_in_the_reference():
    core = reference()
    ptx = build(STORE).code.decode()
    for source, code_type, target in (ptx, "ptx", "cubin"), (DOUBLING_IR, "nvvm", "ptx"):
        theirs = core.Program(source, code_type, core.ProgramOptions(arch="sm_80"))
        ours = Program(source, code_type, SM_80)
        assert ours.backend == theirs.backend
        assert ours.compile(target).code == theirs.compile(target).code


def test_a_syntax_error_gives_the_log_the_name_and_the_line():
    source = '// one\nextern "C" __global__ void k() {\n    int x = ;\n}'
    with pytest.raises(NVRTCError) as caught:
        build(source, name="broken.cu")
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert "broken.cu(3): error" in error.log
        assert error.log in str(error)
        assert (error.status, error.call) == (6, "nvrtcCompileProgram")


@pytest.mark.parametrize(
    ("source", "names"), [(STORE[:-1], []), (STORE, ["absent<int>"]), (STORE + "/*", [])]
)
def test_errors_never_mention_probes(source, names):
    with pytest.raises(NVRTCError) as caught:
        build(source, names=names)
    assert "probe" not in str(caught.value)


def test_line_information_for_a_string_points_at_a_file_that_holds_it(monkeypatch, tmp_path, compiles):
    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path / "a b"))
    for _ in range(2):
        ptx = build(f"// first line\n{STORE}", lineinfo=True).code.decode()
        number, path = re.search(r'\.file\s+(\d+) "(.*\.cu)"', ptx).groups()
        assert read_source(path).splitlines()[1] == STORE and f".loc\t{number} 2 " in ptx
        os.remove(path)
    assert len(compiles) == 1


def test_an_empty_log_is_not_written():
    Program(STORE, "c++", SM_80).compile("ptx", logs=object())


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("cubin", {"arch": "compute_80"}, "arch='sm_80'"),
        ("cubin", {"link_time_optimization": True}, "compile to 'ltoir'"),
        ("ptx", {"link_time_optimization": True}, "compile to 'ltoir'"),
        ("ptx", {"code_type": "ptx"}, "for ptx: choose from cubin$"),
        ("fatbin", {}, "choose from ptx, cubin, ltoir"),
    ],
)
def test_a_target_that_would_be_empty_is_refused(target, options, message):
    with pytest.raises(ValueError, match=message):
        build(STORE, target, **options)


def test_lto_ir_needs_no_option():
    assert (
        build(STORE, "ltoir").code == build(STORE, "ltoir", link_time_optimization=True, no_cache=True).code
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((STORE, "cuda", SM_80), RuntimeError, "Unsupported code_type='cuda'"),
        ((STORE.encode(), "c++", SM_80), TypeError, "must be a str"),
        ((STORE, "c++", "-O3"), TypeError, "ProgramOptions or a dict"),
        ((STORE, "c++", {"arch": "sm_80", "name": 3}), TypeError, "the option name takes a string"),
        (("int a;\0 error", "c++", SM_80), ValueError, "zero bytes"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        Program(*arguments)


def test_a_program_compiles_again_with_other_names():
    program = Program(MIXED, "c++", {"arch": "sm_80"})
    assert program.compile("cubin", "twice<int>").symbol_mapping == {"twice<int>": b"_Z5twiceIiEvPT_"}
    assert program.compile("ptx", [b"twice<char>"]).symbol_mapping == {b"twice<char>": b"_Z5twiceIcEvPT_"}


def test_later_changes_to_the_options_have_no_effect():
    options = ProgramOptions(arch="sm_80", define_macro=["A=1"])
    program = Program("static_assert(A == 1);", "c++", options)
    options.define_macro[0], options.arch = "A=2", "sm_90"
    assert b".target sm_80" in program.compile("ptx").code


def ptx_in(handle):
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(handle)[1])
    nvrtc.nvrtcGetPTX(handle, ptx)
    return ptx


@pytest.mark.parametrize("is_read_first", [False, True])
def test_the_handle_holds_the_compile_even_after_a_hit(is_read_first):
    expected = build(STORE).code
    program = Program(STORE, "c++", SM_80)
    early = program.handle if is_read_first else None
    program.compile("ptx")
    assert ptx_in(early if is_read_first else program.handle) == expected


def test_the_handles_of_other_back_ends_hold_their_compiles():
    program = Program(build(STORE).code.decode(), "ptx", SM_80)
    assert len(program.compile("cubin").code) == nvjitlink.get_linked_cubin_size(program.handle)
    program = Program(DOUBLING_IR, "nvvm", SM_80)
    assert len(program.compile("ptx").code) == nvvm.get_compiled_result_size(program.handle)


def test_a_closed_program_refuses_to_compile():
    with Program(STORE, "c++", SM_80) as program:
        assert int(program.handle) and program in {program}
    program.close()
    assert (program.is_closed, int(program.handle), repr(program)) == (True, 0, "<Program backend='NVRTC'>")
    with pytest.raises(RuntimeError, match="Program has been closed"):
        program.compile("ptx")


def test_threads_are_inside_nvrtc_together_and_get_their_own_code(tmp_path, monkeypatch):
    from cudakit.core._compiler.backends.nvrtc import Nvrtc

    together, real = threading.Barrier(4, timeout=30), Nvrtc.run
    monkeypatch.setattr(Nvrtc, "run", lambda *arguments: (together.wait(), real(*arguments))[1])

    def value_compiled(n):
        source = f'#include "{n}.h"\n__global__ void k(int* p) {{ *p = VALUE; }}'
        return int(re.search(rb", (7\d\d\d);", build(source, include_path=tmp_path).code)[1])

    for base in 7000, 7100:
        for n in range(4):
            (tmp_path / f"{n}.h").write_text(f"#define VALUE {base + n}")
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(value_compiled, range(4))) == [base + n for n in range(4)]


def test_python_runs_while_another_thread_compiles():
    program, turns = Program("#include <cuda_fp16.h>", "c++", ProgramOptions(arch="sm_80", no_cache=True)), 0
    program.compile("ptx")  # Imports would give this thread turns too.
    with ThreadPoolExecutor(1) as pool:
        compiled = pool.submit(program.compile, "ptx")
        while wait([compiled], timeout=0.0002).not_done:
            turns += 1
    assert turns > 5


def test_compiling_for_a_named_architecture_loads_no_driver(run_python):
    run_python(f"""
        import sys
        from cudakit.core import Program
        assert not {{"dataclasses", "cudakit.core._compiler.options"}} & set(sys.modules)
        code = Program({STORE!r}, "c++", {{"arch": "sm_80"}}).compile("ptx")
        assert code == code and hash(code) and repr(code)
        assert "cudakit.bindings.driver" not in sys.modules
    """)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("latin-1"),
    ],
    ids=["CRLF", "CR", "byte-order mark", "Latin-1"],
)
def test_a_file_as_people_save_it_gives_the_same_code(tmp_path, save):
    text = f"// déjà vu\n#define TWO \\\n  2\n{STORE}\n"
    path = tmp_path / "my kernels" / "café.cu"
    path.parent.mkdir()
    path.write_bytes(save(text))
    assert build(read_source(path), name=path).code == build(STORE).code


def test_a_precompiled_header_is_made_and_used(tmp_path):
    needs_nvrtc(12, 8)
    (tmp_path / "slow.h").write_text("struct Slow { int a; };")
    source, pch = f'#include "slow.h"\n{STORE}', tmp_path / "slow.pch"
    nvrtc.nvrtcSetPCHHeapSize(4096)
    program = Program(source, "c++", ProgramOptions(arch="sm_80", include_path=tmp_path, create_pch=pch))
    assert program.pch_status is None
    program.compile("ptx")
    assert program.pch_status == "created"
    assert "using precompiled header" in log_of(source, include_path=tmp_path, use_pch=pch)


def test_nvvm_ir_links_extra_sources_and_libdevice():
    helper = f"""{NVVM_HEAD}
        declare float @__nv_sqrtf(float)
        define float @helper(float %x) {{
          %root = call float @__nv_sqrtf(float %x)
          ret float %root
        }}"""
    source = nvvm_kernel("%result = call float @helper(float %x)", "declare float @helper(float)")
    extra = [("helper", helper.encode())]
    assert b".extern .func" in build(source, code_type="nvvm", extra_sources=extra).code
    whole = build(source.encode(), code_type="nvvm", extra_sources=extra, use_libdevice=True).code
    assert b"sqrt.rn" in whole and b".extern .func" not in whole


def test_bad_ptx_and_nvvm_ir_raise_with_the_tools_log():
    with pytest.raises(nvvm.nvvmError, match="parse") as caught:
        build("not IR", code_type="nvvm")
    assert "parse" in pickle.loads(pickle.dumps(caught.value)).log
    with pytest.raises(nvjitlink.nvJitLinkError, match="bogus"):
        build(build(STORE).code.decode().replace("ret;", "bogus;"), "cubin", code_type="ptx")
