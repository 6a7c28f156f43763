"""The shapes of `k[grid, block]` and `k.over(...)`. Either may be empty, which a LaunchConfig cannot be."""

from cpython.number cimport PyIndex_Check, PyNumber_Index

from cudakit.core._launch.config cimport plain_config

cdef long long MOST_BLOCKS_X = 2147483647, MOST_BLOCKS_YZ = 65535
cdef object MOST_THREADS = 2**62


cdef LaunchConfig config_of_grid(grid, block, shmem_size, bint* is_empty):
    try:
        return plain_config(grid, block, shmem_size)
    except ValueError:
        grid = grid.tolist() if hasattr(grid, "tolist") else grid
        extents = grid if isinstance(grid, (tuple, list)) else [grid]
        zeros = [PyIndex_Check(extent) and PyNumber_Index(extent) == 0 for extent in extents]
        if not any(zeros):
            raise
    is_empty[0] = True
    return plain_config([1 if is_zero else extent for extent, is_zero in zip(extents, zeros)], block, shmem_size)


cdef int read_threads(x, y, z, long long* threads) except -1:
    threads[0], threads[1], threads[2] = thread_count("x", x), thread_count("y", y), thread_count("z", z)
    return 0


cdef inline long long thread_count(str axis, size) except -1:
    if type(size) is not int:
        if not PyIndex_Check(size):
            raise TypeError(f"over() takes an integer for each axis, as in over(columns, rows), and {axis} is {size!r}")
        size = PyNumber_Index(size)
    if not 0 <= size <= MOST_THREADS:
        raise ValueError(f"over() takes sizes from 0 to 2**62, and {axis} is {size}")
    return size


cdef LaunchConfig config_over(const long long* threads, block, shmem_size):
    """The smallest grid of such blocks that has these threads, with one block along an axis that has none."""
    cdef LaunchConfig config = plain_config(1, block, shmem_size)
    cdef long long[3] blocks
    cdef int axis
    for axis in range(3):
        blocks[axis] = 1 if threads[axis] <= config._block[axis] else (threads[axis] - 1) // config._block[axis] + 1
    if blocks[0] > MOST_BLOCKS_X or max(blocks[1], blocks[2]) > MOST_BLOCKS_YZ:
        config.grid = blocks[0], blocks[1], blocks[2]  # It raises, and names the limit.
    config._grid[0], config._grid[1], config._grid[2] = blocks[0], blocks[1], blocks[2]
    return config
