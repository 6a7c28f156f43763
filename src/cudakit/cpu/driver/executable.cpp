// Executable graphs. One is a private clone of its graph, and a launch runs its nodes one after another.
#include <unordered_map>

#include "capture.h"
#include "graph.h"
#include "launch.h"

namespace cudakit::cpu {
namespace {

struct Executable : Handled<CUgraphExec, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "executable graph";

  std::shared_ptr<Graph> graph;
  cuuint64_t flags;
  Marker last_launch;

  Executable(std::shared_ptr<Graph> graph, cuuint64_t flags) : graph(std::move(graph)), flags(flags) {}

  Node& twin_of(CUgraphNode original) {
    get<Node>(original);
    Node* twin = nullptr;
    graph->for_each_graph([&](Graph& part) {
      for (auto& node : part.nodes)
        if (node->original == original) twin = node.get();
    });
    require(twin, "the executable graph was not made from this node");
    return *twin;
  }
};

using Steps = std::vector<OperationPtr>;

// A conditional node with its bodies as they were at the launch.
struct Branch : Operation {
  std::shared_ptr<Condition> condition;
  std::vector<Steps> bodies;

  Branch() : Operation(CU_GRAPH_NODE_TYPE_CONDITIONAL) {}

  void run() const override {
    switch (params.conditional.type) {
      case CU_GRAPH_COND_TYPE_IF: return run_body(condition->value ? 0 : 1);
      case CU_GRAPH_COND_TYPE_SWITCH: return run_body(condition->value);
      case CU_GRAPH_COND_TYPE_WHILE:
        while (condition->value) {
          run_body(0);
          Unlocked lets_other_threads_in;
        }
    }
  }

