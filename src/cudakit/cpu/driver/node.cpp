// Each kind of node: adding one, and reading and changing its parameters.
#include <cstring>

#include "copy.h"
#include "event.h"
#include "graph.h"
#include "launch.h"
#include "library.h"
#include "pool.h"

namespace cudakit::cpu {
namespace {

CUgraphNodeParams blank(CUgraphNodeType type) {
  CUgraphNodeParams params = {};
  params.type = type;
  return params;
}

void check_conditional(const CUDA_CONDITIONAL_NODE_PARAMS& params) {
  require(params.ctx, "a conditional node needs a context");
  context_or_current(params.ctx);
  require(!get<Condition>(uintptr_t(params.handle)).has_node, "the condition belongs to another node");
  bool has_alternatives = driver_version() >= 12080;
  bool fits = params.size == 1 && params.type <= CU_GRAPH_COND_TYPE_WHILE;
  fits |= has_alternatives && params.type == CU_GRAPH_COND_TYPE_IF && params.size == 2;
  fits |= has_alternatives && params.type == CU_GRAPH_COND_TYPE_SWITCH && params.size;
  require(fits, "a conditional of type %d cannot have %u bodies", params.type, params.size);
}

// A child graph is cloned, unless the caller gives it up.
std::shared_ptr<Graph> child_for(const CUDA_CHILD_GRAPH_NODE_PARAMS& params, Graph& parent) {
  Graph& child = get<Graph>(params.graph);
  require(!parent.is_within(params.graph), "a graph cannot hold itself");
  if (params.ownership != CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
    require(child.is_copyable(), CUDA_ERROR_NOT_SUPPORTED,
            "a child graph cannot have memory or conditional nodes");
    return child.clone();
  }
  require(child.is_claimed() && driver_version() >= 12090, "the child graph cannot be given up");
  return share(child);
}

Node& node_of_type(CUgraphNode handle, CUgraphNodeType type) {
  Node& node = get<Node>(handle);
  require(node.type() == type, "the node is of type %d, not %d", node.type(), type);
  return node;
}

const CUgraphNodeParams& params_of(CUgraphNode handle, CUgraphNodeType type) {
  return node_of_type(handle, type).operation->params;
}

// The older form of a node's parameters is the first part of the newer one.
template <class To, class From>
void convert(To& to, const From& from) {
  std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
}

// Unlike a launch, a node does not take a kernel's handle for a function's.
OperationPtr kernel_operation(const CUDA_KERNEL_NODE_PARAMS_v3& params, const LaunchAttributes& attributes) {
  if (params.func) get<Function>(params.func);
  return launch_operation(params, attributes);
}

void set_attributes(Node& node, const LaunchAttributes& attributes) {
  node.operation = launch_operation(node.operation->params.kernel, attributes);
}

}  // namespace

OperationPtr operation_for(const CUgraphNodeParams& params) {
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return kernel_operation(params.kernel, {});
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return copy_operation(params.memcpy.copyParams, context_or_current(params.memcpy.copyCtx));
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      CUDA_MEMSET_NODE_PARAMS_v2 fill = params.memset;
      fill.ctx = context_or_current(fill.ctx).handle();
      return fill_operation(fill);
    }
    case CU_GRAPH_NODE_TYPE_HOST: return host_operation(params.host.fn, params.host.userData);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return record_operation(params.eventRecord.event);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return wait_operation(params.eventWait.event);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return allocate_operation(params.alloc);
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return free_operation(params.free.dptr);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: check_conditional(params.conditional); [[fallthrough]];
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_EMPTY: {
      auto operation = std::make_shared<Operation>(params.type);
      operation->params = params;
      return operation;
    }
    default: lack("graph nodes of this type");
  }
}

CUgraphNodeParams node_params(const CUDA_KERNEL_NODE_PARAMS* kernel) {
  auto params = blank(CU_GRAPH_NODE_TYPE_KERNEL);
  convert(params.kernel, at(kernel));
  return params;
}

CUgraphNodeParams node_params(const CUDA_MEMCPY3D* copy, CUcontext context) {
  auto params = blank(CU_GRAPH_NODE_TYPE_MEMCPY);
  params.memcpy = {0, 0, context, at(copy)};
  return params;
}

