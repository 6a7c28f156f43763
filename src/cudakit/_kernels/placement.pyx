"""The one rule for the stream and the device of a launch. Where the caller names no stream, it is the first of:

1. this thread's open capture: ours, then torch's or CuPy's current stream if that is capturing;
2. the current stream of the library of the first torch or CuPy array;
3. the current stream of torch, then of CuPy, if that is not the default one;
4. the stream of the first cudakit Array;
5. the default stream.
"""

from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.description cimport Record
from cudakit.core._arrays.reader cimport NOT_CHOSEN, current_stream, read_array, reading_for
from cudakit.core._context.current cimport context_on, current_on
from cudakit.core._native.driver_api cimport PER_THREAD_STREAM
from cudakit.core._native.resource cimport is_capturing
from cudakit.core._stream.open_captures cimport thread_capture
from cudakit.core._stream.queueing cimport (
    AFTER_ALL, ARRAY, BOTH_WAYS, BOTH_WAYS_WITH_DEFAULT, BUFFER, DEFAULT_STREAM, EXCHANGED, FOREIGN, Operand
)

from cudakit.core._context.current import within
from cudakit.core._stream.open_captures import has_open_capture


cdef Handle place(Arguments arguments, Handle given, Reading* reading, uintptr_t* stream, Order* order):
    """Returns the context, and sets the stream and the order. `given` is the named stream or our capture's, or None."""
    cdef const Operand* leader = NULL
    cdef const Operand* operand
    cdef bint has_array = False
    cdef size_t number
    for number in range(arguments.operands.size()):
        operand = &arguments.operands[number]
        has_array |= operand.origin == ARRAY
        if rank_of(operand) > (0 if leader == NULL else rank_of(leader)):
            leader = operand
    cdef int device = -1 if leader == NULL else leader.device
    if given is not None:
        stream[0], order[0] = given.value or DEFAULT_STREAM, AFTER_ALL
        # A default stream is the current context's, as it is for a sync, wherever the arrays are.
        return given.context or current_on(-1) or context_on(device)
    order[0] = BOTH_WAYS
    cdef bint is_librarys = leader != NULL and leader.origin >= EXCHANGED and leader.stream
    cdef Handle home = <Handle>leader.home if leader != NULL and leader.origin == ARRAY else None
    cdef Handle context = home.context if home is not None and home.value > PER_THREAD_STREAM else context_on(device)
    libraries.look_for_libraries()
    cdef uintptr_t torchs = not_default(current_stream(reading, context.device, True))
    cdef uintptr_t cupys = not_default(current_stream(reading, context.device, False))
    stream[0] = leader.stream if is_librarys else torchs or cupys
    if torchs and torchs != stream[0] and is_capturing(torchs):
        stream[0] = torchs
    elif cupys and cupys != stream[0] and is_capturing(cupys) and not (torchs and is_capturing(torchs)):
        stream[0] = cupys
    elif not stream[0]:
        stream[0] = DEFAULT_STREAM if home is None else leader.stream
        # Numba's arrays, for one, name their stream. Work that went elsewhere would be missing from its capture.
        if leader != NULL and leader.origin == FOREIGN and not_default(leader.stream) and is_capturing(leader.stream):
            stream[0] = leader.stream
        return context
    if not is_librarys and not has_array:
        order[0] = BOTH_WAYS_WITH_DEFAULT
    return context if home is None else context_on(context.device)


cdef int likely_device(Handle given, values) except -1:
    """The device that `place` will choose, for a kernel that must be compiled before its arguments can be packed."""
    cdef Reading reading = reading_for(NOT_CHOSEN, None)
    cdef Record record
    cdef int best = 0, device = -1
    cdef Handle context = None if given is None else given.context or current_on(-1)
    for value in values if context is None else ():
        try:
            owner = None if isinstance(value, (int, float)) else read_array(value, &record, &reading)
        except Exception:  # The launch reads it again, and reports this with the argument's position.
            continue
        if owner is not None and rank_of(&record.operand) > best:
            best, device = rank_of(&record.operand), record.operand.device
    return (context or context_on(device)).device


def current_streams(int device):
    """The streams of rules 1, 3 and 5 that there are. A launch with no arrays goes to the first."""
    cdef Handle capture = thread_capture()
    libraries.look_for_libraries()
    torchs, cupys = not_default(libraries.torch_stream(device)), not_default(libraries.cupy_stream(device))
    return [*filter(None, (capture and capture.value, torchs, cupys)), DEFAULT_STREAM]


def is_capture_open(Handle context not None):
    """Whether waiting for the context would spoil a capture, as far as can be known."""
    with within(context):
        return has_open_capture(context) or any([is_capturing(each) for each in current_streams(context.device)])


cdef inline int rank_of(const Operand* operand) noexcept:
    """The first operand of the highest rank tells the device. One of rank 0 has none."""
    if operand.origin >= EXCHANGED and operand.stream:
        return 4
    if operand.device < 0:
        return 0
    return 3 if operand.origin == ARRAY else 1 if operand.origin == BUFFER else 2


cdef inline uintptr_t not_default(uintptr_t stream) noexcept:
    return stream if stream > PER_THREAD_STREAM else 0
