"""Views of the arrays of torch, CuPy and Numba, and theirs of ours."""

import numpy as np
import pytest
from memory_scene import read
from sample_kernels import fill, stalled

from cudakit.core import Buffer, Stream
from cudakit.core.utils import StridedMemoryView as View

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]


@pytest.mark.parametrize("source", ["torch", "cupy", "numba"])
def test_an_array_reaches_each_library_with_no_copy(torch, cupy, stream, source):
    numba, host = pytest.importorskip("numba.cuda"), np.arange(6, dtype="i4").reshape(2, 3)
    array = {"torch": lambda x: torch.tensor(x, device="cuda"), "cupy": cupy.array, "numba": numba.to_device}[
        source
    ](host)
    address = array.__cuda_array_interface__["data"][0]
    for view in (
        View.from_any_interface(array, stream),
        View.from_cuda_array_interface(array, stream.handle),
    ):
        assert (view.ptr, view.shape, view.dtype, view.device_id) == (address, (2, 3), np.int32, 0)
        twins = [
            torch.from_dlpack(view),
            cupy.from_dlpack(view),
            cupy.asarray(view),
            numba.as_cuda_array(view),
        ]
        assert [twin.__cuda_array_interface__["data"][0] for twin in twins] == [address] * 4
    fill[1, 2, stream](view, 9)
    stream.sync()
    assert (
        twins[0].tolist() == twins[1].tolist() == twins[3].copy_to_host().tolist() == [[9, 9, 2], [3, 4, 5]]
    )


def test_unusual_tensors_are_described(torch):
    grid = torch.zeros(4, 6, device="cuda")
    for tensor in (
        grid.T,
        grid[1:, ::2],
        grid.bool(),
        grid.bfloat16(),
        grid[:0],
        torch.nn.Parameter(grid),
        grid.cpu(),
    ):
        view = View.from_any_interface(tensor, -1)
        assert (view.ptr, view.shape, view.strides) == (tensor.data_ptr(), tensor.shape, tensor.stride())
        twin = torch.from_dlpack(view)
        assert (twin.dtype, twin.device) == (tensor.dtype, tensor.device) and torch.equal(twin, tensor)
    assert View.from_dlpack(grid[0, 0], -1).shape == ()
    with pytest.raises(BufferError, match="resolve_conj"):
        View.from_any_interface((grid + 1j).conj(), -1)


def test_a_reversed_cupy_array_is_described(cupy):
    array = cupy.arange(6)[::-1]
    for view in (View.from_dlpack(array, -1), View.from_cuda_array_interface(array, -1)):
        assert (view.ptr, view.strides) == (array.data.ptr, (-1,))


def test_torch_takes_a_buffer_and_keeps_it_alive(torch, device, stream):
    with device.allocate(4, stream=stream) as buffer:
        buffer.fill(3, stream=stream)
        tensor = torch.from_dlpack(buffer)
    device.allocate(4, stream=stream).fill(0, stream=stream)
    stream.sync()
    assert tensor.tolist() == [3] * 4


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize(
    "make", [View.from_dlpack, View.from_cuda_array_interface], ids=["DLPack", "interface"]
)
@pytest.mark.parametrize("is_ordered", [True, False], ids=["waits", "told not to wait"])
def test_the_producers_stream_is_waited_for(torch, cupy, device, stream, library, make, is_ordered):
    theirs = torch.cuda.Stream() if library == "torch" else cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(theirs) if library == "torch" else theirs:
        array = (
            torch.zeros(4, dtype=torch.uint8, device="cuda") if library == "torch" else cupy.zeros(4, "u1")
        )
        memory = Buffer.from_handle(View.from_dlpack(array, -1).ptr, 4)
        producer, seen = Stream.from_handle(theirs.__cuda_stream__()[1]), device.allocate(4, stream=stream)
        device.sync()
        with stalled(producer):
            memory.fill(1, stream=producer)
            make(array, stream if is_ordered else -1)
            memory.copy_to(seen, stream=stream)
            if not is_ordered:
                stream.sync()
    assert read(seen, stream) == bytes([is_ordered] * 4)
