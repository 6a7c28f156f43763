"""The shape of a launch. It is made for nearly every launch, so it is checked and kept as C integers."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index

from cudakit.core._native import driver
from cudakit.core._native.arguments import as_integer, wrong_type
from cudakit.core._native.errors import LaunchLimitError

# Every GPU that CUDA 12 supports has these limits. A cluster's real limit is the driver's to tell.
cdef unsigned int[3] GRID_LIMITS = [2147483647, 65535, 65535]
cdef unsigned int[3] BLOCK_LIMITS = [1024, 1024, 64]
cdef unsigned int[3] CLUSTER_LIMITS = [1024, 1024, 1024]
cdef unsigned int MOST_THREADS = 1024
cdef long long MOST_SHARED_BYTES = 2147483647

cdef str DEPENDENT = "a dependent launch cannot overlap a graph"
cdef tuple POLICIES = (None, "DEFAULT", "SPREAD", "LOAD_BALANCING")
cdef tuple FIELDS = (
    "grid",
    "cluster",
    "block",
    "shmem_size",
    "is_cooperative",
    "programmatic_stream_serialization",
    "cluster_scheduling_policy_preference",
    "priority",
)


@cython.freelist(4)
cdef class LaunchConfig:
    """The shape and options of a launch. A field that is out of range raises ValueError, with its limit.

    Attributes:
        grid: How many blocks, or with `cluster` how many clusters: an int, or up to three.
        cluster: How many blocks make a cluster, or None.
        block: How many threads make a block.
        shmem_size: The bytes of dynamic shared memory that each block gets.
        is_cooperative: Whether all blocks run at once, so that the grid can synchronise.
        programmatic_stream_serialization: Whether it may start when the kernel before it signals.
        cluster_scheduling_policy_preference: "DEFAULT", "SPREAD", "LOAD_BALANCING", or None for the kernel's.
        priority: A lower number runs first. 0 is the stream's priority.
    """

    def __init__(
        self,
        grid=None,
        cluster=None,
        block=None,
        shmem_size=None,
        is_cooperative=False,
        programmatic_stream_serialization=False,
        cluster_scheduling_policy_preference=None,
        priority=None,
    ):
        set_shape(self, grid, block, shmem_size)
        self.is_cooperative = is_cooperative
        self.programmatic_stream_serialization = programmatic_stream_serialization
        if self.programmatic_stream_serialization:  # The launch ahead of it may come before its own.
            driver.reasons_for_plain_launches.add(DEPENDENT)
        if cluster is not None:
            self.cluster = cluster
        if cluster_scheduling_policy_preference is not None:
            self.cluster_scheduling_policy_preference = cluster_scheduling_policy_preference
        if priority is not None:
            self.priority = priority

    @property
    def grid(self):
        """How many blocks, or clusters, there are along x, y and z."""
        return tuple(self._grid)

    @grid.setter
    def grid(self, value):
        read_extents("grid", value, GRID_LIMITS, self._grid)

    @property
    def cluster(self):
        """How many blocks a cluster has along x, y and z, or None."""
        return tuple(self._cluster) if self._cluster[0] else None

    @cluster.setter
    def cluster(self, value):
        if value is None:
            self._cluster[0] = 0
        else:
            read_extents("cluster", value, CLUSTER_LIMITS, self._cluster)

    @property
    def block(self):
        """How many threads a block has along x, y and z."""
        return tuple(self._block)

    @block.setter
    def block(self, value):
        read_extents("block", value, BLOCK_LIMITS, self._block, MOST_THREADS)

    @property
    def shmem_size(self):
        """The bytes of dynamic shared memory that each block gets."""
        return self._shmem_size

    @shmem_size.setter
    def shmem_size(self, value):
        self._shmem_size = 0 if value is None else shared_bytes(value)

    @property
    def cluster_scheduling_policy_preference(self):
        """How clusters are spread over the device, or None for the kernel's own choice."""
        return POLICIES[self._policy]

    @cluster_scheduling_policy_preference.setter
    def cluster_scheduling_policy_preference(self, value):
        if value not in POLICIES:
            raise ValueError(f"cluster_scheduling_policy_preference must be one of {POLICIES}, not {value!r}")
        self._policy = POLICIES.index(value)

    @property
    def priority(self):
        """A lower number runs first. 0 is the stream's priority."""
        return self._priority

    @priority.setter
    def priority(self, value):
        from cudakit.core._context.devices import existing_context
        from cudakit.core._stream.creation import checked_priority

        value = 0 if value is None else as_integer(value, "priority")
        context = existing_context() if value else None
        self._priority = checked_priority(value, context) if value else 0
        self._is_priority_unchecked = self._priority and context is None

    def __eq__(self, other):
        return values(self) == values(other) if isinstance(other, LaunchConfig) else NotImplemented

    def __hash__(self):
        return hash(values(self))

    def __reduce__(self):
        return type(self), values(self)

    def __repr__(self):
        return f"LaunchConfig({', '.join([f'{name}={getattr(self, name)!r}' for name in FIELDS])})"


