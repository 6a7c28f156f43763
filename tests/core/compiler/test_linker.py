import pickle

import pytest
from core.compiler.compiling import (
    CALLEE,
    CALLER,
    as_object_and_library,
    build,
    needs_nvjitlink,
    nvcc_major,
    reference,
    run_tool,
)

from cudakit.bindings import nvfatbin, nvjitlink
from cudakit.core import Linker, LinkerOptions, ObjectCode
from cudakit.core._compiler import linker as linker_module
from cudakit.core._compiler.backends import linkers
from cudakit.pathfinder import StaticLibNotFoundError

pytestmark = pytest.mark.nvidia_compiler

SM_80 = LinkerOptions(arch="sm_80")
LTO = LinkerOptions(arch="sm_80", link_time_optimization=True)


def parts(target):
    return [build(source, target, relocatable_device_code=True) for source in (CALLER, CALLEE)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", ["ptx", "cubin", "ltoir"])
def test_the_linked_cubin_is_the_references(target):
    core = reference()
    options = {"arch": "sm_80", "link_time_optimization": target == "ltoir"}
    wrap = getattr(core.ObjectCode, f"from_{target}")
    theirs = [wrap(part.code, name=part.name) for part in parts(target)]
    expected = core.Linker(*theirs, options=core.LinkerOptions(**options)).link("cubin")
    linked = Linker(*parts(target), options=options).link("cubin")
    assert (linked.code, linked.name, linked.code_type) == (expected.code, expected.name, "cubin")


def test_link_time_optimisation_inlines_across_sources():
    options = LinkerOptions(arch="sm_80", link_time_optimization=True, ptx=True)
    ptx = Linker(*parts("ltoir"), options=options).link("ptx").code
    assert b"mul.f32" in ptx and b"call" not in ptx


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_inputs_may_be_files(tmp_path, encoding, newline):
    for n, part in enumerate(parts("ptx")):
        (tmp_path / f"{n}.ptx").write_text(part.code.decode().rstrip("\0"), encoding, newline=newline)
    files = [ObjectCode.from_ptx(tmp_path / f"{n}.ptx") for n in range(2)]
    assert Linker(*files, options=SM_80).link("cubin")._kernel_names() == ["store"]


@pytest.mark.parametrize(
    ("content", "error"),
    [(None, FileNotFoundError), (b"", ValueError), (b"no cubin", nvjitlink.nvJitLinkError)],
)
def test_a_file_that_holds_no_code_is_named(tmp_path, content, error):
    if content is not None:
        (tmp_path / "bad.cubin").write_bytes(content)
    with pytest.raises(error, match=r"bad\.cubin"):
        Linker(ObjectCode.from_cubin(tmp_path / "bad.cubin"), options=SM_80)


# The sections in which nvcc -dc leaves device code.
HOST_OBJECT = """
.section __nv_relfatbin, "a"
.balign 8
.incbin "callee.fatbin"
.section .nvFatBinSegment, "aw"
.long 0x466243b1, 1
.quad 0, 0
"""


def test_inputs_may_be_host_objects_and_libraries(tmp_path):
    caller, callee = parts("cubin")
    bundle = nvfatbin.create([], 0)
    nvfatbin.add_cubin(bundle, callee.code, len(callee.code), "80", "callee")
    nvfatbin.get(bundle, fatbin := bytearray(nvfatbin.size(bundle)))
    nvfatbin.destroy(bundle)
    (tmp_path / "callee.fatbin").write_bytes(fatbin)
    run_tool("as", "-o", "callee.o", input=HOST_OBJECT, cwd=tmp_path)
    expected = Linker(caller, callee, options=SM_80).link("cubin").code
    for given in as_object_and_library(tmp_path / "callee.o"):
        assert Linker(caller, given, options=SM_80).link("cubin").code == expected


def test_an_object_of_a_later_cuda_is_refused_with_the_linkers_version(tmp_path):
    major, minor = nvjitlink.version()
    if nvcc_major() <= major:
        pytest.skip("needs an nvcc of a later major version than nvJitLink")
    (tmp_path / "callee.cu").write_text(CALLEE)
    run_tool("nvcc", "--device-c", "-arch=sm_80", "callee.cu", cwd=tmp_path)
    with pytest.raises(nvjitlink.nvJitLinkError, match=f"This is nvJitLink {major}.{minor}"):
        Linker(ObjectCode.from_object(tmp_path / "callee.o"), options=SM_80)


def test_a_missing_device_runtime_says_which_wheels_have_it(monkeypatch):
    def absent(name):
        raise StaticLibNotFoundError(f"lib{name}.a was not found.")

    monkeypatch.setattr(linker_module, "find_static_lib", absent)
    with pytest.raises(StaticLibNotFoundError, match=r"(?s)libcudadevrt\.a was not found.*from CUDA 12\.9"):
        linker_module.device_runtime()


@pytest.mark.parametrize("target", ["ptx", "cubin"])
def test_an_error_names_the_input(target):
    needs_nvjitlink(13, 0)
    caller = build(CALLER, target, relocatable_device_code=True, name="caller.cu")
    with pytest.raises(nvjitlink.nvJitLinkError, match=r"in 'caller\.cu'"):
        Linker(caller, options=SM_80).link("cubin")


def test_an_undefined_symbol_is_named_in_the_error_and_the_log():
    needs_nvjitlink(13, 0)  # That of CUDA 12.4 does not log the name.
    with (
        Linker(parts("cubin")[0], options=SM_80) as linker,
        pytest.raises(nvjitlink.nvJitLinkError) as caught,
    ):
        linker.link("cubin")
    for text in str(caught.value), str(pickle.loads(pickle.dumps(caught.value))), linker.get_error_log():
        assert "triple" in text


def test_an_incremental_link_is_finished_by_another():
    needs_nvjitlink(13, 2)
    caller, callee = parts("cubin")
    partial = Linker(caller, options=LinkerOptions(arch="sm_80", incremental=True)).link("cubin")
    assert Linker(partial, callee, options=SM_80).link("cubin")._kernel_names() == ["store"]


def test_lto_ir_links_to_lto_ir():
    needs_nvjitlink(13, 3)
    joined = Linker(*parts("ltoir"), options=LTO).link("ltoir")
    assert Linker(joined, options=LTO).link("cubin").code.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("inputs", "options", "target", "message"),
    [
        ("ltoir", SM_80, "cubin", "only with link_time_optimization=True"),
        ("ptx", SM_80, "ptx", "link_time_optimization=True makes ptx"),
        ("ltoir", LTO, "ptx", "ptx=True makes ptx"),
        ("ptx", LTO, "ltoir", "hold no LTO IR"),
        ("ptx", SM_80, "fatbin", "Unsupported target type"),
        ("ptx", {"arch": "compute_80"}, "cubin", "arch='sm_80'"),
        ("ltoir", {"arch": "sm_80", "link_time_optimization": True, "ptx": True}, "cubin", "ask for 'ptx'"),
    ],
)
def test_a_link_that_cannot_work_says_why(inputs, options, target, message):
    with pytest.raises(ValueError, match=message):
        Linker(*parts(inputs), options=options).link(target)


