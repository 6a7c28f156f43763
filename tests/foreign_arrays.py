"""Arrays of made-up libraries, one for each protocol, so that ordering and holding can be tested with no GPU.

Each frees its memory in the order of its own stream, as soon as it is dropped.
"""

import contextlib
import ctypes
import sys
import threading
import types

import numpy as np

from cudakit.bindings import driver
from cudakit.core import Buffer, Stream
from cudakit.core.utils import StridedMemoryView

LENGTH = 4


class Storage:
    def __init__(self, stream):
        self.stream, self.device, self.users = stream, stream.device, []
        with self.device:
            status, address = driver.cuMemAllocAsync(4 * LENGTH, stream.handle)
        assert status == 0
        self.address = int(address)

    def resizable(self):
        return True

    def __del__(self):
        if sys.is_finalizing():
            return
        with self.device:
            for user in self.users:
                self.stream.wait(user)
            assert driver.cuMemFreeAsync(self.address, self.stream.handle) == (0,)


class Foreign:
    def __init__(self, stream):
        self.storage = Storage(stream)

    def _view(self):
        memory = Buffer.from_handle(self.storage.address, 4 * LENGTH, owner=self.storage)
        return StridedMemoryView.from_buffer(memory, (LENGTH,), dtype=np.uint32)

    def _interface(self, version, is_readonly):
        data = self.storage.address, is_readonly
        return {"version": version, "shape": (LENGTH,), "typestr": "<u4", "data": data}


class WithInterface(Foreign):
    """As Numba's arrays."""

    @property
    def __cuda_array_interface__(self):
        return self._interface(3, False) | {"stream": int(self.storage.stream.handle)}


class WithDLPack(Foreign):
    """As JAX's arrays: only DLPack orders, and only the old interface says that it is read-only."""

    streams_given = ()

    @property
    def __cuda_array_interface__(self):
        return self._interface(2, True)

    def __dlpack_device__(self):
        return 2, self.storage.device.device_id

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams_given += (stream,)
        if stream != -1:
            Stream.from_handle(stream or 1).wait(self.storage.stream)
        return self._view().__dlpack__(stream=-1, max_version=max_version)


class Library:
    """Has a current stream for each device and thread, which is the legacy one at first."""

    def __init__(self):
        self._thread = threading.local()

    def current(self, device):
        return vars(self._thread).get(device, 0)

    @contextlib.contextmanager
    def using(self, stream):
        device = stream.device.device_id
        previous, vars(self._thread)[device] = self.current(device), int(stream.handle)
        try:
            yield
        finally:
            vars(self._thread)[device] = previous


def exchange_api(library):
    """DLPack's C exchange API for a Foreign, made from that of a view."""
    python, pointer = ctypes.pythonapi, ctypes.c_void_p
    get_pointer = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", python)
    )
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.c_char_p, pointer)(
        ("PyCapsule_New", python)
    )
    table = (pointer * 7)(
        *(pointer * 7).from_address(get_pointer(StridedMemoryView.__dlpack_c_exchange_api__, NAME))
    )
    reader = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, pointer)
    export, lend = reader(table[3]), reader(table[5])

    def lend_ours(array, tensor):
        array.lent = array._view()
        return lend(array.lent, tensor)

    def current_stream(_, device, stream):
        stream[0] = library.current(device)
        return 0

    functions = {
        3: reader(lambda array, tensor: export(array._view(), tensor)),
        5: reader(lend_ours),
        6: ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(pointer))(
            current_stream
        ),
    }
    for position, function in functions.items():
        table[position] = ctypes.cast(function, pointer)
    library.kept = table, functions
    return new_capsule(table, NAME, None)


NAME = b"dlpack_exchange_api"
EXCHANGING, TORCH, CUPY = Library(), Library(), Library()


class WithExchange(Foreign):
    __dlpack_c_exchange_api__ = exchange_api(EXCHANGING)


class Tensor(Foreign):
    __dlpack_c_exchange_api__ = exchange_api(TORCH)

    def untyped_storage(self):
        return self.storage

    def record_stream(self, stream):
        self.storage.users.append(stream)

    def set_(self, other):
        self.storage, self.lent = other.storage, None

    def storage_offset(self):
        return 0

    def is_neg(self):
        return False


class CuPyArray(Foreign):
    dtype, shape, strides, _c_contiguous = np.dtype(np.uint32), (LENGTH,), (4,), True

    @property
    def data(self):
        storage = self.storage
        return types.SimpleNamespace(ptr=storage.address, device_id=storage.device.device_id, memory=storage)


def stand_in_for_torch_and_cupy():
    """For a process of its own: cudakit remembers the first that it finds."""
    space = types.SimpleNamespace
    torch_cuda = space(
        is_initialized=lambda: True,
        get_allocator_backend=lambda: "native",
        ExternalStream=lambda stream, device: Stream.from_handle(stream),
    )
    no_tracers = space(
        __file__=None,
        _increment_version=len,
        _dispatch_key_parse=lambda name: 0,
        _is_tracing=bool,
        _TorchDispatchModeKey=space(PROXY=0, FAKE=0, FUNCTIONAL=0),
        _get_dispatch_mode=bool,
        DispatchKey=space(PreDispatch=0),
        _dispatch_tls_is_dispatch_key_included=bool,
    )
    sys.modules["torch"] = space(Tensor=Tensor, cuda=torch_cuda, _C=no_tracers)
    sys.modules["torch._subclasses.fake_tensor"] = space(is_fake=lambda value: False)
    sys.modules["torch.utils._pytree"] = space(tree_leaves=list)
    cupy_cuda = space(get_current_stream=lambda device: space(ptr=CUPY.current(device)))
    sys.modules["cupy"] = space(ndarray=CuPyArray, cuda=cupy_cuda)
