"""Chooses an instance of a kernel template from a call's arguments, and writes the C++ that names it."""

from __future__ import annotations

import ctypes
import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy

from cudakit._kernels.instance import Instance, includes_for
from cudakit._kernels.type_names import CPP_TYPES, REAL_PARTS, dtype_name
from cudakit.core._arrays import dtypes
from cudakit.core._arrays.reader import describe
from cudakit.core._compiler.syntax.outline import Declared, KernelDeclaration, TemplateParameter, Type
from cudakit.core._memory.buffer import Buffer
from cudakit.core._native.errors import KernelArgumentError

_LITERAL = re.compile(r"true|false|-?\d+")
_INTEGER_TYPE = re.compile(r"(((un)?signed|char|short|int|long|bool|auto|(std::)?\w+_t)\b ?)+")
_CAST_NUMBER = re.compile(r"static_cast<.*>\((-?\d+(?:ULL)?)\)")


class _Clue(NamedTuple):
    """What one argument says of a template parameter. `value` is None if it can say nothing, and `what` says why."""

    parameter: str
    value: str | None
    what: str
    is_from_array: bool


def is_tensor(written: Type) -> bool:
    return written.name.rpartition("::")[2] == "tensor" and len(written.arguments) > 1 and not written.depth


def named_by(written: Type) -> tuple[str, bool]:
    """Returns the element type's name in a parameter's type, and whether it is the `T` of `complex<T>`."""
    element = written.arguments[0] if is_tensor(written) else written
    if element.name.rpartition("::")[2] == "complex" and element.arguments:
        return element.arguments[0].name, True
    return ("" if element.arguments else element.name), False


def deduces_type(kernel: KernelDeclaration, parameter: Declared) -> bool:
    name = named_by(parameter.type)[0]
    return any(each.name == name and each.type == "class" for each in kernel.template if name)


def deduces_rank(kernel: KernelDeclaration, parameter: Declared) -> bool:
    written = parameter.type
    return is_tensor(written) and any(each.name == written.arguments[1].name for each in kernel.template)


def parameters_for(kernel: KernelDeclaration, count: int) -> list[Declared]:
    """Returns the parameter of each of a call's arguments. A pack takes all the last ones."""
    return [kernel.parameters[min(position, len(kernel.parameters) - 1)] for position in range(count)]


def ranks_fit(kernel: KernelDeclaration, arguments: Sequence[object]) -> bool:
    """Whether each tensor whose number of axes is written out gets an array with so many."""
    for parameter, value in zip(parameters_for(kernel, len(arguments)), arguments, strict=True):
        rank = parameter.type.arguments[1].name if is_tensor(parameter.type) else ""
        if rank.isdecimal() and (isinstance(facts := _array_facts(value), str) or facts[1] != int(rank)):
            return False
    return True


def _what_it_is(value: object) -> str:
    return "is None" if value is None else f"is of type {type(value).__name__}"


def _array_facts(value: Any) -> tuple[str, int] | str:
    """Returns an array's dtype and number of axes, or says what the value is instead.

    Its attributes come first, since a traced array has no more.
    """
    otherwise = _what_it_is(value)
    if isinstance(value, numpy.generic):  # It is an address, and its dtype says nothing of what is there.
        return otherwise
    try:
        if (name := dtype_name(getattr(value, "dtype", None))) and hasattr(value, "ndim"):
            return name, value.ndim
        described = None if isinstance(value, Buffer) else describe(value)  # A Buffer has no type.
    except Exception as error:  # A producer may raise anything.
        return f"{otherwise} and cannot be read ({error})"
    return (dtypes.name_of(described.dtype), len(described.shape)) if described else otherwise


def _scalar_dtype(value: object) -> str | None:
    if isinstance(value, numpy.generic | numpy.ndarray):
        return str(value.dtype.name)
    return dtype_name(type(value)) if isinstance(value, ctypes._SimpleCData) else None


