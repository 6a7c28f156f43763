"""Handles, enums and structs of the libraries that keep their C names. None of this calls a library."""

import contextlib
import ctypes
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from bindings.tables import engine_of
from hypothesis import given
from hypothesis import strategies as st

from cudakit.bindings import driver as d
from cudakit.bindings import runtime as r
from cudakit.bindings._codecs import pack


def pointer_at(address):
    return ctypes.c_void_p.from_address(address).value


def test_a_handle_is_a_value_with_c_storage():
    stream = d.CUstream(0x50)
    assert (int(stream), repr(stream), pointer_at(stream.getPtr())) == (0x50, "<CUstream 0x50>", 0x50)
    assert stream == d.CUstream(init_value=0x50) == r.cudaStream_t(0x50) == stream
    assert stream != d.CUevent(0x50) and stream != 0x50
    assert len({stream, d.CUstream(0x50)}) == 1
    assert stream.__cuda_stream__() == (0, 0x50)
    assert repr(d.CUdevice(-1)) == "<CUdevice -1>"
    assert d.CUstream(_ptr=stream.getPtr()) == stream


def test_an_enum_is_an_int_with_a_name():
    status = d.CUresult(1)
    assert status is d.CUresult.CUDA_ERROR_INVALID_VALUE is d.CUresult["CUDA_ERROR_INVALID_VALUE"]
    assert (status.name, status.value, str(status)) == (
        "CUDA_ERROR_INVALID_VALUE",
        1,
        "<CUresult.CUDA_ERROR_INVALID_VALUE: 1>",
    )
    assert pickle.loads(pickle.dumps(status)) is status
    assert 1 in d.CUresult and list(d.CUresult)[1] is status
    with pytest.raises(ValueError, match="12345 is not a valid CUresult"):
        d.CUresult(12345)


def test_a_value_that_the_enum_lacks_is_still_read():
    unknown = d.CUDA_MEMCPY2D().srcMemoryType
    assert (unknown, unknown.name, pickle.loads(pickle.dumps(unknown))) == (0, "UNKNOWN_0", 0)


@given(st.integers(-(2**70), 2**70) | st.sampled_from([-(2**31) - 1, 2**31, 2**32, 2**64 - 1, 2**64]))
def test_an_integer_is_stored_exactly_or_refused(number):
    members = [
        (d.CUmemLocation(), "id", "i4"),
        (d.CUlaunchConfig(), "gridDimX", "u4"),
        (r.cudaPos(), "x", "u8"),
    ]
    for struct, member, dtype in members:
        if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            setattr(struct, member, number)
            assert getattr(struct, member) == number
        else:
            with pytest.raises(OverflowError, match=f"{member}: {number} is outside"):
                setattr(struct, member, number)
            assert getattr(struct, member) == 0


def test_a_float_loses_its_fraction_as_a_number_and_is_refused_as_a_pointer():
    config = d.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.hStream = (1000 + 255) / 256, np.int64(3), 64.0
    assert (config.gridDimX, config.gridDimY, int(config.hStream)) == (4, 3, 64)
    with pytest.raises(TypeError, match=r"CUlaunchConfig\.hStream: expected a CUstream or an int, not 2\.5"):
        config.hStream = 2.5


@pytest.mark.parametrize("cls", [d.CUoccupancyB2DSize, d.CUhostFn, d.CUstreamCallback, r.cudaHostFn_t])
def test_the_ptr_of_a_function_type_may_be_the_function_or_a_pointer_to_it(cls):
    for function in (ctypes.CFUNCTYPE(None)(print), ctypes.CDLL(None).getpid):
        address = ctypes.cast(function, ctypes.c_void_p)
        for given_address in (address.value, ctypes.addressof(address)):
            made = cls(_ptr=given_address)
            assert (int(made), made.getPtr(), isinstance(made, cls)) == (address.value, given_address, True)


def test_the_graphs_of_a_conditional_node_are_as_many_as_its_size():
    for node in (d.CUgraphNodeParams(), r.cudaGraphNodeParams()):
        node.conditional.size = 2
        assert [int(graph) for graph in node.conditional.phGraph_out] == [0, 0]


def test_a_nested_struct_is_a_view_that_keeps_its_parent():
    attribute = d.CUlaunchAttribute()
    dimensions = attribute.value.clusterDim
    dimensions.y = 7
    assert attribute.value.clusterDim.y == np.frombuffer(attribute, "u4")[3] == 7
    del attribute
    gc.collect()
    assert dimensions.y == 7


