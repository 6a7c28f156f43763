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
from libc.stdint cimport INT64_MAX, INT64_MIN
from libc.string cimport memcpy, memset

from cudakit.core._arrays.description cimport Description, Record
from cudakit.core._arrays.reader cimport NO_ORDERING, NOT_CHOSEN, is_known_array, read_array, reading_for
from cudakit.core._launch.tensors cimport fill_form, write_tensor
from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._native.driver_api cimport HOST
from cudakit.core._native.resource cimport Handle
from cudakit.core._native.vectorcall cimport PySequence_Fast_ITEMS
from cudakit.core._stream.queueing cimport FOREIGN, POOLED, TENSOR, lasting_owner, own_operand

from cudakit.core._native.errors import ClosedArgumentError, KernelArgumentError, wrong_count

cdef uint32_t NO_DTYPE = 0xFFFFFFFF
cdef object aggregates = None


@cython.final
cdef class Plan:
    """How to pack one kernel's arguments. `parameters` are those of its Signature, each with its size.

    `job` is the compile that made the kernel. `whole` is given for the parts of one parameter, and is its rule.
    """

    def __cinit__(self, str name, parameters, job=None, whole=None):
        from cudakit.core._launch.rules import Rule
        from cudakit.core._launch.tensor_rule import TensorRule

        cdef Slot* slot
        spellings = [parameter.spelling for parameter in parameters]
        self.title = f"{name}({', '.join(spellings)})" if all(spellings) and whole is None else name
        self.rules = tuple([
            (TensorRule if each.tensor else Rule)(self.title, number if whole is None else whole.position, each)
            for number, each in enumerate(parameters, 1)
        ])
        self.count = len(self.rules)
        self.known_types, self.parts = {}, {}
        self.slots = <Slot*>allocate(self.count, sizeof(Slot))
        for position, rule in enumerate(self.rules):
            slot = &self.slots[position]
            rule.job, rule.whole = job, whole and (whole.whole or whole)
            # The driver copies each parameter from its own pointer, so their places need not be the kernel's.
            slot.offset, slot.size = self.size, rule.size
            self.size += (slot.size + 7) // 8 * 8
            if rule.kind in ("float", "unknown"):
                slot.float_as = FLOAT if slot.size == 4 else DOUBLE if slot.size == 8 else NOTHING
            if rule.kind == "float":
                slot.int_as = slot.float_as
            elif rule.kind in ("integer", "pointer", "named", "unknown") and slot.size in (1, 2, 4, 8):
                slot.int_as = INTEGER
            learn_integers(slot, rule)
            slot.is_address = rule.kind == "pointer"
            slot.takes_null = rule.takes_array and not rule.is_reference and rule.kind != "tensor"
            slot.takes_array, slot.takes_buffer = rule.takes_array, rule.takes_buffer
            slot.needs_writable, slot.alignment_mask = rule.needs_writable, rule.alignment - 1
            slot.fitting_dtype = NO_DTYPE
            if rule.kind == "tensor":
                fill_form(&slot.tensor, rule)
                self.checks_bounds |= slot.tensor.report != 0

    def __dealloc__(self):
        PyMem_Free(self.slots)

    def pack(self, tuple values not None):
        """Checks and packs arguments for no stream, to be kept for as long as they are needed."""
        cdef Reading reading = reading_for(NO_ORDERING, None)
        cdef Arguments arguments = pack(self, PySequence_Fast_ITEMS(values), len(values), &reading)
        cdef Operand* operand
        for number in range(arguments.operands.size()):
            operand = &arguments.operands[number]
            if operand.origin == TENSOR:
                storage = lasting_owner(operand)
                Py_INCREF(storage)
                Py_XDECREF(operand.owner)
                operand.owner, operand.origin = <PyObject*>storage, POOLED
        arguments.buffers = [value for value in values if isinstance(value, Buffer)]
        return arguments


