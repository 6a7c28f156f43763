"""Calls each function of a real library with live objects, and with each argument in turn wrong.

Run as a program, with a library's name and a FUNCTION.ARGUMENT for each to try. It prints each case before the call,
so that its parent can tell which one crashed, and go on from the next argument.
"""

import contextlib
import ctypes
import itertools
import re
import signal
import sys
import warnings

import numpy as np
from bindings.mock_abuse import Hostile
from bindings.samples import sample_arguments
from bindings.shorthands import filled
from bindings.tables import arguments_of, engine_of, functions_of, ours, row_of

from cudakit.bindings import driver, nvml

SOURCE = 'extern "C" __global__ void name(int) {}'
LEFT_OUT = "|".join(
    [
        "cu(da)?(Checkpoint|Coredump|Profiler).*|.*BundledHeaders",  # They act on other processes or on files.
        "cu(da)?(StreamWaitValue|StreamBatchMemOp).*",  # They wait for something that never comes.
        "cuCtxCreate",  # Each harmless value makes a context, which takes a second and 500 MB on a GPU.
        ".*(VDPAU|ExternalSemaphores).*",  # No live object can be had, and a null one is a wrong address.
    ]
)
SECONDS = 30  # for one argument
MEMORY = 1 << 16

ZEROS = [0, 0.0, False, np.int64(0)]
NUMBERS = [-1, 3, 1000, 2.5, True, driver.CUstream(5), driver.CUresult(1)]
OTHERS = [
    *(None, "", "text", "\0", "\ud800", b"", object(), {}, int, print, Hostile(), 1j),
    *(0.5, float("nan"), float("inf"), 2**64, 10**40, -(2**63) - 1),
    *([], (), [None], [None] * 2, [[]] * 2, ["x", 0.5], [2**70] * 2, ((1,), ()), ((1,), (str,)), ((), ())),
    *(np.ones((3, 3))[::2, ::2], np.ones(0), memoryview(b""), nvml.FieldValue(0)),
]
NOT_NUMBERS = [b"x", bytearray(1), ctypes.c_int(0), driver.CUuuid(), nvml.ProcessInfo(2)]


def is_address(library, described):
    """A number given for one of these is a wrong address, which nothing can check."""
    if described[0] == "pointer" or described in ("address", "buffer", "handle", "kernel_arguments"):
        return True
    if described in ("CUdeviceptr", "CUmemGenericAllocationHandle"):  # which may be the host's
        return True
    cls = getattr(ours(library), str(described), None)
    return hasattr(cls, "getPtr") and hasattr(cls, "__int__") and repr(cls()).endswith(" 0x0>")


def output(result):
    return None if result[0] else result[1]


def driver_scene(image):
    """A live object for each type of handle that needs no graphics API and no other process."""
    d = driver
    d.cuInit(0)
    context = output(d.cuDevicePrimaryCtxRetain(0))
    d.cuCtxSetCurrent(context)
    module, library = (
        output(d.cuModuleLoadData(image)),
        output(d.cuLibraryLoadData(image, [], [], 0, [], [], 0)),
    )
    graph = output(d.cuGraphCreate(0))
    scene = {
        "CUcontext": context,
        "CUdeviceptr": output(d.cuMemAlloc(MEMORY)),
        "CUstream": output(d.cuStreamCreate(0)),
        "CUevent": output(d.cuEventCreate(0)),
        "CUlibrary": library,
        "CUkernel": output(d.cuLibraryGetKernel(library, b"name")),
        "CUmodule": module,
        "CUfunction": output(d.cuModuleGetFunction(module, b"name")),
        "CUgraph": graph,
        "CUgraphNode": output(d.cuGraphAddEmptyNode(graph, [], 0)),
        "CUgraphExec": output(d.cuGraphInstantiate(graph, 0)),
        "CUmemoryPool": output(d.cuDeviceGetDefaultMemPool(0)),
    }
    if None in scene.values():
        sys.exit("the last function has killed the context")
    with contextlib.suppress(RuntimeError):  # the CPU device has neither
        shape = filled(d.CUDA_ARRAY_DESCRIPTOR(), Width=8, Height=8, Format=1, NumChannels=1)
        scene["CUarray"] = output(d.cuArrayCreate(shape))
        scene["CUlinkState"] = output(d.cuLinkCreate(0, [], []))
    names = {"CUmemoryPool": "cudaMemPool_t"}
    return scene | {
        names.get(name, f"cuda{name[2].upper()}{name[3:]}_t"): live for name, live in scene.items()
    }


