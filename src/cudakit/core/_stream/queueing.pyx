"""The one function that puts work on a stream: it orders the work against its operands' streams, and holds them."""

from libcpp.vector cimport vector

from cudakit.core._context.current cimport (
    context_for_stream, context_of_stream, context_on, current_on, is_green, primary_context
)
from cudakit.core._native.driver_api cimport LEGACY_STREAM, PER_THREAD_STREAM
from cudakit.core._native.resource cimport enter, is_capturing, leave
from cudakit.core._stream.holding cimport LAST_IN_ORDER, hold, id_of, note_use
from cudakit.core._stream.marks cimport Mark, mark, wait_for_event
from cudakit.core._stream.open_captures cimport is_graph_memory, keep_in_capture
from cudakit.core._stream.torch_allocator cimport is_torchs_own, record_use

from cudakit._environment import uses_per_thread_stream
from cudakit.core._stream.torch_allocator import is_compilers_capture

DEFAULT_STREAM = PER_THREAD_STREAM if uses_per_thread_stream() else LEGACY_STREAM


cdef class HasOperand:
    """An object that Python code can give to `queue_call` for an operand."""

    cdef const Operand* operand(self) noexcept:
        return NULL


cdef int queue(
    Work work, void* task, uintptr_t stream, Handle context, Order order,
    const Operand* operands, Py_ssize_t count, tuple roles, code,
) except -1:
    """Runs `work` for a stream of `context`.

    In a capture nothing is ordered, and the graph keeps the operands alive. `roles` names them, as in ("dst", "src");
    for a launch it is None, and `code` is the kernel.
    """
    stream = stream or DEFAULT_STREAM
    # For a launch, the driver finds the context of any stream but a default one. A copy of pool memory always needs it.
    cdef bint pushed = (roles is not None or stream <= PER_THREAD_STREAM) and enter(context)
    cdef Py_ssize_t number = 0
    try:
        if stream != LEGACY_STREAM and is_capturing(stream):
            work(task, stream, True)
            return keep_in_capture(stream, uses_of(operands, count, roles, stream, context, code))
        while number < count and is_at_home(&operands[number], stream, context):
            number += 1
        if number == count and order != BOTH_WAYS_WITH_DEFAULT:
            return work(task, stream, False)
        return queue_in_order(work, task, stream, context, order, operands, count)
    finally:
        if pushed:
            leave(True)


cdef int queue_in_order(
    Work work, void* task, uintptr_t stream, Handle context, Order order, const Operand* operands, Py_ssize_t count
) except -1:
    if order >= BOTH_WAYS and stream > PER_THREAD_STREAM:
        context = context_of_stream(stream)  # For another library's stream, the caller knew only the device.
    cdef list others = follow(operands, count, stream, context, order)
    work(task, stream, False)
    cdef Mark done = mark(stream, context)
    hold_operands(operands, count, stream, context, order, done)
    return lead(others, done) if order >= BOTH_WAYS else 0


def queue_call(Handle stream not None, work, dict operands not None):
    """Like `queue`, for work that is a Python function. `operands` maps each role to a Handle or a Description."""
    cdef vector[Operand] structs
    for each in operands.values():
        structs.push_back(own_operand(each) if type(each) is Handle else (<HasOperand?>each).operand()[0])
    context, roles = context_for_stream(stream), tuple(operands)
    queue(call_python, <void*>work, stream.value, context, AFTER_ARRAYS, structs.data(), len(roles), roles, None)


cdef int call_python(void* function, uintptr_t stream, bint is_captured) except -1:
    (<object>function)()
    return 0


cdef int follow_operand(const Operand* operand, uintptr_t stream) except -1:
    """Orders another library's stream after an operand's. A default stream means that of the operand's device."""
    cdef Handle context = context_on(operand.device)
    cdef bint pushed = enter(context)
    try:
        if not is_capturing(stream):
            follow(operand, 1, stream, context, AFTER_ALL)
        return 0
    finally:
        leave(pushed)


cdef inline bint is_ours(const Operand* operand) noexcept:
    return operand.origin == BUFFER or operand.origin == ARRAY


cdef inline bint is_same(uintptr_t other, Handle other_context, uintptr_t stream, Handle context) noexcept:
    return (other or DEFAULT_STREAM) == stream and (stream > PER_THREAD_STREAM or other_context.value == context.value)


cdef inline bint is_at_home(const Operand* operand, uintptr_t stream, Handle context) noexcept:
    """Whether the stream's own order is enough, both for the operand's value and for the reuse of its memory."""
    if operand.origin >= POOLED:
        return operand.stream == stream and (
            stream > PER_THREAD_STREAM or (operand.device == context.device and not is_green(context))
        )
    if not is_ours(operand) or stream == PER_THREAD_STREAM:
        return False
    if operand.origin == ARRAY and (
        operand.stream != stream or stream == LEGACY_STREAM and (<Handle>operand.home).context.value != context.value
    ):
        return False
    return is_freed_after(<Handle>operand.owner, stream, context) or is_part_freed_after(operand, stream, context)


cdef inline bint is_freed_after(Handle memory, uintptr_t stream, Handle context) noexcept:
    return memory.stream is not None and (memory.stream.value or DEFAULT_STREAM) == stream and (
        stream > PER_THREAD_STREAM or memory.context.value == context.value
    )


