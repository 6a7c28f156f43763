// The memory nodes of graphs. An allocation has its address from the start, and each launch makes it live.
#pragma once

#include "allocation.h"

// A pool's statistics. The reserved size is only a number: every free returns its pages to the system.
struct Usage {
  static constexpr size_t chunk = 32 << 20;
  cuuint64_t used = 0, used_high = 0, reserved = 0, reserved_high = 0;

  void add(size_t size) {
    used += size;
    reserved = std::max<cuuint64_t>(reserved, round_up(used, chunk));
    used_high = std::max(used_high, used);
    reserved_high = std::max(reserved_high, reserved);
  }

  void trim_to(size_t size) {
    if (size < reserved) reserved = round_up(std::max<size_t>(used, size), chunk);
  }
};

// Sets a high-water mark back to the current figure, which a value of 0 asks for.
void reset_high_mark(cuuint64_t& mark, cuuint64_t current, const void* value) {
  REQUIRE(!at(static_cast<const cuuint64_t*>(value)), "a high-water mark can only be set to 0");
  mark = current;
}

// Managed memory need not say where it is.
CUdevice place_of(const CUmemPoolProps& props) {
  bool is_anywhere = props.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED && !props.location.type;
  return is_anywhere ? CU_DEVICE_CPU : place_of(props.location);
}

auto& graph_usages = immortal<std::map<CUdevice, Usage>>();

struct GraphAllocation : Allocation {
  Access access;
  bool is_counted = false;

  GraphAllocation(CUdevice place, size_t size) : Allocation(nullptr, graph, place, size) {
    is_reachable = false;
  }
  ~GraphAllocation() override { uncount(); }

  CUmemAccess_flags access_of(const Context& user) const override {
    return std::max(access.of(user.device), Allocation::access_of(user));
  }

  // As on a GPU, the memory counts as used for as long as a launched graph has it mapped.
  void count() {
    if (!std::exchange(is_counted, true)) graph_usages[place].add(round_up(size, Usage::chunk));
  }
  void uncount() {
    if (std::exchange(is_counted, false)) graph_usages[place].used -= round_up(size, Usage::chunk);
  }
};

struct Allocate : Operation {
  std::shared_ptr<GraphAllocation> allocation;
  std::vector<CUmemAccessDesc> access;
  const bool is_watched = is_checking_for_unwritten_memory();

  explicit Allocate(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& p) : Operation(CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    REQUIRE(p.bytesize, "the size is 0");
    REQUIRE(p.poolProps.allocType, "the allocation type is not set");
    REQUIRE_ELSE(!p.poolProps.handleTypes, NOT_SUPPORTED, "processes cannot share a graph's memory");
    bool is_managed = p.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
    CUdevice place = place_of(p.poolProps);
    REQUIRE_ELSE(is_managed || place != CU_DEVICE_CPU, NOT_SUPPORTED, "a graph cannot allocate host memory");
    allocation = std::make_shared<GraphAllocation>(place, p.bytesize);
    allocation->is_managed = is_managed;
    allocation->access = Access().with(p.accessDescs, p.accessDescCount);
    access = items(p.accessDescs, p.accessDescCount);
    params.alloc = {p.poolProps, access.data(), access.size(), p.bytesize, allocation->start};
  }

  void run() const override {
    allocation->is_reachable = true;
    if (is_watched) allocation->mark_unwritten();
  }

  void check_launchable() const override {
    REQUIRE(!allocation->claimed_as, "the memory that the graph's last launch allocated has not been freed");
  }

  void enqueue(Stream& stream) const override {
    allocation->claim("graph memory");
    allocation->count();
    Operation::enqueue(stream);
  }
};

struct Free : Operation {
  std::shared_ptr<Allocation> allocation;

  explicit Free(CUdeviceptr address) : Operation(CU_GRAPH_NODE_TYPE_MEM_FREE) {
    Allocation* found = allocation_at(address);
    REQUIRE(found && found->start == address && found->origin == Allocation::graph,
            "a graph can only free what a graph allocated, which %#llx is not", address);
    allocation = share(*found);
    params.free.dptr = address;
  }

  void enqueue(Stream& stream) const override { allocation->free_in(stream); }
};

ENTRY(cuDeviceGraphMemTrim, Device device) {
  for (auto [start, allocation] : allocations)
    if (allocation->origin == Allocation::graph && allocation->place == device && !allocation->claimed_as)
      static_cast<GraphAllocation*>(allocation)->uncount();
  graph_usages[device].trim_to(0);
}

ENTRY(cuDeviceGetGraphMemAttribute, Device device, CUgraphMem_attribute name, void* value) {
  Usage& usage = graph_usages[device];
  switch (name) {
    case CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT: return store(value, usage.used);
    case CU_GRAPH_MEM_ATTR_USED_MEM_HIGH: return store(value, usage.used_high);
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT: return store(value, usage.reserved);
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH: return store(value, usage.reserved_high);
    default: fail(CUDA_ERROR_INVALID_VALUE, "the graph memory attribute %d is unknown", name);
  }
}

ENTRY(cuDeviceSetGraphMemAttribute, Device device, CUgraphMem_attribute name, void* value) {
  Usage& usage = graph_usages[device];
  if (name == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH) return reset_high_mark(usage.used_high, usage.used, value);
  REQUIRE(name == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, "the graph memory attribute %d cannot be set", name);
  reset_high_mark(usage.reserved_high, usage.reserved, value);
}