def test_a_pointer_member_keeps_a_buffer_through_copies_and_then_lets_go():
    array = np.arange(4, dtype="u1")
    alive, window, value = weakref.ref(array), d.CUaccessPolicyWindow(), d.CUlaunchAttribute()
    window.base_ptr = array
    value.value.accessPolicyWindow = window
    config = d.CUlaunchConfig()
    config.attrs = [value]
    del array, window, value
    assert ctypes.string_at(config.attrs[0].value.accessPolicyWindow.base_ptr, 4) == bytes(range(4))
    assert alive() is not None
    del config
    assert alive() is None


def test_a_buffer_cannot_move_while_a_struct_points_into_it():
    copy, data = d.CUDA_MEMCPY2D(), bytearray(8)
    copy.srcHost = data
    with pytest.raises(BufferError):
        data.extend(bytes(1000))
    copy.srcHost = None
    data.extend(bytes(1000))


def test_a_struct_keeps_the_callback_that_it_was_given():
    callback, node = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(print), d.CUDA_HOST_NODE_PARAMS()
    alive, node.fn = weakref.ref(callback), d.CUhostFn(callback)
    del callback
    gc.collect()
    assert int(node.fn) == ctypes.cast(alive(), ctypes.c_void_p).value


def test_a_numpy_integer_is_an_address_but_a_kernels_argument_by_value():
    copy, node = d.CUDA_MEMCPY2D(), d.CUDA_KERNEL_NODE_PARAMS()
    copy.srcHost, node.kernelParams = np.uint64(77), ((np.uint64(77),), (None,))
    assert copy.srcHost == pointer_at(pointer_at(node.kernelParams)) == 77


def test_an_options_value_may_be_a_number_a_buffer_or_a_list():
    options = pack(engine_of("driver").codec(("pointer", "address")), [[5, 64 / 2, b"log", [b"a", b"b"]]])
    words = pointer_at(options.getPtr())
    assert (pointer_at(words), pointer_at(words + 8)) == (5, 32)
    assert ctypes.string_at(pointer_at(words + 16)) == b"log"
    assert ctypes.string_at(pointer_at(pointer_at(words + 24) + 8)) == b"b"


def test_a_list_that_holds_itself_is_refused():
    values = []
    values.append(values)
    with pytest.raises(RecursionError):
        d.cuModuleLoadDataEx(b"", 1, [0], values)


def test_a_struct_taken_from_a_list_member_is_a_copy_that_keeps_what_it_points_to():
    config, attribute, array = d.CUlaunchConfig(), d.CUlaunchAttribute(), np.ones(4)
    alive, attribute.value.accessPolicyWindow.base_ptr = weakref.ref(array), array
    config.attrs = [attribute]
    taken = config.attrs[0]
    taken.value.accessPolicyWindow.num_bytes = 32
    assert config.attrs[0].value.accessPolicyWindow.num_bytes == 0
    del config, attribute, array
    assert taken.value.accessPolicyWindow.base_ptr == alive().ctypes.data


class OwnConfig(d.CUlaunchConfig):
    pass


@pytest.mark.parametrize(
    ("cls", "is_listed"), [(d.CUlaunchConfig, False), (d.CUlaunchConfig, True), (OwnConfig, False)]
)
def test_a_struct_that_counts_more_than_its_list_never_reaches_c(cls, is_listed):
    config = cls()
    config.attrs, config.numAttrs = [d.CUlaunchAttribute()], 2
    with pytest.raises(ValueError, match="'config': a member counts 2 items, but its list has 1"):
        d.cuLaunchKernelEx([config] if is_listed else config, 0, None, 0)


def test_a_bad_item_leaves_an_array_as_it_was():
    texture = d.CUDA_TEXTURE_DESC()
    texture.borderColor = [1, 2, 3, 4]
    for colour, error in (([5, 6], ValueError), ([5, 6, 7, "8"], TypeError)):
        with pytest.raises(error):
            texture.borderColor = colour
    assert texture.borderColor == [1, 2, 3, 4]


def test_kernel_arguments_are_laid_out_as_c_would():
    node = d.CUDA_KERNEL_NODE_PARAMS()
    types = (ctypes.c_short, ctypes.c_bool, ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p)
    node.kernelParams = ((-2, True, 3, d.CUdeviceptr(9), ctypes.c_void_p(5)), types)
    gc.collect()
    assert [
        ctype.from_address(pointer_at(node.kernelParams + 8 * i)).value for i, ctype in enumerate(types)
    ] == [
        -2,
        True,
        3.0,
        9,
        5,
    ]


