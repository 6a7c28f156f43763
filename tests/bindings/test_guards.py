"""Well-formed calls that would crash NVIDIA's driver fail with a status instead."""

import pytest
from bindings.shorthands import filled, ok

from cudakit.bindings import driver as d
from cudakit.bindings import runtime as r
from cudakit.bindings._v2 import driver as v2
from cudakit.core import Program, ProgramOptions

THREADS, REGISTERS = d.CUjit_option.CU_JIT_THREADS_PER_BLOCK, d.CUjit_option.CU_JIT_MAX_REGISTERS
INVALID = d.CUresult.CUDA_ERROR_INVALID_VALUE


@pytest.fixture
def graph(device):
    device.set_current()
    yield (graph := ok(d.cuGraphCreate(0)))
    ok(d.cuGraphDestroy(graph))


@pytest.fixture
def image(device):
    device.set_current()
    options = ProgramOptions(arch=f"sm_{device.arch}")
    return Program("__global__ void idle() {}", "c++", options).compile("cubin").code


def test_a_graph_cannot_be_its_own_child(graph):
    params = filled(d.CUgraphNodeParams(), type=d.CUgraphNodeType.CU_GRAPH_NODE_TYPE_GRAPH)
    params.graph.graph = graph
    assert d.cuGraphAddChildGraphNode(graph, [], 0, childGraph=int(graph)) == (INVALID, None)
    assert d.cuGraphAddNode(graph, [], [], 0, params) == (INVALID, None)
    assert r.cudaGraphAddChildGraphNode(graph, [], 0, graph) == (r.cudaError_t.cudaErrorInvalidValue, None)
    with pytest.raises(v2.InvalidValueError):
        v2.graph_add_child_graph_node(int(graph), 0, 0, int(graph))
    params.graph.graph = other = ok(d.cuGraphCreate(0))
    ok(d.cuGraphAddNode(graph, [], [], 0, params))
    ok(d.cuGraphAddChildGraphNode(graph, [], 0, other))
    ok(d.cuGraphDestroy(other))
    assert ok(d.cuGraphGetNodes(graph))[1] == 2


def test_a_graph_cannot_be_added_to_one_that_is_nested_in_it(graph):
    empty, inner = ok(d.cuGraphCreate(0)), graph
    for _ in range(3):
        ok(d.cuGraphAddEmptyNode(inner, [], 0))
        inner = ok(d.cuGraphChildGraphNodeGetGraph(ok(d.cuGraphAddChildGraphNode(inner, [], 0, empty))))
        assert d.cuGraphAddChildGraphNode(inner, [], 0, graph) == (INVALID, None)
    ok(d.cuGraphAddChildGraphNode(empty, [], 0, graph))
    ok(d.cuGraphDestroy(empty))


@pytest.mark.parametrize("resources", [None, [], [d.CUdevResource()]], ids=["None", "empty", "not counted"])
def test_a_description_needs_a_resource(resources):
    assert d.cuDevResourceGenerateDesc(resources, 0) == (INVALID, None)


@pytest.mark.parametrize("zero", [0, None])
def test_a_block_of_no_threads_cannot_be_targeted(image, zero):
    options, values = [REGISTERS, THREADS], [32, zero]
    assert d.cuModuleLoadDataEx(image, 2, options, values) == (INVALID, None)
    assert d.cuLibraryLoadData(image, options, values, 2, [], [], 0) == (INVALID, None)
    assert d.cuLinkCreate(2, options, values) == (INVALID, None)
    assert (
        r.cudaLibraryLoadData(image, options, values, 2, [], [], 0)[0] is r.cudaError_t.cudaErrorInvalidValue
    )
    with pytest.raises(v2.InvalidValueError):
        v2.module_load_data_ex(image, 2, options, values)


def test_other_jit_options_are_passed_on(image):
    ok(d.cuModuleUnload(ok(d.cuModuleLoadDataEx(image, 1, [THREADS], [128]))))
    ok(d.cuModuleUnload(ok(d.cuModuleLoadDataEx(image, 1, [REGISTERS, THREADS], [32, 0]))))
