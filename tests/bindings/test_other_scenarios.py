"""The runtime, NVML and cuFile, on a real GPU."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest
from bindings.shorthands import ok

from cudakit.bindings import driver, nvml
from cudakit.bindings import runtime as r

pytestmark = pytest.mark.gpu
TO_DEVICE, TO_HOST = r.cudaMemcpyKind.cudaMemcpyHostToDevice, r.cudaMemcpyKind.cudaMemcpyDeviceToHost


def test_the_runtime_and_the_driver_take_each_others_handles():
    ok(r.cudaSetDevice(0))
    stream, event = ok(r.cudaStreamCreate()), ok(driver.cuEventCreate(0))
    ok(r.cudaEventRecord(event, stream))
    ok(driver.cuStreamSynchronize(stream))
    graph = ok(r.cudaGraphCreate(0))
    node = ok(driver.cuGraphAddEmptyNode(graph, [], 0))
    child = ok(r.cudaGraphAddEmptyNode(graph, [node], 1))
    assert ok(driver.cuGraphNodeGetDependentNodes(node, 1))[0] == [child]
    assert isinstance(stream, driver.CUstream)
    ok(driver.cuGraphDestroy(graph))
    ok(driver.cuStreamDestroy(stream))
    ok(r.cudaEventDestroy(event))


def test_the_runtime_passes_structs_by_value_in_a_3d_copy():
    source, extent = np.arange(4 * 3 * 2, dtype="u1"), r.make_cudaExtent(4, 3, 2)
    memory, back = ok(r.cudaMalloc3D(extent)), np.zeros_like(source)
    copy = r.cudaMemcpy3DParms()
    copy.srcPtr, copy.dstPtr = r.make_cudaPitchedPtr(source, 4, 4, 3), memory
    copy.extent, copy.kind = extent, TO_DEVICE
    ok(r.cudaMemcpy3D(copy))
    ok(r.cudaMemset3D(memory, 99, r.make_cudaExtent(4, 3, 1)))
    ok(r.cudaMemcpy2D(back, 4, memory.ptr, memory.pitch, 4, 6, TO_HOST))
    assert back.tolist() == [99] * 12 + list(range(12, 24))
    ok(r.cudaFree(memory.ptr))


def test_the_runtime_nvml_and_the_driver_name_the_same_gpu():
    properties = ok(r.cudaGetDeviceProperties(0))
    assert properties.uuid.bytes == ok(driver.cuDeviceGetUuid(0)).bytes
    nvml.init_v2()
    device = nvml.device_get_handle_by_uuidv(nvml.UUIDType.BINARY, properties.uuid.bytes)
    assert nvml.device_get_name(device) == properties.name.decode()
    assert nvml.device_get_cuda_compute_capability(device) == (properties.major, properties.minor)
    assert nvml.device_get_memory_info_v2(device).total >= properties.totalGlobalMem
    assert len(nvml.device_get_supported_memory_clocks(device)) >= 1
    with pytest.raises(nvml.InvalidArgumentError):
        nvml.device_get_handle_by_index_v2(1000)
    nvml.shutdown()


@pytest.fixture
def run_cufile(run_python, tmp_path):
    """Each in a process of its own, since cuFile reads its settings once and writes a log where it runs."""
    settings = tmp_path / "cufile.json"
    settings.write_text(
        '{"properties": {"allow_compat_mode": true}, "miscellaneous": {"skip_topology_detection": true}}'
    )
    start = f"""
        import ctypes, os, sys, tempfile
        import numpy as np
        sys.path.append({str(Path(__file__).parent.parent)!r})
        from bindings.tables import load_first_on_path, theirs
        from cudakit.bindings import cufile, driver as d

        load_first_on_path("libcufile.so.0")
        os.chdir({str(tmp_path)!r})
        d.cuInit(0)
        d.cuCtxSetCurrent(d.cuDevicePrimaryCtxRetain(0)[1])
        memory = int(d.cuMemAlloc(3 * 8192)[1])
        cufile.driver_open()
    """
    return lambda program: run_python(
        start + program, CUFILE_ENV_PATH_JSON=settings, CUFILE_FORCE_COMPAT_MODE="true"
    )


def test_cufile_writes_a_file_and_reads_it_back(run_cufile):
    done = run_cufile("""
        # For a disk, cuFile needs udev's records, which containers and small virtual machines lack.
        scratch = tempfile.NamedTemporaryFile(dir="/dev/shm")
        file = cufile.Descr()
        file.type, file.handle.fd = cufile.FileHandleType.OPAQUE_FD, os.open(scratch.name, os.O_RDWR)
        try:
            theirs("cufile").handle_deregister(theirs("cufile").handle_register(file.ptr))
        except theirs("cufile").cuFileError as error:
            print(error)
            sys.exit()
        handle = cufile.handle_register(file)
        data, back = np.arange(2048, dtype="u4"), np.zeros(2048, "u4")
        d.cuMemcpyHtoD(memory, data, 8192)
        assert cufile.write(handle, memory, 8192, 0, 0) == 8192
        assert np.array_equal(np.fromfile(scratch.name, "u4"), data)
        assert cufile.read(handle, memory, 8192, 0, 8192) == 8192
        d.cuMemcpyDtoH(back, memory + 8192, 8192)
        assert np.array_equal(back, data)
        cufile.handle_deregister(handle)
        cufile.driver_close()
    """)
    if done.stdout:
        pytest.skip(f"cuFile takes no file here, from the reference either: {done.stdout}")


def test_cufile_counts_its_work_and_names_its_failures(run_cufile):
    done = run_cufile("""
        if cufile.get_version() == 1150:
            print("cuFile 1.15 crashes in cuFileStatsStart, from the reference too")
            sys.exit()
        cufile.set_stats_level(3)
        cufile.stats_start()
        cufile.buf_register(memory, 8192, 0)
        cufile.buf_deregister(memory)
        mine, reference = cufile.StatsLevel3(), theirs("cufile").StatsLevel3()
        cufile.get_stats_l3(mine)
        theirs("cufile").get_stats_l3(reference.ptr)
        assert mine.detailed.basic.buf_register_ops.ok == reference.detailed.basic.buf_register_ops.ok
        assert (mine.num_gpus, cufile.get_stats_level()) == (reference.num_gpus, 3)
        assert cufile.get_parameter_bool(cufile.BoolConfigParameter.PROPERTIES_ALLOW_COMPAT_MODE) is True
        level = cufile.StringConfigParameter.LOGGING_LEVEL
        assert cufile.get_parameter_string(level, 64) == theirs("cufile").get_parameter_string(level, 64)
        try:
            cufile.read(0, memory, 8, 0, 0)
        except (cufile.cuFileError, OSError):
            cufile.driver_close()
        else:
            raise AssertionError("read with no file")
    """)
    if "crashes" in done.stdout:
        pytest.skip(done.stdout)


def test_a_runtime_callback_gets_its_stream_and_status():
    seen, stream = [], ok(r.cudaStreamCreate())
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    callback = prototype(lambda *arguments: seen.append(arguments))
    ok(r.cudaStreamAddCallback(stream, callback, os.getpid(), 0))
    ok(r.cudaStreamSynchronize(stream))
    assert seen == [(int(stream), 0, os.getpid())]
    ok(r.cudaStreamDestroy(stream))
