"""The lanes of a warp that share `volatile` memory meet again after each branch, loop and call."""

import numpy as np
import pytest

from cudakit import kernel, zeros

pytestmark = pytest.mark.cpu
LANES = np.arange(32)

# Each is a way to write the steps 1 to 4. Step `d` is for the lanes with `t % (d + 1) == 0`.
STEP = "if (t % (d + 1) == 0) s[t] += s[(t + d) % 32];"
FORMS = {
    "one_line": " ".join(f"{{ int d = {d}; {STEP} }}" for d in range(1, 5)),
    "for_loop": f"for (int d = 1; d < 5; ++d) {STEP}",
    "do_loop": f"int d = 1; do {{ {STEP} }} while (++d < 5);",
    "skipping": "int d = 0; while (++d < 5) { if (t % (d + 1)) continue; add(s, t, d); }",
    "calls": "\n".join(f"if (t % {d + 1} == 0) add(s, t, {d});" for d in range(1, 5)),
    "choice": "for (int d = 1; d < 5; ++d) s[t] += t % (d + 1) ? 0 : s[(t + d) % 32];",
}


def test_a_warp_takes_its_steps_in_order_however_they_are_written(device, each_compiler):
    source = "__device__ void add(volatile int* s, int t, int d) { s[t] += s[(t + d) % 32]; }\n"
    source += "__global__ void steps(int* x) { __shared__ volatile int s[32]; int t = threadIdx.x;\n"
    for row, form in enumerate(FORMS.values()):
        source += f"s[t] = t * t; {{ {form} }} x[{row} * 32 + t] = s[31 - t];\n"
    x = zeros((len(FORMS), 32), np.int32)
    kernel(source + "}")[1, 32](x)
    expected = LANES**2
    for d in range(1, 5):
        expected = expected + np.where(LANES % (d + 1), 0, np.roll(expected, -d))
    assert dict(zip(FORMS, x.to_numpy().tolist(), strict=True)) == dict.fromkeys(
        FORMS, expected[::-1].tolist()
    )
