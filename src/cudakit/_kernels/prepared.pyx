"""The `k[grid, block](...)` and `k.over(...)(...)` launches, which find their own instance, stream and device."""

cimport cython
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.type cimport PyType_Modified
from libc.stdint cimport uintptr_t
from libc.string cimport strcmp
from libcpp.vector cimport vector

from cudakit._kernels.calls cimport Call, choice_for
from cudakit._kernels.placement cimport likely_device, place
from cudakit._kernels.shapes cimport config_of_grid, config_over, read_threads
from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.reader cimport NOT_CHOSEN, Reading, reading_for
from cudakit.core._context.current cimport context_on
from cudakit.core._launch cimport watching
from cudakit.core._launch.config cimport LaunchConfig
from cudakit.core._launch.launcher cimport Launchable, plan_of, submit
from cudakit.core._launch.packer cimport Arguments, Plan, pack, recycle
from cudakit.core._launch.tracers cimport has_traced_tensor, is_recording, let_go_of_tensors
from cudakit.core._native.driver_api cimport LEGACY_STREAM
from cudakit.core._native.resource cimport Handle, enter, is_capturing, leave
from cudakit.core._native.vectorcall cimport (
    PySequence_Fast_ITEMS, PyVectorcall_NARGS, Vectorcall, call_instances_through
)
from cudakit.core._stream.open_captures cimport thread_capture
from cudakit.core._stream.queueing cimport Order
from cudakit.core._stream.stream cimport stream_handle
from cudakit.core._stream.waiting cimport sync_stream

from cudakit.core._native.errors import KernelArgumentError

cdef tuple NO_KEYWORDS = ()


cdef class Subscriptable:
    """The per-call part of SourceKernel. It remembers its Kernel for each device, and what each form of call means.

    A template whose instance depends on the arguments has no Kernel itself. Its instances do.
    """

    cdef dict kernels
    cdef Launchable recent
    cdef int recent_device
    cdef dict calls
    cdef Call recent_call
    cdef dict filling_blocks

    def _forget(self):
        """Drops its Kernels, whose code is about to be replaced."""
        self.recent = self.kernels = self.filling_blocks = None

    def over(self, x, y=1, z=1, *, block=None, stream=None, shmem_size=0):
        """Prepares a launch of at least this many threads along each axis. A size of 0 launches nothing.

        Args:
            block: An int, which lies along x, or up to three. By default, a size along x that fills the device.
            stream: The stream, if the launch is not to choose one.
            shmem_size: The bytes of dynamic shared memory that each block gets.
        """
        if is_symbolic(x) or is_symbolic(y) or is_symbolic(z) or is_symbolic(block) or is_symbolic(shmem_size):
            return stand_ins().TracedKernel(self).over(x, y, z, block=block, stream=stream, shmem_size=shmem_size)
        cdef PreparedLaunch prepared = PreparedLaunch.__new__(PreparedLaunch)
        read_threads(x, y, z, prepared.threads)
        prepared.is_empty = not (prepared.threads[0] and prepared.threads[1] and prepared.threads[2])
        prepared.chooses_block = block is None
        prepared.config = config_over(prepared.threads, 1024 if block is None else block, shmem_size)
        prepared.source, prepared.stream, prepared.entry = self, stream, launch_prepared
        return prepared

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
            shmem_size = <object>items[3] if count == 4 else None
            if is_symbolic(<object>items[0]) or is_symbolic(<object>items[1]) or is_symbolic(shmem_size):
                return stand_ins().TracedKernel(self)[key]
            prepared.config = config_of_grid(<object>items[0], <object>items[1], shmem_size, &prepared.is_empty)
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
    cdef bint is_empty
    cdef bint chooses_block  # Then `config` stands in for the one that `threads` and the kernel give.
    cdef long long[3] threads
    cdef bint is_operator  # It is the body of a torch operator, which the tracers have seen.
    cdef Vectorcall entry

    def __init__(self):
        raise RuntimeError("Get a prepared launch from kernel[grid, block] or kernel.over(size).")

    def __call__(self, /, *args, **kwargs):
        values, keywords = (*args, *kwargs.values()), tuple(kwargs)
        launch_prepared(self, PySequence_Fast_ITEMS(values), len(args), <PyObject*>keywords)

    def _for_operator(self):
        self.is_operator = True
        return self

    def _config_for(self, Subscriptable instance not None, Launchable kernel not None, int device):
        return filling_config(self, instance, kernel, device) if self.chooses_block else self.config

    @property
    def _source(self):
        return self.source

    @property
    def _config(self):
        return self.config

    @property
    def _threads(self):
        """None, unless the block is still to be chosen."""
        return tuple(self.threads) if self.chooses_block else None

    @property
    def _stream(self):
        return self.stream

    @property
    def _is_empty(self):
        return self.is_empty

    def __repr__(self):
        shape = f"over {tuple(self.threads)}" if self.chooses_block else f"with {self.config}"
        return f"<PreparedLaunch of {self.source!r} {'with no threads' if self.is_empty else shape}>"


cdef PreparedLaunch sample = PreparedLaunch.__new__(PreparedLaunch)
call_instances_through(PreparedLaunch, sample, &sample.entry)


