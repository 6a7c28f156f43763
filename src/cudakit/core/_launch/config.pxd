from cudakit.core._native cimport driver_api as cu

cdef enum:
    MOST_ATTRIBUTES = 5


cdef class LaunchConfig:
    cdef unsigned int _grid[3]
    cdef unsigned int _block[3]
    cdef unsigned int _cluster[3]  # Zeros if there is none.
    cdef unsigned int _shmem_size
    cdef int _policy
    cdef int _priority
    cdef bint _is_priority_unchecked  # With no context, it is checked at the launch.
    cdef public bint is_cooperative
    cdef public bint programmatic_stream_serialization
    cdef object __weakref__


cdef LaunchConfig plain_config(grid, block, shmem_size)
cdef int fill_config(LaunchConfig config, cu.CUlaunchConfig* native, cu.CUlaunchAttribute* attributes) except -1
