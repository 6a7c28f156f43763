"""Parameters that need work before and after the native call: lists and text that C fills, and the like.

Each parameter role that the engine does not handle has a Stage class here. Every call creates new stages.
"""

from __future__ import annotations

from cudakit.bindings import _codecs
from cudakit.bindings._engine import Codec, LengthError, Memory, NumberError, Struct, block
from cudakit.bindings._enums import Enum
from cudakit.bindings._functions import NATIVE_INPUTS, NATIVE_OUTPUTS, Parameter, describe, make_native
from cudakit.bindings._records import items_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cudakit.bindings._library import Library

    Arguments = dict[str, Any]

MOST_ITEMS = 1 << 26  # as in engine/engine.h


class Stage:
    """A parameter that the engine converts."""

    takes = returns = False

    def __init__(self, library: Library, parameter: Parameter, stages: list[Stage], given: Arguments) -> None:
        self.library, self.stages, self.given = library, stages, given
        self.name, self.type, self.options = parameter.name, parameter.type, parameter.options
        self.value = given.get(parameter.name, self.options.get("size", 0))

    @property
    def codec(self) -> Codec:
        return self.library.codec(self.type)

    def prepare(self) -> Any:
        """What the native call is passed."""
        return self.value

    def needs_more_room(self, is_too_small: bool) -> bool:
        """Whether the call must be repeated with a larger buffer, which the next `prepare` then provides."""
        return False

    def finish(self) -> Any:
        """What the caller gets, after a success."""
        return self.value

    def refusal(self, problem: str) -> LengthError:
        return LengthError(f"argument {self.name!r}: {problem}")

    def count(self) -> int:
        """The value of the parameter that sizes this one."""
        if "size" in self.options:
            return int(self.options["size"])
        counter = self.stages[self.options["count"]]
        return _checked_count(counter.name, counter.value)


