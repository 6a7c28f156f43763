"""What an eager launch owes to the parts of torch that watch tensors, since it goes round torch's dispatcher.

A tracer must not miss the launch, and autograd must learn that a tensor has changed.
"""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint16_t, uintptr_t
from libcpp cimport bool as cpp_bool

from cudakit.core._arrays cimport libraries
from cudakit.core._launch.packer cimport Slot
from cudakit.core._stream.queueing cimport POOLED, TENSOR, Operand

import sys

from cudakit.core._native import platform

ctypedef cpp_bool (*KeyTest)(uint16_t key) noexcept

cdef object torch = None, increment_version
# Torch's exported test of whether this thread has a dispatch key on, or null; and the keys of all its tracers.
cdef KeyTest is_key_on = NULL
cdef uint16_t[3] tracing_keys


cdef int find_torch() except -1:
    global torch, increment_version, is_key_on, tracing_keys
    import ctypes

    found = sys.modules["torch"]
    increment_version = found._C._increment_version
    tracing_keys = [int(found._C._dispatch_key_parse(name)) for name in ("Python", "PreDispatch", "Tracer")]
    library, symbol = platform.TORCH_KEY_TEST
    if function := getattr(ctypes.CDLL(library or found._C.__file__), symbol, None):
        is_key_on = <KeyTest><uintptr_t>ctypes.cast(function, ctypes.c_void_p).value
    torch = found
    return 0


cpdef bint is_recording() except -1:
    """Whether `make_fx`, `torch.export`, `torch.jit.trace` or a fake mode is at work on this thread."""
    if torch is None:
        libraries.look_for_libraries()
        if libraries.tensor_type is None:
            return False
        find_torch()
    # Asking through Python would add 300 ns to every launch.
    if is_key_on != NULL and not (is_key_on(tracing_keys[0]) or is_key_on(tracing_keys[1]) or is_key_on(tracing_keys[2])):
        return False
    if torch._C._is_tracing():
        # It records an autograd Function as a whole. Only inside one is forward-mode differentiation off.
        return torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    modes = torch._C._TorchDispatchModeKey
    if any([torch._C._get_dispatch_mode(mode) for mode in (modes.PROXY, modes.FAKE, modes.FUNCTIONAL)]):
        return True
    return torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)


cdef bint has_traced_tensor(Arguments arguments) except -1:
    cdef size_t number
    if libraries.tensor_type is not None:
        for number in range(arguments.operands.size()):
            # Before torch 2.10, a tensor's operand is like any other array's.
            if arguments.operands[number].origin == TENSOR or libraries.torch_api == NULL:
                return is_recording()
    return False


cdef int note_writes(Plan plan, Arguments arguments) except -1:
    """Raises the version of each torch tensor that is a writable `cudakit::tensor`.

    A raw pointer often lacks `const` only by habit, and autograd would then refuse a correct program.
    """
    cdef const Operand* operand
    cdef const Slot* slot
    cdef list written = None
    cdef size_t number
    for number in range(arguments.operands.size()):
        operand = &arguments.operands[number]
        slot = &plan.slots[operand.position]
        if operand.origin == TENSOR and slot.tensor.index_size and slot.needs_writable:
            if written is None:
                written = [<object>operand.owner]
            else:
                written.append(<object>operand.owner)
    if written is not None:
        if torch is None:
            find_torch()
        increment_version(written)
    return 0


cdef void let_go_of_tensors(Arguments arguments, int device) noexcept:
    """Keeps a capture from holding an operator's tensors. As for torch's own operators, torch plans their reuse."""
    cdef Operand* operand
    cdef size_t number
    for number in range(arguments.operands.size()):
        operand = &arguments.operands[number]
        if operand.origin == TENSOR and operand.device == device:
            Py_INCREF(None)
            Py_XDECREF(operand.owner)
            operand.owner, operand.origin = <PyObject*>None, POOLED
