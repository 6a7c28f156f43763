import gc
from types import SimpleNamespace

import numpy as np
import pytest

import cudakit
from cudakit.bindings import driver
from cudakit.core import CUDAError, TensorMapDescriptorOptions
from cudakit.core._tensor_map import TensorMapDataType, TensorMapInterleave, TensorMapSwizzle
from cudakit.core.utils import StridedMemoryView

load_box = cudakit.kernel(r"""
struct alignas(64) TensorMap { char opaque[128]; };
__global__ void load_box(const __grid_constant__ TensorMap map, int x, int y, int count, float* out) {
    __shared__ alignas(1024) float box[1024];
    __shared__ alignas(8) unsigned long long arrived;
    unsigned to = __cvta_generic_to_shared(box), barrier = __cvta_generic_to_shared(&arrived);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(barrier) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(barrier), "r"(4 * count) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" :: "r"(to), "l"(&map), "r"(x), "r"(y), "r"(barrier) : "memory");
    // A wrong count must fail the test, not hang the GPU.
    for (int done = 0, tries = 0; !done && tries < 100000; ++tries)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier) : "memory");
    for (int i = 0; i < count; ++i) out[i] = box[i];
}""")
MATRIX = np.arange(16 * 32, dtype=np.float32).reshape(16, 32)


@pytest.fixture
def hopper(device):
    if device.compute_capability.major < 9:
        pytest.skip("needs compute capability 9.0")


def map_of(array, box_dim, **options):
    return StridedMemoryView.from_any_interface(array, -1).as_tensor_map(box_dim, **options)


def tensor(shape, dtype="float32", strides=None, offset=0):
    memory = cudakit.empty(1 << 20, "uint8")
    interface = {"shape": shape, "typestr": np.dtype(dtype).str, "strides": strides, "version": 3}
    interface["data"] = (memory.buffer.handle + offset, False)
    return SimpleNamespace(__cuda_array_interface__=interface, memory=memory)


def box_at(tensor_map, row, column, shape):
    out = cudakit.zeros(shape, "float32")
    load_box[1, 1](tensor_map, column, row, out.size, out)
    return out.to_numpy()


@pytest.mark.gpu
def test_a_box_is_copied_from_a_tensor_that_only_the_map_holds(device, hopper):
    tensor_map = map_of(cudakit.to_device(MATRIX), (4, 8))
    gc.collect()
    cudakit.to_device(-MATRIX)
    assert np.array_equal(box_at(tensor_map, 2, 16, (4, 8)), MATRIX[2:6, 16:24])
    assert tensor_map.device is device


@pytest.mark.gpu
def test_element_strides_skip_rows(hopper):
    tensor_map = map_of(cudakit.to_device(MATRIX), (8, 4), element_strides=(2, 1))
    assert np.array_equal(box_at(tensor_map, 0, 4, (4, 4)), MATRIX[0:8:2, 4:8])


@pytest.mark.gpu
@pytest.mark.parametrize(("fill", "value"), [(0, 0), (1, np.nan)])
def test_what_is_outside_the_tensor_is_filled(hopper, fill, value):
    box = box_at(map_of(cudakit.to_device(MATRIX), (2, 4), oob_fill=fill), 15, 0, (2, 4))
    np.testing.assert_array_equal(box, [MATRIX[15, :4], [value] * 4])


@pytest.mark.gpu
def test_a_swizzle_shuffles_each_row_by_its_number(hopper):
    swizzle = driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B
    box = box_at(map_of(cudakit.to_device(MATRIX), (8, 32), swizzle=swizzle), 0, 0, (8, 8, 4))
    assert np.array_equal(box, [MATRIX[row].reshape(8, 4)[np.arange(8) ^ row] for row in range(8)])


