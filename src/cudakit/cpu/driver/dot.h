// A graph in Graphviz's DOT language.
#pragma once

#include "node.h"

const char* title_of(CUgraphNodeType type) {
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return "KERNEL";
    case CU_GRAPH_NODE_TYPE_MEMCPY: return "MEMCPY";
    case CU_GRAPH_NODE_TYPE_MEMSET: return "MEMSET";
    case CU_GRAPH_NODE_TYPE_HOST: return "HOST";
    case CU_GRAPH_NODE_TYPE_GRAPH: return "GRAPH";
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return "EVENT_WAIT";
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return "EVENT_RECORD";
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return "MEM_ALLOC";
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return "MEM_FREE";
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return "CONDITIONAL";
    default: return "EMPTY";
  }
}

void print_details(FILE* file, const CUgraphNodeParams& params) {
  if (params.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    const auto& p = params.kernel;
    std::fprintf(file, "\\n<<<(%u,%u,%u),(%u,%u,%u),%u>>>", p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX,
                 p.blockDimY, p.blockDimZ, p.sharedMemBytes);
  } else if (params.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    const auto& p = params.memcpy.copyParams;
    std::fprintf(file, "\\n%zu bytes", p.WidthInBytes * p.Height * p.Depth);
  } else if (params.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    std::fprintf(file, "\\n%zu times %u", params.memset.width * params.memset.height, params.memset.value);
  } else if (params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    std::fprintf(file, "\\n%zu bytes", params.alloc.bytesize);
  }
}

void print_node(FILE* file, const Node& node, bool is_detailed) {
  std::fprintf(file, "node_%zx [label=\"%s", node.id, title_of(node.type()));
  if (node.type() == CU_GRAPH_NODE_TYPE_KERNEL) {
    std::fputs("\\n", file);
    for (char letter : launch_of(node).launch.kernel->symbol)
      std::fprintf(file, letter == '"' || letter == '\\' ? "\\%c" : "%c", letter);
  }
  if (is_detailed) print_details(file, node.operation->params);
  for (auto& body : node.bodies) std::fprintf(file, "\\ngraph_%zx", body->id);
  std::fputs("\"];\n", file);
  for (const Edge& edge : node.dependencies)
    std::fprintf(file, "node_%zx -> node_%zx;\n", edge.other->id, node.id);
}

ENTRY(cuGraphDebugDotPrint, Graph& whole, const char* path, unsigned flags) {
  FILE* file = std::fopen(&at(path), "we");
  REQUIRE_ELSE(file, OPERATING_SYSTEM, "%s cannot be written", path);
  std::fputs("digraph dot {\n", file);
  whole.for_each_graph([&](Graph& graph) {
    std::fprintf(file, "subgraph cluster_%zx {\nlabel=\"graph_%zx\";\n", graph.id, graph.id);
    for (auto& node : graph.nodes) print_node(file, *node, flags);
    std::fputs("}\n", file);
  });
  std::fputs("}\n", file);
  REQUIRE_ELSE(!std::fclose(file), OPERATING_SYSTEM, "%s cannot be written", path);
}
