"""C libraries of our own, with the names and signatures of NVIDIA's, that change nothing.

Each function reads all that its parameters promise, notes it, and fills each output with a pattern.
`load` must come before the bindings' first call, so it is for a process of its own.
"""

import ctypes
import re
import subprocess

from bindings.tables import IS_12, engine_of, parameters_of, row_of

from cudakit.bindings import _loader
from cudakit.bindings._generated import entry_points, entry_points12

SONAMES = {
    "driver": "libcuda.so.1",
    "runtime": f"libcudart.so.{12 if IS_12 else 13}",
    "nvrtc": "libnvrtc.so.13",
    "nvjitlink": "libnvJitLink.so.13",
    "nvvm": "libnvvm.so.4",
    "nvfatbin": "libnvfatbin.so.13",
    "nvml": "libnvidia-ml.so.1",
    "cufile": "libcufile.so.0",
    "cudla": "libcudla.so.1",
    "_v2.driver": "libcuda.so.1",
    "_v2.nvrtc": "libnvrtc.so.13",
}
PREAMBLE = """
#include <stdint.h>
#include <string.h>
typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64; typedef float f32;
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64; typedef double f64;
typedef void* ptr; typedef _Bool bool;
void (*respond)(const char* function, void** arguments, void* result);
"""
DISPATCH = """
struct { const char* name; int version; void* function; } entries[] = {%s};
int cuGetProcAddress_v2(const char* name, void** function, int version, u64 flags, int* status) {
  int best = 0;
  *function = 0;
  for (size_t i = 0; i < sizeof entries / sizeof *entries; ++i)
    if (!strcmp(name, entries[i].name) && entries[i].version <= version && entries[i].version > best)
      best = entries[i].version, *function = entries[i].function;
  return 0;
}
"""
ITEMS = 3  # the length of each list that a mock is asked for
TEXT = ctypes.create_string_buffer(b"text")
BORROWED = ctypes.create_string_buffer(b"\1" * 256)


def source(library):
    lines, structs, symbols = [], {}, set()
    for name, (symbol, signature, *_) in engine_of(library).tables.FUNCTIONS.items():
        symbols.add(symbol)
        for word, count in re.findall(r"words<(\w+), (\d+)>", signature):
            structs[f"typedef struct {{ {word} words[{count}]; }} {word}x{count};"] = None
        result, *types = re.sub(r"words<(\w+), (\d+)>", r"\1x\2", signature).split(", ")
        declared = ", ".join(f"{ctype} a{index}" for index, ctype in enumerate(types)) or "void"
        addresses = "".join(f"&a{index}, " for index in range(len(types)))
        body = f'u64 r[4] = {{0}}; void* all[] = {{{addresses}0}}; respond("{name}", all, r);'
        lines.append(
            f"{result} {symbol}({declared}) {{ {body} {f'return *({result}*)r;' * (result != 'void')} }}"
        )
    if library.endswith("driver"):
        entries = dict(entry_points.DRIVER.items()) | dict(entry_points12.DRIVER.items() if IS_12 else ())
        rows = [f'{{"{entries[name][0]}", {entries[name][1][-1]}, {name}}}' for name in sorted(symbols)]
        lines.append(DISPATCH % ", ".join(rows))
    return "\n".join([PREAMBLE, *structs, *lines])


def build(library, folder):
    path = folder / SONAMES[library]
    command = ["gcc", "-shared", "-fPIC", "-w", f"-Wl,-soname,{path.name},-Bsymbolic", "-o", path, "-xc", "-"]
    subprocess.run(command, input=source(library), text=True, check=True)
    return path


def is_mapped(address):
    """Tests pass small and huge numbers as addresses, which a real library would trust and crash on."""
    return 1 << 20 < address < 1 << 47 and address != 1 << 31


def number_at(address, size=8):
    return int.from_bytes(ctypes.string_at(address, size), "little")


class Mock:
    def __init__(self, library, folder):
        self.library, self.engine = library, engine_of(library)
        self.status = 0  # what each function returns
        self.calls = []  # (function, what it read through each parameter)
        self.opened = _loader._opened[library.removeprefix("_v2.")] = ctypes.CDLL(
            str(folder / SONAMES[library])
        )
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)
        self.callback = prototype(self.respond)
        ctypes.c_void_p.in_dll(self.opened, "respond").value = ctypes.cast(
            self.callback, ctypes.c_void_p
        ).value

    def respond(self, function, arguments, result):
        function = function.decode().lstrip("_")
        parameters = parameters_of(self.library, function)
        call = Call(self.engine, parameters, arguments)
        self.calls.append((function, {p.name: call.read(index) for index, p in enumerate(parameters)}))
        for index in range(len(parameters)):
            call.write(index)
        returns = row_of(self.library, function)[2]
        status = self.status or (call.is_too_small and self.engine.too_small) or 0
        value = {"status": status, "text": ctypes.addressof(TEXT)}.get(returns, 1)
        ctypes.c_int64.from_address(result).value = value
        for index in {"link_complete": [1], "stream_get_capture_info_v3": [4]}.get(function, ()):
            ctypes.c_void_p.from_address(number_at(arguments[index])).value = ctypes.addressof(BORROWED)
        if function in ("cuDriverGetVersion", "driver_get_version"):
            ctypes.c_int.from_address(number_at(arguments[0])).value = 13050


