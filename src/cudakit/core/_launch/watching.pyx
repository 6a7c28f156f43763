"""Lets the timer and the tuner see each launch that a function makes, before it is queued."""

from cudakit.core._stream.queueing cimport DEFAULT_STREAM

from _thread import _local

watcher_count = 0

cdef object this_thread = _local()


cdef class Launch:
    """`source` is the SourceKernel that chose the Kernel, if one did. `values` are in the parameters' order."""

    cdef readonly object kernel, source, context
    cdef readonly list values
    cdef readonly uintptr_t stream


cdef class watching:
    """In this block, each launch of this thread is shown to `watcher`. With None, no outer watcher sees it either."""

    cdef object watcher
    cdef tuple outer

    def __init__(self, watcher):
        self.watcher = watcher

    def __enter__(self):
        global watcher_count
        self.outer = getattr(this_thread, "watchers", ())
        this_thread.watchers = () if self.watcher is None else (*self.outer, self.watcher)
        watcher_count += 1

    def __exit__(self, exc_type, exc_value, traceback, /):
        global watcher_count
        this_thread.watchers = self.outer
        watcher_count -= 1


cdef int announce(kernel, source, PyObject* const* values, Py_ssize_t count, uintptr_t stream, context) except -1:
    cdef Launch launch
    for watcher in getattr(this_thread, "watchers", ()):
        launch = Launch()
        launch.kernel, launch.source, launch.context, launch.stream = kernel, source, context, stream or DEFAULT_STREAM
        launch.values = [<object>values[number] for number in range(count)]
        watcher(launch)
    return 0