cdef bint is_part_freed_after(const Operand* operand, uintptr_t stream, Handle context) noexcept:
    cdef Handle memory = allocation_of(<Handle>operand.owner)
    is_bare_address = memory.destructor == NULL and memory.destroy is None and memory.parent is None
    return is_bare_address or is_freed_after(memory, stream, context)


cdef list follow(const Operand* operands, Py_ssize_t count, uintptr_t stream, Handle context, Order order):
    """Makes a stream wait for its operands' streams. Returns those, each with its context and its owner."""
    cdef list others = []
    cdef const Operand* operand
    cdef Handle memory, home
    cdef Py_ssize_t number
    if order == BOTH_WAYS_WITH_DEFAULT:
        add_stream(others, DEFAULT_STREAM, context_on(context.device), None, stream, context)
    for number in range(count):
        operand = &operands[number]
        if not is_ours(operand):
            if operand.stream:
                add_foreign_stream(others, operand, stream, context)
        elif operand.origin == ARRAY or order != AFTER_ARRAYS:
            memory = allocation_of(<Handle>operand.owner)
            home = <Handle>operand.home if operand.origin == ARRAY else memory.stream
            if home is not None:
                add_stream(others, home.value, home.context or memory.context, home, stream, context)
            if memory.uses and (last := memory.uses.get(LAST_IN_ORDER)) is not None:
                wait_for_event(stream, (<Mark>last).event)
    for other, other_context, _ in others:
        producer_done = mark(other, other_context)
        wait_for_event(stream, producer_done.event)
    return others


cdef int add_foreign_stream(list others, const Operand* operand, uintptr_t stream, Handle context) except -1:
    if operand.stream > PER_THREAD_STREAM:
        return add_stream(others, operand.stream, context_of_stream(operand.stream), None, stream, context)
    cdef Handle theirs = current_on(-1) or context if operand.device < 0 else context_on(operand.device)
    if is_green(theirs):  # The array may mean the default stream of this context, or of the primary one.
        add_stream(others, operand.stream, primary_context(theirs.device), None, stream, context)
    return add_stream(others, operand.stream, theirs, None, stream, context)


cdef int add_stream(
    list others, uintptr_t other, Handle other_context, Handle keeper, uintptr_t stream, Handle context
) except -1:
    other = other or DEFAULT_STREAM
    if is_same(other, other_context, stream, context):
        return 0
    for known, known_context, _ in others:
        if is_same(known, known_context, other, other_context):
            return 0
    cdef bint pushed = enter(other_context)
    cdef bint is_recording = is_capturing(other)  # An event there would draw this stream into the capture.
    leave(pushed)
    if not is_recording:
        others.append((other, other_context, keeper))
    return 0


cdef int lead(list others, Mark done) except -1:
    """Makes the operands' streams wait for the work."""
    cdef bint pushed
    for other, other_context, _ in others:
        pushed = enter(other_context)
        try:
            wait_for_event(other, done.event)
        finally:
            leave(pushed)
    return 0


cdef int hold_operands(
    const Operand* operands, Py_ssize_t count, uintptr_t stream, Handle context, Order order, Mark done
) except -1:
    """Uses the owner's own way to put off the reuse of memory where there is one, and otherwise holds the owner."""
    cdef list held = []
    cdef int followed_device = -1
    cdef const Operand* operand
    cdef Handle memory
    cdef Py_ssize_t number
    stream_id = id_of(stream)
    for number in range(count):
        operand = &operands[number]
        if is_at_home(operand, stream, context):
            continue
        memory = allocation_of(<Handle>operand.owner) if is_ours(operand) else None
        if memory is not None and memory.stream is not None:
            note_use(memory, stream_id, done)
            if (memory.stream.value or DEFAULT_STREAM) == PER_THREAD_STREAM:
                if order >= BOTH_WAYS or stream == PER_THREAD_STREAM:
                    note_use(memory, LAST_IN_ORDER, done)
        elif operand.origin >= POOLED and operand.stream and order >= BOTH_WAYS:
            pass  # Its own stream will wait.
        elif operand.origin == TENSOR and operand.stream and is_torchs_own(<object>operand.owner):
            record_use(<object>operand.owner, operand.device, stream_id, done.event, operand.device == followed_device)
            followed_device = operand.device
        else:
            held.append(lasting_owner(operand))
    return hold(stream_id, done, held) if held else 0


cdef object lasting_owner(const Operand* operand):
    """What keeps an operand's memory, whatever is done to the object that was passed."""
    owner = <object>operand.owner
    return owner.untyped_storage() if operand.origin == TENSOR else owner


cdef object uses_of(const Operand* operands, Py_ssize_t count, tuple roles, uintptr_t stream, Handle context, code):
    """What a captured node uses. A launch's is a tuple: its context, its kernel and its arguments' owners."""
    cdef list owners = [context, code] if roles is None else []
    cdef Py_ssize_t number
    for number in range(count):
        is_spared = is_graph_memory(<object>operands[number].owner)
        if operands[number].origin == TENSOR and operands[number].stream:
            is_spared = is_compilers_capture(stream, context.device)
        owners.append(None if is_spared else lasting_owner(&operands[number]))
    return tuple(owners) if roles is None else dict(zip(roles, owners))
