// Graphs: their nodes and edges, their clones, and what they hold.
#pragma once

#include "allocation.h"
#include "user_object.h"

// The variable of a conditional node, which kernels set.
struct Condition : Handled<CUgraphConditionalHandle, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "condition";

  CUgraph graph;
  unsigned value = 0, value_at_launch = 0;
  bool is_set_at_launch = false, has_node = false;
};

struct Node;

struct Edge {
  Node* other;
  CUgraphEdgeData data;

  bool has(const CUgraphEdgeData& wanted) const { return !std::memcmp(&data, &wanted, sizeof data); }
};

struct Node : Handled<CUgraphNode, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "graph node";

  Graph& graph;
  OperationPtr operation;
  const unsigned local_id;
  std::vector<Edge> dependencies, dependents;
  std::vector<std::shared_ptr<Graph>> bodies;  // of a child graph or a conditional
  std::vector<CUgraph> body_handles;
  CUgraphNode original = nullptr;  // in a clone
  bool is_enabled = true;

  Node(Graph& graph, OperationPtr operation, unsigned local_id)
      : graph(graph), operation(std::move(operation)), local_id(local_id) {}
  CUgraphNodeType type() const { return operation->params.type; }
};

auto edge_to(std::vector<Edge>& edges, Node& other) {
  return std::find_if(edges.begin(), edges.end(), [&](Edge& edge) { return edge.other == &other; });
}

void connect(Node& from, Node& to, CUgraphEdgeData data) {
  from.dependents.push_back({&to, data});
  to.dependencies.push_back({&from, data});
}

void disconnect(Node& from, Node& to) {
  from.dependents.erase(edge_to(from.dependents, to));
  to.dependencies.erase(edge_to(to.dependencies, from));
}

CUgraphEdgeData data_at(const CUgraphEdgeData* data, size_t index) {
  return data ? data[index] : CUgraphEdgeData{};
}

struct Graph : Handled<CUgraph, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "graph";

  std::vector<std::shared_ptr<Node>> nodes;
  std::vector<std::shared_ptr<Condition>> conditions;
  UserReferences user_references;
  std::set<CUdeviceptr> freed_addresses;
  unsigned nodes_added = 0;
  bool has_memory_nodes = false;
  Node* parent = nullptr;
  CUgraphExec executable = nullptr;  // the latest

  explicit Graph(const UserReferences& references = {}) : user_references(references) {}

  Node& node_with(CUgraphNode handle) {
    Node& node = get<Node>(handle);
    REQUIRE(&node.graph == this, "the node belongs to another graph");
    return node;
  }

  Node& add(OperationPtr operation, const Frontier& dependencies = {},
            const CUgraphEdgeData* data = nullptr) {
    std::set<Node*> distinct;
    for (CUgraphNode dependency : dependencies)
      REQUIRE(distinct.insert(&node_with(dependency)).second, "a dependency is listed twice");
    note_memory(operation->params);
    Node& node = append(std::move(operation));
    for (size_t i = 0; i < dependencies.size(); i++)
      connect(get<Node>(dependencies[i]), node, data_at(data, i));
    return node;
  }

  void become_body_of(Node& node) {
    parent = &node;
    node.bodies.push_back(share(*this));
    node.body_handles.push_back(handle());
    unclaim();
  }

  // Whether this is the other graph, or a body inside it at any depth.
  bool is_within(CUgraph other) const {
    return handle() == other || (parent && parent->graph.is_within(other));
  }

  std::shared_ptr<Graph> clone() const {
    auto copy = std::make_shared<Graph>(user_references);
    copy->conditions = conditions;
    std::unordered_map<Node*, Node*> twins;
    for (auto& node : nodes) {
      Node& twin = *(twins[node.get()] = &copy->append(node->operation));
      twin.original = node->handle();
      for (auto& body : node->bodies) body->clone()->become_body_of(twin);
    }
    for (auto& node : nodes)
      for (Edge& edge : node->dependencies) connect(*twins[edge.other], *twins[node.get()], edge.data);
    return copy;
  }

  // Each node after all that it depends on. Fails if there is a cycle.
  std::vector<Node*> in_order() const {
    std::vector<Node*> order;
    for (auto& node : nodes)
      if (node->dependencies.empty()) order.push_back(node.get());
    std::unordered_map<Node*, size_t> dependencies_met;
    for (size_t i = 0; i < order.size(); i++)
      for (Edge& edge : order[i]->dependents)
        if (++dependencies_met[edge.other] == edge.other->dependencies.size()) order.push_back(edge.other);
    REQUIRE(order.size() == nodes.size(), "the graph has a cycle");
    return order;
  }

  // Visits this graph, and the bodies of its nodes at any depth.
  void for_each_graph(const std::function<void(Graph&)>& visit) {
    visit(*this);
    for (auto& node : nodes)
      for (auto& body : node->bodies) body->for_each_graph(visit);
  }

  // Memory and conditional nodes have state outside their graph, so it can have neither clones nor
  // two executables.
  bool is_copyable() const {
    return !has_memory_nodes && std::all_of(nodes.begin(), nodes.end(), [](auto& node) {
      if (node->type() == CU_GRAPH_NODE_TYPE_GRAPH) return node->bodies[0]->is_copyable();
      return node->type() != CU_GRAPH_NODE_TYPE_CONDITIONAL;
    });
  }

  void require_no_memory_nodes() const {
    REQUIRE_ELSE(!has_memory_nodes, NOT_SUPPORTED, "nothing can be removed from a graph with memory nodes");
  }

 private:
  Node& append(OperationPtr operation) {
    return *nodes.emplace_back(std::make_shared<Node>(*this, std::move(operation), nodes_added++));
  }

  void note_memory(const CUgraphNodeParams& params) {
    if (params.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && params.type != CU_GRAPH_NODE_TYPE_MEM_FREE) return;
    REQUIRE_ELSE(!parent || parent->type() != CU_GRAPH_NODE_TYPE_GRAPH, NOT_SUPPORTED,
                 "a memory node cannot be added to a child graph");
    if (params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      allocation_at(params.alloc.dptr)->owning_graph = handle();
    } else {
      Graph* owner = find<Graph>(allocation_at(params.free.dptr)->owning_graph);
      REQUIRE(owner != this || !executable, "the graph that allocates this memory has been instantiated");
      bool is_freed_by_owner = owner && owner->freed_addresses.count(params.free.dptr);
      REQUIRE(!is_freed_by_owner && freed_addresses.insert(params.free.dptr).second,
              "a node frees this memory already");
    }
    has_memory_nodes = true;
  }
};