def _checked_count(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") and not hasattr(value, "__int__"):
        raise TypeError(f"argument {name!r}: expected an int, not {type(value).__name__}")
    if not 0 <= int(value) <= MOST_ITEMS:
        raise OverflowError(f"argument {name!r}: {value} is outside the range 0 to {MOST_ITEMS}")
    return int(value)


class OptionalInOut(Stage):
    takes = returns = True

    def prepare(self) -> Struct | None:
        self.cell = None if self.value is None else _codecs.pack(self.codec, [self.value])
        return self.cell

    def finish(self) -> Any:
        if self.cell is None:
            return None
        if type(self.value) is self.codec.python_class:
            self.codec.store(self.value, 0, self.codec.load(self.cell))
        return self.codec.load(self.cell)


class Held(Stage):
    """Text or data that C reads again later, until the handle in the first parameter is destroyed."""

    takes = True

    def prepare(self) -> Any:
        if self.type == "text" and not isinstance(self.value, bytes):
            cell = _codecs.pack(self.codec, [self.value])
            self.value = _codecs.basic("text", is_pythonic=False).load(cell)
        if handle := _handle_key(self.stages[0].value):
            self.library.held.setdefault(handle, []).append(self.value)
        return self.value


class Ending(Stage):
    """A handle that the call destroys."""

    takes = True

    def prepare(self) -> Any:
        # Remove the entry before the call. Afterwards, another thread may get a new handle at the same
        # address.
        self.held = self.library.held.pop(_handle_key(self.value), None)
        return self.value


def _handle_key(handle: Any) -> int:
    try:
        return int(handle)
    except (TypeError, ValueError, OverflowError):  # the call refuses it, and names it
        return 0


class Size(Stage):
    """The size of a buffer that we provide."""

    def prepare(self) -> Any:
        is_pointer = self.options["by_reference"]
        return _codecs.pack(self.library.codec(self.type[1]), [self.count()]) if is_pointer else self.count()


class Query(Stage):
    """A count that C sets first to the number of items it has, and then to the number it wrote."""

    def prepare(self) -> Struct:
        self.cell = _codecs.pack(self.codec, [self.value])
        return self.cell

    def needs_more_room(self, is_too_small: bool) -> bool:
        room, self.value = self.value, self.codec.load(self.cell)
        return bool(self.value > room and (is_too_small or not room))


class Items(Stage):
    """A list that C fills, of a length that the caller or a Query gives."""

    returns = True

    def prepare(self) -> Struct | None:
        self.room = self.count()
        self.memory = block(self.room * self.codec.size)
        return self.memory if self.room else None

    def finish(self) -> Any:
        return items_in(self.library, self.type, self.memory, 0, min(self.room, self.count()))


class Text(Stage):
    returns = True

    def prepare(self) -> Struct:
        self.memory = block(self.count() + 1)
        return self.memory

    def finish(self) -> str:
        return bytes(self.memory).partition(b"\0")[0].decode(errors="replace")


class Update(Stage):
    """A list of the caller's structs, which C reads and changes."""

    takes = True

    def count(self) -> int:
        if "per" not in self.options:
            return super().count()
        total, each = (int(self.stages[self.options[key]].value) for key in ("count", "per"))
        return -(-total // (each or 1))

    def prepare(self) -> Struct | None:
        if self.value is None:
            return None
        self.value = [self.value] if isinstance(self.value, Memory) else list(self.value)
        if len(self.value) < self.count():
            raise self.refusal(f"its length is {len(self.value)}, but the count is {self.count()}")
        self.memory = _codecs.pack(self.library.codec(self.type[1]), self.value)
        return self.memory

    def finish(self) -> None:
        item = self.library.codec(self.type[1])
        for index, struct in enumerate(self.value or ()):
            item.store(struct, 0, item.load(self.memory, index * item.size))


class Fill(Stage):
    """The caller's buffer, which C fills without asking its size."""

    takes = True

    def prepare(self) -> Any:
        cell = block(_codecs.POINTER_SIZE)
        try:
            self.codec.store(cell, 0, self.value)
        except (TypeError, ValueError):  # the call refuses it, and names it
            return self.value
        if not any(bytes(cell)) or isinstance(self.value, bool | Enum):
            raise self.refusal(f"expected a buffer or its address, not {self.value}")
        if not hasattr(self.value, "__len__") and hasattr(self.value, "__int__"):
            return self.value
        needed = self.library[self.options["measure"]](self.stages[0].value)
        needed = needed if self.library.fail else needed[1] or 0
        if (size := memoryview(self.value).nbytes) < needed:
            raise self.refusal(f"the buffer has {size} bytes, but {needed} are needed")
        return self.value


class Value(Stage):
    """The value of an attribute, or those of a list of attributes. The attribute decides the type."""

    returns = True

    def prepare(self) -> Any:
        keys = self.stages[self.options["by"]].value
        sizes = self.stages[self.options["bytes"]].value if "bytes" in self.options else None
        self.is_list = self.options["several"]
        if not self.is_list:
            keys, sizes = [keys], [sizes]
        self.cells = list(map(self._cell, keys or (), sizes or [0] * len(keys or ())))
        memories = [memory for _, memory, _ in self.cells]
        return _codecs.pack(self.library.codec("address"), memories) if self.is_list else memories[0]

    def _cell(self, key: Any, size: Any) -> tuple[Codec, Struct, int | None]:
        if key not in self.options["types"]:
            raise NumberError(f"{key!r} has no value of a known type")
        described, size = self.options["types"][key], _checked_count("size", size)
        codec = self.library.codec(described[1] if described[0] == "pointer" else described)
        count = size // codec.size if described[0] == "pointer" else None
        return codec, block(max(size, codec.size, 8)), count

    def finish(self) -> Any:
        values = [
            codec.load(memory) if count is None else _codecs.unpack(codec, memory, count)
            for codec, memory, count in self.cells
        ]
        return values if self.is_list else values[0]


class Versioned(Stage):
    """The caller's struct, whose first member tells C which layout it has."""

    takes = True

    def prepare(self) -> Any:
        if type(self.value) is self.codec.python_class and not self.value.version:
            self.value.version = self.options["version"]
        return self.value


class Request(Stage):
    """A struct that we create, to pass some of the caller's arguments to C and to receive the result."""

    struct: Any = None

    def prepare(self) -> Any:
        if self.struct is None:
            members = {"version": self.options["version"]} if "version" in self.options else {}
            members |= {member: self.given[name] for name, member in self.options.get("set", {}).items()}
            self.struct = self.library.new(self.type, **members)
        return self.struct

    def needs_more_room(self, is_too_small: bool) -> bool:
        if "grow" not in self.options:
            return False
        member = getattr(type(self.struct), self.options["grow"])
        needed, room = getattr(self.struct, member.counter), len(getattr(self.struct, self.options["grow"]))
        if needed <= room or (room and not is_too_small):
            return False
        item = self.library.codec(member.item)
        count = _checked_count(member.counter, needed)
        items = item.python_class(count) if item.python_class else [0] * count
        setattr(self.struct, self.options["grow"], items)
        return True

    def finish(self) -> Any:
        member = self.options.get("get")
        return getattr(self.struct, member, None) if member else self.struct


STAGES: dict[str, type[Stage]] = {
    "fill": Fill,
    "in": Held,
    "inout": OptionalInOut,
    "items": Items,
    "query": Query,
    "reference": Ending,
    "request": Request,
    "size": Size,
    "text": Text,
    "update": Update,
    "value": Value,
    "versioned": Versioned,
}


def _as_native(parameter: Parameter) -> Parameter:
    if parameter.is_native or parameter.role in ("in", "reference"):
        return parameter
    if parameter.role == "versioned":
        return Parameter(parameter.name, "in", ("pointer", parameter.type))
    is_number = parameter.role == "size" and not parameter.options["by_reference"]
    return Parameter(parameter.name, "in", parameter.type if is_number else "buffer")


def make_staged(library: Library, name: str, parameters: list[Parameter]) -> Callable[..., Any]:
    native = make_native(library, name, [_as_native(parameter) for parameter in parameters], raises=False)
    kinds = [Stage if parameter.is_native else STAGES[parameter.role] for parameter in parameters]
    passed = [i for i, p in enumerate(parameters) if not p.is_native or p.role in NATIVE_INPUTS]
    written = [i for i, p in enumerate(parameters) if p.is_native and p.role in NATIVE_OUTPUTS]
    returned = [
        index
        for index, (parameter, kind) in enumerate(zip(parameters, kinds, strict=True))
        if index in written or kind.returns or (kind is Request and parameter.options.get("get") != "nothing")
    ]

    def run(given: Arguments) -> Any:
        stages: list[Stage] = []
        stages += [kind(library, p, stages, given) for kind, p in zip(kinds, parameters, strict=True)]
        while True:
            status, *outputs = native(*[stages[index].prepare() for index in passed])
            is_too_small = status == library.too_small
            if status and not is_too_small:
                break
            if not [stage for stage in stages if stage.needs_more_room(is_too_small)]:
                break
        # NVML may report that a buffer of size 0 is too small even when the list is empty.
        if status and not (is_too_small and any(isinstance(s, Query) and not s.value for s in stages)):
            return library.fail(status) if library.fail else (status, *[None] * len(returned))
        for index, output in zip(written, outputs, strict=True):
            stages[index].value = output
        finished = [stage.finish() for stage in stages]
        results = tuple([finished[index] for index in returned])
        if library.fail is None:
            return status, *results
        return results if len(results) > 1 else results[0] if results else None

    arguments: list[str] = []
    for parameter, kind in zip(parameters, kinds, strict=True):
        if kind.takes or (kind is Stage and parameter.role in NATIVE_INPUTS):
            arguments.append(parameter.name)
        arguments += parameter.options.get("set", ())
    # Give the function real parameters, so that Python handles keywords, help() and the errors for a wrong
    # call.
    signature = ", ".join(arguments)
    function: Any = eval(f"lambda {signature}: _run(locals())", {"_run": run, "__name__": library.module})
    function.__name__ = function.__qualname__ = name
    function.__doc__ = describe(library, name, [parameters[index].name for index in returned])
    return function  # type: ignore[no-any-return]
