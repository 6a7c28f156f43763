"""Builds CUDA C++ source for the CPU device, with the host's C++ compiler.

The steps are: preprocess, translate inline PTX (`_ptx`), declare the kernels' entries (`_entries`), compile
to assembly, add the tables (`_assembly`), and link to the block runtime.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cudakit.cpu import _assembly, _checks, _entries, _headers, _host_compiler, _lockstep, _messages, _ptx
from cudakit.cpu._host_compiler import BuildError as BuildError

_PACKAGE = Path(__file__).parent
_MAX_STATIC_SHARED_BYTES = 48 * 1024

# Kernels rely on type punning and on integers that wrap around, both of which NVIDIA's compiler allows.
_LANGUAGE = "-fPIC -fno-exceptions -fno-rtti -fno-strict-aliasing -fwrapv -fno-math-errno"
# Columns would refer to the preprocessed text, which the user never sees.
_MESSAGES = "-fno-show-column -fdiagnostics-color=never"
_CODE = (
    "-fvisibility=hidden -fdata-sections -fno-plt -fno-threadsafe-statics -fno-stack-protector "
    "-fno-sized-deallocation -fno-builtin-printf -fno-builtin-fmax -fno-builtin-fmaxf -fno-builtin-fmin "
    "-fno-builtin-fminf "
    "-fno-delete-null-pointer-checks -fstack-clash-protection -ffp-contract=off -Wno-narrowing "
    "-Wno-attributes -Wno-pragmas -Wno-psabi"
)

# The runtime has its own version of each of these.
_WRAPPED = "printf malloc free _Znwm _Znam _ZdlPv _ZdaPv __assert_fail memcpy memmove memset"
_WRAPPED += " fmax fmaxf fmin fminf"

# Otherwise a call with a constant size is inlined as plain moves, which the checker does not see.
_NOT_INLINED = "-fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset"

# Bytes that are not UTF-8, in a header or a path, pass through unchanged.
_encode = functools.partial(str.encode, errors="surrogateescape")
_decode = functools.partial(bytes.decode, errors="surrogateescape")


class Build(NamedTuple):
    """A compiled program.

    Attributes:
        image: What the CPU device's driver loads.
        log: The warnings.
        symbols: The symbol of each name expression.
        kernels: For each kernel's symbol, the mangled name of ``cudakit_probe<its type>``.
        includes: The absolute paths of the user's files that were included.
    """

    image: bytes
    log: str
    symbols: dict[str, str]
    kernels: dict[str, str]
    includes: tuple[str, ...]


def identity() -> str:
    """Changes whenever the same source would give another image. Runs no compiler."""
    command = _host_compiler.find()
    programs = [os.path.realpath(path) for path in map(shutil.which, command) if path]
    headers = [(folder, _stamp(folder)) for folder in _headers.nvidia_folders()]
    return f"{command} {programs} {[*map(_stamp, programs)]} {_our_files()} {headers} checks={_checks.selected():d}"


def build(
    source: str,
    name: str,
    *,
    name_expressions: Iterable[str] = (),
    macros: Iterable[str] = (),
    undefined_macros: Iterable[str] = (),
    include_paths: Iterable[str] = (),
    pre_includes: Iterable[str] = (),
    std: str = "c++17",
    debug: bool = False,
    warnings: bool = True,
) -> Build:
    """Compiles `source`, which messages call `name`. A macro is ``"A"`` or ``"A=1"``.

    Raises:
        BuildError: With the compiler's messages, or the command that installs a compiler.
    """
    expressions = list(name_expressions)
    text = f'#line 1 "{_escape(name)}"\n{source.removeprefix(chr(0xFEFF))}\n\n#line 1 "name expression"\n'
    text += "".join(f"auto* cudakit_name_{i} = {expression};\n" for i, expression in enumerate(expressions))
    options = [f"-iquote{os.path.dirname(name) or '.'}"]
    included = [f"-include{path}" for path in pre_includes]
    options += [f"-I{path or '.'}" for path in include_paths] + included
    preamble = _headers.preamble(source, macros, undefined_macros, has_includes=bool(included))

    with tempfile.TemporaryDirectory(prefix="cudakit-") as folder:
        job = _Job(Path(folder), name, source, std, warnings)
        code, says_volatile = job.preprocess(preamble, text, options)
        try:
            image = job.compile(code, debug, is_in_lockstep=says_volatile)
            if says_volatile and not image.reaches_volatile:
                image = job.compile(code, debug)
            # Two extern shared arrays are the same memory, but the optimizer would assume that they do not
            # alias.
            if image.has_overlapping_arrays and not image.reaches_volatile:
                image = job.compile(code, debug, is_optimized=False)
            _check_limits(image, expressions)
        except ValueError as error:
            raise BuildError(f"{job.log}{name}: error: {error}\n") from None
        symbols = dict(zip(expressions, image.names, strict=True))
        return Build(job.link(image.assembly, debug), job.log, symbols, image.probes, tuple(job.includes))


def _check_limits(image: _assembly.Image, expressions: list[str]) -> None:
    for expression, symbol in zip(expressions, image.names, strict=True):
        if not symbol:
            raise ValueError(
                f"the name expression '{expression}' is not a kernel or a variable of this program"
            )
    for kernel, size in image.shared_bytes.items():
        if size > _MAX_STATIC_SHARED_BYTES:
            raise ValueError(
                f"kernel '{_assembly.plain_name(kernel)}' uses {size} bytes of static shared memory, and the "
                f"limit is {_MAX_STATIC_SHARED_BYTES}: use dynamic shared memory"
            )


class _Job:
    """The runs of the host compiler for one build."""

    def __init__(self, folder: Path, name: str, source: str, std: str, warnings: bool) -> None:
        self.folder, self.name, self.source = folder, name, source
        self.compiler = _host_compiler.find()
        self.family, _ = _host_compiler.identify(self.compiler)
        # Our headers need C++17, which accepts nearly all older code.
        standard = "c++17" if std in ("c++03", "c++11", "c++14") else std
        self.language = [f"-std={standard}", *_LANGUAGE.split(), *_MESSAGES.split()]
        self.language += [] if warnings else ["-w"]
        self.checks = _checks.selected()
        self.messages: dict[str, None] = {}
        self.includes: list[str] = []
        self.system_files: set[str] = set()

    @property
    def log(self) -> str:
        return "".join(self.messages)

    def is_users(self, literal: str) -> bool:
        """Takes a path as the compiler writes it between quotes."""
        file = _unescape(literal)
        return file not in self.system_files and not file.startswith(
            (str(_headers.INCLUDE), str(self.folder))
        )

    def preprocess(self, preamble: str, text: str, options: list[str]) -> tuple[str, bool]:
        """Returns plain C++, and whether the user's part of it says `volatile`."""
        first = self.folder / "preamble.h"
        first.write_bytes(_encode(preamble))
        ours = [*_headers.search_options(self.folder), f"-include{first}", "-U_FORTIFY_SOURCE"]
        ours += ["-DCUDAKIT_CHECKED"] * bool(self.checks) + self.family.preprocess.split()
        output = _decode(self._run("source.cpp", text, ["-E", *self.language, *ours, *options]))
        for file, flags in dict(re.findall(r'(?m)^# \d+ "([^<].*)" 1\b(.*)', output)).items():
            if "3" in flags:
                self.system_files.add(_unescape(file))
            elif self.is_users(file):
                self.includes.append(os.path.abspath(_unescape(file)))
        # Clang would obey these, and its preprocessor leaves the macros in them unexpanded.
        output = _ptx.translate(re.sub(r"(?m)^#pragma (?:no)?unroll.*", "", output))
        parts, says_volatile = re.split(r'(?m)^(# \d+ "(.*)"[ \d]*)$', output), False
        for index in range(2, len(parts), 3):
            file, parts[index] = parts[index], ""
            if self.is_users(file):
                says_volatile |= bool(re.search(r"(?<!asm )\bvolatile\b", parts[index + 1]))
            elif "<<<" in parts[index + 1]:  # CUB's headers bring host functions that launch kernels
                parts[index + 1] = re.sub("<<<.*>>>", "", parts[index + 1])
        if any(re.search("/(cub|thrust)/", file) for file in self.system_files):
            # CUB says `using BlockScan = BlockScan<...>`, and Thrust's host code has a `try`.
            self.language += ["-fpermissive", "-fexceptions"]
        return _decode(_entries.add_entries(_encode("".join(parts)))), says_volatile

    def compile(
        self, code: str, debug: bool, *, is_in_lockstep: bool = False, is_optimized: bool = True
    ) -> _assembly.Image:
        options = ["-S", *self.language, *_CODE.split(), *self.family.compile.split()]
        options += ["-O1", "-g"] if debug else ["-O2", "-g1"]
        if self.checks or is_in_lockstep:
            options += ["-fsanitize=thread", *self.family.instrument.split()]
        if self.checks:
            options += [*self.family.check.split(), *_NOT_INLINED.split()]
        if _checks.Checks.ALIGNMENT in self.checks:
            options += ["-fsanitize=alignment"]
        if is_in_lockstep:
            options += ["-fno-omit-frame-pointer", "-fplt", *self.family.lockstep.split()]
        if is_in_lockstep or not is_optimized:
            options += ["-O0"]
        assembly = _decode(self._run("source.ii", code, options))
        if is_in_lockstep:
            assembly = _lockstep.place_waits(assembly, bool(self.checks))
        return _assembly.finish(assembly, self.is_users, self.checks.value, is_in_lockstep)

    def link(self, assembly: str, debug: bool) -> bytes:
        options = ["-shared", "-Wl,-z,defs,-z,noexecstack,-z,norelro,--as-needed"]
        options += [] if debug else ["-s"]
        options += [f"-Wl,--wrap={function}" for function in _WRAPPED.split()]
        return _seal(self._run("image.s", assembly, [*options, _checks.RUNTIME]))

    def _run(self, file: str, text: str, options: list[str]) -> bytes:
        path, output = self.folder / file, self.folder / "output"
        path.write_bytes(_encode(text))
        done = subprocess.run(
            [*self.compiler, str(path), *options, "-o", str(output)],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | {"LC_ALL": "C"},
        )
        self.messages |= dict.fromkeys(
            _messages.tidy(done.stderr.decode(errors="replace"), self.name, self.source)
        )
        if done.returncode:
            log = self.log or f"{shlex.join(self.compiler)} ended with status {done.returncode}"
            raise BuildError(_host_compiler.advice_if_old(self.compiler) + log)
        return output.read_bytes()


def _seal(library: bytes) -> bytes:
    """Adds a checksum, by setting the unused ELF entry point so that the image's 64-bit words sum to zero."""
    table, count = struct.unpack_from("<40xQ12xH", library)  # the section table ends an image
    words = memoryview(bytearray(library[: table + 64 * count])).cast("Q")
    words[3] = (words[3] - sum(words)) % 2**64
    return words.tobytes()


@functools.cache
def _our_files() -> str:
    return " ".join(
        _stamp(path) for path in sorted([*_headers.INCLUDE.rglob("*.h"), *_PACKAGE.rglob("*.py")])
    )


def _stamp(path: str | Path) -> str:
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}"


def _escape(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", text)


@functools.lru_cache(maxsize=1024)
def _unescape(literal: str) -> str:
    return os.fsdecode(_encode(literal).decode("unicode_escape").encode("latin-1"))
