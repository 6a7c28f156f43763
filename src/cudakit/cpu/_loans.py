"""Lets the CPU device's kernels reach host memory that another library owns."""

import ctypes

from cudakit.cpu import driver_path

_driver = ctypes.CDLL(driver_path())
lend, take_back = _driver.cudakitLend, _driver.cudakitTakeBack
lend.argtypes = take_back.argtypes = ctypes.c_size_t, ctypes.c_size_t
lend.restype = take_back.restype = None


class Loan:
    """While it lives, a checked kernel may use these bytes. Loans may overlap, unlike registered memory."""

    def __init__(self, start: int, size: int) -> None:
        # Keep the function, because at exit the module's globals may be cleared before `__del__` runs.
        self._range, self._take_back = (start, size), take_back
        lend(start, size)

    def __del__(self) -> None:
        self._take_back(*self._range)
