"""Gives traced launches to the native handler, and the handler to JAX."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint64_t, uintptr_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from cudakit.core._launch.config cimport MOST_ATTRIBUTES, LaunchConfig, fill_config
from cudakit.core._launch.launcher cimport Launchable
from cudakit.core._native cimport driver_api as cu

from cudakit.core._native.driver import address_of
from cudakit.core._native.errors import BoundsError

cdef extern from "cudakit/jax/handler.h" namespace "handler":
    cdef cppclass Binding:
        size_t parameter, index, size
        bint is_result, is_by_value
        char source "from", target "to"

    cdef cppclass Launch:
        string title
        cu.CUfunction function
        cu.CUlaunchConfig config
        vector[cu.CUlaunchAttribute] attributes
        vector[string] parameters
        vector[Binding] bindings
        vector[uintptr_t] reports
        cu.CUcontext context

    cdef struct Driver:
        uintptr_t launch, copy_to_host, synchronize, push_context, pop_context, error_name, error_string
        uintptr_t lend, take_back
        string (*take_reports)() noexcept nogil

    Driver driver
    void add(uint64_t key, const Launch& launch) except +
    void* handle(void* frame)


cdef inline void point(void* function, uintptr_t address) noexcept:
    (<uintptr_t*>function)[0] = address


cdef string take_reports() noexcept with gil:
    from cudakit.core._launch.bounds import raise_reports

    try:
        raise_reports()
    except BoundsError as error:
        return str(error).encode()
    return b"a kernel's bounds check has failed"  # Another thread's wait has raised the details.


def handler(uintptr_t lend, uintptr_t take_back):
    """Returns the handler's capsule. The arguments are addresses of the CPU device's functions, or 0."""
    point(&driver.launch, address_of("cuLaunchKernelEx"))
    point(&driver.copy_to_host, address_of("cuMemcpyDtoHAsync"))
    point(&driver.synchronize, address_of("cuStreamSynchronize"))
    point(&driver.push_context, address_of("cuCtxPushCurrent"))
    point(&driver.pop_context, address_of("cuCtxPopCurrent"))
    point(&driver.error_name, address_of("cuGetErrorName"))
    point(&driver.error_string, address_of("cuGetErrorString"))
    point(&driver.lend, lend)
    point(&driver.take_back, take_back)
    driver.take_reports = take_reports
    return PyCapsule_New(<void*>handle, NULL, NULL)


def add_launch(
    uint64_t key, Launchable kernel not None, LaunchConfig config not None, parameters, bindings, reports,
    uintptr_t context,
):
    """Makes a key stand for a launch. The fields are as in handler.h, and the caller keeps the kernel loaded."""
    cdef Launch launch
    cdef Binding binding
    launch.attributes.resize(MOST_ATTRIBUTES)
    fill_config(config, &launch.config, launch.attributes.data())
    launch.title, launch.parameters, launch.reports = kernel.plan.title.encode(), parameters, reports
    launch.function, launch.context = <cu.CUfunction>kernel._handle.value, <cu.CUcontext>context
    for each in bindings:
        binding.parameter, binding.index, binding.size, binding.is_result, binding.is_by_value, widening = each
        binding.source, binding.target = widening.encode() or (0, 0)
        launch.bindings.push_back(binding)
    add(key, launch)