@pytest.mark.parametrize(
    ("values", "types", "error"),
    [
        ((1, 2), (ctypes.c_int,), ValueError),
        ((2**32,), (ctypes.c_int,), OverflowError),
        ((1.5,), (ctypes.c_int,), TypeError),
        ((1,), (None,), TypeError),
        ((np.ones(3),), (None,), TypeError),
        ((1,), (int,), TypeError),
    ],
)
def test_wrong_kernel_arguments_are_refused(values, types, error):
    with pytest.raises(error, match="kernelParams"):
        d.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, (values, types), 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: d.cuMemAlloc(-1), OverflowError, r"cuMemAlloc\(\) argument 'bytesize': -1 is outside"),
        (lambda: d.cuMemFree("a"), TypeError, "expected a CUdeviceptr or an int, not str"),
        (lambda: d.cuMemcpy2D(5), TypeError, "expected a CUDA_MEMCPY2D"),
        (lambda: d.cuGraphAddEmptyNode(0, 5, 1), TypeError, "'dependencies'"),
        (lambda: d.cuGraphAddEmptyNode(0, [], 1), ValueError, "its length is 0, but the count is 1"),
        (lambda: d.cuMemcpyHtoD(0, np.ones((4, 4))[::2, ::2], 1), ValueError, "contiguous"),
        (lambda: d.cuMemcpyDtoH(memoryview(b"ab"), 0, 1), ValueError, "read-only"),
        (lambda: d.cuPointerGetAttribute(9999, 0), ValueError, "9999 has no value of a known type"),
        (lambda: d.cuDeviceGetName(2**40, 0), OverflowError, "'length'"),
        (lambda: d.cuMemcpy3DPeer(None), TypeError, "'pCopy': expected a CUDA_MEMCPY3D_PEER, not None"),
        (lambda: d.cuFuncSetAttribute(0, -1, 0), OverflowError, "'attrib': -1 is outside"),
        (lambda: d.cuMemAlloc(), TypeError, "missing argument 'bytesize'"),
        (lambda: d.cuMemAlloc(1, bytesize=1), TypeError, "twice"),
        (lambda: d.cuMemAlloc(size=1), TypeError, "no argument 'size'"),
    ],
)
def test_a_wrong_call_is_refused_before_any_library_is_needed(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_struct_prints_its_members():
    assert repr(r.dim3()) == "x : 1\ny : 1\nz : 1"
    assert "location :\n    type : <CUmemLocationType" in repr(d.CUmemAccessDesc())


def test_printing_a_union_follows_no_pointer_that_another_member_wrote():
    node = d.CUgraphNodeParams()
    node.asBytes = b"\x7f" * 232
    assert "phGraph_out : 0x7f7f" in repr(node)


@pytest.mark.parametrize("count", [1, 2**32 - 1])
def test_a_pointer_that_another_member_of_its_union_wrote_raises(count):
    node = d.CUgraphNodeParams()
    node.asBytes = (8).to_bytes(8, "little") * 29
    node.conditional.size = count
    with pytest.raises(ValueError, match=f"phGraph_out points to no list of {count} items"):
        _ = node.conditional.phGraph_out


def test_a_struct_can_be_subclassed():
    class Labelled(d.CUuuid):
        label = "mine"

    uuid = Labelled()
    uuid.bytes, uuid.label = b"u" * 16, "changed"
    assert (bytes(uuid), uuid.label) == (b"u" * 16, "changed")


def test_threads_that_race_for_a_class_get_the_same_one():
    found, barrier, interval = [], threading.Barrier(4), sys.getswitchinterval()
    names = [name for name in dir(r) if name.endswith("Params")]

    def fetch():
        barrier.wait()
        found.append([getattr(r, name) for name in names])

    sys.setswitchinterval(1e-6)
    threads = [threading.Thread(target=fetch) for _ in range(4)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert found == [found[0]] * 4


def test_structs_and_refused_calls_leak_nothing():
    def churn():
        for _ in range(300):
            config, node = d.CUlaunchConfig(), d.CUDA_KERNEL_NODE_PARAMS()
            config.attrs, config.numAttrs = [d.CUlaunchAttribute()], 2
            node.kernelParams = ((1, d.CUuuid()), (ctypes.c_int, None))
            for call in (lambda: d.cuLaunchKernelEx(config, 0, None, 0), lambda: d.cuMemcpyHtoD(0, b"ab", 3)):  # noqa: B023
                with contextlib.suppress(ValueError):
                    call()

    churn()
    tracemalloc.start()
    churn()
    gc.collect()
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 300 * 16