def test_inputs_must_be_object_code():
    with pytest.raises(ValueError, match="At least one"):
        Linker(options=SM_80)
    with pytest.raises(TypeError, match="not list"):
        Linker([], options=SM_80)


def test_a_linker_links_twice_and_then_closes():
    linker = Linker(*parts("ptx"), options=SM_80)
    assert linker.link("cubin").code == linker.link("cubin").code
    assert nvjitlink.get_linked_cubin_size(linker.handle) > 0
    linker.close()
    assert (linker.is_closed, linker.handle) == (True, 0)
    with pytest.raises(RuntimeError, match="Linker has been closed"):
        linker.link("cubin")


def test_the_back_end_is_nvjitlink_where_it_is_installed():
    assert Linker.which_backend() == "nvJitLink"


def test_the_back_end_is_the_driver_where_nvjitlink_is_absent_or_old(driver_linker, monkeypatch):
    assert Linker.which_backend() == "driver"
    linkers.chosen.cache_clear()
    monkeypatch.setattr(nvjitlink, "version", lambda: (12, 3))
    assert Linker.which_backend() == "driver"


ON_TWO_THREADS = """
import threading
from cudakit.core import Linker, Program

def part(target):
    options = {"arch": "sm_80", "relocatable_device_code": True}
    return Program('extern "C" __global__ void k(float* x) { *x = sqrtf(*x); }', "c++", options).compile(target)

def linker(code, **options):
    return Linker(code, options={"arch": "sm_80", **options})

ptx, ltoir = part("ptx"), part("ltoir")
expected = linker(ptx).link("cubin").code
for _ in range(8):
    made = linker(ptx)
    thread = threading.Thread(target=lambda: %s)
    thread.start()
    thread.join()
    assert made.is_closed or made.link("cubin").code == expected
    made.close()
    assert b".entry k" in linker(ltoir, link_time_optimization=True, ptx=True).link("ptx").code
"""


@pytest.mark.parametrize("action", ["made.close()", "made.link('cubin')"])
def test_another_thread_may_close_or_finish_a_link(run_python, action):
    assert run_python(ON_TWO_THREADS % action).stderr == ""
