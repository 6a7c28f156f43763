// The functions for one kind of node. Each takes a part of CUgraphNodeParams, and calls the general function.
#pragma once

#include "executable.h"

template <CUgraphNodeType type, class Part>
struct NodeKind {
  // The older form of a kind's parameters is the start of the newer one, except for a copy.
  static void* part_of(CUgraphNodeParams& params) {
    return type == CU_GRAPH_NODE_TYPE_MEMCPY ? &params.memcpy.copyParams : static_cast<void*>(params.asBytes);
  }

  static CUgraphNodeParams whole(Part part, CUcontext context) {
    CUgraphNodeParams params = {type};
    std::memcpy(part_of(params), &part, sizeof part);
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY) params.memcpy.copyCtx = context;
    if (type == CU_GRAPH_NODE_TYPE_MEMSET) params.memset.ctx = context;
    return params;
  }

  static void add(CUgraphNode& node, Graph& graph, const CUgraphNode* dependencies, size_t count, Part part,
                  CUcontext context) {
    CUgraphNodeParams params = whole(part, context);
    cuGraphAddNode_body(node, graph, dependencies, nullptr, count, params);
    if constexpr (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) part.dptr = params.alloc.dptr;
  }

  static void get(Node& node, std::decay_t<Part>& part) {
    require_type(node, type);
    CUgraphNodeParams params;
    cuGraphNodeGetParams_body(node, params);
    std::memcpy(&part, part_of(params), sizeof part);
  }

  static void set(Node& node, Part part) { cuGraphNodeSetParams_body(node, whole(part, nullptr)); }

  static void update(Executable& executable, Node& node, Part part, CUcontext context) {
    cuGraphExecNodeSetParams_body(executable, node, whole(part, context));
  }
};

#define FIXED_KIND(Kind, What, TYPE, Part)                       \
  using Kind##Nodes = NodeKind<CU_GRAPH_NODE_TYPE_##TYPE, Part>; \
  OFFER(cuGraphAdd##Kind##Node, Kind##Nodes::add)                \
  OFFER(cuGraph##Kind##NodeGet##What, Kind##Nodes::get)
#define KIND(Kind, What, TYPE, Part)                    \
  FIXED_KIND(Kind, What, TYPE, Part)                    \
  OFFER(cuGraph##Kind##NodeSet##What, Kind##Nodes::set) \
  OFFER(cuGraphExec##Kind##NodeSet##What, Kind##Nodes::update)

KIND(Kernel, Params, KERNEL, const CUDA_KERNEL_NODE_PARAMS&)
KIND(Memcpy, Params, MEMCPY, const CUDA_MEMCPY3D&)
KIND(Memset, Params, MEMSET, const CUDA_MEMSET_NODE_PARAMS&)
KIND(Host, Params, HOST, const CUDA_HOST_NODE_PARAMS&)
KIND(EventRecord, Event, EVENT_RECORD, CUevent)
KIND(EventWait, Event, WAIT_EVENT, CUevent)
FIXED_KIND(MemAlloc, Params, MEM_ALLOC, CUDA_MEM_ALLOC_NODE_PARAMS&)
FIXED_KIND(MemFree, Params, MEM_FREE, CUdeviceptr)
FIXED_KIND(ChildGraph, Graph, GRAPH, CUgraph)
OFFER(cuGraphExecChildGraphNodeSetParams, ChildGraphNodes::update)
OFFER(cuGraphAddEmptyNode, NodeKind<CU_GRAPH_NODE_TYPE_EMPTY, std::nullptr_t>::add)
