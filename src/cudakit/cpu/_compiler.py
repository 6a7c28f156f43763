"""Builds CUDA C++ source for the CPU device, with the host's C++ compiler.

The steps are: preprocess, rewrite the CUDA syntax (`_rewrite`), compile to assembly, add the
tables (`_assembly`), and link to the block runtime.
"""

from __future__ import annotations

import contextlib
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

from cudakit.cpu import _assembly, _headers, _lockstep, _rewrite

_PACKAGE = Path(__file__).parent
_MAX_STATIC_SHARED_BYTES = 48 * 1024

# Kernels pun types and let integers wrap, and a GPU's compiler lets them.
_LANGUAGE = "-fPIC -fno-exceptions -fno-rtti -fno-strict-aliasing -fwrapv -fno-math-errno"
# A column would count the preprocessed and rewritten text, which the user never sees.
_MESSAGES = "-fno-show-column -fdiagnostics-color=never"
_CODE = (
    "-fvisibility=hidden -fdata-sections -fno-plt -fno-threadsafe-statics -fno-stack-protector "
    "-fno-sized-deallocation -fno-builtin-printf "
    "-fno-delete-null-pointer-checks -ffp-contract=off -Wno-narrowing -Wno-attributes "
    "-Wno-pragmas -Wno-psabi"
)

# The runtime has its own version of each of these.
_WRAPPED = "printf malloc free _Znwm _Znam _ZdlPv _ZdaPv __assert_fail memcpy memmove memset"

# A call with a constant size would become moves that the checker does not see.
_NOT_INLINED = "-fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset"

# Bytes that are not UTF-8, in a header or a path, pass through unchanged.
_encode = functools.partial(str.encode, errors="surrogateescape")
_decode = functools.partial(bytes.decode, errors="surrogateescape")


class _Family(NamedTuple):
    preprocess: str
    compile: str
    instrument: str
    check: str  # no read may move ahead of its condition, where it would look like a race, or off its line
    lockstep: str  # a call starts each basic block, and unused functions are still dropped


_GCC = _Family(
    "-ftrack-macro-expansion=0",
    "-fno-ipa-icf -fno-gnu-unique -fno-section-anchors -fno-reorder-blocks-and-partition "
    "-fno-aggressive-loop-optimizations -fno-diagnostics-show-caret -fmax-errors=20",
    "--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0 -Wno-tsan "
    "-gstatement-frontiers -fno-tree-tail-merge -fno-crossjumping -fno-optimize-sibling-calls",
    "-fno-tree-loop-im -fno-hoist-adjacent-loads -fno-tree-pre -fno-code-hoisting -fno-tree-vectorize "
    "-fno-schedule-insns -fno-schedule-insns2 -fno-reorder-blocks",
    "-fsanitize-coverage=trace-pc -ftoplevel-reorder",
)
_CLANG = _Family(
    "",
    "-fno-caret-diagnostics -fno-addrsig -fdebug-default-version=4 -fdebug-compilation-dir=. "
    "-Wno-c++11-narrowing -Wno-unknown-warning-option",
    "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-func-entry-exit=0 "
    "-mllvm -tsan-instrument-atomics=0 -mllvm -tsan-instrument-read-before-write "
    "-fno-optimize-sibling-calls",
    "-O0",
    "-fsanitize-coverage=bb,trace-pc,no-prune",
)


