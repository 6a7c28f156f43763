"""Runs many expressions in one kernel."""

import numpy as np

from cudakit import empty, kernel, to_device


def evaluate(expressions, result, dtype, parameters, *arrays, header="", block=None):
    """Gives each expression's values, where thread `i` has element `i` of each array as a variable."""
    variables = [parameter.rsplit(" ", 1) for parameter in parameters.split(", ")]
    pointers = "".join(f"{kind}* {name}_, " for kind, name in variables)
    count = len(arrays[0])
    source = "\n".join(
        [
            header,
            f"__global__ void evaluate({pointers}{result}* out) {{",
            "int i = blockIdx.x * blockDim.x + threadIdx.x;",
            *(f"{kind} {name} = {name}_[i];" for kind, name in variables),
            *(f"out[{row * count} + i] = {expression};" for row, expression in enumerate(expressions)),
            "}",
        ]
    )
    out = empty((len(expressions), count), dtype)
    kernel(source)[count // (block or count), block or count](*map(to_device, arrays), out)
    return dict(zip(expressions, out.to_numpy(), strict=True))


def assert_all_equal(results, expected):
    wrong = {
        name: (results[name], values)
        for name, values in expected.items()
        if not np.array_equal(results[name], np.broadcast_to(values, results[name].shape), equal_nan=True)
    }
    assert not wrong, list(wrong)
