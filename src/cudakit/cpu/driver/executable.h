// Executable graphs. One is a private clone of its graph, and a launch runs its nodes one after another.
#pragma once

#include "node.h"

struct Executable : Handled<CUgraphExec, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "executable graph";

  std::shared_ptr<Graph> graph;
  cuuint64_t flags;
  Marker last_launch;

  Executable(std::shared_ptr<Graph> graph, cuuint64_t flags) : graph(std::move(graph)), flags(flags) {}

  Node& twin_of(Node& original) {
    Node* twin = nullptr;
    graph->for_each_graph([&](Graph& part) {
      for (auto& node : part.nodes)
        if (node->original == original.handle()) twin = node.get();
    });
    REQUIRE(twin, "the executable graph was not made from this node");
    return *twin;
  }
};

using Steps = std::vector<OperationPtr>;

// A conditional node with its bodies as they were at the launch.
struct Branch : Operation {
  using Operation::Operation;
  std::shared_ptr<Condition> condition = share(get<Condition>(params.conditional.handle));
  std::vector<Steps> bodies;

  void run() const override {
    if (params.conditional.type == CU_GRAPH_COND_TYPE_IF) return run_body(condition->value ? 0 : 1);
    if (params.conditional.type == CU_GRAPH_COND_TYPE_SWITCH) return run_body(condition->value);
    while (condition->value) {
      run_body(0);
      Unlocked lets_other_threads_in;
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
      auto branch = std::make_shared<Branch>(node->operation->params);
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
    REQUIRE(condition->has_node, "a condition has no conditional node");
  report.result_out = CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
  for (Node* node : graph.in_order()) {
    bool fits_a_body =
        is_device_work(*node) || !node->bodies.empty() || node->type() == CU_GRAPH_NODE_TYPE_EMPTY;
    if (is_conditional && !fits_a_body) {
      report.result_out = CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED;
      report.hErrNode_out = node->handle();
      fail(CUDA_ERROR_INVALID_VALUE, "the body of a conditional cannot hold host, event or memory nodes");
    }
    for (auto& body : node->bodies)
      check_runnable(*body, is_conditional || node->type() == CU_GRAPH_NODE_TYPE_CONDITIONAL, report);
  }
}

constexpr unsigned frees_on_launch = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
constexpr unsigned uploads = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
constexpr unsigned for_kernels = CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
constexpr unsigned uses_priorities = CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;

ENTRY(cuGraphInstantiateWithParams, CUgraphExec& handle, CUgraph original,
      CUDA_GRAPH_INSTANTIATE_PARAMS& params) {
  params.result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  params.hErrNode_out = nullptr;
  current_context();
  Graph& graph = get<Graph>(original);
  Flags<frees_on_launch | uploads | for_kernels | uses_priorities> flags(params.flags);
  if (flags & uploads) resolve<Stream>(params.hUploadStream);
  REQUIRE_ELSE(!graph.parent || graph.parent->type() != CU_GRAPH_NODE_TYPE_CONDITIONAL, NOT_SUPPORTED,
               "the body of a conditional cannot run alone");
  REQUIRE_ELSE(graph.is_copyable() || !find<Executable>(graph.executable), NOT_SUPPORTED,
               "a graph with memory or conditional nodes can have only one executable at a time");
  REQUIRE(!(flags & for_kernels) || (!graph.nodes.empty() && !(flags & frees_on_launch)),
          "a graph for device launch must have nodes, and cannot use auto-free on launch");
  forbid_unsafe_call();
  check_runnable(graph, false, params);
  graph.executable = handle = create<Executable>(graph.clone(), flags & ~uploads).handle();
  params.result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

ENTRY(cuGraphInstantiateWithFlags, CUgraphExec& handle, CUgraph graph, cuuint64_t flags) {
  REQUIRE(!(flags & uploads), "an upload needs a stream");
  CUDA_GRAPH_INSTANTIATE_PARAMS params = {flags};
  cuGraphInstantiateWithParams_body(handle, graph, params);
}
OFFER(cuGraphInstantiate, cuGraphInstantiateWithFlags_body)

ENTRY(cuGraphExecDestroy, CUgraphExec executable) {
  forbid_unsafe_call();
  destroy<Executable>(executable);
}

ENTRY(cuGraphExecGetId, Executable& executable, unsigned& id) { id = executable.id; }
ENTRY(cuGraphExecGetFlags, Executable& executable, cuuint64_t& flags) { flags = executable.flags; }
ENTRY(cuGraphUpload, Executable&, Stream& stream) { forbid_capture_of(stream); }

ENTRY(cuGraphLaunch, Executable& executable, Stream& stream) {
  forbid_capture_of(stream);
  std::vector<UserReferences> references;
  std::vector<std::shared_ptr<Condition>> conditions;
  executable.graph->for_each_graph([&](Graph& graph) {
    references.push_back(graph.user_references);
    conditions.insert(conditions.end(), graph.conditions.begin(), graph.conditions.end());
    if (executable.flags & frees_on_launch)
      for (auto& node : graph.nodes)
        if (auto* allocate = dynamic_cast<const Allocate*>(&*node->operation))
          allocate->allocation->unclaim();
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

CUgraphExecUpdateResult compare(const Node& was, const Node& now) {
  const CUgraphNodeParams &a = was.operation->params, &b = now.operation->params;
  if (a.type != b.type) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  bool fits = true;
  if (a.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    if (a.kernel.ctx != b.kernel.ctx) return CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE;
    if (launch_of(was).launch.is_cooperative != launch_of(now).launch.is_cooperative)
      return CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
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
    REQUIRE_ELSE(holds, GRAPH_EXEC_UPDATE_FAILURE, "the graphs differ in %s", difference);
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
    CUgraphExecUpdateResult result = compare(old, node);
    expect(!result, result, &node, "a node that cannot change in this way");
    for (size_t body = 0; body < old.bodies.size(); body++)
      pair_up(*old.bodies[body], *node.bodies[body], report);
    node.original = old.original;
    node.is_enabled = old.is_enabled;
  }
}

void replace(std::shared_ptr<Graph>& part, CUgraph graph, CUgraphExecUpdateResultInfo& report) {
  auto replacement = get<Graph>(graph).clone();
  pair_up(*part, *replacement, report);
  part = replacement;
}

ENTRY(cuGraphExecUpdate, CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo& report) {
  report = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  replace(get<Executable>(executable).graph, graph, report);
  report.result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

ENTRY(cuGraphExecNodeSetParams, Executable& executable, Node& node, const CUgraphNodeParams& params) {
  Node& twin = executable.twin_of(node);
  require_type(twin, params.type);
  CUgraphExecUpdateResultInfo report;
  if (params.type == CU_GRAPH_NODE_TYPE_GRAPH) replace(twin.bodies[0], params.graph.graph, report);
  else cuGraphNodeSetParams_body(twin, params);
}

bool& switch_of(Executable& executable, Node& node) {
  Node& twin = executable.twin_of(node);
  REQUIRE(is_device_work(twin), "only kernel, copy and fill nodes can be switched off");
  return twin.is_enabled;
}

ENTRY(cuGraphNodeSetEnabled, Executable& graph, Node& node, unsigned on) { switch_of(graph, node) = on; }
ENTRY(cuGraphNodeGetEnabled, Executable& graph, Node& node, unsigned& on) { on = switch_of(graph, node); }
