"""Prints what the bindings cost beside the reference's: python -m benchmarks.bindings_calls

The rows that call the driver are left out where there is no GPU.
"""

import ctypes
import importlib
import subprocess
import sys
from statistics import median

from benchmarks.harness import race, statement

PACKAGES = {"cudakit": "cudakit", "reference": "cuda"}
# The first name used after each import: it is then that cudakit reads the library's tables.
FIRST_NAMES = {
    "driver": "cuInit",
    "runtime": "cudaMalloc",
    "nvrtc": "nvrtcVersion",
    "nvjitlink": "create",
    "nvvm": "version",
    "nvfatbin": "create",
    "nvml": "init_v2",
    "cufile": "driver_open",
}
IMPORT = """
from time import perf_counter
start = perf_counter()
from {}.bindings import {} as module
module.{}
print(perf_counter() - start)
"""
PTX = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry nothing(.param .u64 x, .param .f32 a, .param .u32 n) { ret; }"""
ANYWHERE = [
    "nvrtcVersion()",
    "nvrtc.nvrtcVersion()",
    "CUuuid()",
    "driver.CUuuid()",
    "driver.CUmemLocation()",
    "driver.CUDA_MEMCPY2D()",
    "driver.CUlaunchAttribute()",
    "runtime.cudaDeviceProp()",
    "nvml.Memory_v2()",
    "driver.CUstream(5)",
    "copy.Height = 5",
]
ON_A_GPU = [
    "cuDeviceGetAttribute(warp_size, device)",
    "driver.cuDeviceGetAttribute(warp_size, device)",
    "driver.cuCtxGetCurrent()",
    "driver.cuStreamGetFlags(stream)",
    "driver.cuPointerGetAttribute(memory_type, memory)",
    "driver.cuGraphGetNodes(graph)",
    "driver.cuDeviceGetName(64, device)",
    "driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, ((memory, 1.5, 3), types), 0)",
    "runtime.cudaGetDevice()",
]


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def names_for(package):
    names = {name: importlib.import_module(f"{package}.bindings.{name}") for name in FIRST_NAMES}
    driver = names["driver"]
    names |= {"CUuuid": driver.CUuuid, "cuDeviceGetAttribute": driver.cuDeviceGetAttribute}
    names["nvrtcVersion"] = names["nvrtc"].nvrtcVersion
    names["copy"] = driver.CUDA_MEMCPY2D()
    if has_gpu():
        names["device"] = driver.cuDeviceGet(0)[1]
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
        names["stream"], names["memory"] = driver.cuStreamCreate(0)[1], driver.cuMemAlloc(8)[1]
        names["kernel"] = driver.cuModuleGetFunction(driver.cuModuleLoadData(PTX)[1], b"nothing")[1]
        names["types"] = (None, ctypes.c_float, ctypes.c_int)
        names["graph"] = driver.cuGraphCreate(0)[1]
        names["warp_size"] = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE
        names["memory_type"] = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    return names


def import_milliseconds(package, module):
    program = IMPORT.format(package, module, FIRST_NAMES[module])
    return 1e3 * float(subprocess.check_output([sys.executable, "-c", program]))


def print_row(title, ours, theirs, unit):
    print(f"| {title} | {ours:.4g} {unit} | {theirs:.4g} {unit} | {ours / theirs:.2f} |")


def main():
    print("| | cudakit | reference | ratio |\n|---|--:|--:|--:|")
    names = {name: names_for(package) for name, package in PACKAGES.items()}
    settle = names["cudakit"]["driver"].cuCtxSynchronize if has_gpu() else lambda: None
    for text in ANYWHERE + ON_A_GPU * has_gpu():
        times = race({name: statement(text, names[name]) for name in PACKAGES}, settle)
        print_row(f"`{text}`", *times.values(), "ns")
    for module in () if "--no-imports" in sys.argv else FIRST_NAMES:
        # The first pair only writes bytecode.
        _, *pairs = (
            [import_milliseconds(package, module) for package in PACKAGES.values()] for _ in range(4)
        )
        print_row(f"import `{module}` and reach a function", *map(median, zip(*pairs, strict=True)), "ms")


if __name__ == "__main__":
    main()
