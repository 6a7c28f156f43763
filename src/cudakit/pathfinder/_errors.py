"""What a search can raise."""


class DynamicLibNotFoundError(RuntimeError):
    """A library is in none of the places searched, or the system refused to load it."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """NVIDIA does not make this library for this operating system."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """No library in the catalogue has this name."""


class StaticLibNotFoundError(RuntimeError):
    """A static library is in none of the places searched."""


class BitcodeLibNotFoundError(RuntimeError):
    """A bitcode library is in none of the places searched."""


class ToolkitError(RuntimeError):
    """`CUDAKIT_TOOLKIT` names no usable toolkit."""


class VersionError(RuntimeError):
    """The driver or a library is too old. The message gives both versions and the remedy."""


class UnsupportedArchError(RuntimeError):
    """This Python for Windows is built for a processor that CUDA does not serve."""

    def __init__(self, platform_tag: str) -> None:
        super().__init__(platform_tag)
        self.platform_tag = platform_tag

    def __str__(self) -> str:
        return f"CUDA needs a win-amd64 or win-arm64 Python, and this one is {self.platform_tag}"