def _clues(kernel: KernelDeclaration, parameter: Declared, label: str, value: Any) -> Iterator[_Clue]:
    written = parameter.type
    is_array = bool(written.depth) or is_tensor(written)
    for _ in range(written.depth - 1):  # A list of arrays for `T**`
        value = value[0] if isinstance(value, list | tuple) and value else None
    found = _array_facts(value) if is_array else _what_it_is(value)
    facts, unhelpful = (None, f"{label} {found}") if isinstance(found, str) else (found, "")
    dtype = facts[0] if facts else None if is_array else _scalar_dtype(value)
    if deduces_rank(kernel, parameter):
        rank = facts and str(facts[1])
        yield _Clue(written.arguments[1].name, rank, f"{label} has {rank} axes" if rank else unhelpful, True)
    if deduces_type(kernel, parameter):
        name, is_part = named_by(written)
        meant = REAL_PARTS.get(dtype or "") if is_part else dtype
        yield _Clue(name, CPP_TYPES.get(meant or ""), f"{label} is {dtype}" if dtype else unhelpful, is_array)


def _spelled(
    kernel: KernelDeclaration, parameter: TemplateParameter, value: Any, types: dict[str, str]
) -> str:
    """Returns the C++ for what the caller gave a template parameter."""
    if isinstance(value, numpy.ndarray) and not value.ndim:  # torch.compile makes these of NumPy's scalars.
        value = value[()]
    if isinstance(value, str) and value.strip() and value.isprintable():
        return types.get(value, value) if parameter.type == "class" else value
    if parameter.type == "class":
        if cpp := types.get(dtype_name(value) or ""):
            return cpp
        expected = "a dtype that C++ has, or a C++ type as a string"
    elif parameter.type == "template":
        expected = "a template's name as a string"
    elif isinstance(value, bool | numpy.bool_):
        return "true" if value else "false"
    elif isinstance(value, Integral) and -(2**63) < int(value) < 2**64:
        number = f"{int(value)}{'ULL' * (int(value) >= 2**63)}"
        if parameter.type in ("float", "double"):
            return f"{parameter.type}({number})"
        # The compiler refuses a plain number that does not fit. An enum needs a cast, which `_members` checks.
        return (
            number if _INTEGER_TYPE.fullmatch(parameter.type) else f"static_cast<{parameter.type}>({number})"
        )
    elif isinstance(value, Real) and math.isfinite(value) and parameter.type in ("float", "double"):
        return f"{parameter.type}({float(value)!r})"
    else:
        expected = f"a value of type {parameter.type}, or C++ as a string"
    raise KernelArgumentError(
        f"{kernel.name}: the template parameter {parameter.name} takes {expected}, not {value!r:.100}"
    )


def _deduced(kernel: KernelDeclaration, parameter: TemplateParameter, clues: list[_Clue]) -> list[str] | None:
    """Returns the parameter's value, or a pack's values. None leaves it at its default."""
    problem = f"{kernel.name}: the template parameter {parameter.name}"
    useful = [clue for clue in clues if clue.value]
    if parameter.is_pack and len(useful) == len(clues):
        return [str(clue.value) for clue in clues]
    if useful and not parameter.is_pack:
        first, *others = [clue for clue in useful if clue.is_from_array] or useful
        for other in others:
            if other.value != first.value:
                raise KernelArgumentError(
                    f"{problem} cannot be both {first.value} and {other.value}: {first.what}, and {other.what}"
                )
        return [str(first.value)]
    if parameter.default:
        return None
    reasons = ", and ".join(clue.what for clue in clues if not clue.value) or "no argument decides it"
    advice = (
        "Pass arrays or NumPy scalars" if parameter.is_pack else f"Give it by keyword: {parameter.name}=..."
    )
    raise KernelArgumentError(f"{problem} cannot be deduced: {reasons}. {advice}")