@pytest.mark.gpu
def test_the_address_can_be_replaced(hopper):
    tensor_map = map_of(cudakit.to_device(MATRIX), (1, 4))
    tensor_map.replace_address(cudakit.to_device(-MATRIX))
    with pytest.raises(ValueError, match="spans 2048 bytes, but the tensor only 128"):
        tensor_map.replace_address(cudakit.to_device(MATRIX[0]))
    assert np.array_equal(box_at(tensor_map, 1, 0, (4,)), -MATRIX[1, :4])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("layout", "box", "options"),
    [
        (((1000,),), (256,), {}),
        (((2, 2, 2, 2, 16), "int8"), (1, 2, 1, 2, 16), {}),
        (((1, 5),), (1, 4), {}),
        (((8, 5), "float32", (32, 4)), (8, 4), {"data_type": TensorMapDataType.TFLOAT32, "l2_promotion": 3}),
        (((8, 8), "int16"), (8, 8), {"data_type": np.float16}),
        (((4, 8, 16), "float16"), (1, 2, 16), {"interleave": 2, "swizzle": TensorMapSwizzle.SWIZZLE_32B}),
        (((256, 256),), (200, 256), {}),
    ],
)
def test_the_driver_takes_what_passes_the_checks(hopper, layout, box, options):
    assert any(map_of(tensor(*layout), box, **options)._as_kernel_argument()[0])


@pytest.mark.parametrize(
    ("layout", "box", "options", "words"),
    [
        (((8, 8), "float32", None, 4), (4, 4), {}, "multiple of 16 bytes, and is 4 past"),
        (((1,) * 6,), (1,) * 6, {}, "1 to 5 axes"),
        (((0, 8),), (4, 4), {}, "empty"),
        (((8, 5),), (4, 4), {}, "stride of axis 0 is 20 bytes"),
        (((8, 8), "float32", (-32, 4), 512), (4, 4), {}, "stride of axis 0 is -32"),
        (((8, 8), "float32", (4, 32)), (4, 4), {}, "last axis must be contiguous"),
        (((8, 8),), (4,), {}, "box_dim has 1 entries, but the tensor has 2"),
        (((8, 8),), (257, 4), {}, "from 1 to 256"),
        (((8, 8),), (4, 3), {}, "12 bytes, but must be a multiple of 16"),
        (((8, 8),), (256, 256), {}, "262144 bytes, which is more than"),
        (((8, 8),), (4, 4), {"element_strides": (9, 1)}, "from 1 to 8"),
        (((8, 64),), (4, 16), {"swizzle": 1}, "more than the swizzle's 32"),
        (((8, 8),), (4, 4), {"swizzle": "wide"}, "swizzle must be one of"),
        (((8, 8),), (4, 4), {"interleave": TensorMapInterleave.INTERLEAVE_16B}, "at least 3 axes"),
        (((8, 8, 8),), (4, 4, 8), {"interleave": 2}, "needs the 32-byte swizzle"),
        (((8, 8), "int32"), (4, 4), {"oob_fill": 1}, "only floats"),
        (((8, 8), "complex64"), (4, 4), {}, "no type for complex64"),
        (((8, 8),), (4, 4), {"data_type": np.float64}, "FLOAT64 has 8 bytes"),
    ],
)
def test_each_rule_of_the_hardware_is_put_in_words(hopper, layout, box, options, words):
    with pytest.raises(ValueError, match=words):
        map_of(tensor(*layout), box, **options)


def test_options_come_whole_or_as_fields_but_not_both(hopper):
    options = TensorMapDescriptorOptions(box_dim=(4, 3))
    with pytest.raises(ValueError, match="12 bytes"):
        map_of(tensor((8, 8)), None, options=options)
    with pytest.raises(TypeError, match="not both options and swizzle"):
        map_of(tensor((8, 8)), None, options=options, swizzle=0)
    with pytest.raises(TypeError, match="box_dim"):
        map_of(tensor((8, 8)), None)


@pytest.mark.gpu
def test_a_slice_of_a_torch_tensor_is_mapped_in_place(torch, hopper):
    matrix = torch.from_numpy(MATRIX).cuda()
    assert np.array_equal(box_at(map_of(matrix[4:, 8:], (2, 4)), 1, 4, (2, 4)), MATRIX[5:7, 12:16])
    map_of(matrix.bfloat16(), (2, 8)).replace_address(matrix.bfloat16())


def test_host_memory_is_refused(hopper):
    with pytest.raises(ValueError, match="host memory"):
        map_of(MATRIX, (4, 4))


@pytest.mark.cpu
def test_the_cpu_device_says_that_it_has_no_tensor_maps(device):
    with pytest.raises(CUDAError, match=r"NOT_SUPPORTED.*CPU device"):
        map_of(cudakit.to_device(MATRIX), (4, 4))