def scene_of(library, image):
    module = ours(library)
    if library in ("driver", "runtime"):
        return driver_scene(image)
    if library == "nvrtc":
        program = output(module.nvrtcCreateProgram(SOURCE, "name", 0, [], []))
        return {"nvrtcProgram": program}
    return {"handle": module.create_program() if library == "nvvm" else create(module)}


def create(module):
    return module.create(1, ["-arch=sm_80"]) if "nvjitlink" in module.__name__ else module.create([], 0)


def right_arguments(library, function, scene, image):
    """The mock's samples, with what is live, or else null, in place of each made-up handle and address."""
    arguments = sample_arguments(ours(library), library, function)
    for name, parameter in arguments_of(library, function).items():
        described = parameter.type if parameter else None
        item = described[1] if described and described[0] == "pointer" else described
        if name in ("image", "code", "fatCubin") and library in ("driver", "runtime"):
            arguments[name] = image
        elif name == "childGraph":
            arguments[name] = output(driver.cuGraphCreate(0))
        elif name in ("options", "jitOptions") and library in ("driver", "runtime"):
            arguments[name] = [0, 0]
        elif name in ("dev", "device", "ordinal", "flags", "Flags", "sharedMemBytes", "extra"):
            arguments[name] = 0
        elif described in ("address", "buffer"):
            arguments[name] = bytearray(MEMORY)
        elif item in scene or (item not in (None, "kernel_arguments") and is_address(library, item)):
            live = scene.get(item)
            arguments[name] = [live] * 2 if isinstance(arguments[name], list) else live
    return arguments


def wrong_values(library, parameter):
    if not parameter or not is_address(library, parameter.type):
        return [*ZEROS, *NUMBERS, *OTHERS, *NOT_NUMBERS]
    # C is not told the size of what is behind a void* with no count, so a short buffer is a wrong address.
    is_sized = "count" in parameter.options or parameter.role == "fill"
    is_bare = parameter.type in ("address", "buffer", "kernel_arguments") and not is_sized
    others = OTHERS[:5] + OTHERS[6:-3] if is_bare else OTHERS + NOT_NUMBERS
    return [*ZEROS, *others, *with_missing_lists(library, parameter.type)]


def with_missing_lists(library, described):
    """Structs in which a member counts the items of a list that was never set."""
    engine = engine_of(library)
    rows = engine.tables.STRUCTS.get(described[1], (0, 0, ()))[2] if described[0] == "pointer" else ()
    return [engine.new(described[1], **{row[3]: 2}) for row in rows if len(row) > 3]


def attempt(label, function, arguments):
    print(label, flush=True)
    with contextlib.suppress(Exception):
        function(**arguments)


def sweep(library, name, argument, scene, image):
    function, right = getattr(ours(library), name), right_arguments(library, name, scene, image)
    for value in wrong_values(library, arguments_of(library, name)[argument]):
        shown = type(value).__name__ if hasattr(value, "_members") else f"{value!a:.60}"
        attempt(f"{name}.{argument} = {shown}".replace("\n", " "), function, right | {argument: value})
    if "CUstream" in scene and "Begin" in name:  # Other calls, such as a reset, may have destroyed it.
        driver.cuStreamEndCapture(scene["CUstream"])


def is_offered(library, function):
    try:
        return bool(engine_of(library).address_of(row_of(library, function)[0]))
    except RuntimeError:
        return False


def swept_arguments(library, part=0, parts=1):
    names = [name for name in functions_of(library) if not re.fullmatch(LEFT_OUT, name)][part::parts]
    return [f"{name}.{argument}" for name in names for argument in arguments_of(library, name)]


def main(library, *names):
    warnings.simplefilter("ignore")
    image = None
    if library in ("driver", "runtime"):
        from cudakit.core import Device, Program, ProgramOptions

        image = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{Device(0).arch}")).compile("cubin").code
    for name, pairs in itertools.groupby((each.split(".") for each in names), key=lambda pair: pair[0]):
        scene = scene_of(library, image) if is_offered(library, name) else None
        for _, argument in pairs if scene else ():
            signal.alarm(SECONDS)
            sweep(library, name, argument, scene, image)
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
