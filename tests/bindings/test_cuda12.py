"""`bindings.runtime` on the runtime of CUDA 12. `make test-floor` runs this, and compares 12.9's modules."""

import ctypes

import pytest
from bindings.shorthands import filled, ok

from cudakit.bindings import _loader
from cudakit.bindings import runtime as r
from cudakit.pathfinder._toolkit import toolkit


@pytest.fixture
def cudart12(monkeypatch):
    monkeypatch.delenv("CUDAKIT_DEVICE", raising=False)
    if toolkit().major != 12:
        pytest.skip("needs the wheels of CUDA 12")
    assert _loader.runtime_major() == 12
    return _loader._opened["runtime"]


def test_a_function_resolves_to_the_symbol_that_has_todays_signature(cudart12):
    symbols = {
        "cudaMalloc": "cudaMalloc",
        "cudaGraphAddDependencies": "cudaGraphAddDependencies_v2",
        "cudaMemPrefetchAsync": "cudaMemPrefetchAsync_v2",
        "cudaStreamGetCaptureInfo": "cudaStreamGetCaptureInfo_v3",
    }
    for function, symbol in symbols.items():
        expected = ctypes.cast(getattr(cudart12, symbol), ctypes.c_void_p).value
        assert _loader.address_of("runtime", function) == expected
    assert r.cudaGetErrorName(2) == (0, b"cudaErrorMemoryAllocation")


def test_a_function_of_cuda_13_names_both_versions(cudart12):
    with pytest.raises(
        RuntimeError, match=r"cudaGraphGetId is in the runtime library of CUDA 13.*version 12"
    ):
        r.cudaGraphGetId(0)


@pytest.mark.gpu
def test_device_properties_have_todays_layout_on_either_runtime(device):
    properties = ok(r.cudaGetDeviceProperties(0))
    assert type(properties) is r.cudaDeviceProp and properties.name.decode() == device.name
    assert properties.multiProcessorCount == device.properties.multiprocessor_count
    assert properties.l2CacheSize == device.properties.l2_cache_size
    assert ok(r.cudaChooseDevice(properties)) == 0


@pytest.mark.gpu
def test_edges_and_prefetches_have_todays_signatures_on_either_runtime(device):
    graph = ok(r.cudaGraphCreate(0))
    first, second = (ok(r.cudaGraphAddEmptyNode(graph, [], 0)) for _ in range(2))
    ok(r.cudaGraphAddDependencies(graph, [first], [second], [r.cudaGraphEdgeData()], 1))
    assert ok(r.cudaGraphGetEdges(graph, 1))[:2] == [[first], [second]]
    ok(r.cudaGraphDestroy(graph))
    memory, last = ok(r.cudaMallocManaged(4096, 1)), r.cudaMemRangeAttribute(4)
    ok(r.cudaMemPrefetchAsync(memory, 4096, filled(r.cudaMemLocation(), type=1, id=0), 0, 0))
    ok(r.cudaDeviceSynchronize())
    assert ok(r.cudaMemRangeGetAttribute(4, last, memory, 4096)) == 0
    ok(r.cudaFree(memory))


@pytest.mark.gpu
def test_a_batch_of_copies_has_todays_signature_on_either_runtime(device):
    if r.getLocalRuntimeVersion()[1] < 12080:
        pytest.skip("needs the runtime of CUDA 12.8")
    memory, stream, back = ok(r.cudaMalloc(8)), ok(r.cudaStreamCreate()), bytearray(8)
    ok(r.cudaMemcpy(memory, b"abcdefgh", 8, r.cudaMemcpyKind.cudaMemcpyHostToDevice))
    attributes = filled(r.cudaMemcpyAttributes(), srcAccessOrder=1)
    assert r.cudaMemcpyBatchAsync([memory], [memory + 4], [4], 1, [attributes], [0], 1, stream) == (0,)
    ok(r.cudaMemcpy(back, memory, 8, r.cudaMemcpyKind.cudaMemcpyDeviceToHost))
    assert back == b"efghefgh"
    ok(r.cudaStreamDestroy(stream))
    ok(r.cudaFree(memory))
