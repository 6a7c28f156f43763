"""The exceptions and warnings of core. All of them pickle, so they cross process boundaries whole."""

from collections.abc import Sequence


class CUDAError(Exception):
    """A call to CUDA failed.

    Attributes:
        status: The status code that the call returned, or None.
        call: The name of the C function that failed, or None.
    """

    def __init__(self, message: str = "", status: int | None = None, call: str | None = None) -> None:
        super().__init__(message)
        self.status = None if status is None else int(status)
        self.call = call


class CUDAOutOfMemoryError(CUDAError, MemoryError):
    """The device has too little free memory. The context stays usable."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args, self.__dict__


class NVRTCError(CUDAError):
    """A compile failed.

    Attributes:
        log: What the compiler printed.
    """

    def __init__(
        self, message: str = "", status: int | None = None, call: str | None = None, log: str = ""
    ) -> None:
        super().__init__(message, status, call)
        self.log = log


class ArgumentTypeError(TypeError, ValueError):
    """An argument is not of a kind that its parameter takes. The reference raises either of the bases."""


class ArgumentRangeError(CUDAError, ValueError, OverflowError):
    """An argument is out of range. In the reference a check, a conversion to C or the driver finds that."""

    def __init__(self, message: str = "", status: int | None = 1, call: str | None = None) -> None:
        super().__init__(message, status, call)


class ArrayArgumentError(BufferError, TypeError, ValueError):
    """An array cannot be exchanged as asked. The reference raises any of the bases."""


class UsageError(RuntimeError, TypeError, ValueError):
    """An object cannot be made or used in this way. The reference raises any of the bases."""


class LaunchLimitError(ArgumentRangeError):
    """A launch asks for more than a device has."""

    @classmethod
    def saying(cls, problem: str) -> "LaunchLimitError":
        return cls(f"{problem}: CUDA_ERROR_INVALID_VALUE", 1)


class BoundsError(CUDAError, IndexError):
    """A kernel with bounds checks indexed a tensor outside its shape. The context stays usable."""


class KernelArgumentError(TypeError, ValueError):
    """The arguments of a launch do not fit the kernel's parameters. Nothing was launched."""


class ClosedArgumentError(KernelArgumentError, RuntimeError):
    """An argument of a launch has been closed."""


class ArgumentOverflowError(KernelArgumentError, OverflowError):
    """An argument of a launch is out of its parameter's range."""


class KernelArgumentWarning(RuntimeWarning):
    """An argument is probably a mistake, though a correct program could mean it. The kernel was launched.

    It is issued once for each kernel and parameter. Where a filter makes it an error, every such launch raises.
    """


class CUDAWarning(RuntimeWarning):
    """CUDA failed where nothing can be raised, such as in a destructor. A resource may have leaked."""


def wrong_count(
    title: str, names: Sequence[str], count: int, missing: Sequence[str] = ()
) -> KernelArgumentError:
    """Returns the error for `count` arguments to a kernel with these parameters, whose names may be empty."""
    problem = f"{title} takes {len(names)} argument{'s' * (len(names) != 1)}, not {count}"
    if missing:
        return KernelArgumentError(f"{problem}: it lacks {', '.join(missing)}")
    return KernelArgumentError(f"{problem}: {', '.join(names)}" if names and all(names) else problem)
