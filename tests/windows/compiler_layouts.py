"""Writes as JSON how compilers for Windows lay out each struct of the bindings. It runs in the generator's Python."""

import json
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from codegen.cuda12 import gather_headers
from codegen.headers import STAND_INS
from codegen.layout_check import spelled_structs
from codegen.library import ONLY_ON_LINUX, Library
from codegen.rules import FOLDER

COMPILERS = {
    "mingw-w64": ["x86_64-w64-mingw32-gcc-posix"],
    "clang as MSVC": ["clang", "--target=x86_64-pc-windows-msvc", "-ffreestanding", f"-I{STAND_INS}/windows"],
}


def layouts(types, compiler):
    """For each struct, its size and alignment under "", and each member's offset and size."""
    questions = []
    for name, spelling, members in spelled_structs(types):
        questions.append((name, "", f"sizeof({spelling})", f"_Alignof({spelling})"))
        for label, member in members.items():
            offset, size = f"__builtin_offsetof({spelling}, {member})", f"sizeof((({spelling}*)0)->{member})"
            questions.append((name, label, offset, size))
    # With 1 added, the assembly has no zeros to abbreviate.
    numbers = "".join(f"1 + {first}, 1 + {second},\n" for _, _, first, second in questions)
    source = "".join(f"#include <{name}>\n" for name in types.headers.names)
    command = [*compiler, "-w", f"-I{STAND_INS}", f"-I{types.headers.folder}", "-S", "-o-", "-xc", "-"]
    assembly = subprocess.check_output(
        command, input=f"{source}long long answers[] = {{1, {numbers}}};", text=True
    )
    answers = [int(number) - 1 for number in re.findall(r"\.quad\s+(\d+)", assembly)[1:]]
    found = {}
    for (name, label, _, _), first, second in zip(questions, answers[::2], answers[1::2], strict=True):
        found.setdefault(name, {})[label] = first, second
    return found


def main():
    installed = Path(sysconfig.get_path("purelib"))
    current, libraries = installed / "nvidia/cu13/include", {}
    with tempfile.TemporaryDirectory() as scratch:
        older = gather_headers(installed, current, Path(scratch))
        for name in sorted({path.stem for path in FOLDER.glob("*.toml")} - set(ONLY_ON_LINUX)):
            driver = libraries.get(name.replace("runtime", "driver"))
            libraries[name] = Library(
                name, older if name.endswith("12") else current, driver, for_windows=True
            )
        found = {
            title: {name: layouts(library.types, compiler) for name, library in libraries.items()}
            for title, compiler in COMPILERS.items()
        }
    Path(sys.argv[1]).write_text(json.dumps(found))


main()
