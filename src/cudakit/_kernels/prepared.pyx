"""The `k[grid, block](...)` form of a launch, which finds its own stream, device and compiled kernel."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudakit.core._stream.open_captures cimport open_captures, thread_capture
from cudakit.core._context.current cimport context_on, current_on
from cudakit.core._stream.stream cimport stream_handle
from cudakit.core._launch.config cimport LaunchConfig, plain_config
from cudakit.core._launch.launcher cimport Launchable, plan_of, submit
from cudakit.core._launch.packer cimport Arguments, pack, recycle
from cudakit.core._arrays.reader cimport Facts
from cudakit.core._native.vectorcall cimport PySequence_Fast_ITEMS, PyVectorcall_NARGS, Vectorcall, call_instances_through
from cudakit.core._native.resource cimport Handle, enter, leave


cdef class Subscriptable:
    """The per-call part of SourceKernel: it remembers the Kernel for the device that it last ran on."""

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
    cdef Handle given = None if self.stream is None else stream_handle(self.stream)
    if open_captures and given is None:
        given = thread_capture()
    cdef Handle context = None if given is None else given.context
    if source.recent is None:
        choose_first(source, context, values, count)
    # The arguments tell the device, and so the kernel, but only a kernel's plan can read them. Try the last.
    cdef Launchable kernel = source.recent
    cdef int kernel_device = source.recent_device
    cdef Arguments arguments = pack(kernel.plan, values, count)
    cdef const Facts* leader = first_on_device(arguments)
    cdef int device = leader.device if leader != NULL else arguments.device
    cdef bint is_current = context is None and (context := current_on(device)) is not None
    if context is None:
        context = context_on(device)
    cdef uintptr_t stream = given.value if given is not None else leader.stream if leader != NULL else 0
    if context.device != kernel_device:
        kernel = switch(source, context)
        arguments = pack(kernel.plan, values, count)
    if is_current:
        submit(kernel, self.config, arguments, stream, context)
    else:
        submit_within(kernel, self.config, arguments, stream, context)
    recycle(kernel.plan, arguments)


cdef int submit_within(
    Launchable kernel, LaunchConfig config, Arguments arguments, uintptr_t stream, Handle context
) except -1:
    cdef bint pushed = enter(context)
    try:
        return submit(kernel, config, arguments, stream, context)
    finally:
        leave(pushed)


cdef int choose_first(Subscriptable source, Handle context, PyObject* const* values, Py_ssize_t count) except -1:
    if context is None:
        context = context_on(source._device_of([<object>values[number] for number in range(count)]))
    switch(source, context)
    return 0


cdef Launchable switch(Subscriptable source, Handle context):
    cdef Launchable kernel = source._kernel_for(context.device)
    plan_of(kernel, context)
    source.recent_device = context.device
    source.recent = kernel
    return kernel


cdef inline const Facts* first_on_device(Arguments arguments) noexcept:
    cdef Py_ssize_t number
    for number in range(arguments.array_count):
        if arguments.arrays[number].facts.device >= 0:
            return &arguments.arrays[number].facts
    return NULL
