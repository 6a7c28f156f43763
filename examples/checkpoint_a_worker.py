"""Takes the GPU away from a worker process and gives it back, with its memory intact. Needs a GPU."""

import multiprocessing

import numpy as np

import cudakit
from cudakit.core.checkpoint import Process


def work(pipe):
    kept = cudakit.to_device(np.arange(10**6))
    while pipe.recv():
        pipe.send(int(kept.to_numpy().sum()))


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("spawn").Process(target=work, args=(theirs,))
    worker.start()
    theirs.close()
    try:
        ours.send(True)
        before, process = ours.recv(), Process(worker.pid)
        for step in (process.lock, process.checkpoint, process.restore, process.unlock):
            step()
            print(f"After {step.__name__}, the worker is {process.state}.")
        ours.send(True)
        assert ours.recv() == before == sum(range(10**6))
    finally:
        worker.kill()
