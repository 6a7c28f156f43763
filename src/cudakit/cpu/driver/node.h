// Adding a node of any kind, and reading and changing its parameters.
#pragma once

#include "copy.h"
#include "event.h"
#include "launch.h"

void require_type(const Node& node, CUgraphNodeType type) {
  REQUIRE(node.type() == type, "the node is of type %d, not %d", node.type(), type);
}

const KernelLaunch& launch_of(const Node& node) {
  require_type(node, CU_GRAPH_NODE_TYPE_KERNEL);
  return static_cast<const KernelLaunch&>(*node.operation);
}

void check_conditional(const CUDA_CONDITIONAL_NODE_PARAMS& params, const Graph& graph) {
  Condition& condition = get<Condition>(params.handle);
  REQUIRE(graph.is_within(condition.graph), "the condition belongs to another graph");
  REQUIRE(params.ctx, "a conditional node needs a context");
  resolve<Context>(params.ctx);
  REQUIRE(!condition.has_node, "the condition belongs to another node");
  bool has_alternatives = driver_version >= 12080;
  bool fits = params.size == 1 && params.type <= CU_GRAPH_COND_TYPE_WHILE;
  fits |= has_alternatives && params.type == CU_GRAPH_COND_TYPE_IF && params.size == 2;
  fits |= has_alternatives && params.type == CU_GRAPH_COND_TYPE_SWITCH && params.size;
  REQUIRE(fits, "a conditional of type %d cannot have %u bodies", params.type, params.size);
}

// A child graph is cloned, unless the caller gives it up.
std::shared_ptr<Graph> child_for(const CUDA_CHILD_GRAPH_NODE_PARAMS& params, const Graph& parent) {
  Graph& child = get<Graph>(params.graph);
  REQUIRE(!parent.is_within(params.graph), "a graph cannot hold itself");
  if (params.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
    REQUIRE(child.claimed_as && driver_version >= 12090, "the child graph cannot be moved");
    return share(child);
  }
  REQUIRE_ELSE(child.is_copyable(), NOT_SUPPORTED, "a child graph cannot have memory or conditional nodes");
  return child.clone();
}

// Checks a node's parameters and makes its operation. The node's bodies are left to the caller.
OperationPtr operation_for(const CUgraphNodeParams& p, const LaunchAttributes& attributes = {}) {
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      // Unlike a launch, a node does not accept a CUkernel in `func`.
      if (p.kernel.func) get<Function>(p.kernel.func);
      return std::make_shared<KernelLaunch>(p.kernel, attributes);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return std::make_shared<Copy>(p.memcpy.copyParams, resolve<Context>(p.memcpy.copyCtx));
    case CU_GRAPH_NODE_TYPE_MEMSET: return std::make_shared<Fill>(p.memset, resolve<Context>(p.memset.ctx));
    case CU_GRAPH_NODE_TYPE_HOST: return std::make_shared<HostCall>(p.host.fn, p.host.userData);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return std::make_shared<EventOperation>(p.type, p.eventRecord.event);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return std::make_shared<Allocate>(p.alloc);
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return std::make_shared<Free>(p.free.dptr);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_EMPTY: return std::make_shared<Operation>(p);
    default: lack("graph nodes of this type");
  }
}

ENTRY(cuGraphAddNode, CUgraphNode& handle, Graph& graph, const CUgraphNode* dependencies,
      const CUgraphEdgeData* data, size_t count, CUgraphNodeParams& params) {
  auto child = params.type == CU_GRAPH_NODE_TYPE_GRAPH ? child_for(params.graph, graph) : nullptr;
  if (params.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) check_conditional(params.conditional, graph);
  OperationPtr operation = operation_for(params);
  Node& node = graph.add(operation, items(dependencies, count), data);
  if (child) child->become_body_of(node);
  if (params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) params.alloc.dptr = operation->params.alloc.dptr;
  if (params.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    get<Condition>(params.conditional.handle).has_node = true;
    for (unsigned i = 0; i < params.conditional.size; i++) std::make_shared<Graph>()->become_body_of(node);
    params.conditional.phGraph_out = node.body_handles.data();
  }
  handle = node.handle();
}

// A node keeps its type, and a kernel its attributes.
ENTRY(cuGraphNodeSetParams, Node& node, const CUgraphNodeParams& params) {
  require_type(node, params.type);
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      node.operation = operation_for(params, launch_of(node).attributes);
      return;
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      auto child = child_for(params.graph, node.graph);
      node.bodies.clear();
      node.body_handles.clear();
      return child->become_body_of(node);
    }
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      fail(CUDA_ERROR_NOT_SUPPORTED, "the parameters of a memory or conditional node cannot change");
    default: node.operation = operation_for(params);
  }
}

// These later versions only tighten the checks.
OFFER(cuGraphAddNode_v3, cuGraphAddNode_body)
OFFER(cuGraphNodeSetParams_v2, cuGraphNodeSetParams_body)

ENTRY(cuGraphNodeGetParams, Node& node, CUgraphNodeParams& params) {
  params = node.operation->params;
  if (params.type == CU_GRAPH_NODE_TYPE_GRAPH) params.graph.graph = node.body_handles[0];
  if (params.type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
    params.conditional.phGraph_out = node.body_handles.data();
}

ENTRY(cuGraphKernelNodeGetAttribute, Node& node, CUkernelNodeAttrID name, CUkernelNodeAttrValue& value) {
  value = launch_of(node).attributes.of(name);
}

ENTRY(cuGraphKernelNodeSetAttribute, Node& node, CUkernelNodeAttrID name,
      const CUkernelNodeAttrValue& value) {
  LaunchAttributes attributes = launch_of(node).attributes;
  attributes[name] = value;
  node.operation = operation_for(node.operation->params, attributes);
}

ENTRY(cuGraphKernelNodeCopyAttributes, Node& to, Node& from) {
  to.operation = operation_for(launch_of(to).params, launch_of(from).attributes);
}