cdef tuple values(config):
    return tuple([getattr(config, name) for name in FIELDS])


cdef LaunchConfig plain_config(grid, block, shmem_size):
    cdef LaunchConfig config = LaunchConfig.__new__(LaunchConfig)
    set_shape(config, grid, block, shmem_size)
    return config


cdef inline int set_shape(LaunchConfig config, grid, block, shmem_size) except -1:
    read_extents("grid", grid, GRID_LIMITS, config._grid)
    read_extents("block", block, BLOCK_LIMITS, config._block, MOST_THREADS)
    if shmem_size is not None:
        config._shmem_size = shared_bytes(shmem_size)
    return 0


cdef inline long long shared_bytes(size) except -1:
    return bounded("shmem_size", "", size if type(size) is int else as_integer(size, "shmem_size"), 0, MOST_SHARED_BYTES)


cdef inline int read_extents(str field, value, const unsigned int* limits, unsigned int* out, size_t most=0) except -1:
    cdef int overflow
    cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow) if type(value) is int else 0
    if not 1 <= number <= limits[0]:
        return read_any_extents(field, value, limits, out, most)
    out[0], out[1], out[2] = number, 1, 1
    return 0


cdef int read_any_extents(str field, value, const unsigned int* limits, unsigned int* out, size_t most) except -1:
    cdef unsigned int[3] extents = [1, 1, 1]
    cdef Py_ssize_t axis
    if type(value) is not int and not isinstance(value, (tuple, list)) and hasattr(value, "tolist"):
        value = value.tolist()  # A NumPy array, as from dividing a shape by a block.
    if not isinstance(value, (tuple, list)):
        extents[0] = bounded(field, "", value, 1, limits[0])
    elif len(value) > 3:
        raise ValueError(f"{field} has at most 3 dimensions, not {len(value)}")
    else:
        for axis in range(len(value)):
            extents[axis] = bounded(field, (".x", ".y", ".z")[axis], value[axis], 1, limits[axis])
    if most and <size_t>extents[0] * extents[1] * extents[2] > most:
        threads = extents[0] * extents[1] * extents[2]
        raise LaunchLimitError.saying(f"{field}={value} has {threads} threads; the limit is {most}")
    out[0], out[1], out[2] = extents[0], extents[1], extents[2]
    return 0


cdef long long bounded(str field, axis, value, long long least, long long most) except -1:
    cdef int overflow = 0
    if not PyIndex_Check(value):
        raise wrong_type(f"{field}{axis}", "an integer", value)
    cdef long long number = PyLong_AsLongLongAndOverflow(PyNumber_Index(value), &overflow)
    if overflow or not least <= number <= most:
        raise LaunchLimitError.saying(f"{field}{axis} must be from {least} to {most}, not {value}")
    return number


cdef int fill_config(LaunchConfig config, cu.CUlaunchConfig* native, cu.CUlaunchAttribute* attributes) except -1:
    """Writes all of `native` but its stream. `attributes` has room for MOST_ATTRIBUTES."""
    cdef unsigned int[3] grid = config._grid
    cdef cu.CUlaunchAttribute* next = attributes
    cdef int axis
    if config._cluster[0]:
        for axis in range(3):
            if <size_t>grid[axis] * config._cluster[axis] > GRID_LIMITS[axis]:
                raise ValueError(f"grid times cluster is past the limit of {tuple(GRID_LIMITS)} blocks: {config}")
            grid[axis] *= config._cluster[axis]
        next.id = cu.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        next.value.clusterDim.x, next.value.clusterDim.y = config._cluster[0], config._cluster[1]
        next.value.clusterDim.z = config._cluster[2]
        next += 1
    if config.is_cooperative:
        next.id, next.value.cooperative = cu.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1
        next += 1
    if config.programmatic_stream_serialization:
        driver.reasons_for_plain_launches.add(DEPENDENT)
        next.id = cu.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        next.value.programmaticStreamSerializationAllowed = 1
        next += 1
    if config._policy:
        next.id = cu.CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
        next.value.clusterSchedulingPolicyPreference = <cu.CUclusterSchedulingPolicy>(config._policy - 1)
        next += 1
    if config._priority:
        next.id, next.value.priority = cu.CU_LAUNCH_ATTRIBUTE_PRIORITY, config._priority
        next += 1
    native.gridDimX, native.gridDimY, native.gridDimZ = grid[0], grid[1], grid[2]
    native.blockDimX, native.blockDimY, native.blockDimZ = config._block[0], config._block[1], config._block[2]
    native.sharedMemBytes = config._shmem_size
    native.attrs, native.numAttrs = attributes, next - attributes
    return 0
