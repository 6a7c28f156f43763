"""The hand-written parts of `_v2`, on the real libraries, through both implementations."""

import ctypes

import numpy as np
import pytest
from bindings.likeness import differences
from bindings.shorthands import filled
from bindings.tables import ours, theirs

from cudakit.bindings._v2 import driver as d
from cudakit.bindings._v2 import nvrtc

SOURCE = b'#include "n.h"\ntemplate <class T> __global__ void fill(T* x) { x[threadIdx.x] = N; }'


def compiled(n, *options):
    program = n.create_program(SOURCE, None, [b"#define N 7"], [b"n.h"])
    n.add_name_expression(program, "fill<int>")
    n.compile_program(program, list(options))
    outputs = [n.get_ptx(program), n.get_cubin(program), n.get_lowered_name(program, "fill<int>")]
    outputs += [n.get_program_log(program), n.get_ltoir(program)]
    outputs += [n.get_pch_create_status(program)] if n.version() >= (12, 8) else []
    n.destroy_program(program)
    return outputs


@pytest.mark.parametrize("target", [b"-arch=sm_80", b"-arch=compute_80"])
def test_a_compile_gives_what_it_does_with_the_reference(target):
    assert compiled(nvrtc, target) == compiled(theirs("_v2.nvrtc"), target)
    assert nvrtc.get_supported_archs() == list(theirs("_v2.nvrtc").get_supported_archs())


def test_a_failure_raises_the_class_of_its_status():
    program = nvrtc.create_program(b"nonsense", b"mine.cu")
    with pytest.raises(nvrtc.CompilationError) as caught:
        nvrtc.compile_program(program)
    assert caught.value.status == nvrtc.Result.ERROR_COMPILATION and b"mine.cu" in nvrtc.get_program_log(
        program
    )
    nvrtc.destroy_program(program)


def test_a_kernel_runs_and_a_wrong_device_raises(device):
    from cudakit.core import Program

    source = 'extern "C" __global__ void fill(int* x, int n) { x[threadIdx.x] = n; }'
    module, memory = d.module_load_data(Program(source, "c++").compile("cubin").code), d.mem_alloc_v2(16)
    parameters, back = ((memory, 7), (ctypes.c_void_p, ctypes.c_int)), np.zeros(4, "i4")
    d.launch_kernel(d.module_get_function(module, b"fill"), 1, 1, 1, 4, 1, 1, 0, 0, parameters, 0)
    d.memcpy_htod_v2(memory, np.int32(5), 4)
    d.memcpy_dtoh_v2(back, memory, 16)
    assert back.tolist() == [5, 7, 7, 7]
    d.mem_free_v2(memory)
    d.module_unload(module)
    with pytest.raises(d.InvalidDeviceError):
        d.device_get(1000)


def captured(d):
    stream, memory = d.stream_create(1), d.mem_alloc_v2(16)
    idle = d.stream_get_capture_info_v3(stream)
    d.stream_begin_capture_v2(stream, d.StreamCaptureMode.RELAXED)
    for value in (1, 2):
        d.memset_d8_async(memory, value, 16, stream)
    status, _, graph, last, edges = d.stream_get_capture_info_v3(stream)
    assert d.stream_get_capture_info_v2(stream)[3].tolist() == last.tolist()
    assert d.stream_end_capture(stream) == graph
    (first,), (second,), data = d.graph_get_edges(graph)
    assert (list(d.graph_get_root_nodes(graph)), last.tolist()) == ([first], [second])
    seen = idle[0], idle[3:], status, edges.tobytes(), edges.dtype.names, data, d.graph_node_get_type(first)
    d.graph_destroy(graph)
    d.stream_destroy_v2(stream)
    d.mem_free_v2(memory)
    return seen


def linked(d):
    ptx, _, name, *_ = compiled(nvrtc, b"-arch=compute_80")
    link = d.link_create_v2(0, 0, 0)
    d.link_add_data_v2(
        link, d.JitInputType.INPUT_PTX, np.frombuffer(ptx, "u1").ctypes.data, len(ptx), b"a", 0, 0, 0
    )
    cubin = d.link_complete(link)
    d.link_destroy(link)
    module, library = d.module_load_data(cubin), d.library_load_data(cubin, 0, 0, 0, 0, 0, 0)
    names = [d.func_get_name(function) for function in d.module_enumerate_functions(module)]
    assert names == [d.kernel_get_name(kernel) for kernel in d.library_enumerate_kernels(library)] == [name]
    return cubin


def split(d):
    whole = d.device_get_dev_resource(0, d.DevResourceType.SM)
    groups, rest = d.dev_sm_resource_split_by_count(whole, 0, 16)
    return len(groups), groups[0].sm.sm_count, rest.sm.sm_count


def copied_in_a_batch(d):
    memory, stream, back = d.mem_alloc_v2(8), d.stream_create(0), bytearray(8)
    d.memcpy_htod_v2(memory, b"abcdefgh", 8)
    lists = [np.array(items, "u8") for items in ([memory, memory + 2], [memory + 6, memory + 4], [2, 2], [0])]
    d.memcpy_batch_async(*lists[:3], filled(d.MemCpyAttributes_v1(), src_access_order=1), lists[3], stream)
    d.memcpy_dtoh_v2(back, memory, 8)
    assert back == b"ghefefgh"
    return d.pointer_get_attributes([d.PointerAttribute.MEMORY_TYPE, d.PointerAttribute.RANGE_SIZE], memory)


def settings(d):
    def value_or_status(attribute):
        try:
            return d.coredump_get_attribute(attribute)
        except d.DriverError as error:  # The driver does not answer for all of them.
            return f"status {error.status}"

    operations = np.arange(3, dtype="i4")
    return [*map(value_or_status, (1, 3, 5, 6))], d.device_get_host_atomic_capabilities(operations, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("scenario", [captured, linked, split, copied_in_a_batch, settings])
def test_a_scenario_ends_as_with_the_reference(device, scenario):
    assert not list(differences(scenario(ours("_v2.driver")), scenario(theirs("_v2.driver"))))
