"""Loaded code, and the kernels in it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, SupportsInt

from cudakit.pathfinder._floors import supports

from .._compiler.signature import Parameter, Signature
from .._context.current import context_on, within
from .._context.devices import existing_context
from .._native import cu
from .._native.arguments import as_handle, wrong_type
from .._native.companions import same_while_held
from .._native.driver import INVALID_VALUE, driver_version, error_for, note_code, started
from .._native.platform import encode_path
from .._native.resource import Handle
from .launcher import Launchable

if TYPE_CHECKING:
    from cudakit.bindings.driver import CUkernel, CUlibrary

    from .._compiler.job import Job
    from .._compiler.object_code import ObjectCode
    from .._memory.buffer import Buffer
    from .attributes import KernelAttributes
    from .occupancy import KernelOccupancy


class Library:
    """Code that the driver has loaded, from its bytes or a path. It stays loaded while a kernel of it lives."""

    def __init__(self, image: bytes | str) -> None:
        no_options = (None, None, 0, None, None, 0)
        if isinstance(image, str):
            library = cu.cuLibraryLoadFromFile(encode_path(image), *no_options)
        else:
            note_code(image)
            library = cu.cuLibraryLoadData(image, *no_options)
        self._handle, self.image = Handle(library, "cuLibraryUnload"), image

    @property
    def handle(self) -> CUlibrary:
        handle: CUlibrary = started().CUlibrary(self._handle.value)
        return handle

    def kernel(self, symbol: bytes, signature: Signature | None, job: Job | None) -> Kernel:
        return Kernel._of(
            Handle(cu.cuLibraryGetKernel(self._handle.value, symbol), parent=self), signature, job
        )

    def variable(self, symbol: bytes) -> Buffer:
        """The current device's copy of a `__device__` or `__constant__` variable."""
        from .._memory.buffer import Buffer

        with within(context_on(-1)):
            address, size = cu.cuLibraryGetGlobal(self._handle.value, symbol)
        return Buffer.from_handle(address, size, owner=self)


class ParamInfo(NamedTuple):
    """Where a parameter lies among a kernel's parameter bytes."""

    offset: int
    size: int


class Kernel(Launchable):
    """A kernel that `launch` can run on any device that its code suits, from `ObjectCode.get_kernel`."""

    _signature: Signature | None
    _job: Job | None = None
    _parameter_count: int | None = None  # From its PTX. A mangled name can mislead, as Numba's do.

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get a Kernel from ObjectCode.get_kernel().")

    @classmethod
    def _of(cls, handle: Handle, signature: Signature | None, job: Job | None = None) -> Kernel:
        kernel = cls.__new__(cls)
        kernel._adopt(handle)
        kernel._signature, kernel._job = signature, job
        return kernel

    @staticmethod
    def from_handle(handle: SupportsInt, mod: ObjectCode | None = None) -> Kernel:
        """Wraps a `CUkernel`, or its address, and keeps `mod`, the code that it came from, alive."""
        from .._compiler.contents import NO_RECORD
        from .._compiler.kernels import signature_of
        from .._compiler.object_code import ObjectCode

        if not isinstance(mod, ObjectCode | None):
            raise wrong_type("mod", "an ObjectCode", mod)
        if isinstance(handle, bool) or not (hasattr(handle, "__index__") or hasattr(handle, "getPtr")):
            raise wrong_type("handle", "a CUkernel or its address", handle)
        borrowed = Handle(as_handle(handle, "handle"), parent=mod)
        symbol = cu.cuKernelGetName(borrowed.value).decode()
        return Kernel._of(borrowed, mod._signature(symbol) if mod else signature_of(symbol, NO_RECORD))

    @property
    def handle(self) -> CUkernel:
        """The driver's handle."""
        handle: CUkernel = started().CUkernel(self._handle.value)
        return handle

    @property
    @same_while_held
    def attributes(self) -> KernelAttributes:
        """Its use of registers and memory on the current device; `attributes[device]` for another."""
        from .attributes import KernelAttributes

        return KernelAttributes._of(self, None)

    @property
    @same_while_held
    def occupancy(self) -> KernelOccupancy:
        """Calculators of how many of its blocks the current device runs at once."""
        from .occupancy import KernelOccupancy

        return KernelOccupancy._of(self)

    @property
    def arguments_info(self) -> list[ParamInfo]:
        """The offset and size of each parameter, in bytes."""
        with within(existing_context() or context_on(-1)):  # The driver needs one, on any device.
            return list(self._layout)

    @property
    def num_arguments(self) -> int:
        """How many parameters it has."""
        if self._signature and not existing_context():
            return len(self._signature.parameters)
        return len(self.arguments_info)

    @cached_property
    def _name(self) -> str:
        return self._signature.name if self._signature else cu.cuKernelGetName(self._handle.value).decode()

    @cached_property
    def _layout(self) -> tuple[ParamInfo, ...]:
        kernel, count = self._handle.value, self._parameter_count
        if count is None and supports("counting a kernel's parameters", driver_version()):
            count = cu.cuKernelGetParamCount(kernel)
        if count is not None:
            return tuple(ParamInfo(*cu.cuKernelGetParamInfo(kernel, index)) for index in range(count))
        # The last resort is a call that fails, which compute-sanitizer reports.
        found: list[ParamInfo] = []
        while True:
            status, offset, size = started().cuKernelGetParamInfo(kernel, len(found))
            if status == INVALID_VALUE:  # It is past the last one.
                return tuple(found)
            if status:
                raise error_for(status, "cuKernelGetParamInfo")
            found.append(ParamInfo(offset, size))

    def _sized_signature(self, context: Handle) -> tuple[str, tuple[Parameter, ...], Job | None]:
        """The arguments of its Plan."""
        with within(context):
            sizes = [info.size for info in self._layout]
        known = self._signature.parameters if self._signature else ()
        if len(known) != len(sizes):
            known = (Parameter("unknown"),) * len(sizes)
        sized = (parameter._replace(size=size) for parameter, size in zip(known, sizes, strict=True))
        return self._name, tuple(sized), self._job

    def _make_shared_room(self, size: int, device: int) -> None:
        from .limits import shared_room

        self._shared_room[device] = shared_room(self, size, device)

    def __eq__(self, other: object) -> bool:
        return self._handle.value == other._handle.value if isinstance(other, Kernel) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._handle.value)

    def __repr__(self) -> str:
        return f"<Kernel {self._name} handle={self._handle.value:#x}>"

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a Kernel belongs to its process: pickle its ObjectCode instead")
