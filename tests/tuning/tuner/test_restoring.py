"""A tuned call has the effect of one run, however many trials it takes."""

import dataclasses
import signal

import numpy as np
import pytest
from tuning_scene import N, add, counting, is_added, ops

import cudakit
from cudakit.core import LaunchConfig, launch

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_aliased_and_overlapping_arguments_are_restored(x):
    cudakit.tune(block=[32, 64])(add)(x, x)
    assert np.array_equal(x.to_numpy(), 2 * np.arange(N))

    @cudakit.tune(block=[32, 64])
    def twice(low, high, block):
        for part in (low, high):
            ops.add.over(60, block=block)(part, part, 60, 0.0, 0)

    twice(x.buffer[: 4 * 60], x.buffer[4 * 40 :])
    assert np.array_equal(x.to_numpy(), np.arange(N) * np.repeat([4, 8, 4], [40, 20, 40]))


def test_arrays_are_restored_before_each_timed_run(device):
    count, items, seen = cudakit.zeros(1, "int32"), cudakit.zeros(1000, "int32"), set()

    @cudakit.tune(block=[1, 2])
    def append(count, items, block):
        seen.add(int(count.to_numpy()[0]))
        ops.append[2 // block, block](count, items)

    append(count, items)
    assert seen == {0} and items.to_numpy().sum() == 14


@dataclasses.dataclass
class State:
    arrays: dict


def test_arrays_in_containers_and_on_the_host_are_restored(x, y):
    @cudakit.tune(block=[32, 64])
    def step(state, counter, block):
        counter += 1
        state.arrays["y"][0].copy_from(state.arrays["y"][0].to_numpy() + np.arange(N))

    counter = np.zeros(3)
    step(State({"y": [y]}), counter[::-2])
    assert is_added(y) and counter.tolist() == [1, 0, 1]


class Layer:
    def __init__(self, total):
        self.arrays = [total]

    @cudakit.tune(extra=[0.0, 1.0], block=[32, 64])
    def forward(self, x, *, extra, block):
        add(x, self.arrays[0], extra=extra, block=block)


def test_what_only_a_launch_reveals_is_restored_and_compared(x, y):
    with pytest.warns(RuntimeWarning, match="y of add differs in 100 of 100"):
        Layer(y).forward(x)
    assert is_added(y) and Layer.forward.best["extra"] == 0


def test_a_core_launch_is_watched_too(x, y, stream):
    hidden = {"y": y}

    @cudakit.tune(block=[128, 256])
    def tuned(block):
        launch(stream, LaunchConfig(grid=1, block=block), ops.add.kernel, x, hidden["y"], N, 0.0, 0)

    tuned()
    assert is_added(y)


@pytest.mark.parametrize("after", [1, 2, 3, 5])
def test_ctrl_c_leaves_the_arrays_as_they_were(x, y, after):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    hidden, interrupts = {"z": cudakit.to_device(np.ones(N, "float32"))}, [signal.SIGINT]

    def interrupted(x, y, block):
        add(x, y, block=block)
        add(x, hidden["z"])
        if len(calls) >= after and interrupts:  # A call that has yet to compile does not get this far.
            signal.raise_signal(interrupts.pop())

    tuned, calls = counting(interrupted, block=[32, 64])
    with pytest.raises(KeyboardInterrupt):
        tuned(x, y)
    assert is_added(y, 0) and is_added(hidden["z"], 0)
    tuned(x, y)
    assert is_added(y) and is_added(hidden["z"])


def test_a_returned_array_that_the_function_keeps_is_not_overwritten(x):
    hidden = {"table": cudakit.to_device(np.arange(N))}
    cudakit.tune(n=[1, 2])(lambda x, n: hidden["table"])(x)
    assert hidden["table"].to_numpy().tolist() == list(range(N))


def test_device_variables_are_restored_even_as_new_instances_move_them(device):
    module = cudakit.module("""
        __device__ int counts[2];
        __device__ int* cursor = counts + 1;
        __global__ void once() { *cursor += 1; }
        template <int N> __global__ void again() { *cursor += 10; }""")

    @cudakit.tune(N=[1, 2])
    def count(N):
        module.once[1, 1]()
        module.again[1, 1](N=N)

    count()
    assert module.variable("counts").to_numpy().tolist() == [0, 11]
    assert all(row.time for row in count.results)


def test_a_numpy_array_with_no_axes_is_restored(device):
    cudakit.tune(n=[1, 2])(lambda steps, n: np.add(steps, 1, out=steps))(steps := np.zeros(()))
    assert steps == 1
