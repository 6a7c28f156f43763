"""A numba-cuda kernel that is cached on disk. It prints how many times it was read from there."""

import numpy
from numba import cuda


@cuda.jit(cache=True)
def count(values):
    values[cuda.grid(1)] = cuda.grid(1)


values = numpy.zeros(32)
count[1, 32](values)
assert values.tolist() == list(range(32))
print(count.stats.cache_hits.total())
