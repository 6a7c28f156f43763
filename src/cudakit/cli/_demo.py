"""Compile a kernel, draw a picture with it, and check it against NumPy."""

from __future__ import annotations

import argparse
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import cudakit

if TYPE_CHECKING:
    from numpy.typing import NDArray

WIDTH, HEIGHT, MOST_STEPS = 960, 640, 160
LEFT, TOP, PIXEL = -1.6, -1.6 * HEIGHT / WIDTH, 3.2 / WIDTH
SEED = complex(-0.79, 0.15)

SOURCE = """
// Counts the steps that z = z * z + seed takes to leave the circle of radius 2: a Julia set.
__global__ void julia(int* steps, int width, int height, double2 corner, double pixel, double2 seed, int most) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    double x = corner.x + column * pixel, y = corner.y + row * pixel;
    int step = 0;
    for (; step < most && x * x + y * y <= 4; ++step) {
        double next = x * x - y * y + seed.x;
        y = 2 * x * y + seed.y;
        x = next;
    }
    steps[row * width + column] = step;
}
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("demo.png"), help="the PNG file to write")


def run(arguments: argparse.Namespace) -> int:
    import numpy

    device, output = cudakit.core.Device(), arguments.output
    # Without fused multiply-adds the kernel rounds as NumPy does, so that every pixel can be compared.
    julia = cudakit.kernel(SOURCE, fma=False)
    steps = cudakit.empty((HEIGHT, WIDTH), numpy.int32)
    draw = julia[(WIDTH // 16, HEIGHT // 16), (16, 16)]
    values = (steps, WIDTH, HEIGHT, complex(LEFT, TOP), PIXEL, SEED, MOST_STEPS)

    moments = [perf_counter()]
    for _ in range(2):
        draw(*values)
        device.sync()
        moments.append(perf_counter())
    expected = _with_numpy()
    moments.append(perf_counter())

    drawn = steps.to_numpy()
    wrong = numpy.count_nonzero(drawn != expected)
    _save(drawn, output)
    first, again, in_numpy = numpy.diff(moments) * 1000
    print(f"Device:             {device.name}")
    print(f"Compile and launch: {first:.1f} ms")
    print(f"Launch again:       {again:.2f} ms")
    print(f"The same in NumPy:  {in_numpy:.1f} ms")
    print(f"Check:              {wrong or 'none'} of {drawn.size:,} pixels differ from NumPy's")
    print(f"Picture:            {output}")
    return int(wrong > 0)


def _with_numpy() -> NDArray[Any]:
    import numpy

    rows, columns = numpy.divmod(pixels := numpy.arange(WIDTH * HEIGHT), WIDTH)
    x, y, steps = LEFT + columns * PIXEL, TOP + rows * PIXEL, numpy.zeros_like(pixels)
    for _ in range(MOST_STEPS):
        inside = x * x + y * y <= 4
        pixels, x, y = pixels[inside], x[inside], y[inside]
        steps[pixels] += 1
        x, y = x * x - y * y + SEED.real, 2 * x * y + SEED.imag
    return steps.reshape(HEIGHT, WIDTH)


def _save(steps: NDArray[Any], output: Path) -> None:
    import numpy
    from PIL import Image

    colours = numpy.array([(6, 8, 32), (28, 72, 150), (70, 200, 200), (255, 215, 110), (255, 255, 245)])
    shade = (steps / MOST_STEPS) ** 0.7 * (len(colours) - 1)
    channels = [numpy.interp(shade, range(len(colours)), channel) for channel in colours.T]
    Image.fromarray(numpy.dstack(channels).astype(numpy.uint8)).save(output, "PNG")