  void run_body(size_t index) const {
    if (index >= bodies.size()) return;
    for (auto& step : bodies[index]) step->run();
  }
};

void add_steps(Steps& steps, const Graph& graph) {
  for (Node* node : graph.in_order()) {
    if (node->type() == CU_GRAPH_NODE_TYPE_GRAPH) {
      add_steps(steps, *node->bodies[0]);
    } else if (node->type() == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      auto branch = std::make_shared<Branch>();
      branch->params = node->operation->params;
      branch->condition = share(get<Condition>(uintptr_t(branch->params.conditional.handle)));
      for (auto& body : node->bodies) add_steps(branch->bodies.emplace_back(), *body);
      steps.push_back(branch);
    } else if (node->is_enabled && node->type() != CU_GRAPH_NODE_TYPE_EMPTY) {
      node->operation->check_launchable();
      steps.push_back(node->operation);
    }
  }
}

bool is_device_work(const Node& node) { return node.type() <= CU_GRAPH_NODE_TYPE_MEMSET; }

void check_runnable(Graph& graph, bool is_conditional, CUDA_GRAPH_INSTANTIATE_PARAMS& report) {
  report.result_out = CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED;
  for (auto& condition : graph.conditions)
    require(condition->has_node, "a condition has no conditional node");
  report.result_out = CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
  for (Node* node : graph.in_order()) {
    if (is_conditional && !is_device_work(*node) && node->bodies.empty() &&
        node->type() != CU_GRAPH_NODE_TYPE_EMPTY) {
      report.result_out = CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED;
      report.hErrNode_out = node->handle();
      fail(CUDA_ERROR_INVALID_VALUE, "the body of a conditional cannot hold host, event or memory nodes");
    }
    for (auto& body : node->bodies)
      check_runnable(*body, is_conditional || node->type() == CU_GRAPH_NODE_TYPE_CONDITIONAL, report);
  }
}

bool is_cooperative(const Operation& launch) {
  return LaunchAttributes(attributes_of(launch))[CU_LAUNCH_ATTRIBUTE_COOPERATIVE].cooperative;
}

CUgraphExecUpdateResult compare(const Operation& was, const Operation& now) {
  const CUgraphNodeParams &a = was.params, &b = now.params;
  if (a.type != b.type) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  bool fits = true;
  if (a.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    if (a.kernel.ctx != b.kernel.ctx) return CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE;
    if (is_cooperative(was) != is_cooperative(now)) return CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
  } else if (a.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    fits = a.memset.height == b.memset.height && (a.memset.height == 1 || a.memset.width == b.memset.width);
  } else if (a.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    fits = a.conditional.type == b.conditional.type && a.conditional.size == b.conditional.size;
  }
  return fits ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
}

// Pairs the nodes of an executable's graph with those of the clone that is to replace it, which takes
// over their identities. Fails, and says where, if the two do not match.
void pair_up(const Graph& was, Graph& now, CUgraphExecUpdateResultInfo& report) {
  auto expect = [&](bool holds, CUgraphExecUpdateResult otherwise, Node* node, const char* difference) {
    if (!holds) report = {otherwise, node ? node->original : nullptr, nullptr};
    require(holds, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "the graphs differ in %s", difference);
  };
  auto olds = was.in_order(), news = now.in_order();
  expect(olds.size() == news.size(), CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr,
         "their number of nodes");
  std::unordered_map<Node*, Node*> partners;
  for (size_t i = 0; i < olds.size(); i++) {
    Node &old = *olds[i], &node = *news[i];
    partners[&old] = &node;
    bool has_same_edges =
        std::equal(old.dependencies.begin(), old.dependencies.end(), node.dependencies.begin(),
                   node.dependencies.end(), [&](Edge& a, Edge& b) { return partners[a.other] == b.other; });
    expect(has_same_edges, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, &node, "their edges");
    CUgraphExecUpdateResult result = compare(*old.operation, *node.operation);
    expect(!result, result, &node, "a node that cannot change in this way");
    for (size_t body = 0; body < old.bodies.size(); body++)
      pair_up(*old.bodies[body], *node.bodies[body], report);
    node.original = old.original;
    node.is_enabled = old.is_enabled;
  }
}

Node& switchable_twin(CUgraphExec executable, CUgraphNode node) {
  Node& twin = get<Executable>(executable).twin_of(node);
  require(is_device_work(twin), "only kernel, copy and fill nodes can be switched off");
  return twin;
}

}  // namespace