CUgraphNodeParams node_params(const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context) {
  auto params = blank(CU_GRAPH_NODE_TYPE_MEMSET);
  convert(params.memset, at(fill));
  params.memset.ctx = context;
  return params;
}

CUgraphNodeParams node_params(const CUDA_HOST_NODE_PARAMS* host) {
  auto params = blank(CU_GRAPH_NODE_TYPE_HOST);
  convert(params.host, at(host));
  return params;
}

CUgraphNodeParams node_params(CUgraph child) {
  auto params = blank(CU_GRAPH_NODE_TYPE_GRAPH);
  params.graph.graph = child;
  return params;
}

CUgraphNodeParams node_params(CUgraphNodeType type, CUevent event) {
  auto params = blank(type);
  params.eventRecord.event = event;  // where a wait node has it too
  return params;
}

void set_params(Node& node, const CUgraphNodeParams& params) {
  switch (node_of_type(node.handle(), params.type).type()) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      node.operation = kernel_operation(params.kernel, attributes_of(*node.operation));
      return;
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      auto child = child_for(params.graph, node.graph);
      child->unclaim();
      node.bodies.clear();
      node.body_handles.clear();
      return node.add_body(child);
    }
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      fail(CUDA_ERROR_NOT_SUPPORTED, "the parameters of a memory or conditional node cannot change");
    default: node.operation = operation_for(params);
  }
}

ENTRY(cuGraphAddNode, CUgraphNode* handle, CUgraph graph_handle, const CUgraphNode* dependencies,
      const CUgraphEdgeData* data, size_t count, CUgraphNodeParams* params) {
  Graph& graph = get<Graph>(graph_handle);
  auto child = at(params).type == CU_GRAPH_NODE_TYPE_GRAPH ? child_for(params->graph, graph) : nullptr;
  if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
    require(graph.is_within(get<Condition>(uintptr_t(params->conditional.handle)).graph),
            "the condition belongs to another graph");
  Node& node = graph.add(operation_for(*params), dependencies, data, count);
  if (child) {
    child->unclaim();
    node.add_body(child);
  } else if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    get<Condition>(uintptr_t(params->conditional.handle)).has_node = true;
    for (unsigned i = 0; i < params->conditional.size; i++) node.add_body(std::make_shared<Graph>());
    params->conditional.phGraph_out = node.body_handles.data();
  } else if (params->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    params->alloc.dptr = node.operation->params.alloc.dptr;
  }
  at(handle) = node.handle();
}

ENTRY(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType* type) { at(type) = get<Node>(node).type(); }
ENTRY(cuGraphNodeSetParams, CUgraphNode node, CUgraphNodeParams* params) {
  set_params(get<Node>(node), at(params));
}

ENTRY(cuGraphNodeGetParams, CUgraphNode handle, CUgraphNodeParams* params) {
  Node& node = get<Node>(handle);
  at(params) = node.operation->params;
  if (node.type() == CU_GRAPH_NODE_TYPE_GRAPH) params->graph.graph = node.body_handles[0];
  if (node.type() == CU_GRAPH_NODE_TYPE_CONDITIONAL)
    params->conditional.phGraph_out = node.body_handles.data();
}

ENTRY(cuGraphConditionalHandleCreate, CUgraphConditionalHandle* handle, CUgraph graph_handle,
      CUcontext context, unsigned value_at_launch, unsigned flags) {
  Graph& graph = get<Graph>(graph_handle);
  require_flags(flags, CU_GRAPH_COND_ASSIGN_DEFAULT);
  require(context, "a condition needs a context");
  context_or_current(context);
  Condition& condition = *graph.conditions.emplace_back(std::make_shared<Condition>());
  condition.graph = graph_handle;
  condition.value_at_launch = value_at_launch;
  condition.is_set_at_launch = flags;
  at(handle) = condition.id;
}

// The functions for one kind of node are the general ones, with the parameters converted.
#define ADD(kind, description, ...)                                                                \
  ENTRY(cuGraphAdd##kind##Node, CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, \
        size_t count, ##__VA_ARGS__) {                                                             \
    CUgraphNodeParams params = description;                                                        \
    cuGraphAddNode_body(node, graph, dependencies, nullptr, count, &params);                       \
  }
#define SET(name, description, parameter) \
  ENTRY(name, CUgraphNode node, parameter) { set_params(get<Node>(node), description); }
