"""Keeps memory from being reused, and objects alive, until a stream has finished the work that uses them."""

from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport check, enter, leave, postponed
from cudakit.core._stream.marks cimport count_finished, destroy_spare_events, mark

from collections import OrderedDict, deque
from itertools import islice

# A launch polls this many of a stream's oldest entries. It adds only one, so finished entries cannot pile up.
cdef Py_ssize_t LOOK_AHEAD = 4
cdef Py_ssize_t FEW_USES = 8

# For each stream's ID: pairs of a Mark and what must live until then, oldest first. They are polled, because a host
# callback would stall the stream for longer than a small kernel runs.
cdef object held = OrderedDict()


cdef object id_of(uintptr_t stream):
    """A stream's ID. Unlike a handle it is never reused, and it differs between the default streams."""
    cdef unsigned long long number = 0
    check(cu.cuStreamGetId(<cu.CUstream>stream, &number), "cuStreamGetId")
    return number


cdef int note_use(Handle memory, stream_id, Mark done) except -1:
    """Makes the stream-ordered free of `memory` also wait for `done`."""
    if memory.uses is None:
        memory.uses = {}
    cdef Py_ssize_t count = len(memory.uses)
    if count >= FEW_USES and not count & (count - 1) and stream_id not in memory.uses:
        forget_finished(memory.uses)
    memory.uses[stream_id] = done
    return 0


cdef int forget_finished(dict uses) except -1:
    cdef list entries = list(uses.items())
    for (key, use), is_done in zip(entries, count_finished([[use.event] for _, use in entries])):
        if is_done and uses.get(key) is use:
            del uses[key]
    return 0


cdef int note_allocation(Handle memory) except -1:
    """Records an event after an allocation on the per-thread default stream, so that another thread can wait for it."""
    cdef bint pushed = enter(memory.context)
    try:
        done = mark(cu.PER_THREAD_STREAM, memory.context)
        note_use(memory, id_of(cu.PER_THREAD_STREAM), done)
        return note_use(memory, LAST_IN_ORDER, done)
    finally:
        leave(pushed)


cdef int hold(stream_id, Mark done, objects) except -1:
    """Keeps `objects` alive until `done`. Looks at this stream and at one other, however many are busy."""
    if held:
        other = next(iter(held))
        held.move_to_end(other)
        release([other] if other == stream_id or stream_id not in held else [other, stream_id], LOOK_AHEAD)
    entry, fresh = (done, objects), deque()
    held.setdefault(stream_id, fresh).append(entry)
    return 0


cdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1:
    """Keeps `objects` alive until the work that is on a stream now has finished."""
    cdef bint pushed = enter(context)
    try:
        return hold(id_of(stream), mark(stream, context), objects)
    finally:
        leave(pushed)


cpdef int release_finished() except -1:
    """Drops all that was held for work that has finished, and destroys what a capture had put off."""
    if postponed:
        del postponed[:]
    if held:
        release(list(held), None)
    return destroy_spare_events()


cdef int release(list stream_ids, most) except -1:
    # These lists keep the entries until the end, since dropping one lets other threads change the queues.
    cdef list oldest = [list(islice(held.get(key, ()), most)) for key in stream_ids]
    cdef list counts = count_finished([[(<Mark>entry[0]).event for entry in entries] for entries in oldest])
    for key, entries, count in zip(stream_ids, oldest, counts):
        finished, queue = entries[:count], held.get(key)
        for entry in finished:
            if queue and queue[0] is entry:
                queue.popleft()
        if queue is not None and not queue:
            del held[key]
    return 0
