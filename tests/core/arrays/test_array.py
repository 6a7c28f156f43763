import gc

import ml_dtypes
import numpy as np
import pytest
from sample_kernels import fill, saxpy, stalled

import cudakit
from cudakit.core import ContextOptions, SMResourceOptions

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(
    "host",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(5)[::-1],
        np.array(3, np.int16),
        np.zeros((0, 3)),
        np.array([True, False]),
        np.arange(3, dtype=">i4"),
        np.array([1.5, 2], ml_dtypes.bfloat16),
        np.array([(1, 2.5)], "i4,f8"),
        [[1, 2], [3, 4]],
    ],
)
def test_it_comes_back_as_it_went(host):
    array, expected = cudakit.to_device(host), np.asarray(host)
    assert (array.shape, array.ndim, array.size) == (expected.shape, expected.ndim, expected.size)
    assert array.nbytes == array.buffer.size == expected.nbytes
    assert array.to_numpy().dtype == array.dtype == expected.dtype.newbyteorder("=")
    assert np.array_equal(array.to_numpy(), expected)


def test_zeros_are_zero_in_memory_that_was_used():
    cudakit.to_device(np.ones(1000)).close()
    assert not cudakit.zeros((10, np.int64(100))).to_numpy().any()


def test_what_a_device_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="negative"):
        cudakit.empty((2, -1))
    with pytest.raises(TypeError, match="object"):
        cudakit.to_device([object()])
    with pytest.raises(TypeError, match="to_numpy"):
        np.asarray(cudakit.empty(1))
    with pytest.raises(ValueError, match="too big"):
        cudakit.empty((2**40, 2**40))


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDLPack(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream: array.__dlpack__(stream=stream)


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.mark.parametrize("protocol", [OnlyDLPack, OldDLPack, OnlyInterface])
def test_each_protocol_carries_it_to_a_launch(protocol, stream):
    x, y = protocol(cudakit.to_device(np.arange(4, dtype="f4"))), cudakit.zeros(4, "f4", stream=stream)
    gc.collect()
    saxpy[1, 4](2, x, protocol(y), 4)
    assert y.to_numpy().tolist() == [0, 2, 4, 6]
    with pytest.raises(cudakit.KernelArgumentError, match="float64"):
        saxpy[1, 4](2, protocol(cudakit.empty(4)), y, 4)


def test_a_shape_may_be_a_numpy_array(device):
    assert cudakit.zeros(np.array([2, 3]) * 2).shape == (4, 6)


def test_its_repr_says_when_it_is_closed():
    with cudakit.empty((2, 3), "f4") as array:
        assert repr(array) == "<Array shape=(2, 3) dtype=float32 device=0>"
    assert repr(array) == "<Array shape=(2, 3) dtype=float32 closed>"


@pytest.mark.gpu
@pytest.mark.parametrize("home", ["primary", "green"])
@pytest.mark.parametrize("writer", ["primary", "green", "another green"])
def test_to_numpy_waits_for_every_context_of_the_device(device, home, writer):
    whole = device.resources.sm
    groups, _ = whole.split(SMResourceOptions(count=[whole.min_partition_size] * 2))
    contexts = [device.context, *(device.create_context(ContextOptions([group])) for group in groups)]
    names = ["primary", "green", "another green"]
    own, other = (contexts[names.index(name)].create_stream() for name in (home, writer))
    array = cudakit.zeros(1, "i4", stream=own)
    fill[1, 1, other](array, 1)  # Loading a kernel into a context may wait for the device.
    other.sync()
    with stalled(other, 0.1):
        fill[1, 1, other](array, 2)
        assert array.to_numpy().tolist() == [2]


def test_copy_from_converts_and_broadcasts(device):
    array = cudakit.empty((2, 3), np.float16)
    array.copy_from([1, 2, 3])
    assert array.to_numpy().tolist() == [[1, 2, 3]] * 2
    with pytest.raises(ValueError, match=r"float16 of shape \(2, 3\), and the values are int16"):
        array.copy_from(cudakit.zeros((2, 3), np.int16))
