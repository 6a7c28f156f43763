// Kernel launches.
#pragma once

#include "capture.h"
#include "loans.h"
#include "occupancy.h"
#include "texture.h"

struct KernelServices final : runtime::Driver {
  runtime::Allocation allocation_before(uintptr_t address) override {
    std::lock_guard held(driver_lock);
    auto* live = entry_before(allocations, address);
    auto* freed = entry_before(quarantined_sizes, address);
    auto [start, size] = loan_before(address);
    if (address - start < size || (size && (!live || start > live->first) && (!freed || start > freed->first)))
      return {start, size};
    if (freed && (!live || freed->first > live->first)) return {freed->first, freed->second, true};
    if (!live) return {};
    return {live->first, live->second->size, !live->second->is_reachable, live->second->written};
  }

  std::optional<runtime::Texture> texture(uint64_t handle) override {
    std::lock_guard held(driver_lock);
    if (auto* found = find<Texture>(handle)) return found->layout;
    return {};
  }

  void set_conditional(uint64_t handle, unsigned value) override {
    std::lock_guard held(driver_lock);
    if (auto* condition = find<Condition>(handle)) condition->value = value;
  }
} kernel_services;

void check_shape(const Function& function, const runtime::Launch& launch) {
  const char* name = function.code.name.c_str();
  auto check_axes = [&](const char* part, const unsigned* sizes, const int* limits) {
    for (int axis = 0; axis < 3; axis++)
      REQUIRE(sizes[axis] - 1 < unsigned(limits[axis]), "the %s's %c is %u, not from 1 to %d (kernel %s)",
              part, "xyz"[axis], sizes[axis], limits[axis], name);
  };
  check_axes("grid", launch.grid, max_grid);
  check_axes("block", launch.block, max_block);
  unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
  REQUIRE(threads <= function.code.max_threads, "%u threads are more than the %u that a block of %s can have",
          threads, function.code.max_threads, name);
  size_t shared = launch.dynamic_shared_bytes, most_shared = function.max_dynamic_shared_bytes();
  REQUIRE(shared <= most_shared,
          "%zu bytes of dynamic shared memory are more than the %zu that %s is allowed", shared, most_shared,
          name);
  if (!launch.is_cooperative) return;
  size_t blocks = size_t(launch.grid[0]) * launch.grid[1] * launch.grid[2];
  size_t room = resident_blocks(function, threads, shared) * multiprocessors;
  REQUIRE_ELSE(blocks <= room, COOPERATIVE_LAUNCH_TOO_LARGE,
               "%zu blocks of %s are more than the %zu that fit at once", blocks, name, room);
}

// Kernels cannot ask about their cluster here, so its shape only has to be one that a GPU would take.
void check_cluster(const CUlaunchAttributeValue& value, const unsigned* grid) {
  auto [x, y, z] = value.clusterDim;
  if (!x && !y && !z) return;
  bool divides = x && y && z && grid[0] % x == 0 && grid[1] % y == 0 && grid[2] % z == 0;
  REQUIRE_ELSE(divides && size_t(x) * y * z <= max_cluster_blocks, INVALID_CLUSTER_SIZE,
               "a cluster must divide the grid, and have at most %d blocks", max_cluster_blocks);
}

std::vector<char> pack_arguments(const runtime::Kernel& code, void** arguments, void** extra) {
  REQUIRE(!arguments || !extra, "the arguments are given both one by one and packed");
  std::vector<char> packed(code.parameter_bytes);
  if (arguments || code.parameters.empty()) {
    for (auto [offset, size] : code.parameters)
      std::memcpy(&packed[offset], &at(static_cast<char*>(*arguments++)), size);
    return packed;
  }
  void *buffer = nullptr, *size = nullptr;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    REQUIRE(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE,
            "the extra option %p is unknown", *extra);
    (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER ? buffer : size) = extra[1];
  }
  const char* name = code.name.c_str();
  REQUIRE(buffer && size, "%s takes %zu arguments, and none are given", name, code.parameters.size());
  size_t given = *static_cast<size_t*>(size);
  REQUIRE_ELSE(given <= packed.size(), LAUNCH_OUT_OF_RESOURCES, "%s takes %zu bytes of arguments, not %zu",
               name, packed.size(), given);
  std::memcpy(packed.data(), buffer, given);
  return packed;
}