class Call:
    def __init__(self, engine, parameters, arguments):
        self.engine, self.parameters, self.arguments = engine, parameters, arguments
        self.is_too_small = False
        self.counts = {
            p.options["count"]: self.integer(p.options["count"]) for p in parameters if "count" in p.options
        }

    def integer(self, index):
        parameter, where = self.parameters[index], self.arguments[index]
        is_value = parameter.role == "in" or parameter.options.get("by_reference") is False
        if not is_value and not (where := number_at(where)):
            return 0
        return number_at(where, 4 if parameter.role == "size" else self.engine.codec(parameter.type).size)

    def type_of(self, parameter):
        if "types" in parameter.options and not parameter.options.get("several"):
            return parameter.options["types"].get(self.integer(parameter.options["by"]), "u8")
        return parameter.type

    def contents(self, described, where, count=None):
        """A value in a form that does not depend on where its caller put it."""
        if described == "text":
            return ctypes.string_at(address) if is_mapped(address := number_at(where)) else address
        if described[0] == "pointer":
            if not is_mapped(first := number_at(where)):
                return first
            step = self.engine.codec(described[1]).size
            return [
                self.contents(described[1], first + index * step)
                for index in range(1 if count is None else min(count, 16))
            ]
        if described in ("address", "buffer", "data", "kernel_arguments") and is_mapped(
            address := number_at(where)
        ):
            return ctypes.string_at(address, min(count or 0, 16))
        if described in self.engine.tables.STRUCTS:
            rows = self.engine.tables.STRUCTS[described][2]
            return {name: self.member(member, where + offset) for name, member, offset, *_ in rows}
        return ctypes.string_at(where, self.engine.codec(described).size)

    def member(self, described, where):
        content = ctypes.string_at(where, self.engine.codec(described).size)
        if described[0] == "pointer" or described == "address":
            return any(content)
        return content.partition(b"\0")[0] if described[0] == "str" else content

    def read(self, index):
        parameter, where = self.parameters[index], self.arguments[index]
        described, options = self.type_of(parameter), parameter.options
        if parameter.role in ("in", "update"):
            count = (
                max(self.counts[options["count"]] - max(options.get("slack", 0), 0), 0)
                if "count" in options
                else None
            )
            return self.contents(described, where, None if "per" in options else count)
        if parameter.role in ("reference", "inout", "versioned"):
            return self.contents(("pointer", described), where)
        if parameter.role == "request" or "version" in options:
            (struct,) = self.contents(("pointer", described), where)
            return {name: struct.get(name) for name in ("version", *options.get("set", {}).values())}
        return None

    def fill(self, described, where):
        if described in self.engine.tables.STRUCTS:
            _, _, rows = self.engine.tables.STRUCTS[described]
            counters = {row[3] for row in rows if len(row) > 3}
            has_union = len({row[2] for row in rows}) < len(rows)
            for name, member, offset, *_ in () if has_union else rows:
                if (
                    member[0] != "pointer"
                    and member != "text"
                    and name not in (*counters, "version", "data_size")
                ):
                    self.fill(member, where + offset)
        elif described in ("text", "bytes_text"):
            ctypes.c_void_p.from_address(where).value = ctypes.addressof(TEXT)
        elif described[0] == "array":
            self.fill(described[1], where)
        elif described[0] in ("raw", "bytes", "str"):
            ctypes.memmove(where, b"t".ljust(described[1], b"\0"), described[1])
        else:
            value = (
                max(self.engine.tables.ENUMS[described][2][:2])
                if described in self.engine.tables.ENUMS
                else 1
            )
            size = self.engine.codec(described).size
            ctypes.memmove(where, value.to_bytes(16, "little", signed=True), min(size, 16))

    def write(self, index):
        parameter = self.parameters[index]
        role, options, described = parameter.role, parameter.options, self.type_of(parameter)
        if (
            role in ("in", "versioned", "reference")
            or options.get("by_reference") is False
            or not is_mapped(where := number_at(self.arguments[index]))
        ):
            return
        room = options.get("size") or self.counts.get(options.get("count"), 0)
        if role == "query":
            self.is_too_small = self.integer(index) < ITEMS and "size" not in options
            ctypes.c_uint.from_address(where).value = ITEMS
        elif role in ("array", "items"):
            for item in range(
                room if self.parameters[options["count"]].role != "query" else min(room, ITEMS)
            ):
                self.fill(described, where + item * self.engine.codec(described).size)
        elif role in ("text", "chars"):
            told = [self.integer(i) for i, p in enumerate(self.parameters) if p.role == "size"]
            room = room if "count" in options else told[0] if told else 8
            ctypes.memmove(where, b"text".ljust(room, b"\0"), room)
        elif role == "size":
            self.is_too_small = self.integer(index) < 5
            if options["by_reference"]:
                ctypes.c_uint.from_address(where).value = 5
        elif role == "borrowed":
            ctypes.c_void_p.from_address(where).value = ctypes.addressof(BORROWED)
        elif role == "value" and options["several"]:
            keys = self.contents(
                ("pointer", "u32"), self.arguments[options["by"]], self.counts_of_keys(options)
            )
            for item in range(len(keys) if isinstance(keys, list) else 0):
                self.fill("u8", number_at(where + 8 * item))
        elif role in ("out", "request", "value"):
            self.fill("u8" if described[0] == "pointer" else described, where)
            if "grow" in options:
                self.fill_list(described, options["grow"], where)

    def counts_of_keys(self, options):
        return self.counts[self.parameters[options["by"]].options["count"]]

    def fill_list(self, struct, member, where):
        rows = {row[0]: row for row in self.engine.tables.STRUCTS[struct][2]}
        _, (_, item), offset, counter = rows[member]
        count = ctypes.c_uint.from_address(where + rows[counter][2])
        self.is_too_small, count.value = count.value < ITEMS, ITEMS
        for index in () if self.is_too_small else range(ITEMS):
            self.fill(item, number_at(where + offset) + index * self.engine.codec(item).size)
