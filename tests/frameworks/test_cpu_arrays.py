"""Torch's and JAX's CPU arrays as arguments on the CPU device, and every library's arrays in `to_device`."""

import numpy as np
import pytest
from framework_scene import PLACE, library, ops

import cudakit
from cudakit.core import LaunchConfig, launch

torch, jnp = library("torch"), library("jax.numpy")
pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.cpu
def test_a_launch_has_finished_when_it_returns(stream):
    x, count = torch.zeros(2**20), 2**20
    ops.add.over(count, stream=stream)(x, 1.0, count)
    assert x[-1] == 1
    launch(
        stream, LaunchConfig(grid=count // 256, block=256), ops.scale.kernel, jnp.ones(count), 3.0, x, count
    )
    assert x.eq(3).all()


@pytest.mark.cpu
def test_numpys_arrays_are_refused_and_jaxs_are_read_only():
    with pytest.raises(cudakit.KernelArgumentError, match="host memory"):
        ops.scale[1, 1](torch.ones(1), 1.0, np.ones(1, "f4"), 1)
    with pytest.raises(cudakit.KernelArgumentError, match="read-only"):
        ops.add[1, 1](jnp.ones(1), 1.0, 1)


@pytest.mark.gpu
def test_a_gpu_takes_no_cpu_tensor(device):
    if device.properties.pageable_memory_access:
        pytest.skip("this GPU can reach any host memory")
    with pytest.raises(cudakit.KernelArgumentError, match="host memory"):
        ops.add[1, 1](torch.ones(1), 1.0, 1)


@pytest.mark.cpu
def test_a_checked_kernel_may_use_a_tensors_storage_and_no_more(run_python):
    program = """
        import cudakit, numpy, torch
        copy = cudakit.kernel("__global__ void copy(const float* x, float* y, int i) { y[i] = x[i]; }")
        host = numpy.arange(8, dtype="f4")
        copy[1, 1](torch.from_numpy(host[2:4]), torch.from_numpy(host)[:1], 1)
        with (stream := cudakit.core.Device().create_stream()).capture() as graph:
            copy[1, 1](torch.ones(8)[:1], torch.from_numpy(host)[:1], 7)
        graph.launch(stream), stream.sync()
        print(host[1], host[7])
        copy[1, 1](torch.ones(9), torch.from_numpy(host), 8)
    """
    done = run_python(program, check=False, CUDAKIT_CHECK=1)
    assert done.stdout == "3.0 1.0\n", done.stderr
    assert "out-of-bounds write of 4 bytes at offset 32 of a 32-byte allocation" in done.stderr


@pytest.mark.parametrize("place", sorted({"cpu", PLACE}))
def test_to_device_takes_any_tensor(place):
    x = torch.arange(6.0, device=place, requires_grad=True).reshape(2, 3)
    for tensor in x, x.bfloat16().T, x[0, 1], x[:0], x > 2, (x * 1j).conj(), (x * 1j).conj().imag:
        array = cudakit.to_device(tensor)
        assert (array.shape, f"torch.{array.dtype}") == (tensor.shape, str(tensor.dtype))
        assert array.to_numpy().tolist() == tensor.tolist()


def test_to_device_takes_jaxs_arrays_and_our_own():
    first = cudakit.to_device(jnp.arange(3, dtype=jnp.bfloat16))
    second = cudakit.to_device(first)
    first.copy_from(9)
    assert (second.dtype.name, second.to_numpy().tolist()) == ("bfloat16", [0, 1, 2])


def test_to_device_takes_any_strides():
    host = np.arange(12, dtype="i4")
    whole = cudakit.to_device(host)

    class View:
        __cuda_array_interface__ = whole.__cuda_array_interface__ | {
            "data": (int(whole.buffer.handle) + 44, False),
            "shape": (2, 3),
            "strides": (-4, -16),
        }

    assert cudakit.to_device(View()).to_numpy().tolist() == host[::-1].reshape(3, 4).T[:2].tolist()


@pytest.mark.gpu
def test_to_device_takes_cupys_arrays(cupy):
    x = cupy.arange(12).reshape(3, 4)
    for view in x, x.T, x[::-1, 1::2]:
        assert cudakit.to_device(view).to_numpy().tolist() == view.tolist()
