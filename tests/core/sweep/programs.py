"""Makes the sweep's programs from the right calls and the subjects."""

import ast
import re

from core.sweep.calls import CALLS, OWN_CALLS
from core.sweep.subjects import CLOSABLE, SUBJECTS

ARGUMENT = re.compile(r"\{(@?)([^{}]+)\}")
WRONG_VALUES = ["None", "2.5", "'text'", "b'x'", "[]", "object()", "event", "buffer"]
STRANGE_VALUES = ["float('nan')", "array", "device", "(None, None)", "np.float32(4096)"]
WRONG_INTS = ["0", "-1", "True", "1 << 70"]
PROTOCOLS = [
    "X == X, X != X, X == 3",
    "hash(X) == hash(X)",
    "X == again('X')",
    "X != again('X') or hash(X) == hash(again('X'))",
    "weakref.ref(X)() is X",
    "bool(X)",
    "type(repr(X))",
    "pickle.loads(pickle.dumps(X))",
    "copy.copy(X)",
    "type(X)()",
    "type(X).__enter__.__name__",
    "[field.name for field in dataclasses.fields(X)]",
]
CLOSED_PROTOCOLS = [
    "made = hash(X); hash(closed(X)) == made",
    "closed(X) == X",
    "closed(X) == closed(again('X'))",
    "bool(closed(X))",
    "type(repr(closed(X)))",
    "pickle.loads(pickle.dumps(closed(X)))",
]


def _other_forms(right):
    """What a program may pass in place of a literal, and mean the same."""
    try:
        value = ast.literal_eval(right)
    except ValueError:
        return [f"tuple({right})"] if right.startswith("[") else []
    if isinstance(value, bool):
        return [f"np.bool_({right})"]
    if isinstance(value, int):
        return [f"np.int64({right})", f"float({right})"]
    if isinstance(value, str):
        return [f"{right}.swapcase()"]
    return [f"list({right})"] if isinstance(value, tuple) else []


def _filled(call):
    return ARGUMENT.sub(r"\2", call)


def variants_of(call, wrong_values=WRONG_VALUES):
    """The right call; then each argument in turn wrong; then the call on a closed object."""
    yield _filled(call)
    for found in ARGUMENT.finditer(call):
        is_address, right = found.groups()
        values = [*wrong_values, *([] if is_address else WRONG_INTS), *_other_forms(right)]
        for value in values + ([f"closed({right})"] if right in CLOSABLE else []):
            value = f"({value})" if " " in value else value
            yield _filled(call[: found.start()] + value + call[found.end() :])
    receiver = re.match(r"\w*", call)[0]
    if receiver in CLOSABLE:
        yield f"closed({receiver}){_filled(call).removeprefix(receiver)}"


def programs(properties):
    """Every program, with the right call that it is a variant of. `properties` has those of each subject."""
    found = [*SUBJECTS.values(), *map(_filled, CALLS)]
    for subject, names in properties.items():
        is_closable = subject in CLOSABLE
        found += [each.replace("X", subject) for each in PROTOCOLS + CLOSED_PROTOCOLS * is_closable]
        found += [f"{subject}.{name}" for name in names]
        found += [f"closed({subject}).{name}" for name in names if is_closable]
        if subject.endswith("options"):
            found += [f"{subject}.{name} = {subject}.{name}" for name in names[:1]]
    variants = {variant: _filled(call) for call in CALLS for variant in variants_of(call)}
    return variants | {program: program for program in found}


def own_programs():
    """Programs that are not run on the reference."""
    own = {variant for call in OWN_CALLS for variant in variants_of(call, WRONG_VALUES + STRANGE_VALUES)}
    strange = {
        each for call in CALLS for each in set(variants_of(call, STRANGE_VALUES)) - set(variants_of(call))
    }
    return sorted(own | strange)
