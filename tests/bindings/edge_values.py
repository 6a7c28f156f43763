"""Edge values for each kind of C type, and the words for how two implementations end on one of them."""

import ctypes
from fractions import Fraction

import numpy as np
from bindings.tables import engine_of, sibling, theirs

BUFFER = np.arange(64, dtype="u1")
WRONG = {"None": None, "a str": "7", "bytes": b"7", "an object": object(), "a list": [1], "a complex": 1j}
NUMBERS = {
    "0": 0,
    "True": True,
    "-1": -1,
    "2**64": 2**64,
    "a whole float": 3.0,
    "a fraction": 3.75,
    "a negative fraction": -0.5,
    "a Fraction": Fraction(7, 2),
    "nan": float("nan"),
    "inf": float("inf"),
    "1e300": 1e300,
    "an int64": np.int64(3),
    "a float32": np.float32(3.5),
    "a bool_": np.True_,
}


def new(module, name):
    """A class by its name in our tables."""
    if "." in name:
        library, _, name = name.partition(".")
        module = sibling(module, library)
    return getattr(module, name)


def kind_of(tables, described):
    if isinstance(described, tuple):
        return described[0]
    if "." in (described := tables.ALIASES.get(described, described)):
        return kind_of(engine_of("driver").tables, described.partition(".")[2])
    sections = {"enum": tables.ENUMS, "handle class": tables.HANDLES, "struct": tables.STRUCTS}
    return next((kind for kind, section in sections.items() if described in section), described)


def is_known_to_reference(library, described):
    """For a few structs it has no class, and takes only an address."""
    item = described[1] if described[0] in ("array", "pointer") else described
    return item not in engine_of(library).tables.STRUCTS or hasattr(theirs(library), item)


def typical(module, engine, described, number):
    """A right value, which `number` makes differ from others."""
    match kind_of(engine.tables, described):
        case "enum":
            # The driver overwrites the value of that option, so what it is given does not matter.
            members = sorted({each for each in new(module, described) if each.name != "CU_JIT_WALL_TIME"})
            return members[number % min(len(members), 4)]
        case "handle class":
            return new(module, described)(number)
        case "struct" if described.startswith("CUstreamMemOp"):  # it makes these only as members
            struct = module.CUstreamBatchMemOpParams()
            return next(
                v
                for v in (getattr(struct, m, 0) for m in dir(struct) if m != "operation")
                if type(v).__name__ == described
            )
        case "struct":
            struct = new(module, described)()
            rows = engine.tables.STRUCTS[described][2] if described in engine.tables.STRUCTS else ()
            counters = {row[3] for row in rows if len(row) > 3}
            for member, inner, *_ in rows:
                if (
                    inner in ("i32", "u32", "u64")
                    and member not in (*counters, "version")
                    and hasattr(struct, member)
                ):
                    setattr(struct, member, number)
            return struct
        case "array":
            return [typical(module, engine, described[1], number + i) for i in range(described[2])]
    return number % 100 + 1


def values_for(engine, described, number):
    """Functions that make each value out of either implementation's classes, by the value's label."""
    kind, plain, made = kind_of(engine.tables, described), dict(WRONG), {}
    if kind in ("raw", "bytes", "str"):
        room = described[1]
        for label, size in {
            "empty": 0,
            "short": 1,
            "one short": room - 1,
            "full": room,
            "long": room + 1,
        }.items():
            plain |= {f"{label} bytes": b"t" * size, f"{label} str": "t" * size}
        plain |= {
            "full bytearray": bytearray(b"t" * room),
            "full bytes with a NUL": b"\0".rjust(room - 1, b"t") + b"t",
        }
        plain |= {"full high bytes": b"\xff" * room, "full list": [1] * room, "non-ASCII str": "é", "3": 3}
    elif kind in ("array", "pointer"):
        room = described[2] if kind == "array" else 2
        plain |= {"an empty list": [], "3": 3} if kind == "array" else {"an empty list": []}

        def items(module, count):
            return [typical(module, engine, described[1], number + i) for i in range(count)]

        made["a full list"] = lambda module: items(module, room)
        made["a full tuple"] = lambda module: tuple(items(module, room))
        made["a short list"] = lambda module: items(module, room - 1)
        made["a long list"] = lambda module: items(module, room + 1)
        made["one item"] = lambda module: items(module, 1)[0]
        if described[1] in engine.tables.ARRAYS:
            for label, count in {"full": room, "short": 1, "long": room + 1}.items():
                made[f"a {label} array"] = lambda module, count=count: new(module, described[1])(count)
        elif kind_of(engine.tables, described[1])[1:].isdigit():
            made["a full ndarray"] = lambda module: np.array(items(module, room))
        if kind == "pointer" and described[1] not in engine.tables.STRUCTS:
            del made["one item"]  # a number would be a wrong address
    elif kind == "struct":
        plain["3"] = 3
        made["a struct"] = lambda module: typical(module, engine, described, number)
    elif kind == "text":
        plain |= {"empty bytes": b"", "bytes with a NUL": b"a\0b", "non-ASCII str": "é", "0": 0}
    else:
        plain |= NUMBERS | {"a random int": number}
        bits = 8 * engine.codec(described).size
        plain |= {"the top bit": 1 << (bits - 1), "all bits": (1 << bits) - 1, "one bit more": 1 << bits}
        plain |= {"the least signed": -(1 << (bits - 1)), "the most signed": (1 << (bits - 1)) - 1}
        if kind in ("enum", "handle class"):
            made["its own class"] = lambda module: typical(module, engine, described, number)
        made["another handle"] = lambda module: new(module, "driver.CUtexObject")(5)
        made["another enum"] = lambda module: new(module, "driver.CUresult")(1)
        plain |= {"an ndarray": BUFFER, "a c_void_p": ctypes.c_void_p(8), "a c_int": ctypes.c_int(8)}
    return {label: lambda _, value=value: value for label, value in plain.items()} | made


def full_kind(tables, described):
    kind = kind_of(tables, described)
    return f"{kind} of {kind_of(tables, described[1])}" if kind in ("array", "pointer") else kind


def disagreement(mine, reference):
    """How two outcomes differ where either is an exception, or None if they do not."""
    if not isinstance(reference, Exception):
        return "only we raise" if isinstance(mine, Exception) else None
    if isinstance(mine, type(reference)):
        return None
    action = "reading it back" if hasattr(reference, "is_from_reading") else "it"
    return f"{action} raises {type(reference).__name__}{', we another' * isinstance(mine, Exception)}"
