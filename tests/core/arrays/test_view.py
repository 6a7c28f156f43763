"""StridedMemoryView: arrays in and out, by each protocol."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from memory_scene import read, written
from sample_kernels import fill, stalled

import cudakit
from cudakit import KernelArgumentError
from cudakit.core import LegacyPinnedMemoryResource
from cudakit.core.utils import StridedMemoryView as View
from cudakit.core.utils import args_viewable_as_strided_memory

GRID = np.arange(24, dtype="f4").reshape(2, 3, 4)
RECORD = np.dtype([("a", "i1"), ("b", "f8")], align=True)


class Only:
    """Offers one protocol of an array, and hides the rest."""

    def __init__(self, array, *names):
        self.array = array
        vars(self).update({name: getattr(array, name) for name in names})


def only_dlpack(array):
    return Only(array, "__dlpack__", "__dlpack_device__")


def only_cuda_interface(array):
    return Only(array, "__cuda_array_interface__")


def facts(array):
    return array.ctypes.data, array.shape, array.strides, array.dtype, array.flags.writeable


@pytest.mark.parametrize(
    "array",
    [GRID, GRID.T, GRID[:, ::-1, ::2], np.array(3), np.broadcast_to(GRID[0], (5, 3, 4)), GRID > 3, GRID + 1j,
     np.zeros(3, RECORD), np.zeros(3, ">i4"), np.zeros(2, "M8[s]")],
    ids=["plain", "transposed", "reversed", "scalar", "read-only", "bool", "complex", "record", "big-endian", "time"],
)  # fmt: skip
def test_a_numpy_array_is_described_with_no_stream(array):
    for view in (View.from_any_interface(array), View.from_array_interface(array)):
        assert (view.ptr, view.shape, view.dtype, view.size) == (
            array.ctypes.data,
            array.shape,
            array.dtype,
            array.size,
        )
        assert (view.readonly, view.device_id, view.is_device_accessible) == (
            not array.flags.writeable,
            -1,
            False,
        )
        assert view.exporting_obj is array and not hasattr(view, "__cuda_array_interface__")
        assert view.strides is None or view._layout.strides_in_bytes == array.strides
        if array.dtype != RECORD:  # NumPy names the padding in a record's interface.
            assert facts(np.asarray(view)) == facts(array)
        if array.dtype.kind in "fibc" and array.dtype.isnative:
            assert (
                facts(np.from_dlpack(view)) == facts(array) == facts(np.from_dlpack(View.from_dlpack(view)))
            )


def test_many_axes_are_described():
    array = np.zeros((1, 2) * 5)
    assert facts(np.asarray(View.from_dlpack(array))) == facts(array)


def test_a_records_fields_come_from_the_interface():
    assert View.from_any_interface(Only(np.zeros(3, RECORD), "__array_interface__")).dtype == RECORD


def test_bfloat16_survives_dlpack():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    view = View.from_any_interface(np.ones(3, ml_dtypes.bfloat16))
    assert View.from_dlpack(only_dlpack(view)).dtype == view.dtype == ml_dtypes.bfloat16


@given(st.permutations(range(3)), st.tuples(*map(st.slices, GRID.shape)))
def test_the_layout_agrees_with_numpy_and_the_reference(order, spans):
    reference = pytest.importorskip("cuda.core.utils").StridedMemoryView
    array = GRID[spans].transpose(order)
    ours, theirs = View.from_dlpack(array), reference.from_dlpack(array, -1)
    assert (ours.ptr, ours.shape, ours.strides) == (theirs.ptr, theirs.shape, theirs.strides)
    assert (ours._layout.is_contiguous_c, ours._layout.is_contiguous_f) == (
        array.flags.c_contiguous,
        array.flags.f_contiguous,
    )
    assert ours._layout.is_contiguous_any == theirs._layout.is_contiguous_any


def test_an_old_producer_and_an_old_consumer_work():
    class Old:
        __dlpack_device__ = GRID.__dlpack_device__

        def __dlpack__(self, stream=None):
            return View.from_dlpack(GRID).__dlpack__(stream=stream)

    assert View.from_dlpack(Old()).ptr == np.from_dlpack(Old()).ctypes.data == GRID.ctypes.data
    with pytest.raises(BufferError, match="read-only"):
        View.from_any_interface(b"bytes").__dlpack__()


def test_a_view_and_its_exports_keep_the_source_alive_and_then_free_it():
    source = np.arange(4)
    alive, view = weakref.ref(source), View.from_dlpack(source)
    export, unused = np.from_dlpack(view), view.__dlpack__(max_version=(1, 0))
    del source, view, unused
    assert alive() is not None and export.tolist() == [0, 1, 2, 3]
    del export
    gc.collect(0)
    assert alive() is None


def test_the_c_exchange_api_lends_exports_and_imports():
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = (ctypes.c_void_p * 7).from_address(
        get_pointer(View.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    )
    export, lend = (
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(table[n]) for n in (3, 5)
    )
    take = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(table[4])
    view, tensor, managed, back = (
        View.from_dlpack(GRID.T),
        (ctypes.c_uint64 * 6)(),
        ctypes.c_void_p(),
        ctypes.py_object(),
    )
    assert lend(view, tensor) == export(view, ctypes.byref(managed)) == take(managed, ctypes.byref(back)) == 0
    assert (tensor[0], tuple((ctypes.c_int64 * 3).from_address(tensor[3]))) == (GRID.ctypes.data, (4, 3, 2))
    assert facts(np.from_dlpack(back.value)) == facts(GRID.T)


def test_what_is_no_array_is_refused():
    for fault in ({"shape": (-1,)}, {"strides": (4,)}):
        array = Only(GRID)
        array.__array_interface__ = GRID.__array_interface__ | fault
        with pytest.raises(BufferError, match="which no array has"):
            View.from_any_interface(array)
    with pytest.raises(BufferError, match="list supports no protocol"):
        View.from_any_interface([1, 2])
    with pytest.raises(ValueError, match="not multiples"):
        View.from_any_interface(np.zeros(3, "i4,i1")["f0"])
    with pytest.raises(BufferError, match="Python objects"):
        View.from_any_interface(np.array([None]))


def test_the_decorator_and_the_deprecated_constructor():
    @args_viewable_as_strided_memory((1,))
    def shape_of(label, array):
        return label, array.view(-1).shape

    assert shape_of("grid", GRID) == ("grid", GRID.shape)
    with pytest.deprecated_call():
        assert facts(np.asarray(View(GRID, -1))) == facts(GRID)


def test_a_buffer_is_viewed_as_an_array(device):
    buffer = LegacyPinnedMemoryResource().allocate(GRID.nbytes)
    view = View.from_buffer(buffer, (4, 6), (1, 4), dtype="f4")
    np.from_dlpack(buffer).view("f4")[:] = GRID.ravel()
    buffer.close()
    assert np.array_equal(np.from_dlpack(view), GRID.reshape(6, 4).T)
    assert np.array_equal(np.asarray(view.view(dtype="u4")), GRID.reshape(6, 4).T.view("u4"))
    assert np.array_equal(np.asarray(view.view(View.from_dlpack(GRID)._layout)), GRID)
    with pytest.raises(TypeError, match="dtype="):
        view.view("u4")


@pytest.mark.parametrize(
    ("shape", "strides", "options"),
    [
        ((5,), None, {"dtype": "f4"}),
        ((2,), (4,), {"dtype": "f4"}),
        ((2,), (-1,), {"dtype": "f4"}),
        ((-1,), None, {"dtype": "f4"}),
        ((2,), (1, 1), {"dtype": "f4"}),
        ((2,), None, {"dtype": "f4", "itemsize": 2}),
        ((2,), None, {}),
    ],
)
def test_an_array_that_does_not_fit_its_buffer_is_refused(device, stream, shape, strides, options):
    with pytest.raises(ValueError):
        View.from_buffer(device.allocate(16, stream=stream), shape, strides, **options)


def test_a_view_is_a_checked_kernel_argument(device, stream):
    buffer = written(bytes(16), stream)
    fill[1, 4, stream](View.from_buffer(buffer, (2, 2), dtype="i4"), 6)
    assert read(buffer, stream) == np.int32([6] * 4).tobytes()
    for view, words in [
        (View.from_buffer(buffer, (4,), dtype="f4"), "float32"),
        (View.from_buffer(buffer, (2, 2), (1, 2), dtype="i4"), "not C-contiguous"),
        (View.from_buffer(buffer, (4,), dtype="i4", is_readonly=True), "read-only"),
    ]:
        with pytest.raises(KernelArgumentError, match=words):
            fill[1, 1, stream](view, 0)


def test_views_copy_to_the_device_and_back(device, stream):
    back = np.empty_like(GRID.T)
    there = View.from_buffer(device.allocate(GRID.nbytes, stream=stream), back.shape, (1, 4, 12), dtype="f4")
    there.copy_from(View.from_dlpack(GRID.T), stream)
    there.copy_to(View.from_dlpack(back), stream)
    assert np.array_equal(back, GRID.T)
    with pytest.raises(ValueError, match="same order"):
        there.copy_to(View.from_dlpack(np.empty(back.shape, "f4")), stream)
    with pytest.raises(ValueError, match="shape or type"):
        there.copy_to(View.from_dlpack(GRID), stream)
    for copy in (there.copy_to, there.copy_from):
        with pytest.raises(TypeError, match="must be a StridedMemoryView, not ndarray"):
            copy(back, stream)


def test_an_array_on_a_device_needs_a_stream(device):
    array = cudakit.zeros(4)
    for source in (array, only_dlpack(array), only_cuda_interface(array)):
        with pytest.raises(BufferError, match="give the stream"):
            View.from_any_interface(source)
        view = View.from_any_interface(source, -1)
        with pytest.raises(TypeError, match="on a device"):
            np.asarray(view)
        assert (view.ptr, view.device_id, view.is_device_accessible) == (array.buffer.handle, 0, True)


@pytest.mark.parametrize("wrong", [4096.0, np.float32(4096)])
def test_a_float_is_never_taken_as_a_streams_handle(device, wrong):
    array = cudakit.zeros(4)
    for source in (array, only_dlpack(array), only_cuda_interface(array)):
        with pytest.raises(TypeError, match="the stream must be a handle"):
            View.from_any_interface(source, wrong)
        assert View.from_any_interface(source, 1.0).ptr == array.buffer.handle
    with pytest.raises(TypeError, match="the stream must be a handle"):
        array.__dlpack__(stream=wrong)
    interface = array.__cuda_array_interface__ | {"stream": wrong}
    with pytest.raises(TypeError, match="the interface's stream must be a handle"):
        View.from_any_interface(SimpleNamespace(__cuda_array_interface__=interface), 1)


ROUTES = {
    "DLPack": only_dlpack,
    "CUDA array interface": only_cuda_interface,
    "a view's DLPack": lambda array: only_dlpack(View.from_dlpack(array, -1)),
    "a view's CUDA array interface": lambda array: only_cuda_interface(View.from_dlpack(array, -1)),
    "a Buffer": lambda array: array.buffer,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("is_ordered", [True, False], ids=["waits", "told not to wait"])
def test_pending_work_is_waited_for(device, stream, route, is_ordered):
    array, consumer = cudakit.zeros(4, "u1", stream=stream), device.create_stream()
    seen = LegacyPinnedMemoryResource().allocate(4)
    stream.sync()
    with stalled(stream):
        array.buffer.fill(1, stream=stream)
        View.from_any_interface(ROUTES[route](array), consumer.handle if is_ordered else -1)
        array.buffer.copy_to(seen, stream=consumer)
        if is_ordered:
            assert not consumer.record().is_done
        else:
            consumer.sync()
    consumer.sync()
    assert np.from_dlpack(seen).tolist() == [int(is_ordered)] * 4


def test_a_launch_waits_for_the_array_of_a_view_whose_stream_has_gone(device, stream):
    array, consumer = cudakit.zeros(1, "i4", stream=stream), device.create_stream()
    with device.create_stream() as first:
        view = View.from_dlpack(array, first)
    fill[1, 1, consumer](view, 0)
    with stalled(stream):
        fill[1, 1, consumer](view, 2)
        assert not consumer.record().is_done
    assert array.to_numpy().tolist() == [2]


@pytest.mark.parametrize(
    "link",
    [
        "View.from_any_interface(last)",
        "View.from_dlpack(last)",
        "View.from_dlpack(np.from_dlpack(last))",
        "Buffer.from_handle(8, 8, owner=last)",
    ],
)
def test_a_chain_of_100_000_is_freed(run_python, link):
    program = f"""
        import weakref, numpy as np
        from cudakit.core import Buffer
        from cudakit.core.utils import StridedMemoryView as View
        last = np.arange(4)
        first = weakref.ref(last)
        for _ in range(100_000):
            last = {link}
        del last
        print(first())
    """
    assert run_python(program).stdout == "None\n"


def test_an_interface_with_no_memory_behind_it_is_refused():
    array = Only(GRID)
    array.__array_interface__ = GRID.__array_interface__ | {"data": (0, False)}
    with pytest.raises(BufferError, match="no memory behind it"):
        View.from_any_interface(array)


def test_the_exchange_api_refuses_null_pointers():
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    assert View.__c_dlpack_exchange_api__ is View.__dlpack_c_exchange_api__
    table = pointer_of(View.__c_dlpack_exchange_api__, b"dlpack_exchange_api")
    allocate, *others = (ctypes.c_void_p * 7).from_address(table)[2:]
    with_nulls = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)
    assert with_nulls(allocate)(None, None, None, None) == -1
    for function in others:
        with pytest.raises(RuntimeError, match="null pointer"):
            with_nulls(function)(None, None, None, None)