ENTRY(cuGraphInstantiateWithParams, CUgraphExec* handle, CUgraph graph_handle,
      CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  at(params).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  params->hErrNode_out = nullptr;
  current_context();
  Graph& graph = get<Graph>(graph_handle);
  require_flags(params->flags, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                                   CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD |
                                   CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH |
                                   CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  if (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) stream_of(params->hUploadStream);
  require(!graph.parent || graph.parent->type() != CU_GRAPH_NODE_TYPE_CONDITIONAL, CUDA_ERROR_NOT_SUPPORTED,
          "the body of a conditional cannot run alone");
  require(graph.is_copyable() || !find<Executable>(graph.executable), CUDA_ERROR_NOT_SUPPORTED,
          "a graph with memory or conditional nodes can have only one executable at a time");
  if (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
    require(!graph.nodes.empty() && !(params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH),
            "a graph for kernels to launch must have nodes, and cannot free memory");
  forbid_unsafe_call();
  check_runnable(graph, false, *params);
  graph.executable = at(handle) = create<Executable>(graph.clone(), params->flags).handle();
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

ENTRY(cuGraphInstantiateWithFlags, CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  require(!(flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD), "an upload needs a stream");
  CUDA_GRAPH_INSTANTIATE_PARAMS params = {};
  params.flags = flags;
  cuGraphInstantiateWithParams_body(handle, graph, &params);
}

ENTRY(cuGraphExecDestroy, CUgraphExec executable) {
  forbid_unsafe_call();
  destroy<Executable>(executable);
}

ENTRY(cuGraphExecGetId, CUgraphExec executable, unsigned* id) { at(id) = get<Executable>(executable).id; }

ENTRY(cuGraphExecGetFlags, CUgraphExec executable, cuuint64_t* flags) {
  at(flags) = get<Executable>(executable).flags & ~cuuint64_t(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD);
}

ENTRY(cuGraphUpload, CUgraphExec executable, CUstream stream) {
  get<Executable>(executable);
  forbid_capture_of(stream_of(stream));
}

ENTRY(cuGraphLaunch, CUgraphExec handle, CUstream stream_handle) {
  Executable& executable = get<Executable>(handle);
  Stream& stream = stream_of(stream_handle);
  forbid_capture_of(stream);
  std::vector<UserReferences> references;
  std::vector<std::shared_ptr<Condition>> conditions;
  executable.graph->for_each_graph([&](Graph& graph) {
    references.push_back(graph.user_references);
    conditions.insert(conditions.end(), graph.conditions.begin(), graph.conditions.end());
    if (executable.flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
      for (auto& node : graph.nodes) node->operation->free_last_launch();
  });
  Steps steps;
  add_steps(steps, *executable.graph);

  auto begin = [conditions] {
    for (auto& condition : conditions)
      if (condition->is_set_at_launch) condition->value = condition->value_at_launch;
  };
  stream.enqueue(begin, executable.last_launch);
  for (auto& step : steps) step->enqueue(stream);
  executable.last_launch = stream.enqueue([held = std::move(references)] {});
}

ENTRY(cuGraphExecUpdate, CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo* report) {
  at(report) = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  Executable& executable = get<Executable>(handle);
  auto replacement = get<Graph>(graph).clone();
  pair_up(*executable.graph, *replacement, *report);
  executable.graph = replacement;
  report->result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

static void update_node(CUgraphExec executable, CUgraphNode node, const CUgraphNodeParams& params) {
  Node& twin = get<Executable>(executable).twin_of(node);
  if (twin.type() != CU_GRAPH_NODE_TYPE_GRAPH || params.type != twin.type()) return set_params(twin, params);
  auto replacement = get<Graph>(params.graph.graph).clone();
  CUgraphExecUpdateResultInfo report;
  pair_up(*twin.bodies[0], *replacement, report);
  twin.bodies[0] = replacement;
}

#define SET(name, description, ...)                                    \
  ENTRY(name, CUgraphExec executable, CUgraphNode node, __VA_ARGS__) { \
    update_node(executable, node, description);                        \
  }

SET(cuGraphExecNodeSetParams, at(params), CUgraphNodeParams* params)
SET(cuGraphExecKernelNodeSetParams, node_params(kernel), const CUDA_KERNEL_NODE_PARAMS* kernel)
SET(cuGraphExecMemcpyNodeSetParams, node_params(copy, context), const CUDA_MEMCPY3D* copy, CUcontext context)
SET(cuGraphExecMemsetNodeSetParams, node_params(fill, context), const CUDA_MEMSET_NODE_PARAMS* fill,
    CUcontext context)
SET(cuGraphExecHostNodeSetParams, node_params(host), const CUDA_HOST_NODE_PARAMS* host)
SET(cuGraphExecChildGraphNodeSetParams, node_params(child), CUgraph child)
SET(cuGraphExecEventRecordNodeSetEvent, node_params(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event), CUevent event)
SET(cuGraphExecEventWaitNodeSetEvent, node_params(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event), CUevent event)

#undef SET

ENTRY(cuGraphNodeSetEnabled, CUgraphExec executable, CUgraphNode node, unsigned is_enabled) {
  switchable_twin(executable, node).is_enabled = is_enabled;
}

ENTRY(cuGraphNodeGetEnabled, CUgraphExec executable, CUgraphNode node, unsigned* is_enabled) {
  at(is_enabled) = switchable_twin(executable, node).is_enabled;
}

}  // namespace cudakit::cpu