#define GET(name, type, member, Output)                                     \
  ENTRY(name, CUgraphNode node, Output* output) {                           \
    convert(at(output), params_of(node, CU_GRAPH_NODE_TYPE_##type).member); \
  }

ADD(Empty, blank(CU_GRAPH_NODE_TYPE_EMPTY))
ADD(Kernel, node_params(kernel), const CUDA_KERNEL_NODE_PARAMS* kernel)
ADD(Memcpy, node_params(copy, context), const CUDA_MEMCPY3D* copy, CUcontext context)
ADD(Memset, node_params(fill, context), const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context)
ADD(Host, node_params(host), const CUDA_HOST_NODE_PARAMS* host)
ADD(ChildGraph, node_params(child), CUgraph child)
ADD(EventRecord, node_params(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event), CUevent event)
ADD(EventWait, node_params(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event), CUevent event)
ADD(MemFree, free_operation(address)->params, CUdeviceptr address)

SET(cuGraphKernelNodeSetParams, node_params(kernel), const CUDA_KERNEL_NODE_PARAMS* kernel)
SET(cuGraphMemcpyNodeSetParams, node_params(copy), const CUDA_MEMCPY3D* copy)
SET(cuGraphMemsetNodeSetParams, node_params(fill), const CUDA_MEMSET_NODE_PARAMS* fill)
SET(cuGraphHostNodeSetParams, node_params(host), const CUDA_HOST_NODE_PARAMS* host)
SET(cuGraphEventRecordNodeSetEvent, node_params(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event), CUevent event)
SET(cuGraphEventWaitNodeSetEvent, node_params(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event), CUevent event)

GET(cuGraphKernelNodeGetParams, KERNEL, kernel, CUDA_KERNEL_NODE_PARAMS)
GET(cuGraphMemcpyNodeGetParams, MEMCPY, memcpy.copyParams, CUDA_MEMCPY3D)
GET(cuGraphMemsetNodeGetParams, MEMSET, memset, CUDA_MEMSET_NODE_PARAMS)
GET(cuGraphHostNodeGetParams, HOST, host, CUDA_HOST_NODE_PARAMS)
GET(cuGraphEventRecordNodeGetEvent, EVENT_RECORD, eventRecord.event, CUevent)
GET(cuGraphEventWaitNodeGetEvent, WAIT_EVENT, eventWait.event, CUevent)
GET(cuGraphMemAllocNodeGetParams, MEM_ALLOC, alloc, CUDA_MEM_ALLOC_NODE_PARAMS)
GET(cuGraphMemFreeNodeGetParams, MEM_FREE, free.dptr, CUdeviceptr)

#undef ADD
#undef SET
#undef GET

ENTRY(cuGraphAddMemAllocNode, CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
      CUDA_MEM_ALLOC_NODE_PARAMS* allocation) {
  auto params = blank(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
  convert(params.alloc, at(allocation));
  cuGraphAddNode_body(node, graph, dependencies, nullptr, count, &params);
  allocation->dptr = params.alloc.dptr;
}

ENTRY(cuGraphChildGraphNodeGetGraph, CUgraphNode node, CUgraph* child) {
  at(child) = node_of_type(node, CU_GRAPH_NODE_TYPE_GRAPH).body_handles[0];
}

ENTRY(cuGraphKernelNodeGetAttribute, CUgraphNode node, CUkernelNodeAttrID name,
      CUkernelNodeAttrValue* value) {
  LaunchAttributes attributes = attributes_of(*node_of_type(node, CU_GRAPH_NODE_TYPE_KERNEL).operation);
  at(value) = attributes[name];
}

ENTRY(cuGraphKernelNodeSetAttribute, CUgraphNode handle, CUkernelNodeAttrID name,
      const CUkernelNodeAttrValue* value) {
  Node& node = node_of_type(handle, CU_GRAPH_NODE_TYPE_KERNEL);
  LaunchAttributes attributes = attributes_of(*node.operation);
  attributes[name] = at(value);
  set_attributes(node, attributes);
}

ENTRY(cuGraphKernelNodeCopyAttributes, CUgraphNode to, CUgraphNode from) {
  set_attributes(node_of_type(to, CU_GRAPH_NODE_TYPE_KERNEL),
                 attributes_of(*node_of_type(from, CU_GRAPH_NODE_TYPE_KERNEL).operation));
}

}  // namespace cudakit::cpu