@cython.final
@cython.no_gc
cdef class Arguments:
    """Packed arguments, with references to what they point into."""

    def __cinit__(self, Plan plan not None):
        self.data = <char*>allocate(plan.size, 1)
        self.pointers = <void**>allocate(plan.count, sizeof(void*))
        for position in range(plan.count):
            self.pointers[position] = self.data + plan.slots[position].offset

    def __dealloc__(self):
        drop_owners(self)
        PyMem_Free(self.data)
        PyMem_Free(self.pointers)

    @property
    def address(self):
        """The address of the array of pointers that the driver calls `kernelParams`."""
        return <uintptr_t>self.pointers

    def kept(self):
        """What must stay alive while the kernel can use the addresses."""
        return [<object>operand.owner for operand in self.operands]


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline void keep(Arguments arguments, Py_ssize_t position, const Operand& given, owner) noexcept:
    Py_INCREF(owner)
    arguments.operands.emplace_back()
    cdef Operand* operand = &arguments.operands.back()
    # Field by field: copying the whole struct just after its fields were written stalls the processor.
    operand.owner, operand.home, operand.address = <PyObject*>owner, given.home, given.address
    operand.stream, operand.device, operand.origin = given.stream, given.device, given.origin
    operand.position = position


cdef int keep_owner(Arguments arguments, Py_ssize_t position, owner, Reading* reading) except -1:
    """Keeps what an argument only refers to: the Handle of a texture, say, or the array of a tensor map."""
    cdef Record record
    if type(owner) is Description:
        owner = read_array(owner, &record, reading)
    else:
        record.operand = own_operand(owner) if type(owner) is Handle else Operand(NULL, NULL, 0, 0, HOST, FOREIGN, 0)
        record.operand.address = 0
    if owner is not None:
        keep(arguments, position, record.operand, owner)
    return 0


cdef Arguments pack(Plan plan, PyObject* const* values, Py_ssize_t count, Reading* reading):
    if count != plan.count:
        refuse_count(plan, count)
    cdef Arguments arguments = plan.spare
    plan.spare = None
    if arguments is None:
        arguments = Arguments(plan)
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
            pack_array(plan, position, <object>value, arguments, reading)
            continue
        elif isinstance(<object>value, Buffer):
            if pack_buffer(<Buffer>value, position, slot, out, arguments):
                continue
        elif slot.takes_null and value == <PyObject*>None:
            (<uint64_t*>out)[0] = 0
            continue
        pack_other(plan, position, <object>value, arguments, reading)
    return arguments


cdef int refuse_count(Plan plan, Py_ssize_t count) except -1:
    raise wrong_count(plan.title, [rule.name for rule in plan.rules], count)


cdef int learn_integers(Slot* slot, rule) except -1:
    plain = rule.plain_integers()
    slot.lowest, slot.highest = max(plain.start, INT64_MIN), min(plain.stop - 1, INT64_MAX)
    return 0


cdef inline bint is_plain(int64_t number, const Slot* slot) noexcept:
    return slot.lowest <= number <= slot.highest or (number == 0 and slot.takes_null)


cdef inline bint pack_int(value, const Slot* slot, char* out) except -1:
    cdef int overflow = 0
    cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        return False
    if slot.int_as != INTEGER:
        return pack_float(<double>number, slot.int_as, out)
    if not is_plain(number, slot):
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
    elif not copy_buffer(value, slot, out):
        return False
    return is_plain((<int64_t*>out)[0], slot) if slot.is_address else not (<uint64_t*>out)[0] & slot.verbatim_sign


cdef inline bint copy_buffer(value, const Slot* slot, char* out) except -1:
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


cdef inline bint pack_buffer(
    Buffer buffer, Py_ssize_t position, const Slot* slot, char* out, Arguments arguments
) noexcept:
    if not slot.takes_buffer or buffer._handle is None:
        return False
    cdef Operand operand = own_operand(buffer._handle)
    (<uint64_t*>out)[0] = operand.address
    if not (slot.takes_array and buffer._size):
        operand.address = 0
    keep(arguments, position, operand, buffer._handle)
    return True


cdef inline int pack_array(Plan plan, Py_ssize_t position, value, Arguments arguments, Reading* reading) except -1:
    cdef Slot* slot = &plan.slots[position]
    cdef Record record
    try:
        owner = read_array(value, &record, reading)
    except Exception as error:  # Whatever a producer raises, or a malformed description causes.
        raise plan.rules[position].error(f"cannot be passed: {str(error).partition(chr(10))[0]}") from error
    if owner is None:
        raise plan.rules[position].refusal(value)
    if reading.is_partial:
        pass  # All is packed again, once the stream is chosen.
    elif slot.tensor.index_size:
        write_tensor(&slot.tensor, plan.rules[position], value, &record, <char*>arguments.pointers[position])
    else:
        check_array(plan, position, slot, &record)
        (<uint64_t*>arguments.pointers[position])[0] = record.operand.address
    if not record.is_empty:
        keep(arguments, position, record.operand, owner)
    return 0


