"""Which arrays a `cudakit::tensor` parameter accepts, and the messages for those that it does not."""

from __future__ import annotations

from typing import Any

from .._arrays import dtypes
from .._compiler.signature import Parameter
from .._native.errors import KernelArgumentError
from .pointees import pointee_of
from .rules import Rule

_POINTER_BYTES = 8
_BYTES = ("char", "signed char", "unsigned char")


class TensorRule(Rule):
    """The rule for a tensor. tensors.pyx checks each array's layout."""

    def __init__(self, kernel: str, position: int, parameter: Parameter) -> None:
        super().__init__(kernel, position, parameter)
        assert parameter.tensor
        self.layout = layout = parameter.tensor
        self.takes_array, self.takes_buffer, self.needs_writable = True, False, not parameter.is_const
        bits, is_signed = 8 * layout.index_size, not layout.index_type.startswith("unsigned")
        highest = min(2 ** (bits - is_signed), 2**63) - 1
        self.index_range = (-highest - 1 if is_signed else 0), highest
        self._element = parameter.pointee
        # Only a checked kernel's tensor has room for a last pointer.
        self.report_address = 0
        if self.size - _POINTER_BYTES >= _POINTER_BYTES + max(2 * layout.ndim, 1) * layout.index_size:
            from . import bounds

            self.report_address = bounds.watch(kernel, parameter.name or f"argument {position}", layout.ndim)

    def convert(self, value: Any) -> None:
        """It takes nothing but arrays."""

    def check_dtype(self, dtype: int) -> None:
        name, size, known = dtypes.name_of(dtype), self.layout.element_size, pointee_of(self._element)
        fitting = ("int8", "uint8", "bool") if self._element in _BYTES else known and known.dtypes
        is_record = dtypes.is_opaque(dtype) and (not known or known.is_vector)
        if fitting and name not in fitting and not is_record:
            raise self.error(f"is an array of {name}, not {fitting[0]}")
        if dtypes.size_of(dtype) != size:
            raise self.error(f"is an array of {name}, but the parameter's elements have {size} bytes")

    def wrong_rank(self, ndim: int) -> KernelArgumentError:
        return self.error(
            f"has {ndim} {'axis' if ndim == 1 else 'axes'}, but the parameter takes {self.layout.ndim}"
        )

    def too_large(self, needed: int) -> KernelArgumentError:
        return self.error(
            f"needs an index or offset of {needed:,}, which the tensor's index type, {self.layout.index_type}, "
            "cannot hold. Leave out the tensor's third parameter."
        )
