"""Times views of arrays, fills, and large copies. Needs a GPU, torch and CuPy: python -m benchmarks.memory"""

import time

import cuda.core
import cuda.core.utils
import cupy
import numpy as np
import torch

import cudakit.core
import cudakit.core.utils

from .harness import CLoops, race, statement

GIB = 1 << 30
CALLS = {
    "view a torch tensor, no ordering": "View.from_any_interface(tensor, -1)",
    "view a torch tensor, on its stream": "View.from_any_interface(tensor, address)",
    "view a torch tensor and read its layout": "v = View.from_any_interface(tensor, -1); v.shape; v.strides",
    "view a CuPy array": "View.from_any_interface(in_cupy, -1)",
    "view a NumPy array": "View.from_any_interface(in_numpy, -1)",
    "fill 4 KiB": "small.fill(0, stream=stream)",
}


def names_of(core, current):
    device = core.Device(0)
    device.set_current()
    stream = device.create_stream(current)
    return {
        "View": core.utils.StridedMemoryView,
        "stream": stream,
        "address": current.cuda_stream,
        "tensor": torch.zeros(32, 32, device="cuda"),
        "in_cupy": cupy.zeros((32, 32), "f4"),
        "in_numpy": np.zeros((32, 32), "f4"),
        "small": device.allocate(4096, stream=stream),
    }


def print_calls(contenders):
    print("| call | cudakit, ns | reference, ns | ratio |\n|---|--:|--:|--:|")
    for row, text in CALLS.items():
        times = race(
            {who: statement(text, names) for who, names in contenders.items()}, torch.cuda.synchronize
        )
        ours, theirs = times["cudakit"], times["reference"]
        print(f"| {row} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |")


def until_done(queue):
    """A contender whose time includes the device's."""

    def timed(count):
        start = time.perf_counter()
        queue(count)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return timed


def print_copies(stream):
    c = CLoops()
    pinned = cudakit.core.PinnedMemoryResource({"max_size": 2 * GIB}).allocate(GIB, stream=stream)
    on_device = stream.device.allocate(GIB, stream=stream)
    print("| copy 1 GiB | C, GB/s | cudakit, GB/s | time / C |\n|---|--:|--:|--:|")
    for row, to, origin in [
        ("from pinned memory", on_device, pinned),
        ("to pinned memory", pinned, on_device),
    ]:
        contenders = {
            "C": c.copy(stream.handle, to.handle, origin.handle, GIB),
            "cudakit": statement(
                "to.copy_from(origin, stream=stream)", {"to": to, "origin": origin, "stream": stream}
            ),
        }
        times = race(
            {who: until_done(each) for who, each in contenders.items()}, stream.sync, calls=1, rounds=15
        )
        print(
            f"| {row} | {GIB / times['C']:.1f} | {GIB / times['cudakit']:.1f} | {times['cudakit'] / times['C']:.3f} |"
        )


def main():
    torch.cuda.set_stream(current := torch.cuda.Stream())
    contenders = {"cudakit": names_of(cudakit.core, current), "reference": names_of(cuda.core, current)}
    print(f"{cudakit.core.Device(0).name}\n")
    print_calls(contenders)
    print()
    print_copies(contenders["cudakit"]["stream"])


if __name__ == "__main__":
    main()
