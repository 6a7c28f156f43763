"""Turns a launch's arguments into the kernel's parameter bytes, by a plan that is made once for each kernel."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport Py_TYPE
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._memory.reader cimport is_known_array, read_array

from cudakit.core._errors import KernelArgumentError

cdef uint32_t NO_DTYPE = 0xFFFFFFFF


@cython.final
cdef class Plan:
    """How to pack one kernel's arguments. `parameters` are those of its Signature, each with its size."""

    def __cinit__(self, str name, parameters):
        from cudakit.core._launch.rules import Rule

        cdef Slot* slot
        spellings = [parameter.spelling for parameter in parameters]
        self.title = f"{name}({', '.join(spellings)})" if all(spellings) else name
        self.rules = tuple([Rule(self.title, number, each) for number, each in enumerate(parameters, 1)])
        self.count = len(self.rules)
        self.verbatim_types = [None] * self.count
        self.slots = <Slot*>allocate(self.count, sizeof(Slot))
        for position, rule in enumerate(self.rules):
            slot = &self.slots[position]
            # The driver copies each parameter from its own pointer, so their places need not be the kernel's.
            slot.offset, slot.size = self.size, rule.size
            self.size += (slot.size + 7) // 8 * 8
            if rule.kind in ("float", "unknown"):
                slot.float_as = FLOAT if slot.size == 4 else DOUBLE if slot.size == 8 else NOTHING
            if rule.kind == "float":
                slot.int_as = slot.float_as
            elif rule.kind in ("integer", "pointer", "named", "unknown") and slot.size in (1, 2, 4, 8):
                slot.int_as = INTEGER
            slot.takes_array, slot.takes_buffer = rule.takes_array, rule.takes_buffer
            slot.needs_writable, slot.alignment_mask = rule.needs_writable, rule.alignment - 1
            slot.fitting_dtype = NO_DTYPE

    def __dealloc__(self):
        PyMem_Free(self.slots)

    def pack(self, tuple values):
        """Checks and packs arguments, to be kept for as long as they are needed."""
        return pack(self, values)


@cython.final
@cython.no_gc
cdef class Arguments:
    """Packed arguments, with references to what they point into."""

    def __cinit__(self, Plan plan not None):
        self.data = <char*>allocate(plan.size, 1)
        self.pointers = <void**>allocate(plan.count, sizeof(void*))
        self.owners = <PyObject**>allocate(plan.count, sizeof(PyObject*))
        self.arrays = <ArrayArgument*>allocate(plan.count, sizeof(ArrayArgument))
        for position in range(plan.count):
            self.pointers[position] = self.data + plan.slots[position].offset

    def __dealloc__(self):
        drop_owners(self)
        PyMem_Free(self.data)
        PyMem_Free(self.pointers)
        PyMem_Free(self.owners)
        PyMem_Free(self.arrays)

    @property
    def address(self):
        """The address of the array of pointers that the driver calls `kernelParams`."""
        return <uintptr_t>self.pointers

    cpdef list kept(self):
        """What must stay alive while the kernel can use the addresses."""
        return [<object>self.owners[number] for number in range(self.owner_count)]


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline void keep(Arguments arguments, owner) noexcept:
    Py_INCREF(owner)
    arguments.owners[arguments.owner_count] = <PyObject*>owner
    arguments.owner_count += 1


cdef void drop_owners(Arguments arguments) noexcept:
    while arguments.owner_count:
        arguments.owner_count -= 1
        Py_XDECREF(arguments.owners[arguments.owner_count])


cdef void recycle(Plan plan, Arguments arguments) noexcept:
    """Gives arguments that are no longer needed to the next launch of the kernel."""
    drop_owners(arguments)
    plan.spare = arguments


cdef Arguments pack(Plan plan, tuple values):
    if len(values) != plan.count:
        raise KernelArgumentError(
            f"{plan.title} takes {plan.count} argument{'' if plan.count == 1 else 's'}, not {len(values)}"
        )
    cdef Arguments arguments = plan.spare
    plan.spare = None
    if arguments is None:
        arguments = Arguments(plan)
    arguments.array_count, arguments.device = 0, -1
    cdef Py_ssize_t position
    cdef Slot* slot
    cdef char* out
    for position in range(plan.count):
        value, slot = values[position], &plan.slots[position]
        out = arguments.data + slot.offset
        if type(value) is int:
            if pack_int(value, slot, out):
                continue
        elif type(value) is float:
            if pack_float(PyFloat_AS_DOUBLE(value), slot.float_as, out):
                continue
        elif <PyObject*>Py_TYPE(value) == slot.verbatim_type:
            if pack_verbatim(value, slot.size, out):
                continue
        elif isinstance(value, Buffer):
            pack_buffer(plan, position, value, arguments)
            continue
        elif slot.takes_array:
            if value is None:
                (<uint64_t*>out)[0] = 0
                continue
            if is_known_array(value):
                pack_array(plan, position, values, arguments)
                continue
        pack_other(plan, position, values, arguments)
    return arguments


