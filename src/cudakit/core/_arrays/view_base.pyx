"""The per-call part of a StridedMemoryView."""

cimport cython

from cudakit.core._arrays.description cimport Description, KnownView, stride_in_bytes
from cudakit.core._arrays.dlpack cimport CPU_DEVICE, CUDA_DEVICE, MANAGED_DEVICE
from cudakit.core._arrays.reader cimport NO_ORDERING, NOT_CHOSEN, Reading, description_for, reading_for
from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._native.driver_api cimport HOST, LEGACY_STREAM
from cudakit.core._stream.queueing cimport FOREIGN, follow_operand

from cudakit.core._context.devices import ordinal_of
from cudakit.core._native.arguments import as_protocol_stream


@cython.trashcan(True)
cdef class ViewBase(KnownView):
    cdef readonly object exporting_obj
    cdef public object _capsule

    @classmethod
    def from_dlpack(cls, obj, stream_ptr=None):
        """Views an array through DLPack's C exchange API, or else its `__dlpack__`.

        For an array on a device, `stream_ptr` is the stream that will use it, or -1 to wait for nothing.
        """
        return view(cls, obj, stream_ptr, True)

    @classmethod
    def from_any_interface(cls, obj, stream_ptr=None):
        """Views an array through DLPack, `__cuda_array_interface__`, `__array_interface__` or the buffer protocol.

        `stream_ptr` is as in `from_dlpack`. Raises BufferError if none of them can describe it.
        """
        return view(cls, obj, stream_ptr, False)

    @classmethod
    def _of(cls, Description description not None, exporter):
        return new_view(cls, description, exporter)

    def _become(self, Description description not None, exporter):
        self._description, self.exporting_obj = description, exporter

    @property
    def ptr(self):
        return self._description.record.operand.address

    @property
    def device_id(self):
        return HOST if self._description.device_type == CPU_DEVICE else self._description.device_id

    @property
    def is_device_accessible(self):
        return self._description.device_type != CPU_DEVICE

    @property
    def readonly(self):
        return self._description.record.is_readonly

    @property
    def shape(self):
        """Its extent along each axis."""
        return self._description.shape

    @property
    def strides(self):
        """In elements, or None if it is C-contiguous and its source gave none."""
        cdef Description array = self._description
        if array.record.strides == NULL:
            return None
        cdef Py_ssize_t itemsize = max(array.itemsize, 1)
        return tuple([stride_in_bytes(&array.record, axis) // itemsize for axis in range(array.record.ndim)])


cpdef Py_ssize_t consumer_stream(stream_ptr) except? -2:
    """Reads the `stream_ptr` of a view of device memory, as the protocols write it."""
    if stream_ptr is None:
        raise BufferError("the array is on a device: give the stream that will use it, or -1 to wait for nothing")
    if type(stream_ptr) is not int:
        if hasattr(stream_ptr, "__cuda_stream__"):
            stream_ptr = stream_ptr.__cuda_stream__()[1]
        else:
            stream_ptr = as_protocol_stream(stream_ptr, "the stream")
    cdef Py_ssize_t stream = stream_ptr
    if stream < NO_ORDERING:
        raise ValueError(f"{stream} is not a stream")
    return stream or LEGACY_STREAM


cdef ViewBase view(type kind, array, stream_ptr, bint is_dlpack_only):
    # A host array needs no stream, and takes any value for one.
    cdef bint is_unordered = type(stream_ptr) is int and stream_ptr == NO_ORDERING
    cdef Reading reading = reading_for(NO_ORDERING if is_unordered else NOT_CHOSEN, None)
    reading.is_dlpack_only = is_dlpack_only
    cdef Description description = description_for(array, &reading)
    if description is None:
        raise BufferError(f"the type {type(array).__name__} supports no protocol for exchanging arrays")
    if not description.device_type:
        description.device_type, description.device_id = array.__dlpack_device__()
    if description.device_type == CUDA_DEVICE or description.device_type == MANAGED_DEVICE:
        reading.stream, reading.is_dlpack_only = consumer_stream(stream_ptr), is_dlpack_only
        if reading.is_partial:
            description = description_for(array, &reading)
        elif description.record.operand.origin == FOREIGN and not hasattr(array, "__dlpack__"):
            refuse_old_interface(array)
        if reading.stream != NO_ORDERING:
            follow_operand(&description.record.operand, reading.stream)
    if isinstance(array, (Buffer, KnownView)) and (description.record.strides == NULL or description.record.is_empty):
        description = as_exported(description)
    return new_view(kind, description.lasting(), array)


cdef Description as_exported(Description array):
    """As a DLPack capsule has it: with strides, and with no address if it is empty."""
    strides, step = [], 0 if array.record.is_empty else array.itemsize
    for extent in reversed(array.shape):
        strides.insert(0, step)
        step *= extent
    array = array.laid_out(array.shape, array.strides or strides, array.dtype, array.itemsize, array.numpy_dtype)
    if array.record.is_empty:
        array.record.operand.address = 0
    return array


cdef int refuse_old_interface(array) except -1:
    if getattr(array, "__cuda_array_interface__", {"version": 3}).get("version", 0) < 3:
        raise BufferError("__cuda_array_interface__ before version 3 does not tell which stream to wait for")
    return 0


cdef ViewBase new_view(type kind, Description description, exporter):
    if description.record.strides != NULL and description.record.stride_unit != description.itemsize:
        if not description.itemsize or any([stride % description.itemsize for stride in description.strides]):
            raise ValueError(
                f"the strides {description.strides} are not multiples of an element's {description.itemsize} bytes"
            )
    if description.device_type == CUDA_DEVICE and description.device_id == HOST:  # It is empty.
        description.device_id = ordinal_of()
    cdef ViewBase made = kind.__new__(kind)
    made._description, made.exporting_obj = description, exporter
    return made
