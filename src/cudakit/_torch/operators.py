"""Defines the operator for one form of call of one kernel. Its schema says which tensors the kernel writes.

Torch's compile caches know an operator only by its name, so the name has a hash of the kernel's code and of the form.
"""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from cudakit._kernels.dynamo import object_at
from cudakit._kernels.resolved import Placeholder, Resolved, resolve
from cudakit._torch.forms import Form
from cudakit._torch.shapes import PREPARERS
from cudakit.core._arrays import dtypes

if TYPE_CHECKING:
    from cudakit._kernels.source_kernel import SourceKernel
    from cudakit.core._compiler.signature import Parameter

_library = torch.library.Library("cudakit", "FRAGMENT")
_lock = threading.Lock()
# For each hash, the kernels that have an operator. There are several if each has its own variables.
_kernels: dict[str, list[SourceKernel]] = {}


class _Body:
    """An operator's schema and Python source, as they are written. A loop over the form would slow each call.

    Attributes:
        reads_host: Whether each call has work to do on the host, such as reading a number from a tensor.
        writes: Whether the kernel can write one of the tensors.
        has_hidden_effects: Whether it may use memory that is in none of them.
    """

    def __init__(self, is_jit: bool) -> None:
        self.types: list[str] = []
        self.names: dict[str, object] = {}
        self.reads_host = self.writes = self.has_hidden_effects = False
        self._is_jit = is_jit

    def argument(self, kind: str) -> str:
        number = len(self.types)
        self.types.append(f"Tensor(w{number}!)" if kind == "written" else kind)
        self.writes |= kind == "written"
        return f"a{number}"

    def constant(self, value: object) -> str:
        name = f"c{len(self.names)}"
        self.names[name] = value
        return name

    def expression(self, form: Form, parameter: Parameter | None) -> str:
        """Returns the Python that rebuilds a value, for a parameter or for the launch's shape."""
        kind, *details = form
        if kind in ("tuple", "list", "dict"):
            items = "".join(f"{self.expression(each, parameter)}, " for each in details[0])
            if kind == "dict":
                return f"dict(zip({self.constant(details[1])}, [{items}]))"
            return f"[{items}]" if kind == "list" else f"({items})"
        takes_memory = parameter is not None and parameter.kind in ("pointer", "tensor", "named", "unknown")
        if kind == "tensor":
            # To `torch.jit.trace`, a size is a tensor.
            if parameter is None or (self._is_jit and not takes_memory and not details[1]):
                self.reads_host = True
                return f"{self.argument('Tensor')}.tolist()"
            return self.argument("Tensor" if _is_only_read(parameter) else "written")
        if kind in ("changing float", "numpy"):
            self.reads_host = True
            return self.argument("Tensor") + (".numpy(force=True)[()]" if kind == "numpy" else ".item()")
        is_address = kind == "int" and parameter is not None and parameter.kind == "pointer"
        self.has_hidden_effects |= is_address or (kind == "object" and takes_memory)
        if kind in ("int", "float"):
            return self.argument("SymInt" if kind == "int" else "float")
        return self.constant(object_at(details[0]) if kind == "object" else details[0])


def _is_only_read(parameter: Parameter) -> bool:
    if "*" in parameter.pointee:  # The arrays in a list are as constant as the innermost type.
        return "const" in parameter.spelling.partition("*")[0].split()
    return parameter.kind in ("pointer", "tensor") and parameter.is_const


def _example(form: Form) -> object:
    """A value of this form, from which to deduce template arguments."""
    kind, *details = form
    if kind in ("tuple", "list"):
        return [_example(each) for each in details[0]]
    if kind == "tensor":
        return Placeholder(*details)
    if kind == "numpy":
        return dtypes.numpy_dtype(dtypes.KEYS[str(details[0]).removeprefix("torch.")]).type(0)
    if kind in ("constant", "object"):
        return details[0] if kind == "constant" else object_at(details[0])
    return 0 if kind == "int" else 0.0


def operator_for(
    kernel: SourceKernel,
    shape: Form,
    forms: tuple[Form, ...],
    keywords: tuple[str, ...],
    device: int,
    tracer: str,
) -> tuple[str, bool]:
    """Returns the name of an operator in `torch.ops.cudakit`, and whether its last argument is the device's token.

    Args:
        kernel: A kernel or a template.
        shape: How the launch was prepared, as a key of `PREPARERS`, and the forms of its values.
        forms: Those of the positional arguments, and then of the keywords' values.
        keywords: Their names.
        device: The one to compile for.
        tracer: "dynamo", "jit" or "other".
    """
    call = resolve(kernel, [_example(form) for form in forms], keywords, device)
    body = _Body(tracer == "jit")
    how, sizes = shape
    prepare = f"{body.constant(PREPARERS[how])}({body.constant(call.kernel)}, None"
    prepare += "".join(f", {body.expression(form, None)}" for form in sizes)
    values = {
        index: body.expression(forms[index], call.parameters[call.order.index(index)])
        for index in sorted(call.order)
    }
    # Each call uploads a table of pointers for a `T**`.
    body.reads_host |= any("*" in each.pointee for each in call.parameters)
    line = f"{prepare})._for_operator()({', '.join(values[index] for index in call.order)})"
    body.has_hidden_effects |= call.writes_variables or not body.writes
    takes_token = body.has_hidden_effects and tracer == "dynamo"
    if takes_token:
        body.argument("written")
    types = [type(value).__name__ for value in body.names.values()]
    digest = hashlib.sha256(ascii((call.digest, shape, forms, line, body.types, types)).encode()).hexdigest()
    return _name_of(call, digest[:20], lambda name: _define(name, body, line)), takes_token


def _name_of(call: Resolved, digest: str, define: Callable[[str], None]) -> str:
    title = re.sub(r"\W+", "_", call.title, flags=re.ASCII).strip("_")[:60]
    with _lock:
        known = _kernels.setdefault(digest, [])
        same = [number for number, each in enumerate(known) if each is call.kernel or not call.has_variables]
        name = f"{title}_{digest}_{same[0] if same else len(known)}"
        if not same:
            define(name)
            known.append(call.kernel)
    return name


def _define(name: str, body: _Body, line: str) -> None:
    namespace: dict[str, Any] = dict(body.names)
    names = [f"a{number}" for number in range(len(body.types))]
    exec(compile(f"def launch({', '.join(names)}): {line}", f"<cudakit::{name}>", "exec"), namespace)
    # With exact strides, the kernel sees each tensor laid out as it would be eagerly.
    tags = [torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag]
    tags += [torch.Tag.cudagraph_unsafe] * body.reads_host
    declared = ", ".join(f"{kind} {each}" for kind, each in zip(body.types, names, strict=True))
    _library.define(f"{name}({declared}) -> ()", tags=tags)
    _library.impl(name, namespace["launch"], "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")  # As eagerly, autograd does not see it.
    torch.library.register_fake(f"cudakit::{name}", lambda *_: None, lib=_library)
    if body.has_hidden_effects:
        torch.fx.node.has_side_effect(getattr(torch.ops.cudakit, name).default)
