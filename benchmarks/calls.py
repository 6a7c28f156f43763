"""One process's measurement of the host time of each call, and of the solver. Prints JSON."""

import ctypes
import json
import platform

import cuda.bindings.driver
import cuda.core
import numpy as np
import torch

import cudakit
import cudakit.bindings.driver
from cudakit.core._launch import routes

from .harness import CALLS, CLoops, race, statement

SIXTEEN = ", ".join(f"b{number}" for number in range(16))
SOURCE = f"""
extern "C" __global__ void none() {{}}
extern "C" __global__ void five(const float* x, const float* y, float* z, float a, int n) {{}}
extern "C" __global__ void sixteen({SIXTEEN.replace("b", "float* b")}) {{}}
"""
KERNELS = ("none", "five", "sixteen")
KEPT_IN_C = "C, kept graph"


def core_names(core, driver, current):
    """The same objects, made by cudakit or by the reference."""
    device = core.Device(0)
    device.set_current()
    stream = device.create_stream(current)
    code = core.Program(SOURCE, "c++", core.ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    builder = device.create_graph_builder().begin_building()
    core.launch(builder, core.LaunchConfig(grid=1, block=1), code.get_kernel("none"))
    return {
        "graph": builder.end_building().complete(),
        **{name: getattr(core, name) for name in ("launch", "LaunchConfig", "Device")},
        **{name: code.get_kernel(name) for name in KERNELS},
        **{f"b{number}": device.allocate(4096, stream=stream) for number in range(16)},
        "device": device,
        "stream": stream,
        "own": device.create_stream(),
        "event": device.create_event(),
        "config": core.LaunchConfig(grid=1, block=1),
        "get_attribute": driver.cuDeviceGetAttribute,
        "warp_size": driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE,
    }


def cupy_names(cupy, current):
    stream = cupy.cuda.Stream.from_external(current)
    stream.use()
    (none := cupy.RawKernel(SOURCE, "none")).compile()
    stream.begin_capture()
    none((1,), (1,), ())
    return {
        "graph": stream.end_capture(),
        **{name: cupy.RawKernel(SOURCE, name) for name in KERNELS},
        **{f"b{number}": cupy.zeros(1024, "f4") for number in range(16)},
        "stream": stream,
        "own": cupy.cuda.Stream(non_blocking=True),
        "event": cupy.cuda.Event(disable_timing=True),
        "Event": cupy.cuda.Event,
        "Device": cupy.cuda.Device,
        "alloc": cupy.cuda.alloc,
        "get_attribute": cupy.cuda.runtime.deviceGetAttribute,
    }


def let_change(names, scalar):
    """The peers need NumPy's scalars, and are given them ready-made."""
    names["changing"] = {"n": list(map(scalar, range(CALLS))), "b15": [names["b14"], names["b15"]]}


def main():
    torch.cuda.set_stream(current := torch.cuda.Stream())
    shared = {name: torch.zeros(1024, device="cuda") for name in "xyz"} | {"a": np.float32(2)}
    theirs = core_names(cuda.core, cuda.bindings.driver, current) | shared
    ours = core_names(cudakit.core, cudakit.bindings.driver, current) | shared
    ours["k"] = cudakit.kernel(SOURCE, "five")
    let_change(ours, int), let_change(theirs, np.int32)

    c, stream, driver = CLoops(), current.cuda_stream, cudakit.bindings.driver
    words = (ctypes.c_uint64 * 16)(*(ours[f"b{number}"].handle for number in range(16)))
    pointers = (ctypes.c_void_p * 16)(*(ctypes.addressof(words) + 8 * number for number in range(16)))

    def in_c(loop, kernel):
        function = driver.cuKernelGetFunction(ours[kernel].handle)[1]
        arguments = stream, function, ctypes.addressof(pointers), pointers[4]
        return {"C": getattr(c, loop)(*arguments), KEPT_IN_C: getattr(c, f"{loop}_kept")(*arguments)}

    # Once a program has imported CuPy, a launch that names no stream must also ask whether CuPy is capturing.
    alone = in_c("launch", "five") | {"cudakit": statement("k[1, 1](x, y, z, 2.0, n)", ours, "n")}
    results = {"`k[1, 1](...)`, 3 torch tensors and 2 numbers": race(alone, torch.cuda.synchronize)}
    import cupy

    from .solver import solvers

    let_change(in_cupy := cupy_names(cupy, current) | shared, np.int32)
    ours |= {f"c{n}": in_cupy[f"b{n}"] for n in range(3)}
    same, five = object(), "launch(stream, config, five, b0, b1, b2, a, n)"
    unchecked = "launch(stream, config, five, x.data_ptr(), y.data_ptr(), z.data_ptr(), a, n)"
    cupy_five = "five((1,), (1,), (b0, b1, b2, a, n))"

    # Each row: the argument that changes, the C loops, then a statement each for cudakit, the reference and CuPy.
    launches = {
        "launch, 0 arguments": (
            None, in_c("launch", "none"), "launch(stream, config, none)", same, "none((1,), (1,), ())"
        ),
        "launch, 5 arguments": ("n", in_c("launch", "five"), five, same, cupy_five),
        "launch, 16 buffers": (
            "b15",
            in_c("launch", "sixteen"),
            f"launch(stream, config, sixteen, {SIXTEEN})",
            same,
            f"sixteen((1,), (1,), ({SIXTEEN}))",
        ),
        "launch, 3 torch tensors and 2 numbers": (
            "n", in_c("launch", "five"), "launch(stream, config, five, x, y, z, 2.0, n)", unchecked, None
        ),
        "`k[1, 1](...)`, 3 torch tensors, with CuPy imported": (
            "n", in_c("launch", "five"), "k[1, 1](x, y, z, 2.0, n)", None, None
        ),
        "`k[1, 1](...)`, 3 CuPy arrays and 2 numbers": (
            "n", in_c("launch", "five"), "k[1, 1](c0, c1, c2, 2.0, n)", None, cupy_five
        ),
        "launch and sync": (
            "n", in_c("launch_and_wait", "five"), f"{five}; stream.sync()", same, f"{cupy_five}; stream.synchronize()"
        ),
    }  # fmt: skip
    others = {
        "record an event": (c.record(stream, ours["event"].handle), "stream.record(event)", same, same),
        "create and close an event": (
            c.create_event(), "device.create_event().close()", same, "Event(disable_timing=True)"
        ),
        "sync an idle stream": (c.synchronize(stream), "stream.sync()", same, "stream.synchronize()"),
        "launch a graph": (c.launch_graph(ours["own"].handle, ours["graph"].handle), "graph.launch(own)", same, same),
        "launch a graph on torch's stream": (
            c.launch_graph(stream, ours["graph"].handle), "graph.launch(stream)", same, same
        ),
        "allocate and close 4 KiB": (
            c.allocate(stream, driver.cuDeviceGetMemPool(0)[1], 4096),
            "device.allocate(4096, stream=stream).close()",
            same,
            "alloc(4096)",
        ),
        "copy 4 KiB": (
            c.copy(stream, words[0], words[1], 4096),
            "b0.copy_from(b1, stream=stream)",
            same,
            "b0.data.copy_from_device_async(b1.data, 4096, stream)",
        ),
        "`cuDeviceGetAttribute`": (c.get_attribute(), "get_attribute(warp_size, 0)", same, "get_attribute(10, 0)"),
        "`LaunchConfig()`": (None, "LaunchConfig(grid=4, block=256)", same, None),
        "`Device()`": (None, "Device()", same, same),
    }  # fmt: skip
    rows = launches | {
        row: (None, {"C": loop, "bare": loop.bare()} if loop else {}, *texts)
        for row, (loop, *texts) in others.items()
    }

    for row, (changing, contenders, *texts) in rows.items():
        libraries = {"cudakit": ours, "reference": theirs, "CuPy": in_cupy}
        for (name, names), text in zip(libraries.items(), texts, strict=True):
            if text:
                contenders[name] = statement(texts[0] if text is same else text, names, changing)
        results[row] = race(contenders, torch.cuda.synchronize)
    whole = {
        name: statement("solve(); sync()", {"solve": solve, "sync": current.synchronize})
        for name, solve in solvers().items()
    }
    solver = race(whole, torch.cuda.synchronize, calls=1, rounds=9)
    version = cudakit.core.system.get_kernel_mode_driver_version()[0]
    machine = (
        f"{ours['device'].name}, driver {version}, Python {platform.python_version()}, "
        f"cuda-core {cuda.core.__version__}, "
        f"CuPy {cupy.__version__}, torch {torch.__version__}"
    )
    print(json.dumps({"machine": machine, "route": routes.chosen(), "calls": results, "solver": solver}))


if __name__ == "__main__":
    main()
