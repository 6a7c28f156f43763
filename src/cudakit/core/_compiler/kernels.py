"""Works out names and signatures from kernels' symbols and records."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from . import mangling
from .contents import NO_RECORD, Record
from .signature import Kind, Parameter, Signature

_PTX_KINDS: dict[str, Kind] = {"u": "integer", "s": "integer", "f": "float", "b": "unknown"}


def ptx_origin(ptx: bytes) -> str:
    """Returns words such as "PTX 9.5 from CUDA 13.5"."""
    version = re.search(rb"\.version\s+([\d.]+)", ptx)
    release = re.search(rb"release ([\d.]+)", ptx)
    words = f"PTX {version[1].decode()}" if version else "PTX"
    return f"{words} from CUDA {release[1].decode()}" if release else words


def _ptx_parameter(spelled: str) -> Parameter:
    element, _, count = spelled.rstrip("]").partition("[")
    size = int(element[1:]) // 8
    if count:
        return Parameter("named", size * int(count))
    return Parameter("half" if element == "f16" else _PTX_KINDS[element[0]], size)


def _combine(declared: Parameter, lowered: Parameter) -> Parameter:
    kind = lowered.kind if declared.kind == "unknown" else declared.kind
    return declared._replace(kind=kind, size=lowered.size)


def signature_of(symbol: str, record: Record, names: Sequence[str] = ()) -> Signature | None:
    """Returns the fullest signature that a kernel's symbol and record give, or None if they give none."""
    probe, ptx = record
    parameters = mangling.parameters_in_probe(probe)
    if parameters is None:
        parameters = mangling.parameters_of(symbol)
    if ptx is not None:
        lowered = tuple(map(_ptx_parameter, ptx.split()))
        if parameters is None or len(parameters) != len(lowered):
            parameters = lowered
        else:
            parameters = tuple(map(_combine, parameters, lowered))
    if parameters is None:
        return None
    if len(names) == len(parameters):
        parameters = tuple(each._replace(name=name) for each, name in zip(parameters, names, strict=True))
    return Signature(mangling.written_name(symbol), parameters)


def declaration(symbol: str, record: Record = NO_RECORD) -> str:
    """Returns text such as `scale(float*, int)`. A parameter whose C++ type is not known shows its size."""
    if not (signature := signature_of(symbol, record)):
        return symbol
    spellings = (parameter.spelling or f"{parameter.size} bytes" for parameter in signature.parameters)
    return f"{signature.name}({', '.join(spellings)})"


def names_of(symbols: Iterable[str]) -> dict[str, str]:
    """Maps a unique name to each kernel's symbol. An overload's name includes its parameter types."""
    groups: dict[str, list[str]] = {}
    for symbol in symbols:
        groups.setdefault(mangling.written_name(symbol), []).append(symbol)
    names: dict[str, str] = {}
    for name, group in groups.items():
        for symbol in group:
            wanted = name if len(group) == 1 else declaration(symbol)
            names[symbol if wanted in names else wanted] = symbol
    return names


def symbols_named(name: str, symbols: list[str]) -> list[str]:
    """Returns the kernels that a name could mean. It may leave out namespaces if it stays unambiguous."""
    wanted = "".join(name.split()).removeprefix("::")
    spellings = {
        symbol: [text.replace(" ", "") for text in (mangling.written_name(symbol), declaration(symbol))]
        for symbol in symbols
    }
    exact = [symbol for symbol, texts in spellings.items() if wanted in texts]
    return exact or [symbol for symbol, texts in spellings.items() if texts[0].endswith(f"::{wanted}")]
