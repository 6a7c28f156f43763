"""A reduction and a sort from cuda-cccl, which shares the `cuda` namespace."""

import cupy
import numpy
from cuda import compute

keys = numpy.random.default_rng(1).integers(-1000, 1000, 100_000, numpy.int32)
on_device, summed = cupy.asarray(keys), cupy.empty(1, numpy.int32)
zero = numpy.zeros(1, numpy.int32)
compute.reduce_into(d_in=on_device, d_out=summed, num_items=len(keys), op=compute.OpKind.PLUS, h_init=zero)
assert summed.get()[0] == keys.sum()

ordered = cupy.empty_like(on_device)
compute.radix_sort(
    d_in_keys=on_device, d_out_keys=ordered, num_items=len(keys), order=compute.SortOrder.ASCENDING
)
numpy.testing.assert_array_equal(ordered.get(), numpy.sort(keys))
