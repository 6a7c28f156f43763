"""The `k[grid, block](...)` form of a launch, which finds its own stream, device and compiled kernel."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudakit._kernels.placement cimport likely_device, place
from cudakit.core._arrays.reader cimport NOT_CHOSEN, Reading, reading_for
from cudakit.core._context.current cimport context_on
from cudakit.core._launch.config cimport LaunchConfig, plain_config
from cudakit.core._launch.launcher cimport Launchable, plan_of, submit
from cudakit.core._launch.packer cimport Arguments, Plan, pack, recycle
from cudakit.core._native.resource cimport Handle
from cudakit.core._native.vectorcall cimport (
    PySequence_Fast_ITEMS, PyVectorcall_NARGS, Vectorcall, call_instances_through
)
from cudakit.core._stream.open_captures cimport thread_capture
from cudakit.core._stream.queueing cimport Order
from cudakit.core._stream.stream cimport stream_handle


cdef class Subscriptable:
    """The per-call part of SourceKernel: it remembers the Kernel for each device that it has run on."""

    cdef dict kernels
    cdef Launchable recent
    cdef int recent_device

    def __getitem__(self, key):
        cdef PreparedLaunch prepared = PreparedLaunch.__new__(PreparedLaunch)
        if type(key) is not tuple:
            key = (key,)
        cdef PyObject** items = PySequence_Fast_ITEMS(key)
        cdef Py_ssize_t count = len(<tuple>key)
        if 1 <= count <= 2 and type(<object>items[0]) is not int and isinstance(<object>items[0], LaunchConfig):
            prepared.config = <LaunchConfig>items[0]
            if count == 2:
                prepared.stream = <object>items[1]
        elif 2 <= count <= 4:
            prepared.config = plain_config(<object>items[0], <object>items[1], <object>items[3] if count == 4 else None)
            if count >= 3:
                prepared.stream = <object>items[2]
        else:
            raise TypeError(
                "write kernel[grid, block], kernel[grid, block, stream, shmem_size] or kernel[config, stream]"
            )
        prepared.source, prepared.entry = self, launch_prepared
        return prepared


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class PreparedLaunch:
    """A kernel with its launch configuration. Call it with the kernel's arguments, as often as needed."""

    cdef Subscriptable source
    cdef LaunchConfig config
    cdef object stream
    cdef Vectorcall entry

    def __init__(self):
        raise RuntimeError("Get a prepared launch from kernel[grid, block].")

    def __call__(self, *args):
        launch_prepared(self, PySequence_Fast_ITEMS(args), len(args), NULL)

    def __repr__(self):
        return f"<PreparedLaunch of {self.source!r} with {self.config}>"


cdef PreparedLaunch sample = PreparedLaunch.__new__(PreparedLaunch)
call_instances_through(PreparedLaunch, sample, &sample.entry)


cdef object launch_prepared(object callable, PyObject* const* values, size_t flagged_count, PyObject* keywords):
    if keywords != NULL and <tuple>keywords:
        raise TypeError("a kernel's arguments are given by position, not by name")
    cdef PreparedLaunch self = <PreparedLaunch>callable
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef Subscriptable source = self.source
    cdef Handle given = thread_capture() if self.stream is None else stream_handle(self.stream)
    if source.recent is None:
        switch(source, context_on(likely_device(given, [<object>values[number] for number in range(count)])))
    # The arguments tell the device, and so the kernel, but only a kernel's plan can read them. Try the last.
    cdef Launchable kernel = source.recent
    cdef int kernel_device = source.recent_device
    cdef Plan plan = kernel.plan
    cdef Reading reading = reading_for(NOT_CHOSEN, None)
    cdef Arguments arguments = pack(plan, values, count, &reading)
    cdef uintptr_t stream
    cdef Order order
    cdef Handle context = place(arguments, given, &reading, &stream, &order)
    if context.device != kernel_device:
        kernel = switch(source, context)
    if reading.is_partial or kernel.plan is not plan:
        recycle(plan, arguments)
        reading, plan = reading_for(stream, context), kernel.plan
        arguments = pack(plan, values, count, &reading)
    submit(kernel, self.config, arguments, stream, context, order)
    recycle(plan, arguments)


cdef Launchable switch(Subscriptable source, Handle context):
    if source.kernels is None:
        source.kernels = {}
    cdef Launchable kernel = source.kernels.get(context.device)
    if kernel is None:
        kernel = source._kernel_for(context.device)
        plan_of(kernel, context)
        source.kernels[context.device] = kernel
    source.recent_device = context.device
    source.recent = kernel
    return kernel
