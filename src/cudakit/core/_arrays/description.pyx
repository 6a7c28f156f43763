"""The one record of an array, as an object that Python code can keep."""

cimport cython
from cpython.object cimport PyObject

from cudakit.core._stream.queueing cimport (
    ARRAY, BUFFER, DEFAULT_STREAM, FOREIGN, POOLED, TENSOR, allocation_of, lasting_owner
)


@cython.final
cdef class Description(HasOperand):
    """Where an array is, how it is laid out, and what keeps it.

    Attributes:
        owner: What keeps `address` valid.
        numpy_dtype: The type of its elements in full, if its protocol tells more than the key in `dtype`.
        device_type: DLPack's name for its place, with `device_id`; or 0 if the array must be asked.
        source: The array itself, if it must be asked for its stream at each use.
    """

    def __init__(self, uintptr_t address, int device, bint is_readonly, uintptr_t stream, owner):
        """Describes only the memory. `laid_out` adds a shape, strides and a dtype."""
        self.record.operand = Operand(NULL, NULL, address, stream, device, FOREIGN, 0)
        self.record.is_readonly, self.record.is_contiguous = is_readonly, True
        self.set_owner(owner)

    cdef const Operand* operand(self) noexcept:
        return &self.record.operand

    cdef void set_owner(self, owner) noexcept:
        _old = self.owner  # See resource.pxd.
        self.owner, self.record.operand.owner = owner, <PyObject*>owner

    cdef Description copy(self, const Record* record, owner):
        cdef Description twin = description_of(record, owner)
        twin.itemsize, twin.numpy_dtype, twin.source = self.itemsize, self.numpy_dtype, self.source
        twin.device_type, twin.device_id = self.device_type, self.device_id
        return twin

    def laid_out(self, shape, strides, uint32_t dtype, Py_ssize_t itemsize, numpy_dtype=None, is_readonly=False):
        """The same memory with another layout, whose strides are in bytes or None."""
        cdef Record record = self.record
        cdef vector[int64_t] extents = shape, steps = () if strides is None else strides
        record.ndim, record.shape = extents.size(), extents.data()
        record.strides, record.stride_unit = steps.data() if steps.size() else NULL, 1
        record.dtype, record.is_readonly = dtype, record.is_readonly or is_readonly
        summarize_layout(&record, itemsize)
        cdef Description twin = self.copy(&record, self.owner)
        twin.itemsize, twin.numpy_dtype = itemsize, numpy_dtype
        return twin

    cpdef Description lasting(self):
        """Makes it hold a torch tensor's storage in place of the tensor, whose storage can be replaced."""
        if self.record.operand.origin == TENSOR:
            self.set_owner(lasting_owner(&self.record.operand))
            self.record.operand.origin = POOLED
        return self

    @property
    def address(self):
        return self.record.operand.address

    @property
    def shape(self):
        return tuple([self.record.shape[axis] for axis in range(self.record.ndim)])

    @property
    def strides(self):
        """In bytes, or None if it is C-contiguous and its source gave none."""
        if self.record.strides == NULL:
            return None
        return tuple([stride_in_bytes(&self.record, axis) for axis in range(self.record.ndim)])

    @property
    def dtype(self):
        return self.record.dtype

    @property
    def size(self):
        size = 1
        for axis in range(self.record.ndim):
            size *= <object>self.record.shape[axis]
        return size

    @property
    def nbytes(self):
        return self.size * self.itemsize

    @property
    def device(self):
        """An ordinal, or -1 for host and managed memory."""
        return self.record.operand.device

    @property
    def stream(self):
        """The stream that it belongs to, or 0 if none is known."""
        if self.record.operand.origin != BUFFER:
            return self.record.operand.stream
        cdef Handle stream = allocation_of(self.owner).stream
        return 0 if stream is None else stream.value or DEFAULT_STREAM

    @property
    def is_readonly(self):
        return self.record.is_readonly

    @property
    def is_contiguous(self):
        return self.record.is_contiguous


cdef Description description_of(const Record* record, owner):
    cdef Description made = Description.__new__(Description)
    cdef bint has_strides = record.strides != NULL and record.ndim > 0
    cdef int axis
    made.numbers.resize(2 * record.ndim)
    for axis in range(record.ndim):
        made.numbers[axis] = record.shape[axis]
        made.numbers[record.ndim + axis] = record.strides[axis] if has_strides else 0
    made.record, made.itemsize = record[0], size_of(record.dtype)
    made.record.shape = made.numbers.data()
    made.record.strides = made.numbers.data() + record.ndim if has_strides else NULL
    made.set_owner(owner)
    if record.operand.home != NULL:
        made.home = <Handle>record.operand.home
    return made


cdef class KnownArray(Resource):
    """An array of ours, whose record never changes."""

    def _declare(self, Description description not None, Handle stream not None):
        cdef Record record = description.record
        record.operand.origin, record.operand.home = ARRAY, <PyObject*>stream
        record.operand.stream = stream.value or DEFAULT_STREAM
        self._description = description.copy(&record, None)


@cython.trashcan(True)
cdef class KnownView:
    """A view of ours. Only the stream in its record can change."""
