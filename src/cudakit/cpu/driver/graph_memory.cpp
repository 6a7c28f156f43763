// The memory nodes of graphs. An allocation has its address from the start, and each launch makes it live.
#include "memory.h"
#include "pool.h"

namespace cudakit::cpu {
namespace {

auto& graph_usages = immortal<std::map<CUdevice, Usage>>();

struct GraphAllocation;
auto& counted_allocations = immortal<std::set<GraphAllocation*>>();

struct GraphAllocation : Allocation {
  Access access;

  GraphAllocation(CUdevice place, size_t size) : Allocation(nullptr, graph, place, size) {
    is_reachable = false;
  }
  ~GraphAllocation() override { uncount(); }

  CUmemAccess_flags access_of(const Context& user) const override {
    return std::max(access.of(user.device), Allocation::access_of(user));
  }

  // As on a GPU, the memory counts as used for as long as a launched graph has it mapped.
  void count() {
    if (counted_allocations.insert(this).second) graph_usages[place].add(round_up(size, Usage::chunk));
  }
  void uncount() {
    if (counted_allocations.erase(this)) graph_usages[place].used -= round_up(size, Usage::chunk);
  }
};

struct Allocate : Operation {
  std::shared_ptr<GraphAllocation> allocation;
  std::vector<CUmemAccessDesc> access;

  Allocate() : Operation(CU_GRAPH_NODE_TYPE_MEM_ALLOC) {}
  void run() const override { allocation->is_reachable = true; }
  void free_last_launch() const override { allocation->unclaim(); }

  void check_launchable() const override {
    require(!allocation->is_claimed(),
            "the memory that the graph's last launch allocated has not been freed");
  }

  void enqueue(Stream& stream) const override {
    allocation->claim("graph memory");
    allocation->count();
    Operation::enqueue(stream);
  }
};

struct Free : Operation {
  std::shared_ptr<Allocation> allocation;

  Free() : Operation(CU_GRAPH_NODE_TYPE_MEM_FREE) {}
  void enqueue(Stream& stream) const override { allocation->free_in(stream); }
};

}  // namespace

OperationPtr allocate_operation(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& params) {
  require(params.bytesize, "the size is 0");
  require(params.poolProps.allocType, "the allocation type is not set");
  require(!params.poolProps.handleTypes, CUDA_ERROR_NOT_SUPPORTED, "processes cannot share a graph's memory");
  auto operation = std::make_shared<Allocate>();
  bool is_managed = params.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
  const CUmemLocation& location = params.poolProps.location;
  CUdevice place = is_managed && !location.type ? CU_DEVICE_CPU : place_of(location);
  require(is_managed || place != CU_DEVICE_CPU, CUDA_ERROR_NOT_SUPPORTED,
          "a graph cannot allocate host memory");
  operation->allocation = std::make_shared<GraphAllocation>(place, params.bytesize);
  operation->allocation->is_managed = is_managed;
  operation->allocation->access.set(params.accessDescs, params.accessDescCount);
  operation->access.assign(params.accessDescs, params.accessDescs + params.accessDescCount);
  operation->params.alloc = params;
  operation->params.alloc.accessDescs = operation->access.data();
  operation->params.alloc.dptr = operation->allocation->start;
  return operation;
}

OperationPtr free_operation(CUdeviceptr address) {
  Allocation* found = allocation_at(address);
  require(found && found->start == address && found->origin == Allocation::graph,
          "a graph can only free what a graph allocated, which %#llx is not", address);
  auto operation = std::make_shared<Free>();
  operation->allocation = share(*found);
  operation->params.free.dptr = address;
  return operation;
}

ENTRY(cuDeviceGraphMemTrim, CUdevice device) {
  Usage& usage = graph_usages[checked_device(device)];
  for (GraphAllocation* allocation : std::set(counted_allocations))
    if (allocation->place == device && !allocation->is_claimed()) allocation->uncount();
  usage.trim_to(0);
}

ENTRY(cuDeviceGetGraphMemAttribute, CUdevice device, CUgraphMem_attribute name, void* value) {
  Usage& usage = graph_usages[checked_device(device)];
  switch (name) {
    case CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT: return store(value, usage.used);
    case CU_GRAPH_MEM_ATTR_USED_MEM_HIGH: return store(value, usage.used_high);
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT: return store(value, usage.reserved);
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH: return store(value, usage.reserved_high);
    default: fail(CUDA_ERROR_INVALID_VALUE, "the graph memory attribute %d is unknown", name);
  }
}

ENTRY(cuDeviceSetGraphMemAttribute, CUdevice device, CUgraphMem_attribute name, void* value) {
  Usage& usage = graph_usages[checked_device(device)];
  if (name == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH) return reset_high_mark(usage.used_high, usage.used, value);
  require(name == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, "the graph memory attribute %d cannot be set", name);
  reset_high_mark(usage.reserved_high, usage.reserved, value);
}

}  // namespace cudakit::cpu
