"""Lends torch's and JAX's CPU arrays to the CPU device, where they stand in for those libraries' GPU arrays.

A loan makes host memory count as device memory. Neither library would wait for the kernel, so the launch does.
"""

from cudakit.core._arrays.description cimport Description
from cudakit.core._native.driver_api cimport HOST
from cudakit.core._native.resource cimport enter, is_capturing, leave
from cudakit.core._stream.open_captures cimport keep_in_capture
from cudakit.core._stream.queueing cimport FOREIGN, TENSOR, Operand
from cudakit.core._stream.waiting cimport sync_stream

from cudakit.cpu import is_selected

cdef object is_cpu_device = None


cdef list lend_arrays(Arguments arguments):
    """Returns a loan of the whole storage of each such array, or None. Their operands need no other check."""
    global is_cpu_device
    cdef list loans = None
    cdef Operand* operand
    cdef size_t number
    for number in range(arguments.operands.size()):
        operand = &arguments.operands[number]
        if operand.device != HOST or not operand.address or operand.origin not in (TENSOR, FOREIGN):
            continue
        if is_cpu_device is None:
            is_cpu_device = is_selected()
        if not is_cpu_device:
            return None
        owner = <object>operand.owner
        if operand.origin == TENSOR:
            storage = owner.untyped_storage()
            start, size = storage.data_ptr(), storage.nbytes()
        elif type(owner) is Description and type(owner.source).__module__.startswith("jax"):
            start, size = owner.address, owner.nbytes
        else:
            continue
        from cudakit.cpu._loans import Loan

        loans = [*(loans or ()), Loan(start, size)]
        operand.address = 0
    return loans


cdef int end_loans(list loans, uintptr_t stream, Handle context) except -1:
    """Waits for the launch, or leaves the loans to the graph that has captured it."""
    cdef bint pushed = enter(context)
    try:
        if is_capturing(stream):
            return keep_in_capture(stream, tuple(loans))
        return sync_stream(Handle(stream, context=context))
    finally:
        loans.clear()
        leave(pushed)
