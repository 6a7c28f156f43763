"""Turns a launch's arguments into the kernel's parameter bytes, by a plan that is made once for each kernel."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport Py_TYPE
from cpython.ref cimport Py_INCREF
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._arrays.reader cimport is_known_array, read_array, read_plain_tensor
from cudakit.core._native.vectorcall cimport PySequence_Fast_ITEMS

from cudakit.core._native.errors import KernelArgumentError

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
        self.known_types = {}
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

    def pack(self, tuple values not None):
        """Checks and packs arguments, to be kept for as long as they are needed."""
        return pack(self, PySequence_Fast_ITEMS(values), len(values))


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


cdef Arguments pack(Plan plan, PyObject* const* values, Py_ssize_t count):
    if count != plan.count:
        refuse_count(plan, count)
    cdef Arguments arguments = plan.spare
    plan.spare = None
    if arguments is None:
        arguments = Arguments(plan)
    arguments.array_count, arguments.device = 0, -1
    cdef Py_ssize_t position
    cdef PyObject* value
    cdef Slot* slot
    cdef char* out
    for position in range(count):
        value, slot = values[position], &plan.slots[position]
        out = arguments.data + slot.offset
        if type(<object>value) is int:
            if pack_int(<object>value, slot, out):
                continue
        elif type(<object>value) is float:
            if pack_float(PyFloat_AS_DOUBLE(<object>value), slot.float_as, out):
                continue
        elif <PyObject*>value.ob_type == slot.verbatim_type:
            if pack_verbatim(<object>value, slot, out):
                continue
        elif <PyObject*>value.ob_type == slot.array_type:
            if not pack_plain_tensor(position, values, slot, out, arguments):
                pack_array(plan, position, values, arguments)
            continue
        elif isinstance(<object>value, Buffer):
            if pack_buffer(<Buffer>value, slot, out, arguments):
                continue
        elif slot.takes_array and value == <PyObject*>None:
            (<uint64_t*>out)[0] = 0
            continue
        pack_other(plan, position, values, arguments)
    return arguments


cdef int refuse_count(Plan plan, Py_ssize_t count) except -1:
    raise KernelArgumentError(f"{plan.title} takes {plan.count} argument{'' if plan.count == 1 else 's'}, not {count}")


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


cdef inline bint pack_verbatim(value, const Slot* slot, char* out) except -1:
    if slot.verbatim_offset:
        (<uint64_t*>out)[0] = (<uint64_t*>(<char*><PyObject*>value + slot.verbatim_offset))[0]
        return True
    cdef Py_buffer view
    PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
    cdef bint fits = <size_t>view.len == slot.size
    if fits:
        memcpy(out, view.buf, slot.size)
    PyBuffer_Release(&view)
    return fits


cdef Py_ssize_t offset_of_bits(value) except -1:
    """Where a NumPy scalar has its bits, if one word of it holds them. 0 for what can change its size or storage."""
    cdef Py_buffer view
    PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
    cdef Py_ssize_t offset = <char*>view.buf - <char*><PyObject*>value
    cdef bint is_fixed = view.readonly and view.len <= 8 and not type(value).__itemsize__
    PyBuffer_Release(&view)
    return offset if is_fixed and 0 < offset <= type(value).__basicsize__ - 8 else 0


cdef inline bint pack_buffer(Buffer buffer, const Slot* slot, char* out, Arguments arguments) noexcept:
    if not slot.takes_buffer or buffer._handle is None:
        return False
    (<uint64_t*>out)[0] = buffer._handle.value
    keep(arguments, buffer._handle)
    if arguments.device < 0:
        arguments.device = buffer._handle.device
    return True


cdef inline const Facts* facts_of_kin(Py_ssize_t position, PyObject* const* values, Arguments arguments) noexcept:
    """Those of the array before this one if it has the same type, else null."""
    cdef ArrayArgument* last = arguments.arrays + arguments.array_count - 1
    return &last.facts if arguments.array_count and values[last.position].ob_type == values[position].ob_type else NULL


cdef inline bint pack_plain_tensor(
    Py_ssize_t position, PyObject* const* values, const Slot* slot, char* out, Arguments arguments
) noexcept:
    cdef ArrayArgument* array = &arguments.arrays[arguments.array_count]
    cdef Facts* facts = &array.facts
    if not read_plain_tensor(values[position], facts, facts_of_kin(position, values, arguments)):
        return False
    if facts.dtype != slot.fitting_dtype or facts.address & slot.alignment_mask:
        return False
    if facts.is_empty or not facts.is_contiguous:
        return False
    (<uint64_t*>out)[0] = facts.address
    keep(arguments, <object>values[position])
    array.position = position
    arguments.array_count += 1
    return True


cdef int pack_array(Plan plan, Py_ssize_t position, PyObject* const* values, Arguments arguments) except -1:
    cdef Slot* slot = &plan.slots[position]
    cdef ArrayArgument* array = &arguments.arrays[arguments.array_count]
    cdef Facts* facts = &array.facts
    try:
        owner = read_array(<object>values[position], facts, facts_of_kin(position, values, arguments))
    except Exception as error:  # Whatever a producer raises, or a malformed description causes.
        raise plan.rules[position].error(f"cannot be passed: {str(error).partition(chr(10))[0]}") from error
    if owner is None:
        raise plan.rules[position].refusal(<object>values[position])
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


cdef int pack_other(Plan plan, Py_ssize_t position, PyObject* const* values, Arguments arguments) except -1:
    """Asks the rule, and remembers the types that need not be asked about again."""
    cdef Slot* slot = &plan.slots[position]
    given = value = <object>values[position]
    rule = plan.rules[position]
    if isinstance(value, Buffer):
        raise rule.error("is a Buffer that has been closed") if slot.takes_buffer else rule.mismatch("a Buffer")
    if slot.takes_array and is_known_array(value):
        slot.array_type = <PyObject*>Py_TYPE(value)
        plan.known_types[position, "array"] = type(value)
        return pack_array(plan, position, values, arguments)
    # Our own objects that stand for a handle or a struct give its value, and what to keep alive.
    if hasattr(type(value), "_as_kernel_argument"):
        value, owner = value._as_kernel_argument()
        keep(arguments, owner)
        if type(value) is int and not slot.takes_buffer:  # A handle is no number to convert.
            raise rule.refusal(given)
    converted = rule.convert(value)
    if converted is None:
        if not slot.takes_array:
            raise rule.refusal(value)
        return pack_array(plan, position, values, arguments)
    bits, is_verbatim = converted
    memcpy(arguments.pointers[position], <const char*><bytes>bits, slot.size)
    if is_verbatim and value is given:
        slot.verbatim_offset, slot.verbatim_type = offset_of_bits(value), <PyObject*>Py_TYPE(value)
        plan.known_types[position, "verbatim"] = type(value)
    return 0