// Priorities and the other hints about scheduling are kept for graphs to report, and change nothing.
struct LaunchAttributes : std::map<CUlaunchAttributeID, CUlaunchAttributeValue> {
  CUlaunchAttributeValue of(CUlaunchAttributeID name) const { return count(name) ? at(name) : mapped_type{}; }
};

struct KernelLaunch : Operation {
  const LaunchAttributes attributes;
  Image image;
  std::vector<char> packed;
  std::vector<void*> arguments;  // into packed, for whoever reads a node's parameters
  runtime::Launch launch;

  KernelLaunch(const CUDA_KERNEL_NODE_PARAMS_v3& p, const LaunchAttributes& given)
      : Operation(CU_GRAPH_NODE_TYPE_KERNEL), attributes(given) {
    if (p.ctx) resolve<Context>(p.ctx);
    Function& function = function_of(p.func ? p.func : CUfunction(p.kern), p.ctx);
    image = function.module.image;
    packed = pack_arguments(function.code, p.kernelParams, p.extra);
    for (auto [offset, size] : function.code.parameters) arguments.push_back(&packed[offset]);
    bool is_cooperative = attributes.of(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative;
    launch = {&function.code, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ},
              p.sharedMemBytes, packed.data(), is_cooperative, &kernel_services};
    check_shape(function, launch);
    check_cluster(attributes.of(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION), launch.grid);
    params.kernel = p;
    params.kernel.func = function.handle();
    params.kernel.kern = function.kernel.handle();
    params.kernel.ctx = function.context->handle();
    params.kernel.kernelParams = arguments.data();
    params.kernel.extra = nullptr;
  }

  void check_launchable() const override {
    REQUIRE_ELSE(find<Function>(params.kernel.func), INVALID_HANDLE,
                 "the graph's kernel %s has been unloaded", launch.kernel->name.c_str());
  }

  void run() const override {
    if (!launch.kernel->marks_writes) mark_all_written();
    Unlocked unlocked;
    runtime::Outcome outcome = runtime::run(launch);
    if (outcome.status) throw Failure{CUresult(outcome.status), outcome.message};
  }
};

void launch_in(Stream& stream, CUDA_KERNEL_NODE_PARAMS_v3 params, const LaunchAttributes& attributes) {
  try {
    if (attributes.count(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) ||
        attributes.count(CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT))
      lack("events that a launch records");
    params.ctx = stream.context->handle();
    auto launch = std::make_shared<KernelLaunch>(params, attributes);
    REQUIRE_ELSE(launch->params.kernel.ctx == params.ctx, INVALID_HANDLE,
                 "the function and the stream belong to different contexts");
    submit(stream, launch);
  } catch (const Failure&) {
    if (stream.capture) stream.capture->invalidate();
    throw;
  }
}

ENTRY(cuLaunchKernelEx, const CUlaunchConfig& c, CUfunction function, void** arguments, void** extra) {
  LaunchAttributes attributes;
  for (auto& attribute : items(c.attrs, c.numAttrs)) attributes[attribute.id] = attribute.value;
  launch_in(resolve<Stream>(c.hStream),
            {function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
             c.sharedMemBytes, arguments, extra},
            attributes);
}

template <bool is_cooperative>
void launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, Stream& stream, void** arguments,
                   void** extra) {
  LaunchAttributes attributes;
  if (is_cooperative) attributes[CU_LAUNCH_ATTRIBUTE_COOPERATIVE].cooperative = true;
  launch_in(stream, {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, arguments, extra},
            attributes);
}
OFFER(cuLaunchKernel, launch_kernel<false>)
OFFER(cuLaunchCooperativeKernel, launch_kernel<true>)
