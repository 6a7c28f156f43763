"""The one path by which kernels are launched."""

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject

from cudakit.core._arrays.reader cimport Reading, reading_for
from cudakit.core._context.current cimport context_for_stream
from cudakit.core._launch cimport watching
from cudakit.core._launch.config cimport MOST_ATTRIBUTES, fill_config
from cudakit.core._launch.loans cimport end_loans, lend_arrays
from cudakit.core._launch.packer cimport pack, recycle
from cudakit.core._launch.tracers cimport has_traced_tensor, note_writes
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport check, enter, leave
from cudakit.core._native.vectorcall cimport PyObject_Vectorcall, PySequence_Fast_ITEMS, with_fast_entry
from cudakit.core._stream.queueing cimport AFTER_ARRAYS, BUFFER, DEFAULT_STREAM, Operand, allocation_of, queue
from cudakit.core._stream.stream cimport stream_handle

from cudakit.core._native import driver

cdef list latest_kernels = driver.latest_kernels

cdef struct Launch:
    PyObject* kernel
    PyObject* config
    PyObject* context
    void** pointers
    cu.CUlaunchConfig native
    cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes


cdef class Launchable:
    """The part of a Kernel that a launch reads.

    `_shared_room` has, by device, the bytes of dynamic shared memory that a launch is known to get.
    """

    def _adopt(self, Handle handle not None):
        self._handle, self._shared_room, self._routes = handle, {}, Routes(handle)


def launch(stream, LaunchConfig config not None, kernel, *kernel_args):
    """Queues a kernel on a stream, after checking the arguments against the kernel's parameters.

    An argument is a number, a NumPy or ctypes scalar or struct, a Buffer, an address, None, or an array such as a
    torch tensor. If an array's library works on another stream, the launch follows that stream's work. No
    argument's memory is reused until the kernel ends.

    Raises:
        KernelArgumentError: The arguments do not fit the parameters.
        ValueError: The device cannot run the kernel with this configuration.
        CUDAError: The driver refused.
    """
    launch_with(stream, config, kernel, PySequence_Fast_ITEMS(kernel_args), len(kernel_args))


cdef object launch_quickly(object _, PyObject* const* values, size_t count, PyObject* keywords):
    if keywords != NULL or count < 3 or not isinstance(<object>values[1], LaunchConfig):
        return PyObject_Vectorcall(launch_by_python_rules, values, count, keywords)
    launch_with(<object>values[0], <LaunchConfig>values[1], <object>values[2], values + 3, count - 3)


cdef object launch_by_python_rules = launch
launch = with_fast_entry(launch_by_python_rules, launch_quickly)


cdef inline int launch_with(stream, LaunchConfig config, kernel, PyObject* const* values, Py_ssize_t count) except -1:
    cdef Launchable loaded = as_kernel(kernel)
    cdef Handle on = stream_handle(stream), context = context_for_stream(on)
    cdef Plan plan = loaded.plan if loaded.plan is not None else plan_of(loaded, context)
    cdef Reading reading = reading_for(on.value or DEFAULT_STREAM, context)
    cdef Arguments arguments = pack(plan, values, count, &reading)
    if watching.watcher_count:
        watching.announce(loaded, None, values, count, on.value, context)
    if has_traced_tensor(arguments):
        raise RuntimeError("torch is tracing, and would miss this launch. It records kernel[grid, block](...).")
    submit(loaded, config, arguments, on.value, context, AFTER_ARRAYS)
    recycle(plan, arguments)
    return 0


cpdef Plan plan_of(Launchable kernel, Handle context):
    """A kernel's plan. The first call asks the driver for the parameters' sizes, which needs a context."""
    if kernel.plan is None:
        kernel.plan = Plan(*kernel._sized_signature(context))
    return kernel.plan


cdef int submit(
    Launchable kernel, LaunchConfig config, Arguments arguments, uintptr_t stream, Handle context, Order order
) except -1:
    """Launches packed arguments on a stream of `context`."""
    cdef Launch task
    task.kernel, task.config, task.context = <PyObject*>kernel, <PyObject*>config, <PyObject*>context
    task.pointers = arguments.pointers
    cdef list loans = lend_arrays(arguments)
    admit(kernel, config, arguments, context, &task.native, task.attributes)
    cdef Operand* operands = arguments.operands.data()
    queue(run_launch, &task, stream, context, order, operands, arguments.operands.size(), None, kernel)
    note_writes(kernel.plan, arguments)
    return 0 if loans is None else end_loans(loans, stream, context)


