from collections.abc import Callable

def stub_capsule(
    name: str, signature: str, resolve: Callable[[], int], missing: int, raised: int, /
) -> object:
    """A capsule with a C function that calls `resolve()` once for the address to pass its calls on to."""

def maker_capsule(name: str, count: int, /) -> object:
    """A capsule with a C function that returns its three or four 64-bit arguments as a struct."""
