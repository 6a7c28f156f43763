# For driver calls that queue nothing, and so can wait only for a lock that another thread holds. They need not
# release the GIL, which would add a third to their time, unless there is another thread.

cdef extern from "Python.h":
    ctypedef struct PyThreadState:
        PyThreadState* prev
        PyThreadState* next
    PyThreadState* PyThreadState_Get()
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState*)


cdef inline PyThreadState* release_gil(bint can_block_alone) noexcept:
    """Until `retake_gil` is given the result, only C may run."""
    cdef PyThreadState* state = PyThreadState_Get()
    return PyEval_SaveThread() if can_block_alone or state.prev != NULL or state.next != NULL else NULL


cdef inline void retake_gil(PyThreadState* released) noexcept:
    if released != NULL:
        PyEval_RestoreThread(released)
