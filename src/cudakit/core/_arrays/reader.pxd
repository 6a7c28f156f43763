from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.description cimport Description, Record
from cudakit.core._native.resource cimport Handle

# Special values of `Reading.stream`.
cdef enum:
    NO_ORDERING = -1
    NOT_CHOSEN = 0


# The state of reading the arrays of one launch or copy.
cdef struct Reading:
    Py_ssize_t stream  # The stream that will use the arrays.
    PyObject* context  # The stream's context, or None to use each array's own device.
    bint wants_layout  # Otherwise a record may lack its shape and strides.
    bint is_thorough  # Whether to ask each tensor if it is negated.
    bint is_dlpack_only
    bint is_partial  # An array cannot be read until the stream is chosen, so its record has only its device.
    int device  # The device of the two current streams, each of which is 0 until it is asked for.
    uintptr_t torch_stream
    uintptr_t cupy_stream


cdef object read_array(array, Record* record, Reading* reading)
cdef bint is_known_array(array) noexcept
cdef Description description_for(array, Reading* reading)


cdef inline Reading reading_for(Py_ssize_t stream, Handle context) noexcept:
    return Reading(stream, <PyObject*>context, False, False, False, False, -1, 0, 0)


cdef inline uintptr_t current_stream(Reading* reading, int device, bint is_torchs) except 0:
    """The current stream of torch or of CuPy, each of which is asked once."""
    if reading.device != device:
        reading.device, reading.torch_stream, reading.cupy_stream = device, 0, 0
    if is_torchs:
        reading.torch_stream = reading.torch_stream or libraries.torch_stream(device)
        return reading.torch_stream
    reading.cupy_stream = reading.cupy_stream or libraries.cupy_stream(device)
    return reading.cupy_stream
