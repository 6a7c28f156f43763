"""How libraries hand each other streams."""

from typing import Protocol


class IsStreamType(Protocol):
    """A stream of any library."""

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol's version, 0, and the `CUstream` as an int."""
        ...
