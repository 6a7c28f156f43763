"""Says how a value from cudakit differs from the reference's, in type or in content."""

import numpy as np
from bindings.tables import LIBRARIES, ours


def members_of(struct):
    shared = {"getPtr", "from_buffer", "from_data", "from_ptr", "set_dsts_srcs"}
    shared |= set() if hasattr(struct, "getPtr") else {"ptr"}
    return [name for name in dir(struct) if not name.startswith(("_", "reserved")) and name not in shared]


def counterpart(cls):
    library = cls.__module__.removeprefix("cuda.bindings.")
    return getattr(ours(library), cls.__name__, object) if library in LIBRARIES else cls


def as_buffer(array, with_length):
    """What a program can compute from Cython's array, besides its items."""
    if not hasattr(array, "shape"):
        return None
    lengths = (array.shape, array.size, array.nbytes, memoryview(array).shape) if with_length else ()
    return np.asarray(array).dtype, array.ndim, array.itemsize, *lengths


def differences(mine, reference, path="", *, compare_values=True):
    def inner(left, right, step):
        return differences(left, right, f"{path}{step}", compare_values=compare_values)

    if type(reference).__name__ in ("array", "_memoryviewslice"):  # Cython's: we have a list or NumPy's
        ours_is, theirs_is = as_buffer(mine, compare_values), as_buffer(reference, compare_values)
        if len(reference) and ours_is != theirs_is:
            yield f"{path}: as a buffer {ours_is}, not {theirs_is}"
        mine = mine.tolist() if isinstance(mine, np.ndarray) else list(mine)
        reference = [reference[index] for index in range(len(reference))]
    if isinstance(reference, list) and not reference and hasattr(mine, "__len__"):
        mine = list(mine)  # it gives [] for an empty array of structs
    kind = type(reference)
    is_bound = kind.__module__.startswith("cuda.")
    if not (isinstance(mine, counterpart(kind)) if is_bound else type(mine) is kind):
        yield f"{path}: {type(mine).__name__} {mine!r:.60}, not {kind.__name__} {reference!r:.60}"
    elif isinstance(reference, np.ndarray):
        if mine.dtype.names != reference.dtype.names or mine.shape != reference.shape:
            yield f"{path}: {mine.dtype} {mine.shape}, not {reference.dtype} {reference.shape}"
        elif (
            compare_values
            and not reference.dtype.names
            and not np.array_equal(mine, reference, equal_nan=True)
        ):
            yield f"{path}: {mine}, not {reference}"
    elif isinstance(reference, tuple | list) or (
        is_bound and hasattr(reference, "__len__") and len(reference) != 1
    ):
        if len(mine) != len(reference) and (compare_values or kind is tuple):
            yield f"{path}: {len(mine)} items, not {len(reference)}: {mine!r:.80} {reference!r:.80}"
        for index in range(min(len(mine), len(reference), 4 if is_bound else 1000)):
            yield from inner(mine[index], reference[index], f"[{index}]")
    elif (
        is_bound
        and not isinstance(reference, int)
        and (members_of(reference) or hasattr(kind, "ptr") or not hasattr(kind, "__int__"))
    ):
        for name in members_of(reference):
            try:
                member = getattr(reference, name)
            except (ValueError, UnicodeError):  # the reference refuses a value that its enum lacks
                continue
            yield from inner(getattr(mine, name), member, f".{name}")
    elif compare_values and (int(mine) != int(reference) if is_bound else repr(mine) != repr(reference)):
        yield f"{path}: {mine!r:.60}, not {reference!r:.60}"