// With no list to fill, it only counts. Entries that are left over become null.
void list_edges(const std::vector<Edge>& edges, CUgraphNode* nodes, CUgraphEdgeData* data, size_t& count) {
  size_t room = std::exchange(count, nodes ? std::min(count, edges.size()) : edges.size());
  for (size_t i = 0; nodes && i < room; i++) {
    Edge edge = i < edges.size() ? edges[i] : Edge{};
    REQUIRE_ELSE(data || edge.has({}), LOSSY_QUERY, "an edge has data, which was not asked for");
    nodes[i] = edge.other ? edge.other->handle() : nullptr;
    if (data) data[i] = edge.data;
  }
}

template <bool only_roots>
void list_nodes(Graph& graph, CUgraphNode* nodes, size_t& count) {
  std::vector<Edge> found;
  for (auto& node : graph.nodes)
    if (!only_roots || node->dependencies.empty()) found.push_back({node.get(), {}});
  list_edges(found, nodes, nullptr, count);
}

template <std::vector<Edge> Node::*side>
void list_neighbours(Node& node, CUgraphNode* nodes, CUgraphEdgeData* data, size_t& count) {
  list_edges(node.*side, nodes, data, count);
}

OFFER(cuGraphGetNodes, list_nodes<false>)
OFFER(cuGraphGetRootNodes, list_nodes<true>)
OFFER(cuGraphNodeGetDependencies, list_neighbours<&Node::dependencies>)
OFFER(cuGraphNodeGetDependentNodes, list_neighbours<&Node::dependents>)

ENTRY(cuGraphCreate, CUgraph& graph, NoFlags) { graph = create<Graph>().handle(); }
ENTRY(cuGraphGetId, Graph& graph, unsigned& id) { id = graph.id; }
ENTRY(cuGraphNodeGetType, Node& node, CUgraphNodeType& type) { type = node.type(); }
ENTRY(cuGraphNodeGetToolsId, Node& node, unsigned long long& id) { id = node.id; }
ENTRY(cuGraphNodeGetLocalId, Node& node, unsigned& id) { id = node.local_id; }
ENTRY(cuGraphNodeGetContainingGraph, Node& node, CUgraph& graph) { graph = node.graph.handle(); }

