"""Prints the host time of launching, capturing and building graphs. Needs a GPU.

Run it with `python -m benchmarks.graphs`.
"""

import ctypes
import statistics
import time

import cuda.core
import cuda.core.graph

import cudakit.core
from cudakit.core._native.driver import call

from .harness import CLoops, race, statement

SOURCE = 'extern "C" __global__ void step(float* x) {}'
LAUNCHES = 100


class Scene:
    """The same objects and steps, in cudakit or in the reference."""

    def __init__(self, core):
        self.core, self.device = core, core.Device(0)
        self.device.set_current()
        options = core.ProgramOptions(arch=f"sm_{self.device.arch}")
        self.kernel = core.Program(SOURCE, "c++", options).compile("cubin").get_kernel("step")
        self.stream, self.config = self.device.create_stream(), core.LaunchConfig(grid=1, block=1)
        self.buffer = self.device.allocate(4096, stream=self.stream)

    def launch_each(self, target, count=LAUNCHES):
        launch, config, kernel, buffer = self.core.launch, self.config, self.kernel, self.buffer
        for _ in range(count):
            launch(target, config, kernel, buffer)

    def with_builder(self, count=LAUNCHES):
        builder = self.stream.create_graph_builder().begin_building()
        self.launch_each(builder, count)
        return builder.end_building().complete(), builder

    def with_capture(self):
        with self.stream.capture() as graph:
            self.launch_each(self.stream)
        return graph

    def chain(self, count):
        node = self.core.graph.GraphDefinition()
        for _ in range(count):
            node = node.launch(self.config, self.kernel, self.buffer)
        return node


class BareGraph:
    """A graph that C has captured and instantiated, so that it pays for nothing that a library attaches."""

    def __init__(self, c, scene, count=LAUNCHES):
        address = ctypes.c_void_p(scene.buffer.handle)
        self.graph, self.executable = ctypes.c_void_p(), ctypes.c_void_p()
        handles = [ctypes.c_void_p(int(each.handle)) for each in (scene.stream, scene.kernel)]
        pointers = [ctypes.byref(each) for each in (ctypes.pointer(address), self.graph, self.executable)]
        capture, start = c._library.capture_graph, time.perf_counter()
        status = capture(count, *handles, *pointers)
        self.seconds = time.perf_counter() - start
        assert status == 0

    def __del__(self):
        call("cuGraphExecDestroy", self.executable.value)
        call("cuGraphDestroy", self.graph.value)


def making(function, *arguments):
    """A contender that times one call, but not the dropping of what it returns."""

    def timed(count):
        start = time.perf_counter()
        _result = function(*arguments)
        return time.perf_counter() - start

    return timed


def print_row(title, times, base):
    cells = (f"{name} {time / 1e3:,.2f} µs ({time / times[base]:.2f})" for name, time in times.items())
    print(f"{title}: {', '.join(cells)}")


def main():
    ours, theirs, c = Scene(cudakit.core), Scene(cuda.core), CLoops()
    settle = ours.device.sync
    print(f"{ours.device.name}. Medians of interleaved rounds; ratios are in brackets.")

    for count in (1, LAUNCHES):
        # Two executables of one graph differ by a few percent, so each figure is the median over several.
        runs = []
        for _ in range(7):
            streams = {
                "cudakit": (ours, ours.stream),
                "cudakit, borrowed stream": (ours, cudakit.core.Stream.from_handle(ours.stream.handle)),
                "reference": (theirs, cuda.core.Stream.from_handle(int(ours.stream.handle))),
            }
            bare = BareGraph(c, ours, count)
            contenders = {"C": c.launch_graph(ours.stream.handle, bare.executable.value)}
            for name, (scene, stream) in streams.items():
                names = {"graph": scene.with_builder(count)[0], "stream": stream}
                contenders[name] = statement("graph.launch(stream)", names)
            runs.append(race(contenders, settle, rounds=20))
        medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        print_row(f"Launch a graph of {count}", medians, "C")

    graph, stream = ours.with_capture(), ours.stream
    contenders = {
        "one by one": making(lambda: (ours.launch_each(stream), stream.sync())),
        "as a graph": making(lambda: (graph.launch(stream), stream.sync())),
    }
    print_row(f"Run {LAUNCHES} kernels and sync", race(contenders, settle, calls=1), "one by one")

    contenders = {
        "C": lambda _: BareGraph(c, ours).seconds,
        "Stream.capture": making(ours.with_capture),
        "GraphBuilder": making(ours.with_builder),
        "reference": making(theirs.with_builder),
    }
    print_row(f"Capture and instantiate {LAUNCHES}", race(contenders, settle, calls=1), "reference")

    for name, scene in {"cudakit": ours, "the reference": theirs}.items():
        contenders = {f"{count:,} nodes": making(scene.chain, count) for count in (1000, 10_000)}
        print_row(f"Build by hand in {name}", race(contenders, settle, calls=1, rounds=5), "1,000 nodes")


if __name__ == "__main__":
    main()
