"""What a framework must know of a call before it has the arrays: the instance, its parameters and its code."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cudakit.core._context.current import context_on
from cudakit.core._launch.launcher import plan_of

if TYPE_CHECKING:
    from cudakit._kernels.source_kernel import SourceKernel
    from cudakit.core._compiler.signature import Parameter


class Placeholder(NamedTuple):
    """Stands in for an array, with only what it takes to choose an instance."""

    dtype: Any
    ndim: int


class Resolved(NamedTuple):
    """A call of a kernel.

    Attributes:
        kernel: The instance.
        title: Its name, as its author would write it.
        order: For each parameter, the index of its value among the call's values.
        parameters: Those of its signature.
        digest: The same in every process for the same code, and so for the same source, headers and options.
        has_variables: Whether it has variables, so that another kernel with this digest is not the same kernel.
        writes_variables: Whether it may write one of those variables.
    """

    kernel: SourceKernel
    title: str
    order: list[int]
    parameters: tuple[Parameter, ...]
    digest: str
    has_variables: bool
    writes_variables: bool


def resolve(
    kernel: SourceKernel, values: Sequence[object], keywords: tuple[str, ...], device: int
) -> Resolved:
    """Compiles the instance for the positional values, which are followed by those of the keywords."""
    order = list(range(len(values)))
    if keywords or kernel._deducing(keywords):
        instance, order = kernel._choose(values, keywords)
        kernel = instance or kernel
    loaded, context = kernel._kernel_for(device), context_on(device)
    title, parameters, *_ = loaded._sized_signature(context)
    if len(order) != len(parameters):
        plan_of(loaded, context).pack((None,) * len(order))  # It raises, as the launch would.
    (code, name), images = kernel._compiled(device), kernel._unit.images(device)
    digest = hashlib.sha256(code._read() + ascii((name, parameters, kernel._unit.text)).encode()).hexdigest()
    variables = images.source.outline.variables
    # A variable that the outline does not list is a function's static one, or a template's.
    writes = images.has_variables and (not variables or any(each.is_writable for each in variables))
    return Resolved(kernel, title, order, parameters, digest, images.has_variables, writes)


def is_template_parameter(kernel: SourceKernel, keyword: str) -> bool:
    return bool(kernel._overloads and kernel._overloads.has_parameter_among([keyword]))
