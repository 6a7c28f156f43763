"""Gives edge values to each argument of each function of a mock library, through both implementations.

Run as a program, with a library's name and the folder of the mocks; it prints a JSON report.
"""

import json
import random
import sys
import warnings
from collections import Counter
from pathlib import Path

from bindings.edge_values import disagreement, full_kind, is_known_to_reference, values_for
from bindings.mock_comparison import call, is_comparable, start
from bindings.tables import arguments_of, functions_of, ours, parameters_of, theirs
from differences import is_declared

IN_FULL, TRIES = 3, 2  # the first few arguments of each kind get all values, and the others a sample


def free_arguments(library, function):
    """Those whose value decides no other's size or type."""
    parameters = parameters_of(library, function)
    deciding = {
        parameters[p.options[key]].name
        for p in parameters
        for key in ("count", "by", "bytes", "per")
        if key in p.options
    }
    arguments = arguments_of(library, function).items()
    free = [p for name, p in arguments if p and "types" not in p.options and name not in deciding]
    return [p for p in free if is_known_to_reference(library, p.type)]


def compare(mock, function, parameter, case, make):
    def change(module):
        return {parameter.name: make(module)}

    mine, received = call(mock, ours(mock.library), function, change)
    if is_declared(f"{case}: it crashes"):
        return
    reference, expected = call(mock, theirs(mock.library), function, change)
    if how := disagreement(mine, reference):
        yield (
            f"{case}: {how}",
            " ".join(repr(each) for each in (mine, reference) if isinstance(each, Exception)),
        )
    elif received != expected and not isinstance(mine, Exception):
        yield f"{case}: C receives another", f"{received}, not {expected}"


def main(library, folder):
    warnings.simplefilter("ignore")
    mock, chance, met = start(library, Path(folder)), random.Random(0), Counter()
    report = {"compared": 0, "differences": []}
    for function in functions_of(library):
        if not is_comparable(library, function):
            continue
        for parameter in free_arguments(library, function):
            kind = full_kind(mock.engine.tables, parameter.type)
            kind = f"{parameter.role} {'counted ' * ('count' in parameter.options)}{kind}"
            values = list(values_for(mock.engine, parameter.type, chance.randrange(1, 100)).items())
            met[kind] += 1
            for label, make in values if met[kind] <= IN_FULL else chance.sample(values, TRIES):
                case = f"bindings.{library}.{function}.{parameter.name} ({kind}) = {label}"
                found = compare(mock, function, parameter, case, make)
                report["differences"] += [f"{case}: {text}" for case, text in found if not is_declared(case)]
                report["compared"] += 1
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
