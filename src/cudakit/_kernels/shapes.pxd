from cudakit.core._launch.config cimport LaunchConfig


cdef LaunchConfig config_of_grid(grid, block, shmem_size, bint* is_empty)
cdef int read_threads(x, y, z, long long* threads) except -1
cdef LaunchConfig config_over(const long long* threads, block, shmem_size)
