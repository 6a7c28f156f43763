"""Makes the Python function for a row of a library's table."""

from __future__ import annotations

from cudakit.bindings import _engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cudakit.bindings._library import Library

# The parameter roles that the engine handles by itself, in the order of Role in engine/function.cpp.
NATIVE_ROLES = ("in", "reference", "inout", "out", "array", "chars", "borrowed")
NATIVE_INPUTS, NATIVE_OUTPUTS = NATIVE_ROLES[:3], NATIVE_ROLES[2:]


class Parameter:
    def __init__(self, name: str, role: str, described: Any, options: dict[str, Any] | None = None) -> None:
        self.name, self.role, self.type, self.options = name, role, described, options or {}
        self.is_native = role in NATIVE_ROLES and not self.options.keys() & {"optional", "held", "ends"}


def make_native(
    library: Library, name: str, parameters: list[Parameter], *, raises: bool
) -> Callable[..., Any]:
    symbol, signature, result, may_block, _ = library.tables.FUNCTIONS[name]
    inputs = [parameter for parameter in parameters if parameter.role in NATIVE_INPUTS]
    listed = ", ".join(
        f"{p.name}={p.options['default']}" if "default" in p.options else p.name for p in inputs
    )
    outputs = [parameter.name for parameter in parameters if parameter.role in NATIVE_OUTPUTS]
    status = library.codec(library.status)
    return _engine.make_function(
        library.module,
        name,
        f"{name}($module, /, {listed})\n--\n\n{describe(library, name, outputs)}",
        signature,
        tuple(_plan(library, parameter) for parameter in parameters),
        tuple(parameter.name for parameter in inputs),
        tuple(parameter.options["default"] for parameter in inputs if "default" in parameter.options),
        status if result == "status" else result and library.codec(result),
        None if raises else status.load(_engine.block(status.size)),
        (library.fail or bool) if result == "status" else None,
        lambda: library.address_of(symbol),
        may_block,
    )


def _plan(library: Library, parameter: Parameter) -> Any:
    options = parameter.options
    if "types" in options:
        codec: Any = {key: library.codec(described) for key, described in options["types"].items()}
    else:
        codec = library.codec(parameter.type)
    count = options.get("count", -1)
    role = NATIVE_ROLES.index(parameter.role)
    slack, version = options.get("slack", 0), options.get("version", 0)
    return role, codec, options.get("by", -1), count, slack, version, "required" in options


def describe(library: Library, name: str, outputs: list[str]) -> str:
    """A function's docstring."""
    symbol, _, result, _, _ = library.tables.FUNCTIONS[name]
    if result not in ("status", None):
        outputs = ["its result", *outputs]
    if library.fail is None:
        return f"Calls {symbol}. Returns ({', '.join(['status', *outputs])}{'' if outputs else ','})."
    returned = f"({', '.join(outputs)})" if len(outputs) > 1 else "".join(outputs) or "None"
    return f"Calls {symbol}. Returns {returned}{', or raises for a failing status' * (result == 'status')}."
