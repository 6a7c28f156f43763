"""What is known of a kernel's parameters. The compiler writes it, and a launch is checked against it."""

from __future__ import annotations

from typing import Literal, NamedTuple

Kind = Literal["bool", "integer", "float", "half", "bfloat16", "pointer", "tensor", "named", "unknown"]


class TensorLayout(NamedTuple):
    """What a `cudakit::tensor` says of its array. Sizes are in bytes."""

    ndim: int
    index_type: str
    index_size: int
    element_size: int
    element_alignment: int


class Parameter(NamedTuple):
    """One parameter of a kernel.

    Attributes:
        kind: ``"named"`` is a class, vector or enum, which a mangled name does not tell apart.
            ``"unknown"`` is a parameter of which at most the size is known. In PTX a pointer is an
            ``"integer"`` of 8 bytes, with no spelling.
        size: In bytes, or 0 if only the driver can tell.
        spelling: The C++ type, as in ``const float*``, or empty if it is not known.
        pointee: What a pointer points to, without qualifiers: ``float``, ``unsigned long long``,
            ``__half``, ``float4``, ``cuda::std::complex<float>``, ``void``, ``int*``.
        is_const: Whether the pointee is const.
        name: Its name in the source, or empty if it has none or that is not known.
        tensor: For a ``"tensor"``, whose element type is the pointee.
    """

    kind: Kind
    size: int = 0
    spelling: str = ""
    pointee: str = ""
    is_const: bool = False
    name: str = ""
    tensor: TensorLayout | None = None


class Signature(NamedTuple):
    """A kernel's name as its author wrote it, such as ``scan<float>``, and its parameters."""

    name: str
    parameters: tuple[Parameter, ...]