class BuildError(Exception):
    """The source did not compile, or there is no host compiler. `log` says why."""

    @property
    def log(self) -> str:
        return str(self)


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
    command = _find_compiler()
    programs = [os.path.realpath(path) for path in map(shutil.which, command) if path]
    return f"{command} {programs} {[*map(_stamp, programs)]} {_our_files()} checked={_is_checked()}"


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
    options += [f"-I{path}" for path in include_paths] + [f"-include{path}" for path in pre_includes]
    preamble = _headers.preamble(source, macros, undefined_macros)

    with tempfile.TemporaryDirectory(prefix="cudakit-") as folder:
        job = _Job(Path(folder), name, source, std, warnings)
        rewritten = _rewrite.rewrite(job.preprocess(preamble, text, options), job.is_users)
        try:
            image = _assembly.finish(job.compile(rewritten, debug), job.is_users, _is_checked())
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
        self.compiler = _find_compiler()
        self.family = _family(self.compiler)
        # Our headers need C++17, which accepts nearly all older code.
        standard = "c++17" if std in ("c++03", "c++11", "c++14") else std
        self.language = [f"-std={standard}", *_LANGUAGE.split(), *_MESSAGES.split()]
        self.language += [] if warnings else ["-w"]
        self.log = ""
        self.includes: list[str] = []
        self.system_files: set[str] = set()

    def is_users(self, file: str) -> bool:
        return file not in self.system_files and not file.startswith(
            (str(_headers.INCLUDE), str(self.folder))
        )

    def preprocess(self, preamble: str, text: str, options: list[str]) -> str:
        _headers.write_stand_ins(self.folder)
        first = self.folder / "preamble.h"
        first.write_bytes(_encode(preamble))
        ours = [f"-I{_headers.INCLUDE}", f"-I{self.folder}", f"-include{first}", "-U_FORTIFY_SOURCE"]
        ours += ["-DCUDAKIT_CHECKED"] * _is_checked() + self.family.preprocess.split()
        output = _decode(self._run("source.cpp", text, ["-E", *self.language, *ours, *options]))
        for file, flags in dict(re.findall(r'(?m)^# \d+ "([^<].*)" 1\b(.*)', output)).items():
            if "3" in flags and not file.endswith((".cu", ".cuh")):
                self.system_files.add(file)
            elif self.is_users(file):
                if library := _headers.lacking_library(file):
                    raise BuildError(f"{self.name}: error: the CPU device lacks {library} ({file})\n")
                self.includes.append(os.path.abspath(_unescape(file)))
        return output

    def compile(self, rewritten: _rewrite.Rewritten, debug: bool) -> str:
        options = ["-S", *self.language, *_CODE.split(), *self.family.compile.split()]
        options += ["-O1", "-g"] if debug else ["-O2", "-g1"]
        if _is_checked() or rewritten.has_volatile:
            options += ["-fsanitize=thread", *self.family.instrument.split()]
        if _is_checked():
            options += ["-fsanitize=alignment", *self.family.check.split(), *_NOT_INLINED.split()]
        if rewritten.has_volatile:
            options += ["-O0", "-fno-omit-frame-pointer", "-fplt", *self.family.lockstep.split()]
        assembly = _decode(self._run("source.ii", rewritten.text, options))
        return _lockstep.place_waits(assembly, _is_checked()) if rewritten.has_volatile else assembly

    def link(self, assembly: str, debug: bool) -> bytes:
        options = ["-shared", "-nostartfiles", "-Wl,-z,defs,-z,noexecstack,-z,norelro,--as-needed"]
        options += [] if debug else ["-s"]
        options += [f"-Wl,--wrap={function}" for function in _WRAPPED.split()]
        return _seal(self._run("image.s", assembly, [*options, str(_PACKAGE / "libcudakit_runtime.so")]))

    def _run(self, file: str, text: str, options: list[str]) -> bytes:
        path, output = self.folder / file, self.folder / "output"
        path.write_bytes(_encode(text))
        done = subprocess.run(
            [*self.compiler, str(path), *options, "-o", str(output)],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | {"LC_ALL": "C"},
        )
        self.log += self._tidy(done.stderr.decode(errors="replace"))
        if done.returncode:
            raise BuildError(self.log or f"{shlex.join(self.compiler)} ended with status {done.returncode}")
        return output.read_bytes()

    def _tidy(self, log: str) -> str:
        """Hides our rewriting, shows the user's lines, and names what the device lacks."""
        source = self.source.split("\n")
        messages = []
        for line in dict.fromkeys(re.sub(r"::cudakit_body::cudakit_run(\(.*?\))?", "", log).splitlines()):
            if re.search(r": (In (static member )?function|At global scope)|compilation terminated", line):
                continue
            if match := re.match(r"(.*?:(\d+): )(?:fatal )?(error|warning): (.*)", line):
                place, number, severity, message = match.groups()
                missing = re.match(r"'?(.+?)(: No such file|' file not found)", message)
                lacking = _headers.lacking_header(missing[1]) if missing else None
                if re.search("declared|not name a type|unknown type|member|before", message):
                    lacking = _headers.lacking_name(message.partition("did you mean")[0])
                if "cudakit_inline_ptx" in message:
                    lacking = "inline PTX"
                line = f"{place}{severity}: " + (f"the CPU device lacks {lacking}" if lacking else message)
                if place.startswith(f"{self.name}:") and 0 < int(number) <= len(source):
                    line += f"\n  {source[int(number) - 1].strip()}"
            messages.append(line + "\n")
        return "".join(dict.fromkeys(messages))


def _seal(library: bytes) -> bytes:
    """Sets the entry point, which a library does not use, so that the image's words add up to zero."""
    table, count = struct.unpack_from("<40xQ12xH", library)  # the section table ends an image
    words = memoryview(bytearray(library[: table + 64 * count])).cast("Q")
    words[3] = (words[3] - sum(words)) % 2**64
    return words.tobytes()


def _is_checked() -> bool:
    return os.environ.get("CUDAKIT_CHECK", "").strip().lower() not in ("", "0", "false", "no", "off")


def _find_compiler() -> tuple[str, ...]:
    """The command that runs the host compiler: a program's path, or words as a shell would split them."""
    chosen = os.environ.get("CUDAKIT_CXX", "").strip()
    for name in [chosen] if chosen else ["g++", "clang++", "c++"]:
        if path := shutil.which(name):
            return (path,)
    with contextlib.suppress(ValueError):  # it has no words, or an open quote
        program, *arguments = shlex.split(chosen)
        if path := shutil.which(program):
            return (path, *arguments)
    problem = (
        f"CUDAKIT_CXX names '{chosen}', which is no program"
        if chosen
        else "there is no g++ or clang++ on PATH"
    )
    raise BuildError(
        f"The CPU device needs a C++ compiler, and {problem}. Install one with `sudo apt install g++` "
        "(Debian, Ubuntu), `sudo dnf install gcc-c++` (Fedora, RHEL) or `conda install -c conda-forge gxx`."
    )


@functools.cache
def _family(compiler: tuple[str, ...]) -> _Family:
    version = subprocess.run([*compiler, "--version"], capture_output=True).stdout
    return _CLANG if b"clang" in version else _GCC


@functools.cache
def _our_files() -> str:
    return " ".join(
        _stamp(path) for path in sorted([*_headers.INCLUDE.rglob("*.h"), *_PACKAGE.glob("_*.py")])
    )


def _stamp(path: str | Path) -> str:
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}"


def _escape(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", text)


def _unescape(literal: str) -> str:
    return os.fsdecode(os.fsencode(literal).decode("unicode_escape").encode("latin-1"))
