"""NVRTC, nvJitLink, NVVM and nvFatbin run with no GPU, so both implementations drive the real ones."""

import ctypes
import pickle
import threading

import pytest
from bindings.tables import engine_of, ours, theirs

from cudakit.bindings import nvjitlink, nvrtc, utils

SOURCE = b"template <class T> __global__ void twice(T* x) { *x *= 2; }"
IR = b"""target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
define void @nothing() { ret void }
!nvvm.annotations = !{!1}
!1 = !{void ()* @nothing, !"kernel", i32 1}
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}"""


def compiled(module):
    _, program = module.nvrtcCreateProgram(SOURCE, b"twice.cu", 1, [b"#define A"], [b"a.h"])
    module.nvrtcAddNameExpression(program, b"twice<int>")
    assert module.nvrtcCompileProgram(program, 2, [b"-arch=compute_80", b"-include=a.h"]) == (0,)
    return program


def ptx_from(module):
    program = compiled(module)
    ptx = b" " * module.nvrtcGetPTXSize(program)[1]
    module.nvrtcGetPTX(program, ptx)
    name = module.nvrtcGetLoweredName(program, b"twice<int>")[1]
    assert module.nvrtcDestroyProgram(program) == (0,) and int(program) == 0
    return ptx, name


def cubin_from(module, ptx):
    link = module.create(1, ["-arch=sm_80"])
    module.add_data(link, module.InputType.PTX, ptx, len(ptx), "twice")
    module.complete(link)
    cubin = bytearray(module.get_linked_cubin_size(link))
    module.get_linked_cubin(link, cubin)
    module.destroy(link)
    return cubin


def fatbin_from(module, ptx):
    handle = module.create(["-compress=false"], 1)
    module.add_ptx(handle, ptx, len(ptx), "80", "twice", "")
    fatbin = bytearray(module.size(handle))
    module.get(handle, fatbin)
    module.destroy(handle)
    return fatbin


def ptx_from_ir(module):
    program = module.create_program()
    module.add_module_to_program(program, IR, len(IR), "nothing")
    module.compile_program(program, 1, ["-arch=compute_80"])
    ptx = bytearray(module.get_compiled_result_size(program))
    module.get_compiled_result(program, ptx)
    module.destroy_program(program)
    return ptx


def test_each_tool_makes_what_it_does_for_the_reference():
    ptx, name = ptx_from(nvrtc)
    assert (ptx, name) == ptx_from(theirs("nvrtc")) and name in ptx
    assert cubin_from(nvjitlink, ptx) == cubin_from(theirs("nvjitlink"), ptx)
    assert fatbin_from(ours("nvfatbin"), ptx) == fatbin_from(theirs("nvfatbin"), ptx)
    assert ptx_from_ir(ours("nvvm")) == ptx_from_ir(theirs("nvvm"))
    assert nvrtc.nvrtcGetSupportedArchs() == theirs("nvrtc").nvrtcGetSupportedArchs()


def test_an_empty_log_leaves_pythons_shared_byte_alone():
    program = compiled(nvrtc)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    assert len(log) == 1 and nvrtc.nvrtcGetProgramLog(program, log) == (0,)
    assert bytes([32])[0] == log[0] == 32
    nvrtc.nvrtcDestroyProgram(program)


def test_a_buffer_too_small_for_the_output_is_refused():
    program = compiled(nvrtc)
    with pytest.raises(ValueError, match=r"the buffer has 10 bytes, but \d+ are needed"):
        nvrtc.nvrtcGetPTX(program, bytearray(10))
    nvrtc.nvrtcDestroyProgram(program)


def test_a_compile_lets_other_threads_run_and_calls_back():
    """The callback waits for another thread, which could not start if the call held the GIL."""
    others = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def cancel(payload, _):
        thread = threading.Thread(target=others.append, args=[payload])
        thread.start()
        thread.join()
        return 1

    _, program = nvrtc.nvrtcCreateProgram(SOURCE, b"twice.cu", 0, None, None)
    nvrtc.nvrtcSetFlowCallback(program, cancel, 42)
    assert nvrtc.nvrtcCompileProgram(program, 0, None) == (nvrtc.nvrtcResult.NVRTC_ERROR_CANCELLED,)
    assert set(others) == {42}
    nvrtc.nvrtcDestroyProgram(program)


@pytest.mark.parametrize("options", ["-arch=sm_80", b"-arch=sm_80"])
def test_one_string_is_not_split_into_options(options):
    with pytest.raises(TypeError, match="options"):
        nvjitlink.create(1, options)


def test_a_link_names_its_input_long_after_the_call_that_added_it():
    ptx = b""".version 7.0\n.target sm_80\n.address_size 64\n.extern .func absent();
        .visible .entry caller() { call absent, (); ret; }\0"""
    link = nvjitlink.create(1, ["-arch=sm_80"])
    nvjitlink.add_data(link, nvjitlink.InputType.PTX, ptx, len(ptx), "mine.cu")
    reuse_freed_memory = [b"x" * (size % 16 + 2) for size in range(1000)]
    with pytest.raises(nvjitlink.nvJitLinkError):
        nvjitlink.complete(link)
    log = bytearray(nvjitlink.get_error_log_size(link))
    nvjitlink.get_error_log(link, log)
    nvjitlink.destroy(link)
    assert b"mine.cu" in log and reuse_freed_memory
    assert link not in engine_of("nvjitlink").held


def test_an_error_has_its_status_and_pickles_whole():
    with pytest.raises(nvjitlink.nvJitLinkError, match=r"ERROR_UNRECOGNIZED_OPTION \(1\)") as caught:
        nvjitlink.create(1, ["-nonsense"])
    caught.value.args, caught.value.log = ("reworded",), "the log"
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status, str(copy), copy.log) == (1, "reworded", "the log")


def test_ptx_versions_map_to_the_references_releases():
    def release(module, version):
        try:
            return module.get_minimal_required_cuda_ver_from_ptx_ver(version)
        except ValueError:
            return None

    for version in (f"{major}.{minor}" for major in range(11) for minor in range(10)):
        assert release(utils, version) == release(theirs("utils"), version), version


def test_the_ptx_version_is_not_read_from_a_comment():
    assert utils.get_ptx_ver("// .version 1.0\r\n/* .version 2.0 */\r\n.version 8.7\r\n") == "8.7"
    with pytest.raises(ValueError, match="not PTX"):
        utils.get_ptx_ver("__global__ void f() {}")


@pytest.mark.parametrize("text", ["", " ", "0", "-0", "2", "No", "off", " TRUE ", "maybe"])
def test_a_switch_reads_as_in_the_reference(monkeypatch, text):
    monkeypatch.setenv("SWITCH", text)
    for default in (False, True):
        assert utils.envvar_bool("SWITCH", default) is theirs("utils").envvar_bool("SWITCH", default)


def test_nvvm_says_which_options_it_knows():
    assert utils.check_nvvm_compiler_options(["-arch=compute_80"])
    assert not utils.check_nvvm_compiler_options(["-nonsense"])


def test_only_a_pointer_is_a_native_handle():
    assert utils.get_cuda_native_handle(ours("runtime").cudaStream_t(7)) == 7
    with pytest.raises(TypeError):
        utils.get_cuda_native_handle(7)