cdef inline bint pack_int(value, const Slot* slot, char* out) except -1:
    cdef int overflow = 0
    cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        return False
    if slot.int_as != INTEGER:
        return pack_float(<double>number, slot.int_as, out)
    if slot.size < 8 and not -(1LL << (8 * slot.size - 1)) <= number < 1LL << (8 * slot.size):
        return False
    (<int64_t*>out)[0] = number  # Little-endian, and every slot has room for 8 bytes.
    return True


cdef inline bint pack_float(double number, Takes takes, char* out) noexcept:
    if takes == DOUBLE:
        (<double*>out)[0] = number
        return True
    if takes == FLOAT and fabs(number) <= FLT_MAX:
        (<float*>out)[0] = <float>number
        return True
    return False


cdef inline bint pack_verbatim(value, size_t size, char* out) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
    cdef bint fits = <size_t>view.len == size
    if fits:
        memcpy(out, view.buf, size)
    PyBuffer_Release(&view)
    return fits


cdef inline int pack_buffer(Plan plan, Py_ssize_t position, Buffer buffer, Arguments arguments) except -1:
    cdef Handle memory = buffer._handle
    if not plan.slots[position].takes_buffer:
        raise plan.rules[position].mismatch("a Buffer")
    if memory is None:
        raise plan.rules[position].error("is a Buffer that has been closed")
    (<uint64_t*>arguments.pointers[position])[0] = memory.value
    keep(arguments, memory)
    if arguments.device < 0:
        arguments.device = memory.device
    return 0


cdef int pack_array(Plan plan, Py_ssize_t position, tuple values, Arguments arguments) except -1:
    cdef Slot* slot = &plan.slots[position]
    cdef ArrayArgument* array = &arguments.arrays[arguments.array_count]
    cdef Facts* facts = &array.facts
    try:
        if arguments.array_count:
            owner = read_array(values[position], facts, &array[-1].facts, values[array[-1].position])
        else:
            owner = read_array(values[position], facts, NULL, None)
    except Exception as error:  # Whatever a producer raises, or a malformed description causes.
        raise plan.rules[position].error(f"cannot be passed: {str(error).partition(chr(10))[0]}") from error
    if owner is None:
        raise plan.rules[position].refusal(values[position])
    if facts.dtype != slot.fitting_dtype:
        plan.rules[position].check_dtype(facts.dtype)
        slot.fitting_dtype = facts.dtype
    (<uint64_t*>arguments.pointers[position])[0] = facts.address
    keep(arguments, owner)
    if facts.is_empty:
        return 0
    if not facts.is_contiguous:
        raise plan.rules[position].error(
            "is not C-contiguous: pass .contiguous() or ascontiguousarray() of it, "
            "or its address if the kernel handles its strides"
        )
    if facts.is_readonly and slot.needs_writable:
        raise plan.rules[position].error("is read-only, but the parameter does not point to const")
    if facts.address & slot.alignment_mask:
        raise plan.rules[position].error(f"is not aligned to the {slot.alignment_mask + 1} bytes that its type needs")
    array.position = position
    arguments.array_count += 1
    return 0


cdef int pack_other(Plan plan, Py_ssize_t position, tuple values, Arguments arguments) except -1:
    cdef Slot* slot = &plan.slots[position]
    value, rule = values[position], plan.rules[position]
    # Our own objects that stand for a handle or a struct give its value, and what to keep alive.
    if hasattr(type(value), "_as_kernel_argument"):
        value, owner = value._as_kernel_argument()
        keep(arguments, owner)
        if type(value) is int and not slot.takes_buffer:  # A handle is no number to convert.
            raise rule.refusal(values[position])
    converted = rule.convert(value)
    if converted is None:
        if not slot.takes_array:
            raise rule.refusal(value)
        return pack_array(plan, position, values, arguments)
    bits, is_verbatim = converted
    memcpy(arguments.pointers[position], <const char*><bytes>bits, slot.size)
    if is_verbatim and value is values[position]:
        slot.verbatim_type = <PyObject*>Py_TYPE(value)
        plan.verbatim_types[position] = type(value)
    return 0
