"""Sixteen threads share, use and close resources at random. `make stress` runs it, for STRESS_SECONDS."""

import gc
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sample_kernels import fill

from cudakit.core import LaunchConfig, launch

THREADS, SLOTS, WORDS = 16, 6, 32
CONFIG = LaunchConfig(grid=1, block=WORDS)


class Commons:
    """What the threads share. A buffer or graph is used only on the stream that orders its release."""

    def __init__(self, device):
        self.device = device
        self.streams = [device.create_stream() for _ in range(SLOTS)]
        self.events = [device.create_event() for _ in range(SLOTS)]
        self.buffers = [self.new_buffer(stream) for stream in self.streams]
        self.graphs = [self.new_graph(stream, 0) for stream in self.streams]

    def new_buffer(self, stream):
        buffer = self.device.allocate(4 * WORDS, stream=stream)
        buffer.fill(0, stream=stream)
        return buffer, stream

    def new_graph(self, stream, value):
        buffer, _ = self.new_buffer(stream)
        with self.device.create_stream() as own, own.capture() as graph:
            launch(own, CONFIG, fill.kernel, buffer, value)
        return graph, buffer, stream, value

    def replace(self, chance):
        slot, stream = chance.randrange(SLOTS), chance.choice(self.streams)
        match chance.randrange(4):
            case 0:
                self.streams[slot] = self.device.create_stream()
            case 1:
                self.events[slot] = self.device.create_event({"timing_enabled": chance.random() < 0.5})
            case 2:
                self.buffers[slot] = self.new_buffer(stream)
            case 3:
                self.graphs[slot] = self.new_graph(stream, chance.randrange(2**31))

    def close(self, chance):
        if chance.random() < 0.1:
            chance.choice(
                [*self.streams, *self.events, *(each[0] for each in self.buffers + self.graphs)]
            ).close()

    def compute(self, chance):
        buffer, stream = self.new_buffer(chance.choice(self.streams))
        fill[1, WORDS, stream](buffer, value := chance.randrange(2**31))
        assert read(buffer, stream) == {value}

    def overwrite(self, chance):
        buffer, stream = chance.choice(self.buffers)
        launch(stream, CONFIG, fill.kernel, buffer, chance.randrange(2**31))
        assert len(read(buffer, stream)) == 1

    def replay(self, chance):
        graph, buffer, stream, value = chance.choice(self.graphs)
        graph.launch(stream)
        assert read(buffer, stream) == {value}

    def order(self, chance):
        event = chance.choice(self.streams).record(chance.choice(self.events))
        chance.choice(self.streams).wait(event)
        event.sync()

    def collect(self, chance):
        cycle = [self.new_buffer(chance.choice(self.streams)), self.device.create_event()]
        cycle.append(cycle)
        gc.collect(chance.randrange(3))


def read(buffer, stream):
    host = buffer.copy_to(np.empty(WORDS, np.int32), stream=stream)
    stream.sync()
    return set(host.tolist())


@pytest.mark.filterwarnings("error")
def test_threads_never_crash_hang_or_get_a_wrong_result(device):
    commons, end = Commons(device), time.monotonic() + float(os.environ.get("STRESS_SECONDS", 300))
    actions = [
        commons.replace,
        commons.close,
        commons.compute,
        commons.overwrite,
        commons.replay,
        commons.order,
    ]
    actions.append(commons.collect)

    failures = []

    def work(seed):
        chance, done = random.Random(seed), Counter()
        while time.monotonic() < end and not failures:
            try:
                (action := chance.choice(actions))(chance)
                done[action.__name__] += 1
            except Exception as error:
                if not isinstance(error, RuntimeError | ValueError) or "has been closed" not in str(error):
                    failures.append(error)
                    raise
                done["found closed"] += 1
        return done

    gc.freeze()  # So that a full collection is quick, and there can be many.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            done = sum(pool.map(work, range(THREADS)), Counter())
    finally:
        sys.setswitchinterval(interval)
    print(dict(done))
    assert len(done) == len(actions) + 1