cdef inline int check_array(Plan plan, Py_ssize_t position, Slot* slot, const Record* record) except -1:
    if record.dtype != slot.fitting_dtype:
        plan.rules[position].check_dtype(record.dtype)
        slot.fitting_dtype = record.dtype
    if record.is_empty:
        return 0
    if not record.is_contiguous:
        raise plan.rules[position].error(
            "is not C-contiguous: declare the parameter as cudakit::tensor<T, N>, from <cudakit/tensor.h>, which "
            "takes any strides; or pass .contiguous() or ascontiguousarray() of it"
        )
    if record.is_readonly and slot.needs_writable:
        raise plan.rules[position].error("is read-only, but the parameter does not point to const")
    if record.operand.address & slot.alignment_mask:
        raise plan.rules[position].error(f"is not aligned to the {slot.alignment_mask + 1} bytes that its type needs")
    return 0


cdef int pack_other(Plan plan, Py_ssize_t position, value, Arguments arguments, Reading* reading) except -1:
    """Asks the rule, and remembers the types that need not be asked about again."""
    cdef Slot* slot = &plan.slots[position]
    given = value
    rule = plan.rules[position]
    if isinstance(value, Buffer):
        if not slot.takes_buffer:
            raise rule.mismatch("a Buffer")
        raise rule.error("is a Buffer that has been closed", ClosedArgumentError)
    if slot.takes_array and is_known_array(value):
        slot.array_type = <PyObject*>Py_TYPE(value)
        plan.known_types[position, "array"] = type(value)
        return pack_array(plan, position, given, arguments, reading)
    # Our own objects that stand for a handle or a struct give its value, and what to keep alive.
    if hasattr(type(value), "_as_kernel_argument"):
        value, owner = value._as_kernel_argument()
        keep_owner(arguments, position, owner, reading)
        if type(value) is int and not slot.takes_buffer:  # A handle must not be converted like a number.
            raise rule.refusal(given)
    converted = rule.convert(value)
    if converted is None:
        if (rule.is_table or not slot.takes_array) and pack_parts(plan, position, value, arguments, reading):
            return 0
        if not slot.takes_array:
            raise rule.refusal(value)
        return pack_array(plan, position, given, arguments, reading)
    bits, is_verbatim = converted
    memcpy(arguments.pointers[position], <const char*><bytes>bits, slot.size)
    if slot.int_as == INTEGER:  # After its one warning, the rule accepts more integers.
        learn_integers(slot, rule)
    if is_verbatim and value is given:
        slot.verbatim_sign = rule.suspect_sign(value)
        slot.verbatim_offset, slot.verbatim_type = offset_of_bits(value), <PyObject*>Py_TYPE(value)
        plan.known_types[position, "verbatim"] = type(value)
    return 0


cdef bint pack_parts(Plan plan, Py_ssize_t position, value, Arguments arguments, Reading* reading) except -1:
    """Packs an aggregate by a plan of its own. Returns False if the value is not an aggregate."""
    global aggregates
    if aggregates is None:
        from cudakit.core._launch import aggregates
    rule = plan.rules[position]
    cdef tuple values = aggregates.values_in(value, rule)
    if values is None:
        return False
    cdef Plan inner
    inner, offsets = plan.parts.get(position, (None, None))
    if inner is None or inner.count != len(values):
        parameters, offsets = aggregates.parts_of(rule, len(values))
        inner = Plan(plan.title, parameters, rule.job, rule)
        plan.parts[position] = inner, offsets
    cdef Arguments parts = pack(inner, PySequence_Fast_ITEMS(values), len(values), reading)
    plan.checks_bounds |= inner.checks_bounds
    for operand in parts.operands:
        keep(arguments, position, operand, <object>operand.owner)
    cdef char* out = <char*>arguments.pointers[position]
    cdef Py_ssize_t number
    memset(out, 0, plan.slots[position].size)
    if not rule.is_table:
        for number in range(inner.count):
            memcpy(out + <size_t>offsets[number], parts.pointers[number], inner.slots[number].size)
    elif reading.stream == NOT_CHOSEN:
        reading.is_partial = True
    elif values:
        from cudakit.core._launch.pointer_table import upload

        table = upload(parts.data[:inner.size], reading.stream, <object>reading.context)
        pack_buffer(<Buffer?>table, position, &plan.slots[position], out, arguments)
    recycle(inner, parts)
    return True
