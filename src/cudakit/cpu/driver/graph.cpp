// The shape of a graph: its nodes and edges, and its clones.
#include "graph.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "capture.h"
#include "memory.h"

namespace cudakit::cpu {
namespace {

bool is_same(const CUgraphEdgeData& one, const CUgraphEdgeData& other) {
  return !std::memcmp(&one, &other, sizeof one);
}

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

void require_no_memory_nodes(const Graph& graph) {
  require(!graph.has_memory_nodes, CUDA_ERROR_NOT_SUPPORTED,
          "nothing can be removed from a graph with memory nodes");
}

void note_free(Graph& graph, CUdeviceptr address) {
  Graph* owner = find<Graph>(allocation_at(address)->owning_graph);
  require(owner != &graph || !graph.executable, "the graph that allocates this memory has been instantiated");
  bool is_freed_by_owner = owner && owner->freed_addresses.count(address);
  require(!is_freed_by_owner && graph.freed_addresses.insert(address).second,
          "a node frees this memory already");
}

// With no list to fill, it only counts. Entries that are left over become null.
void list_edges(const std::vector<Edge>& edges, CUgraphNode* nodes, CUgraphEdgeData* data, size_t* count) {
  size_t room = at(count);
  *count = nodes ? std::min(room, edges.size()) : edges.size();
  for (size_t i = 0; nodes && i < room; i++) {
    Edge edge = i < edges.size() ? edges[i] : Edge{};
    require(data || is_same(edge.data, {}), CUDA_ERROR_LOSSY_QUERY,
            "an edge has data, which was not asked for");
    nodes[i] = edge.other ? edge.other->handle() : nullptr;
    if (data) data[i] = edge.data;
  }
}

void list_nodes(CUgraph handle, bool only_roots, CUgraphNode* nodes, size_t* count) {
  std::vector<Edge> found;
  for (auto& node : get<Graph>(handle).nodes)
    if (!only_roots || node->dependencies.empty()) found.push_back({node.get(), {}});
  list_edges(found, nodes, nullptr, count);
}

}  // namespace

void Node::add_body(std::shared_ptr<Graph> body) {
  body->parent = this;
  body_handles.push_back(body->handle());
  bodies.push_back(std::move(body));
}

Node& Graph::node_with(CUgraphNode handle) {
  Node& node = get<Node>(handle);
  require(&node.graph == this, "the node belongs to another graph");
  return node;
}

Node& Graph::add(OperationPtr operation, const CUgraphNode* dependencies, const CUgraphEdgeData* data,
                 size_t count) {
  std::set<Node*> distinct;
  for (size_t i = 0; i < count; i++)
    require(distinct.insert(&node_with((&at(dependencies))[i])).second, "a dependency is listed twice");
  const CUgraphNodeParams& params = operation->params;
  if (params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || params.type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    require(!parent || parent->type() != CU_GRAPH_NODE_TYPE_GRAPH, CUDA_ERROR_NOT_SUPPORTED,
            "a memory node cannot be added to a child graph");
    if (params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
      allocation_at(params.alloc.dptr)->owning_graph = handle();
    else
      note_free(*this, params.free.dptr);
    has_memory_nodes = true;
  }
  Node& node = *nodes.emplace_back(std::make_shared<Node>(*this, std::move(operation)));
  node.local_id = nodes_added++;
  for (size_t i = 0; i < count; i++)
    connect(get<Node>(dependencies[i]), node, data ? data[i] : CUgraphEdgeData{});
  return node;
}

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = std::make_shared<Graph>(user_references);
  copy->conditions = conditions;
  std::unordered_map<Node*, Node*> twins;
  for (auto& node : nodes) {
    Node& twin = *copy->nodes.emplace_back(std::make_shared<Node>(*copy, node->operation));
    twin.original = node->handle();
    twin.local_id = copy->nodes_added++;
    for (auto& body : node->bodies) twin.add_body(body->clone());
    twins[node.get()] = &twin;
  }
  for (auto& node : nodes)
    for (Edge& edge : node->dependencies) connect(*twins[edge.other], *twins[node.get()], edge.data);
  return copy;
}

std::vector<Node*> Graph::in_order() const {
  std::vector<Node*> order;
  for (auto& node : nodes)
    if (node->dependencies.empty()) order.push_back(node.get());
  std::unordered_map<Node*, size_t> dependencies_met;
  for (size_t i = 0; i < order.size(); i++)
    for (Edge& edge : order[i]->dependents)
      if (++dependencies_met[edge.other] == edge.other->dependencies.size()) order.push_back(edge.other);
  require(order.size() == nodes.size(), "the graph has a cycle");
  return order;
}

void Graph::for_each_graph(const std::function<void(Graph&)>& visit) {
  visit(*this);
  for (auto& node : nodes)
    for (auto& body : node->bodies) body->for_each_graph(visit);
}

bool Graph::is_copyable() {
  bool has_state = false;
  for_each_graph([&](Graph& graph) {
    has_state |= graph.has_memory_nodes;
    for (auto& node : graph.nodes) has_state |= node->type() == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  });
  return !has_state;
}

ENTRY(cuGraphCreate, CUgraph* graph, unsigned flags) {
  require_flags(flags, 0);
  at(graph) = create<Graph>().handle();
}

ENTRY(cuGraphDestroy, CUgraph graph) {
  require(!is_being_captured(get<Graph>(graph)), CUDA_ERROR_ILLEGAL_STATE, "the graph is being captured");
  destroy<Graph>(graph);
}

ENTRY(cuGraphClone, CUgraph* clone, CUgraph handle) {
  Graph& original = get<Graph>(handle);
  require(original.is_copyable(), CUDA_ERROR_NOT_SUPPORTED,
          "a graph with memory or conditional nodes has no clones");
  auto copy = original.clone();
  at(clone) = copy->handle();
  copy->claim(Graph::noun);
}

ENTRY(cuGraphNodeFindInClone, CUgraphNode* twin, CUgraphNode original, CUgraph clone) {
  auto& nodes = get<Graph>(clone).nodes;
  CUgraphNode handle = get<Node>(original).handle();
  auto found = std::find_if(nodes.begin(), nodes.end(), [&](auto& node) { return node->original == handle; });
  require(found != nodes.end(), "the graph has no clone of the node");
  at(twin) = (*found)->handle();
}

ENTRY(cuGraphGetNodes, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_nodes(graph, false, nodes, count);
}
ENTRY(cuGraphGetRootNodes, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_nodes(graph, true, nodes, count);
}
ENTRY(cuGraphNodeGetContainingGraph, CUgraphNode node, CUgraph* graph) {
  at(graph) = get<Node>(node).graph.handle();
}

ENTRY(cuGraphGetId, CUgraph graph, unsigned* id) { at(id) = get<Graph>(graph).id; }
ENTRY(cuGraphNodeGetToolsId, CUgraphNode node, unsigned long long* id) { at(id) = get<Node>(node).id; }
ENTRY(cuGraphNodeGetLocalId, CUgraphNode node, unsigned* id) { at(id) = get<Node>(node).local_id; }

ENTRY(cuGraphGetEdges, CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
      size_t* count) {
  require(!from == !to, "only one end of the edges was asked for");
  std::vector<Edge> starts, ends;
  for (auto& node : get<Graph>(graph).nodes)
    for (Edge& edge : node->dependencies) {
      starts.push_back(edge);
      ends.push_back({node.get(), edge.data});
    }
  size_t room = at(count);
  list_edges(starts, from, data, &room);
  list_edges(ends, to, data, count);
}

ENTRY(cuGraphNodeGetDependencies, CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
      size_t* count) {
  list_edges(get<Node>(node).dependencies, nodes, data, count);
}

ENTRY(cuGraphNodeGetDependentNodes, CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
      size_t* count) {
  list_edges(get<Node>(node).dependents, nodes, data, count);
}

ENTRY(cuGraphAddDependencies, CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
      const CUgraphEdgeData* data, size_t count) {
  Graph& graph = get<Graph>(handle);
  for (size_t i = 0; i < count; i++) {
    Node &start = graph.node_with((&at(from))[i]), &end = graph.node_with((&at(to))[i]);
    require(&start != &end, "a node cannot depend on itself");
    require(edge_to(end.dependencies, start) == end.dependencies.end(), "the edge exists already");
    connect(start, end, data ? data[i] : CUgraphEdgeData{});
  }
}

ENTRY(cuGraphRemoveDependencies, CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
      const CUgraphEdgeData* data, size_t count) {
  Graph& graph = get<Graph>(handle);
  for (size_t i = 0; i < count; i++) {
    require_no_memory_nodes(graph);
    Node &start = graph.node_with((&at(from))[i]), &end = graph.node_with((&at(to))[i]);
    auto edge = edge_to(end.dependencies, start);
    require(edge != end.dependencies.end() && is_same(edge->data, data ? data[i] : CUgraphEdgeData{}),
            "there is no such edge");
    disconnect(start, end);
  }
}

ENTRY(cuGraphDestroyNode, CUgraphNode handle) {
  auto node = share(get<Node>(handle));
  require_no_memory_nodes(node->graph);
  while (!node->dependencies.empty()) disconnect(*node->dependencies.back().other, *node);
  while (!node->dependents.empty()) disconnect(*node, *node->dependents.back().other);
  auto& nodes = node->graph.nodes;
  nodes.erase(std::find(nodes.begin(), nodes.end(), node));
}

}  // namespace cudakit::cpu
