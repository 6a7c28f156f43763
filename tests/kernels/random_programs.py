"""Draws programs of allocations, launches, copies, captures, closes and drops, and compares each with NumPy.

`test_program_order.py` runs it with two CPU devices and checks on, so that a use after a free is reported too. The
programs wait for nothing that cudakit promises to order or to hold.
"""

import contextlib
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import foreign_arrays as foreign
import numpy as np
from foreign_arrays import LENGTH

import cudakit
from cudakit.bindings import driver
from cudakit.core import PER_THREAD_DEFAULT_STREAM, Buffer, Device, LaunchConfig, launch
from cudakit.core.utils import StridedMemoryView

SOURCE = """
__global__ void put(unsigned* y, unsigned value, unsigned pause) {
    __nanosleep(pause);
    for (int i = 0; i < 4; i++) y[i] = value + i;
}
__global__ void mix(const unsigned* x, unsigned* y, unsigned pause) {
    __nanosleep(pause);
    for (int i = 0; i < 4; i++) y[i] = 3 * y[i] + x[i];
}"""
put, mix = (cudakit.kernel(SOURCE, name) for name in ("put", "mix"))
ONE, STEPS = LaunchConfig(grid=1, block=1), 30
LIBRARIES = {
    foreign.WithExchange: foreign.EXCHANGING,
    foreign.Tensor: foreign.TORCH,
    foreign.CuPyArray: foreign.CUPY,
}
KINDS = [cudakit.Array, Buffer, foreign.WithInterface, foreign.WithDLPack, *LIBRARIES]


@dataclass(eq=False)
class Cell:
    """An array, the stream that it belongs to, and what NumPy says that it holds."""

    array: object
    address: int
    stream: object
    expected: np.ndarray

    @property
    def is_per_thread(self):
        return self.stream == PER_THREAD_DEFAULT_STREAM


