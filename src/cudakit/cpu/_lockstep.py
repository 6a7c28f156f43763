"""Keeps the lanes of a warp in lockstep, in a program that uses `volatile`.

A lane waits before each volatile access, and the runtime resumes the lanes that are furthest behind. Such a
program is not optimized, so its code is in source order. The lane that is behind is then the one with the
lower return addresses, compared from the outermost call inwards.

Only loops break that order. So before each iteration, a lane also waits at an address just past the end of
the loop.
"""

from __future__ import annotations

import re

_CALL = re.compile(r"(?m)^\s*(callq?|bl)\s+([\w.$]+)")
_JUMP = re.compile(r"\s+[a-z][\w.]*\s.*?(\.L\w+)\s*(?:(?:#|//).*)?$")
_DEFINITION = re.compile(r"\.type\s+([\w.$]+),")
_WAITS = re.compile(r"__tsan_\w*volatile\w+|cudakit_lanes_in_step")
_PLAIN_ACCESS = re.compile(r"__tsan_(unaligned_)?(read|write)\w+")
_BLOCK_START = "__sanitizer_cov_trace_pc"


def place_waits(assembly: str, is_checked: bool) -> str:
    """Turns the compiler's call at the start of each basic block into a wait, or removes it.

    One call is kept for each loop that contains a wait, and is moved past the end of that loop.

    In an unchecked program, the hooks before non-volatile accesses are removed as well.
    """
    assembly = assembly.replace("cudakit_active_lanes", "cudakit_lanes_in_step")
    lines = assembly.split("\n")
    ends = _loop_ends(lines, _functions_that_wait(assembly))
    for index, call in enumerate([_CALL.match(line) for line in lines]):
        if call and index in ends:
            jump, label = "b" if call[1] == "bl" else "jmp", f".Lcudakit_turn{index}"
            wait = [
                f"{jump} {label}_past",
                f"{label}_wait:",
                lines[index],
                f"{jump} {label}",
                f"{label}_past:",
            ]
            lines[ends[index]] += "".join(f"\n{line}" for line in wait)
            lines[index] = f"{jump} {label}_wait\n{label}:"
        elif call and (call[2] == _BLOCK_START or (not is_checked and _PLAIN_ACCESS.fullmatch(call[2]))):
            lines[index] = ""
    return "\n".join(lines)


def _loop_ends(lines: list[str], waiting: set[str]) -> dict[int, int]:
    """For each loop that calls a waiting function, maps the line of its first call to its last back jump."""
    ends: dict[int, int] = {}
    starts: dict[str, int] = {}  # the first call after each label
    labels: list[str] = []  # the labels that no such call has followed yet
    last_wait = -1
    for index, line in enumerate(lines):
        if line.startswith(".L"):
            labels.append(line.partition(":")[0])
        elif (call := _CALL.match(line)) and call[2] == _BLOCK_START:
            starts |= dict.fromkeys(labels, index)
            labels.clear()
        elif call and call[2] in waiting:
            last_wait = index
        elif (jump := _JUMP.match(line)) and starts.get(jump[1], index) < last_wait:
            ends[starts[jump[1]]] = index
    return ends


def _functions_that_wait(assembly: str) -> set[str]:
    parts = _DEFINITION.split(assembly)
    callees = {
        name: {callee for _, callee in _CALL.findall(code)}
        for name, code in zip(parts[1::2], parts[2::2], strict=True)
    }
    waiting = set(_WAITS.findall(assembly))
    while more := {name for name, called in callees.items() if name not in waiting and called & waiting}:
        waiting |= more
    return waiting