ENTRY(cuGraphDestroy, Graph& graph) {
  REQUIRE_ELSE(!is_being_captured(graph), ILLEGAL_STATE, "the graph is being captured");
  destroy<Graph>(graph.handle());
}

ENTRY(cuGraphClone, CUgraph& handle, Graph& original) {
  REQUIRE_ELSE(original.is_copyable(), NOT_SUPPORTED,
               "a graph with memory or conditional nodes cannot be cloned");
  auto copy = original.clone();
  copy->claim(Graph::noun);
  handle = copy->handle();
}

ENTRY(cuGraphNodeFindInClone, CUgraphNode& twin, Node& original, Graph& clone) {
  auto is_twin = [&](auto& node) { return node->original == original.handle(); };
  auto found = std::find_if(clone.nodes.begin(), clone.nodes.end(), is_twin);
  REQUIRE(found != clone.nodes.end(), "the graph has no clone of the node");
  twin = (*found)->handle();
}

ENTRY(cuGraphGetEdges, Graph& graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
      size_t& count) {
  REQUIRE(!from == !to, "only one end of the edges was asked for");
  std::vector<Edge> starts, ends;
  for (auto& node : graph.nodes)
    for (Edge& edge : node->dependencies) {
      starts.push_back(edge);
      ends.push_back({node.get(), edge.data});
    }
  size_t room = count;
  list_edges(starts, from, data, room);
  list_edges(ends, to, data, count);
}

ENTRY(cuGraphAddDependencies, Graph& graph, const CUgraphNode* from, const CUgraphNode* to,
      const CUgraphEdgeData* data, size_t count) {
  for (size_t i = 0; i < count; i++) {
    Node &start = graph.node_with((&at(from))[i]), &end = graph.node_with((&at(to))[i]);
    REQUIRE(&start != &end, "a node cannot depend on itself");
    REQUIRE(edge_to(end.dependencies, start) == end.dependencies.end(), "the edge exists already");
    connect(start, end, data_at(data, i));
  }
}

ENTRY(cuGraphRemoveDependencies, Graph& graph, const CUgraphNode* from, const CUgraphNode* to,
      const CUgraphEdgeData* data, size_t count) {
  for (size_t i = 0; i < count; i++) {
    graph.require_no_memory_nodes();
    Node &start = graph.node_with((&at(from))[i]), &end = graph.node_with((&at(to))[i]);
    auto edge = edge_to(end.dependencies, start);
    REQUIRE(edge != end.dependencies.end() && edge->has(data_at(data, i)), "there is no such edge");
    disconnect(start, end);
  }
}

ENTRY(cuGraphDestroyNode, Node& node) {
  node.graph.require_no_memory_nodes();
  while (!node.dependencies.empty()) disconnect(*node.dependencies.back().other, node);
  while (!node.dependents.empty()) disconnect(node, *node.dependents.back().other);
  auto& nodes = node.graph.nodes;
  nodes.erase(std::find(nodes.begin(), nodes.end(), share(node)));
}

ENTRY(cuGraphConditionalHandleCreate, CUgraphConditionalHandle& handle, Graph& graph, CUcontext context,
      unsigned value_at_launch, Flags<CU_GRAPH_COND_ASSIGN_DEFAULT> is_set_at_launch) {
  REQUIRE(context, "a condition needs a context");
  resolve<Context>(context);
  Condition& condition = *graph.conditions.emplace_back(std::make_shared<Condition>());
  condition.graph = graph.handle();
  condition.value_at_launch = value_at_launch;
  condition.is_set_at_launch = is_set_at_launch;
  handle = condition.handle();
}

ENTRY(cuGraphRetainUserObject, Graph& graph, UserObject& object, unsigned count,
      Flags<CU_GRAPH_USER_OBJECT_MOVE> is_moved) {
  graph.user_references.counts[object.handle()] += checked_count(count);
  if (!is_moved) object.references += count;
}

ENTRY(cuGraphReleaseUserObject, Graph& graph, UserObject& object, unsigned count) {
  checked_count(count);
  auto& counts = graph.user_references.counts;
  auto held = counts.find(object.handle());
  REQUIRE(held != counts.end() && count <= held->second, "the graph does not hold that many references");
  if (!(held->second -= count)) counts.erase(held);
  object.release(count);
}