cdef int run_launch(void* given, uintptr_t stream, bint is_captured) except -1:
    cdef Launch* task = <Launch*>given
    cdef Launchable kernel = <Launchable>task.kernel
    task.native.hStream = <cu.CUstream>stream
    if <PyObject*>kernel.plan.title != PyList_GET_ITEM(latest_kernels, 0):
        latest_kernels.insert(0, kernel.plan.title)
        latest_kernels.pop()
    status = kernel._routes.launch(&task.native, task.pointers, <Handle>task.context, is_captured)
    if status:
        from cudakit.core._launch.limits import raise_for_launch

        raise_for_launch(status, kernel, <object>task.config, <object>task.context)
    return 0


def pack_for_node(Launchable kernel not None, LaunchConfig config not None, tuple values, Handle context):
    """Makes a launch's checks for a graph node, and returns its packed arguments, or None for no `values`."""
    cdef cu.CUlaunchConfig native
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef Arguments arguments = None if values is None else plan_of(kernel, context).pack(values)
    admit(kernel, config, arguments, context, &native, attributes)
    return arguments


cdef inline int admit(
    Launchable kernel, LaunchConfig config, Arguments arguments, Handle context,
    cu.CUlaunchConfig* native, cu.CUlaunchAttribute* attributes,
) except -1:
    """Makes the checks that depend on the device, and writes the driver's form of the configuration."""
    cdef const Operand* operand
    cdef size_t number
    fill_config(config, native, attributes)
    if config._shmem_size and config._shmem_size > kernel._shared_room.get(context.device, 0):
        kernel._make_shared_room(config._shmem_size, context.device)
    if config.is_cooperative or config._is_priority_unchecked:
        from cudakit.core._launch.limits import check_options

        check_options(kernel, config, context)
        config._is_priority_unchecked = False
    for number in range(0 if arguments is None else arguments.operands.size()):
        operand = &arguments.operands[number]
        if operand.device != context.device and operand.address:
            check_reachable(kernel.plan, operand, context)
    return 0


cdef int check_reachable(Plan plan, const Operand* operand, Handle context) except -1:
    # Access to another device's memory can be taken away, so only the answer for other buffers is remembered.
    cdef Handle memory = <Handle>operand.owner if operand.origin == BUFFER and operand.device == cu.HOST else None
    if memory is not None and memory.reached_from == context.device + 1:
        return 0
    from cudakit.core._launch.limits import why_unreachable

    # The driver need not know the address of a Buffer, unless its resource says that only the host can reach it.
    cdef Handle whole = None if memory is None else allocation_of(memory)
    is_trusted = whole is not None and (whole.destroy is None or whole.stream is not None)
    if problem := why_unreachable(operand.address, context, is_trusted):
        raise plan.rules[operand.position].error(problem)
    if memory is not None:
        memory.reached_from = context.device + 1
    return 0


def query_clusters(Launchable kernel, LaunchConfig config not None, stream, bint for_size):
    """The largest cluster that could be launched if `for_size`, else how many clusters can run at once."""
    cdef Handle on = stream_handle(stream), context = context_for_stream(on)
    cdef cu.CUlaunchConfig native
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef cu.CUfunction function = NULL
    cdef int answer = 0
    fill_config(config, &native, attributes)
    native.hStream = <cu.CUstream>on.value
    kernel._make_shared_room(native.sharedMemBytes, context.device)
    cdef bint pushed = enter(context)
    with nogil:
        status = cu.cuKernelGetFunction(&function, <cu.CUkernel>kernel._handle.value)  # CUDA 12.4 takes no CUkernel.
    if status:
        leave(pushed)
        check(status, "cuKernelGetFunction")
    with nogil:
        if for_size:
            status = cu.cuOccupancyMaxPotentialClusterSize(&answer, function, &native)
        else:
            status = cu.cuOccupancyMaxActiveClusters(&answer, function, &native)
    leave(pushed)
    check(status, b"cuOccupancyMaxPotentialClusterSize" if for_size else b"cuOccupancyMaxActiveClusters")
    return answer
