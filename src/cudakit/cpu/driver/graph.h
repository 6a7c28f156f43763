// Graphs, their nodes, and what they hold.
#pragma once

#include "stream.h"

namespace cudakit::cpu {

struct Graph;
struct Node;

// The variable of a conditional node, which kernels set.
struct Condition : Object {
  static constexpr const char* noun = "condition";
  static constexpr CUresult if_stale = CUDA_ERROR_INVALID_VALUE;

  CUgraph graph;
  unsigned value = 0, value_at_launch = 0;
  bool is_set_at_launch = false, has_node = false;
};

// References to user objects, which graphs, their executables and launches each hold their own of.
class UserReferences {
 public:
  UserReferences() = default;
  UserReferences(const UserReferences& other);
  UserReferences& operator=(const UserReferences&) = delete;
  ~UserReferences();

  void adopt(CUuserObject object, unsigned count);
  void release(CUuserObject object, unsigned count);

 private:
  std::map<CUuserObject, size_t> counts;
};

struct Edge {
  Node* other;
  CUgraphEdgeData data;
};

struct Node : Handled<CUgraphNode, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "graph node";

  Graph& graph;
  OperationPtr operation;
  std::vector<Edge> dependencies, dependents;
  std::vector<std::shared_ptr<Graph>> bodies;  // of a child graph or a conditional
  std::vector<CUgraph> body_handles;
  CUgraphNode original = nullptr;  // in a clone
  unsigned local_id = 0;
  bool is_enabled = true;

  Node(Graph& graph, OperationPtr operation) : graph(graph), operation(std::move(operation)) {}
  CUgraphNodeType type() const { return operation->params.type; }
  void add_body(std::shared_ptr<Graph> body);
};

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

  Graph() = default;
  explicit Graph(const UserReferences& references) : user_references(references) {}

  Node& add(OperationPtr operation, const CUgraphNode* dependencies, const CUgraphEdgeData* data,
            size_t count);
  Node& node_with(CUgraphNode handle);
  // Whether this is the other graph, or a body inside it at any depth.
  bool is_within(CUgraph other) const {
    return handle() == other || (parent && parent->graph.is_within(other));
  }
  std::shared_ptr<Graph> clone() const;
  // Each node after all that it depends on. Fails if there is a cycle.
  std::vector<Node*> in_order() const;
  // Visits this graph, and the bodies of its nodes at any depth.
  void for_each_graph(const std::function<void(Graph&)>& visit);
  // Memory and conditional nodes have state outside their graph, so it can have neither clones nor
  // two executables.
  bool is_copyable();
};

// Checks a node's parameters and makes its operation. The node's bodies are left to the caller.
OperationPtr operation_for(const CUgraphNodeParams& params);

// The parameters of each kind of node, in the form that is common to all.
CUgraphNodeParams node_params(const CUDA_KERNEL_NODE_PARAMS* kernel);
CUgraphNodeParams node_params(const CUDA_MEMCPY3D* copy, CUcontext context = nullptr);
CUgraphNodeParams node_params(const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context = nullptr);
CUgraphNodeParams node_params(const CUDA_HOST_NODE_PARAMS* host);
CUgraphNodeParams node_params(CUgraph child);
CUgraphNodeParams node_params(CUgraphNodeType type, CUevent event);

// Gives a node new parameters of its own type. A kernel keeps its attributes.
void set_params(Node& node, const CUgraphNodeParams& params);

}  // namespace cudakit::cpu
