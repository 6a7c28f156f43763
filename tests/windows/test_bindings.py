import ctypes
import importlib
import json
import os
import pkgutil
from pathlib import Path

import pytest

import cudakit
from cudakit.bindings import _library, driver, nvml, runtime

LAYOUTS = json.loads(Path(os.environ["WINDOWS_LAYOUTS"]).read_bytes())
MODULES = {
    "driver_v2": "_v2.driver",
    "nvrtc_v2": "_v2.nvrtc",
    "driver12": "_cuda12.driver",
    "runtime12": "_cuda12.runtime",
}


def test_every_module_imports():
    left_out = (
        "cudakit.cpu.",
        "cudakit._tuning.tracing",
        "cudakit._torch.",
        "cudakit.jax",
        "cudakit.core._compiler.backends.host",
    )
    names = [module.name for module in pkgutil.walk_packages(cudakit.__path__, "cudakit.")]
    modules = [importlib.import_module(name) for name in names if not name.startswith(left_out)]
    assert sum(module.__file__.endswith(".pyd") for module in modules) > 30


@pytest.mark.parametrize("name", ["driver", "driver_v2", "driver12", "runtime", "runtime12", "nvml"])
@pytest.mark.parametrize("compiler", LAYOUTS)
def test_every_struct_is_laid_out_as_the_compiler_does(compiler, name):
    library = importlib.import_module(f"cudakit.bindings.{MODULES.get(name, name)}").__dir__.__self__
    assert isinstance(library, _library.Library)
    ours = {}
    for struct, (_, alignment, rows) in library.tables.STRUCTS.items():
        ours[struct] = {member: [offset, library.codec(kind).size] for member, kind, offset, *_ in rows}
        ours[struct][""] = [library[struct]()._size, alignment]
    assert len(ours) > 50
    assert ours == LAYOUTS[compiler][name]


def test_a_long_member_has_32_bits():
    attributes = runtime.cudaPointerAttributes()
    attributes.unused = -1
    assert bytes(attributes)[24:32] == b"\xff" * ctypes.sizeof(ctypes.c_long) + bytes(4)
    with pytest.raises(OverflowError):
        attributes.unused = 2**31


def test_an_array_of_longs_is_read_in_words_of_32_bits():
    assert list(nvml.device_get_cpu_affinity(1, 3)) == [0x80000000, 0x80000001, 0x80000002]


def test_a_large_struct_is_passed_by_value():
    handle = driver.CUipcMemHandle()
    handle.reserved = bytes(56) + (2**40).to_bytes(8, "little")
    status, address = driver.cuIpcOpenMemHandle(handle, 5)
    assert (status, int(address)) == (0, 2**40 + 5)


def test_a_compiled_client_calls_through_a_capsule():
    from cudakit.bindings._capsules import capsules_of

    class Handle(ctypes.Structure):
        _fields_ = (("words", ctypes.c_uint64 * 8),)

    capsule = capsules_of("driver", 13)["cuIpcOpenMemHandle"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(
        capsule
    )
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    stub = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    function, address = (
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, Handle, ctypes.c_uint)(stub),
        ctypes.c_uint64(),
    )
    assert function(ctypes.byref(address), Handle((*[0] * 7, 2**40)), 5) == 0
    assert address.value == 2**40 + 5


def test_the_address_of_a_function_is_told_from_that_of_a_pointer_to_it():
    function = ctypes.cast(ctypes.windll.kernel32.GetTickCount, ctypes.c_void_p)
    assert int(driver.CUhostFn(_ptr=function.value)) == function.value
    assert int(driver.CUhostFn(_ptr=ctypes.addressof(function))) == function.value


def test_a_pointer_to_nothing_is_an_error_and_no_crash():
    parameters = driver.CUDA_BATCH_MEM_OP_NODE_PARAMS_v2()
    parameters.count = 1
    ctypes.c_uint64.from_address(parameters.getPtr() + 16).value = 16
    with pytest.raises(ValueError, match="points to no list"):
        _ = parameters.paramArray


@pytest.mark.parametrize("major", [12, 13])
def test_the_runtime_is_known_by_its_dlls_name(run_python, major):
    program = "from cudakit.bindings._loader import runtime_major; print(runtime_major())"
    assert run_python(program, CUDAKIT_TOOLKIT=major).stdout == f"{major}\n"


def test_the_real_runtime_gives_its_version(run_python):
    # CUDA 13's DLL passes even this call on to a part of the real driver.
    program = "from cudakit.bindings import runtime; print(runtime.getLocalRuntimeVersion()[1])"
    assert run_python(program, CUDAKIT_TOOLKIT=12).stdout == "12090\n"
