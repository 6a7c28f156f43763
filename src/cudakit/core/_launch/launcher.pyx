"""The one path by which kernels are launched."""

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from cudakit.core._stream cimport stream as streams
from cudakit.core._stream.open_captures cimport give_last_node, is_graph_memory, open_captures
from cudakit.core._context.current cimport context_for_stream, context_on, is_green
from cudakit.core._stream.holding cimport hold_until_done
from cudakit.core._stream.ordering cimport wait_for_producer
from cudakit.core._stream.stream cimport stream_handle
from cudakit.core._launch.config cimport MOST_ATTRIBUTES, fill_config
from cudakit.core._launch.packer cimport ArrayArgument, pack, recycle
from cudakit.core._arrays.dlpack cimport HOST
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.vectorcall cimport PyObject_Vectorcall, PySequence_Fast_ITEMS, with_fast_entry
from cudakit.core._native.resource cimport check, enter, leave

from cudakit.core._context.devices import properties_of
from cudakit.core._native import driver

cdef list latest_kernels = driver.latest_kernels


cdef class Launchable:
    """The part of a Kernel that a launch reads.

    On `_roomy_device`, a launch is known to get up to `_shared_room` bytes of dynamic shared memory.
    """

    def _adopt(self, Handle handle not None):
        self._handle = handle


def launch(stream, LaunchConfig config not None, kernel, *kernel_args):
    """Queues a kernel on a stream, after checking the arguments against the kernel's parameters.

    An argument is a number, a NumPy or ctypes scalar or struct, a Buffer, an address, None, or an array such as a
    torch tensor. If an array's library works on another stream, the launch follows that stream's work, and
    keeps the array alive until the kernel ends.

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
    cdef Arguments arguments = pack(plan, values, count)
    submit(loaded, config, arguments, on.value, context)
    recycle(plan, arguments)
    return 0


cpdef Plan plan_of(Launchable kernel, Handle context):
    """A kernel's plan. The first call asks the driver for the parameters' sizes, which needs a context."""
    if kernel.plan is None:
        kernel.plan = Plan(*kernel._sized_signature(context))
    return kernel.plan


cdef int submit(Launchable kernel, LaunchConfig config, Arguments arguments, uintptr_t stream, Handle context) except -1:
    """Launches packed arguments. For a default stream, `context` is current."""
    cdef cu.CUlaunchConfig native
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef cu.CUfunction function = <cu.CUfunction>kernel._handle.value
    fill_config(config, &native, attributes)
    native.hStream = <cu.CUstream>stream
    if config._shmem_size or config.is_cooperative:
        admit_config(kernel, config, context)
    cdef bint has_foreign_array = arguments.array_count and admit_arrays(kernel.plan, arguments, stream, context)
    note_launch(kernel.plan.title)
    with nogil:
        status = cu.cuLaunchKernelEx(&native, function, arguments.pointers, NULL)
    if status:
        from cudakit.core._launch.limits import raise_for_launch

        raise_for_launch(status, kernel, config, context)
    if open_captures and give_last_node(stream, captured_launch(kernel, arguments, context)):
        return 0
    if has_foreign_array:
        hold_until_done(stream, context, arguments.kept())
    return 0


cdef inline int note_launch(str title) except -1:
    streams.uses += 1
    if <PyObject*>title != PyList_GET_ITEM(latest_kernels, 0):
        latest_kernels.pop()
        latest_kernels.insert(0, title)
    return 0


cdef tuple captured_launch(Launchable kernel, Arguments arguments, Handle context):
    """What a captured launch uses: its context, its kernel, then its arguments' owners. A dict would be slow."""
    cdef tuple uses = PyTuple_New(2 + arguments.owner_count)
    cdef Py_ssize_t number
    for number in range(len(uses)):
        item = context if number == 0 else kernel if number == 1 else <object>arguments.owners[number - 2]
        if is_graph_memory(item):
            item = None
        Py_INCREF(item)
        PyTuple_SET_ITEM(uses, number, item)
    return uses


def pack_for_node(Launchable kernel not None, LaunchConfig config not None, tuple values, Handle context):
    """Makes a launch's checks for a graph node, and returns its packed arguments, or None for no `values`."""
    cdef cu.CUlaunchConfig native
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef Arguments arguments = None if values is None else plan_of(kernel, context).pack(values)
    fill_config(config, &native, attributes)
    admit_config(kernel, config, context)
    for number in range(0 if arguments is None else arguments.array_count):
        if arguments.arrays[number].facts.device != context.device:
            check_reachable(kernel.plan, &arguments.arrays[number], context)
    return arguments


cdef int admit_config(Launchable kernel, LaunchConfig config, Handle context) except -1:
    if config._shmem_size > (kernel._shared_room if context.device == kernel._roomy_device else 0):
        kernel._make_shared_room(config._shmem_size, context.device)
    if config.is_cooperative:
        from cudakit.core._launch.limits import check_cooperative

        check_cooperative(kernel, config, context)
    return 0


cdef bint admit_arrays(Plan plan, Arguments arguments, uintptr_t stream, Handle context) except -1:
    """Checks that the device can reach each array, and waits for it. Returns whether any is not the stream's."""
    cdef bint has_foreign = False
    cdef ArrayArgument* array
    cdef uintptr_t waited = 0
    cdef Py_ssize_t number
    for number in range(arguments.array_count):
        array = &arguments.arrays[number]
        if array.facts.device != context.device:
            check_reachable(plan, array, context)
            waited = 0
        elif array.facts.stream == (stream or cu.LEGACY_STREAM):
            if stream > cu.PER_THREAD_STREAM or not is_green(context):
                continue
        has_foreign = True
        if array.facts.stream and array.facts.stream != waited:
            wait_for_producer(stream, context, array.facts.stream, context_on(array.facts.device))
            waited = array.facts.stream if array.facts.device == context.device else 0
    return has_foreign


cdef int check_reachable(Plan plan, const ArrayArgument* array, Handle context) except -1:
    cdef cu.CUdeviceptr seen = 0
    cdef bint pushed = enter(context)
    with nogil:
        status = cu.cuPointerGetAttribute(&seen, cu.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, array.facts.address)
    leave(pushed)
    if status == cu.CUDA_SUCCESS and seen == array.facts.address:
        return 0
    rule = plan.rules[array.position]
    if array.facts.device != HOST:
        raise rule.error(f"is on device {array.facts.device}, which device {context.device} has no access to")
    if not properties_of(context.device).pageable_memory_access:
        raise rule.error("is in host memory that the device cannot reach: copy it with cudakit.to_device()")
    return 0


def query_clusters(Launchable kernel, LaunchConfig config not None, stream, bint for_size):
    """The largest cluster that could be launched if `for_size`, else how many clusters can run at once."""
    cdef Handle on = stream_handle(stream), context = context_for_stream(on)
    cdef cu.CUlaunchConfig native
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef cu.CUfunction function = <cu.CUfunction>kernel._handle.value
    cdef int answer = 0
    fill_config(config, &native, attributes)
    native.hStream = <cu.CUstream>on.value
    kernel._make_shared_room(native.sharedMemBytes, context.device)
    cdef bint pushed = enter(context)
    with nogil:
        if for_size:
            status = cu.cuOccupancyMaxPotentialClusterSize(&answer, function, &native)
        else:
            status = cu.cuOccupancyMaxActiveClusters(&answer, function, &native)
    leave(pushed)
    check(status, b"cuOccupancyMaxPotentialClusterSize" if for_size else b"cuOccupancyMaxActiveClusters")
    return answer
