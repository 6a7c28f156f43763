"""Has torch's allocator delay the reuse of a tensor's memory, which it can then still free when memory is short.

`Tensor.record_stream` makes torch record an event on a stream when the tensor is freed. By then the launch's own
stream may be destroyed, or capturing. So torch is given a stream that does nothing but wait for the launch.
"""

from cudakit.core._context.current cimport primary_context
from cudakit.core._native cimport driver_api as cu
from cudakit.core._stream.marks cimport wait_for_event

import sys

from cudakit.core._context.current import within
from cudakit.core._native.driver import call

# How many such streams each device has. Launch streams that share one only delay the reuse of each other's tensors.
cdef int FOLLOWERS = 16

# By device and number: a stream that is never destroyed, and torch's name for it.
cdef dict followers = {}
cdef object obeys_record_stream = None


cdef tuple follower(int device, int number):
    key = device * FOLLOWERS + number
    if key not in followers:
        with within(primary_context(device)):
            stream = int(call("cuStreamCreate", cu.CU_STREAM_NON_BLOCKING))
        followers.setdefault(key, (stream, sys.modules["torch"].cuda.ExternalStream(stream, device)))
    return followers[key]


cdef bint is_torchs_own(tensor) except -1:
    """Torch ignores `record_stream` for memory that it has from DLPack or a pointer, which it cannot resize."""
    global obeys_record_stream
    if obeys_record_stream is None:
        obeys_record_stream = sys.modules["torch"].cuda.get_allocator_backend() in ("native", "cudaMallocAsync")
    return obeys_record_stream and tensor.untyped_storage().resizable()


cdef int record_use(tensor, int device, stream_id, Handle done, bint is_followed) except -1:
    """Tells torch that a tensor is in use until `done`. With `is_followed`, the follower already waits for that."""
    stream, in_torch = follower(device, stream_id % FOLLOWERS)
    if not is_followed:
        wait_for_event(stream, done)
    tensor.record_stream(in_torch)
    return 0


def is_compilers_capture(stream, device):
    """Whether `torch.compile` is recording a CUDA graph on a stream. Such a graph must not keep tensors alive."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees is None or not sys.modules["torch"]._C._is_key_in_tls("tree_manager_containers"):
        return False
    manager = trees.get_manager(device, create_if_none_exists=False)
    return manager is not None and manager.stream.cuda_stream == stream
