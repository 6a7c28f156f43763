"""Where cudakit deliberately behaves otherwise than the reference. Every differential test reads this.

A test gives each case a label that starts with the module, such as "bindings.driver.cuDeviceGetLuid", and
fails for a differing case that no row matches. A row belongs here only if the reference is wrong or crashes.
docs/compatibility.md has a table row for each, with the same `subject` and `reason`.
"""

import re
from typing import NamedTuple


class Difference(NamedTuple):
    labels: str  # a regular expression for the whole label
    subject: str
    reason: str


BINDINGS = [
    Difference(
        r"bindings\.driver\.cuDeviceGetLuid",
        "`cuDeviceGetLuid`",
        "cuts the 8 bytes at a NUL",
    ),
]

CORE = []

COMPILER = []

PATHFINDER = []

DIFFERENCES = [*BINDINGS, *CORE, *COMPILER, *PATHFINDER]


def is_declared(label):
    return any(re.fullmatch(difference.labels, label, re.DOTALL) for difference in DIFFERENCES)