def instance_for(
    kernel: KernelDeclaration,
    written: Sequence[str],
    arguments: Sequence[object],
    keywords: Mapping[str, object],
    *,
    is_overloaded: bool,
    spellings: Mapping[str, str],
) -> Instance:
    """Returns the instance for a call.

    Args:
        kernel: The template.
        written: The C++ of its first template arguments, as in `module["name<float>"]`.
        arguments: The kernel's arguments, in order.
        keywords: Template arguments by name.
        is_overloaded: Whether other kernels have its name.
        spellings: The source's own names for some of the dtypes' C++ types.
    """
    if repeated := [each.name for each in kernel.template[: len(written)] if each.name in keywords]:
        raise KernelArgumentError(
            f"{kernel.name}: the template parameter {repeated[0]} is given in its name already"
        )
    clues: list[_Clue] = []
    for position, (parameter, value) in enumerate(
        zip(parameters_for(kernel, len(arguments)), arguments, strict=True)
    ):
        label = f"argument {position + 1}" + (f" ({parameter.name})" if parameter.name else "")
        clues += _clues(kernel, parameter, label, value)
    types = {dtype: spellings.get(cpp, cpp) for dtype, cpp in CPP_TYPES.items()}
    chosen: list[list[str] | None] = []
    for position, each in enumerate(kernel.template):
        if position < len(written):
            chosen.append(list(written[position : None if each.is_pack else position + 1]))
        elif each.name in keywords:
            given = keywords[each.name]
            values = given if each.is_pack and isinstance(given, list | tuple) else [given]
            chosen.append([_spelled(kernel, each, value, types) for value in values])
        else:
            deduced = _deduced(kernel, each, [clue for clue in clues if clue.parameter == each.name])
            chosen.append(deduced and [spellings.get(cpp, cpp) for cpp in deduced])
    return _instance(kernel, chosen, is_overloaded)


def _members(parameter: TemplateParameter, name: str, text: str) -> list[str]:
    """Declares one template argument. It has its parameter's type, since a later default may compute with it."""
    if parameter.type in ("class", "template"):
        return [f"using {name} = {text};"] * (parameter.type == "class")
    if _INTEGER_TYPE.fullmatch(parameter.type):
        return [f"static constexpr {parameter.type} {name}{{{text}}};"]
    members = [f"static constexpr auto {name} = {text};"]
    if cast := _CAST_NUMBER.fullmatch(text):
        is_kept = f"static_cast<long long>({name}) == static_cast<long long>({cast[1]})"
        members.append(f'static_assert({is_kept}, "{cast[1]} does not fit the template parameter {name}");')
    return members


def _instance(kernel: KernelDeclaration, chosen: list[list[str] | None], is_overloaded: bool) -> Instance:
    """Writes the arguments as members of a struct beside the kernel, where names mean what they do in the kernel.

    So a default, such as `Accumulator<T>`, can be spelled out when a later parameter is given.
    """
    digest = hashlib.sha256(ascii((kernel, chosen)).encode()).hexdigest()[:12]
    holder = "::".join([*filter(None, kernel.scope), f"cudakit_instance_{digest}"])
    count = max((position + 1 for position, values in enumerate(chosen) if values is not None), default=0)
    members, listed, shown = [], [], []
    for position, (parameter, values) in enumerate(zip(kernel.template, chosen, strict=True)):
        if position >= count and not (is_overloaded and parameter.name):
            continue
        for number, text in enumerate([parameter.default] if values is None else values):
            name = (
                parameter.name if parameter.name and not parameter.is_pack else f"cudakit_{position}_{number}"
            )
            members += _members(parameter, name, text)
            # The compiler's messages are clearer with the text itself, where that means the same in any scope.
            means_the_same = (
                parameter.type == "template" or text in CPP_TYPES.values() or _LITERAL.fullmatch(text)
            )
            listed.append(text if means_the_same else f"{holder}::{name}")
            shown.append(text)
    expression = f"{kernel.qualified_name}<{', '.join(listed)}>"
    if is_overloaded and not any(each.is_pack or each.type == "template" for each in kernel.template):
        members.append(f"using cudakit_signature = void{kernel.parameter_list};")
        expression = f"static_cast<{holder}::cudakit_signature*>({expression})"
    includes = includes_for(" ".join(shown))
    opening = "".join(f"namespace {name} {{ " for name in kernel.scope)
    struct = "\n".join([f"struct cudakit_instance_{digest} {{", *members, "};"])
    addition = f"{includes}{opening}{struct}{'}' * len(kernel.scope)}\n"
    return Instance(f"{kernel.qualified_name}<{', '.join(shown)}>", expression, addition)