class Side:
    """One device's part of a program. Each of its libraries has one current stream, as a real one mostly has."""

    def __init__(self, device, chance):
        self.device, self.chance, self.cells = device, chance, []
        self.streams = [device.create_stream() for _ in range(4)]
        self.current = {kind: chance.choice(self.streams) for kind in LIBRARIES}

    def pause(self):
        return self.chance.choice([0, 0, 1_000_000])

    def new_cell(self, kind):
        stream, value = (
            self.current.get(kind) or self.chance.choice(self.streams),
            self.chance.randrange(2**20),
        )
        with self.device:
            if kind in (cudakit.Array, Buffer):
                stream = self.chance.choice([stream, self.device.default_stream])
                array = cudakit.empty(LENGTH, np.uint32, stream=stream)
                address, array = array.buffer.handle, array.buffer if kind is Buffer else array
                put[1, 1, stream](array, value, self.pause())
            else:
                array = kind(stream)
                put[1, 1, stream](address := array.storage.address, value, self.pause())
        return Cell(array, address, stream, np.arange(LENGTH, dtype=np.uint32) + value)

    def pair(self, targets=KINDS):
        """Something to read, and something else to write."""
        kinds = tuple(kind for kind in targets if kind is not foreign.WithDLPack)
        while (
            not (writable := [cell for cell in self.cells if isinstance(cell.array, kinds)])
            or len(self.cells) < 2
        ):
            self.allocate()
        y = self.chance.choice(writable)
        return self.chance.choice([cell for cell in self.cells if cell is not y]), y

    def given(self, cell):
        is_viewed = self.chance.random() < 0.2 and not isinstance(cell.array, Buffer | foreign.CuPyArray)
        return StridedMemoryView.from_any_interface(cell.array, -1) if is_viewed else cell.array

    def order(self, first, then):
        with self.device:
            if PER_THREAD_DEFAULT_STREAM in (first, then):  # It may be another thread's.
                self.device.sync()
            then.wait(first)

    def hand_back(self, x, y, stream):
        """What the caller of a named stream owes: to order later uses, but not a drop."""
        self.order(stream, y.stream)
        if self.chance.random() < 0.5:
            self.forget(x)
        else:
            self.order(stream, x.stream)

    def forget(self, cell):
        self.cells.remove(cell)
        if hasattr(cell.array, "close") and self.chance.random() < 0.5:
            cell.array.close()
        elif hasattr(cell.array, "set_"):
            cell.array.set_(foreign.Tensor(cell.stream))
        cell.array = None

    def allocate(self):
        self.cells.append(self.new_cell(self.chance.choice(KINDS)))

    def drop(self):
        if self.cells:
            self.forget(self.chance.choice(self.cells))

    def launch_anywhere(self):
        x, y = self.pair()
        mix[1, 1](self.given(x), self.given(y), self.pause())
        y.expected = 3 * y.expected + x.expected

    def launch_on_a_stream(self):
        (x, y), stream = self.pair(), self.chance.choice(self.streams)
        if self.chance.random() < 0.5 or isinstance(x.array, Buffer) or isinstance(y.array, Buffer):
            mix[1, 1, stream](self.given(x), self.given(y), self.pause())
        else:
            launch(stream, ONE, mix.kernel, self.given(x), self.given(y), self.pause())
        y.expected = 3 * y.expected + x.expected
        self.hand_back(x, y, stream)

    def copy(self):
        (x, y), stream = self.pair([Buffer]), self.chance.choice(self.streams)
        for cell in (x, y):
            if isinstance(cell.array, Buffer):  # As in the reference, a copy leaves this to its caller.
                self.order(cell.stream, stream)
        put[1, 1, stream](self.new_cell(Buffer).array, 0, self.pause())
        y.array.copy_from(self.given(x), stream=stream)
        y.expected = x.expected
        self.hand_back(x, y, stream)

    def capture(self):
        (x, y), stream = self.pair(), self.chance.choice(self.streams)
        with self.device.create_stream() as own, own.capture() as graph:
            mix[1, 1](self.given(x), self.given(y), self.pause())
        for cell in (x, y):
            self.order(cell.stream, stream)
        self.forget(x)
        for _ in range(2):
            graph.launch(stream)
            y.expected = 3 * y.expected + x.expected
        graph.close()
        self.order(stream, y.stream)

    def read(self):
        """Reads an array as its owner would: in the order of its own stream."""
        for cell in self.chance.sample(self.cells, min(len(self.cells), 1)):
            self.check(cell)

    def check(self, cell):
        seen = np.empty(LENGTH, np.uint32)
        with self.device:
            if cell.is_per_thread:
                mix[1, 1](cell.array, cudakit.zeros(LENGTH, np.uint32), 0)
                self.device.sync()
            assert driver.cuMemcpyDtoHAsync(seen, cell.address, seen.nbytes, cell.stream.handle) == (0,)
            cell.stream.sync()
        assert seen.tolist() == cell.expected.tolist()


def run_step(side, action, current):
    with contextlib.ExitStack() as stack:
        stack.enter_context(current)
        for kind, stream in side.current.items():
            stack.enter_context(LIBRARIES[kind].using(stream))
        action(side)


def run_program(seed, threads):
    chance, devices = random.Random(seed), Device.get_all_devices()
    sides = [Side(device, chance) for device in devices]
    actions = [Side.allocate, Side.drop, Side.launch_on_a_stream, Side.copy, Side.capture, Side.read]
    for _ in range(STEPS):
        step = (
            chance.choice(sides),
            chance.choice(actions + [Side.launch_anywhere] * 4),
            chance.choice(devices),
        )
        chance.choice(threads).submit(run_step, *step).result()
    for side in sides:
        for cell in side.cells:
            side.check(cell)
        side.device.sync()


def main(seeds):
    foreign.stand_in_for_torch_and_cupy()
    warnings.simplefilter("error")
    threads = [ThreadPoolExecutor(1) for _ in range(3)]
    for seed in seeds:
        print("seed", seed, file=sys.stderr)
        run_program(seed, threads)
    print(len(seeds), "programs agree")
