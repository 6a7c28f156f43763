"""Times the contenders of a row in turn, many times over, so that drift in the machine hits all alike."""

import ctypes
import statistics
import struct
import subprocess
import sysconfig
import tempfile
import time
import timeit
from pathlib import Path

from cudakit.core._native.driver import address_of

# Few enough launches that the driver's queue never fills: this is the host's time, not the GPU's.
CALLS = 100
ROUNDS = 150


class CLoops:
    """Builds c_loops.cpp. `loops.launch(*arguments)` is a contender, and so is its `.bare()`."""

    def __init__(self):
        here = Path(__file__).parent
        with tempfile.TemporaryDirectory() as folder:
            includes = [f"-I{here.parent / 'generated'}", f"-I{sysconfig.get_path('include')}"]
            command = ["c++", "-O2", "-shared", "-fPIC", *includes, here / "c_loops.cpp"]
            subprocess.run([*command, "-o", f"{folder}/loops.so"], check=True)
            self._library = ctypes.CDLL(f"{folder}/loops.so")
        finder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(lambda name: address_of(name.decode()))
        self._library.resolve(finder)

    def __getattr__(self, name):
        function = getattr(self._library, name)

        def contender(*arguments):
            words = [ctypes.c_void_p(int(argument)) for argument in arguments]

            def timed(count):
                start = time.perf_counter()
                status = function(count, *words)
                elapsed = time.perf_counter() - start
                assert status == 0, f"{name} gave status {status}"
                return elapsed

            def loop(count):
                # What ctypes takes to get into the loop is not C's time.
                return timed(count) - min(timed(0), timed(0))

            loop.bare = lambda: self._bare(function, [int(argument) for argument in arguments])
            return loop

        return contender

    def _bare(self, function, words):
        """One round of a loop at a time, from Python, through a C function that only releases the GIL."""
        make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("bare_function", self._library))
        bound = struct.pack("5P", ctypes.cast(function, ctypes.c_void_p).value, *[*words, 0, 0, 0, 0][:4])
        return statement("bare(None)", {"bare": make(bound)})


def statement(text, names, changing=None):
    """A contender that runs a Python statement, with `names` as its local variables.

    The variable that `changing` names takes the next of the values in `names["changing"]` at each call.
    """
    setup = "; ".join(f"{name} = names[{name!r}]" for name in names if name in text)
    if changing is None:
        return timeit.Timer(text, setup, globals={"names": names}).timeit
    values = names["changing"][changing]
    timer = timeit.Timer(f"for {changing} in values: {text}", setup, globals=(scope := {"names": names}))

    def timed(count):
        scope["values"] = [values[number % len(values)] for number in range(count)]
        return timer.timeit(1)

    return timed


def race(contenders, settle, calls=CALLS, rounds=ROUNDS):
    """The median nanoseconds a call, by contender. `settle` runs, untimed, before each batch of calls."""
    samples = {name: [] for name in contenders}
    order = list(contenders)
    for number in range(-2, rounds):
        order.append(order.pop(0))
        for name in order:
            settle()
            elapsed = contenders[name](calls)
            if number >= 0:
                samples[name].append(elapsed / calls * 1e9)
    return {name: statistics.median(times) for name, times in samples.items()}