cdef object launch_prepared(object callable, PyObject* const* values, size_t flagged_count, PyObject* keywords):
    cdef PreparedLaunch self = <PreparedLaunch>callable
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef bint is_traced
    try:
        if keywords == NULL and self.source.recent is not None:
            is_traced = launch(self, self.source, values, count)
        else:
            is_traced = choose_and_launch(self, values, count, NO_KEYWORDS if keywords == NULL else <tuple>keywords)
    except KernelArgumentError:  # The packer refuses a fake tensor or a symbolic number, which a tracer must record.
        if libraries.tensor_type is None or self.is_operator:
            raise
        if not (is_traced := tracing().is_traced(*as_arguments(values, count, keywords))):
            raise
    if is_traced:
        args, kwargs = as_arguments(values, count, keywords)
        stand_ins().TracedLaunch.of(self)(*args, **kwargs)


cdef tuple as_arguments(PyObject* const* values, Py_ssize_t count, PyObject* keywords):
    cdef tuple names = NO_KEYWORDS if keywords == NULL else <tuple>keywords
    cdef list given = [<object>values[number] for number in range(count + len(names))]
    return tuple(given[:count]), dict(zip(names, given[count:]))


cdef object tracing():
    from cudakit._kernels import dynamo  # It imports this module.

    return dynamo


cdef object stand_ins():
    return tracing().stand_ins()


cdef inline bint is_symbolic(size) except -1:
    """Whether a tracer of torch's is to record where a size comes from, and not its value."""
    return type(size) is not int and size is not None and has_symbol(size)


cdef bint has_symbol(size) except -1:
    if isinstance(size, (tuple, list)):
        for each in size:
            if is_symbolic(each):
                return True
        return False
    cdef const char* name = Py_TYPE(size).tp_name
    return not strcmp(name, "SymInt") or (not strcmp(name, "Tensor") and is_recording())


def put_in_dictionary(type kind, dict methods):
    """Sets attributes of a type, and leaves its slots as they are."""
    (<dict>(<PyTypeObject*>kind).tp_dict).update(methods)
    PyType_Modified(kind)


cdef int choose_and_launch(PreparedLaunch self, PyObject* const* values, Py_ssize_t count, tuple keywords) except -1:
    cdef Call call = self.source.recent_call
    if call is None or call.count != count or (call.keywords is not keywords and call.keywords != keywords):
        if (call := call_of(self.source, count, keywords)) is None:
            return launch(self, self.source, values, count)
    instance, order, count = choice_for(call, self.source, values)
    cdef PyObject* const* given = values
    cdef vector[PyObject*] ordered
    if order is not None:
        for index in <tuple>order:
            ordered.push_back(values[<Py_ssize_t>index])
        values = ordered.data()
    try:
        return launch(self, self.source if instance is None else <Subscriptable>instance, values, count)
    except TypeError:  # If the arrays' dtypes disagree, say which template parameter they disagree about.
        try:
            self.source._choose([<object>given[index] for index in range(call.count + len(keywords))], keywords)
        except TypeError as conflict:
            raise conflict from None
        raise


cdef Call call_of(Subscriptable source, Py_ssize_t count, tuple keywords):
    if source.calls is None:
        source.calls = {}
    cdef Call call = source.calls.get((count, keywords))
    if call is None:
        if (call := source._call_of(count, keywords)) is None:
            return None
        call.count, call.keywords = count, keywords
        source.calls[count, keywords] = call
    source.recent_call = call
    return call


cdef inline int launch(PreparedLaunch self, Subscriptable source, PyObject* const* values, Py_ssize_t count) except -1:
    """Returns 1, and launches nothing, if a tracer must record the launch."""
    cdef Handle given = thread_capture() if self.stream is None else stream_handle(self.stream)
    if source.recent is None:
        switch(source, context_on(likely_device(given, [<object>values[number] for number in range(count)])))
    # The arguments decide the device, and so the kernel, but it takes a kernel's plan to read them. So use the plan
    # of the last launch, and pack again in the rare case that it was the wrong one.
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
    if self.is_operator:
        if stream != LEGACY_STREAM and is_capturing(stream):
            let_go_of_tensors(arguments, context.device)
    elif has_traced_tensor(arguments):
        return 1
    if not self.is_empty:
        config = filling_config(self, source, kernel, context.device) if self.chooses_block else self.config
        if watching.watcher_count:
            watching.announce(kernel, source, values, count, stream, context)
        submit(kernel, config, arguments, stream, context, order)
    recycle(plan, arguments)
    return wait_for_reports(stream, context) if plan.checks_bounds else 0


cdef LaunchConfig filling_config(PreparedLaunch self, Subscriptable source, Launchable kernel, int device):
    if source.filling_blocks is None:
        source.filling_blocks = {}
    shmem_size = self.config._shmem_size
    key = <long long>self.config._shmem_size << 16 | device
    if (block := source.filling_blocks.get(key)) is None:
        block = source.filling_blocks[key] = source._filling_block(kernel, device, shmem_size)
    return config_over(self.threads, min(<long long>block, (self.threads[0] + 31) // 32 * 32), shmem_size)


cdef int wait_for_reports(uintptr_t stream, Handle context) except -1:
    """Another library's sync would not raise for a wrong index, so the launch does."""
    cdef bint pushed = enter(context)
    try:
        return 0 if is_capturing(stream) else sync_stream(Handle(stream, context=context))
    finally:
        leave(pushed)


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
