#include "launch.h"

#include <cstring>

#include "capture.h"
#include "graph.h"
#include "library.h"

namespace cudakit::cpu {
namespace {

struct KernelServices final : runtime::Driver {
  runtime::Allocation allocation_before(uintptr_t address) override {
    std::lock_guard<std::mutex> held(driver_lock);
    return cpu::allocation_before(address);
  }

  void set_conditional(uint64_t handle, unsigned value) override {
    std::lock_guard<std::mutex> held(driver_lock);
    if (auto* condition = find<Condition>(uintptr_t(handle))) condition->value = value;
  }
} kernel_services;

void check_shape(const Function& function, const runtime::Launch& launch) {
  const char* symbol = function.code.symbol.c_str();
  for (int axis = 0; axis < 3; axis++) {
    require(launch.grid[axis] - 1 < unsigned(max_grid[axis]),
            "the grid's %c is %u, not from 1 to %d (kernel %s)", "xyz"[axis], launch.grid[axis],
            max_grid[axis], symbol);
    require(launch.block[axis] - 1 < unsigned(max_block[axis]),
            "the block's %c is %u, not from 1 to %d (kernel %s)", "xyz"[axis], launch.block[axis],
            max_block[axis], symbol);
  }
  unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
  require(threads <= function.code.max_threads, "%u threads are more than the %u that a block of %s can have",
          threads, function.code.max_threads, symbol);
  size_t most_shared = function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  require(launch.dynamic_shared_bytes <= most_shared,
          "%zu bytes of dynamic shared memory are more than the %zu that %s is allowed",
          launch.dynamic_shared_bytes, most_shared, symbol);
  if (!launch.is_cooperative) return;
  size_t blocks = size_t(launch.grid[0]) * launch.grid[1] * launch.grid[2];
  size_t room = resident_blocks(function, threads, launch.dynamic_shared_bytes) * multiprocessors;
  require(blocks <= room, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
          "%zu blocks of %s are more than the %zu that fit at once", blocks, symbol, room);
}

// Kernels cannot ask about their cluster here, so its shape only has to be one that a GPU would take.
void check_cluster(const CUlaunchAttributeValue& value, const unsigned* grid) {
  auto [x, y, z] = value.clusterDim;
  if (!x && !y && !z) return;
  require(x && y && z && grid[0] % x == 0 && grid[1] % y == 0 && grid[2] % z == 0 &&
              size_t(x) * y * z <= max_cluster_blocks,
          CUDA_ERROR_INVALID_CLUSTER_SIZE, "a cluster must divide the grid, and have at most %d blocks",
          max_cluster_blocks);
}

std::vector<char> pack_arguments(const runtime::Kernel& code, void** arguments, void** extra) {
  require(!arguments || !extra, "the arguments are given both one by one and packed");
  std::vector<char> packed(code.parameter_bytes);
  if (code.parameters.empty()) return packed;
  if (arguments) {
    for (auto [offset, size] : code.parameters)
      std::memcpy(&packed[offset], &at(static_cast<char*>(*arguments++)), size);
    return packed;
  }
  void *buffer = nullptr, *size = nullptr;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    require(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE,
            "the extra option %p is unknown", *extra);
    (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER ? buffer : size) = extra[1];
  }
  require(buffer && size, "%s takes %zu arguments, and none are given", code.symbol.c_str(),
          code.parameters.size());
  size_t given = *static_cast<size_t*>(size);
  require(given <= packed.size(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
          "%s takes %zu bytes of arguments, not %zu", code.symbol.c_str(), packed.size(), given);
  std::memcpy(packed.data(), buffer, given);
  return packed;
}

struct KernelLaunch : Operation {
  const LaunchAttributes attributes;
  std::shared_ptr<const runtime::Image> image;
  std::vector<char> packed;
  std::vector<void*> arguments;  // into packed, for whoever reads a node's parameters
  runtime::Launch launch;

  KernelLaunch(const CUDA_KERNEL_NODE_PARAMS_v3& p, const LaunchAttributes& given)
      : Operation(CU_GRAPH_NODE_TYPE_KERNEL), attributes(given) {
    CUfunction handle = p.func ? p.func : reinterpret_cast<CUfunction>(p.kern);
    Function& function = function_of(handle, p.ctx ? &context_or_current(p.ctx) : nullptr);
    image = image_of(function);
    packed = pack_arguments(function.code, p.kernelParams, p.extra);
    for (auto [offset, size] : function.code.parameters) arguments.push_back(&packed[offset]);

    auto cooperative = attributes.find(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    launch = {&function.code,
              {p.gridDimX, p.gridDimY, p.gridDimZ},
              {p.blockDimX, p.blockDimY, p.blockDimZ},
              p.sharedMemBytes,
              packed.data(),
              cooperative != attributes.end() && cooperative->second.cooperative,
              &kernel_services};
    check_shape(function, launch);
    auto cluster = attributes.find(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    if (cluster != attributes.end()) check_cluster(cluster->second, launch.grid);

    params.kernel = p;
    params.kernel.func = function.handle();
    params.kernel.kern = kernel_of(function);
    params.kernel.ctx = function.context->handle();
    params.kernel.kernelParams = arguments.data();
    params.kernel.extra = nullptr;
  }

  void check_launchable() const override {
    require(find<Function>(params.kernel.func), CUDA_ERROR_INVALID_HANDLE,
            "the graph's kernel %s has been unloaded", launch.kernel->symbol.c_str());
  }

  void run() const override {
    Unlocked unlocked;
    runtime::Outcome outcome = runtime::run(launch);
    if (outcome.status) throw Failure{CUresult(outcome.status), outcome.message};
  }
};

}  // namespace

OperationPtr launch_operation(const CUDA_KERNEL_NODE_PARAMS_v3& params, const LaunchAttributes& attributes) {
  return std::make_shared<KernelLaunch>(params, attributes);
}

const LaunchAttributes& attributes_of(const Operation& launch) {
  return static_cast<const KernelLaunch&>(launch).attributes;
}

const std::string& symbol_of(const Operation& launch) {
  return static_cast<const KernelLaunch&>(launch).launch.kernel->symbol;
}

static OperationPtr launch_in(Stream& stream, const CUlaunchConfig& c, CUfunction function, void** arguments,
                              void** extra) {
  // Priorities and the other hints about scheduling are kept for graphs to report, and change nothing.
  LaunchAttributes attributes;
  for (unsigned i = 0; i < c.numAttrs; i++) attributes[(&at(c.attrs))[i].id] = c.attrs[i].value;
  if (attributes.count(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) ||
      attributes.count(CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT))
    lack("events that a launch records");
  CUcontext context = stream.context->handle();
  OperationPtr launch =
      launch_operation({function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
                        c.sharedMemBytes, arguments, extra, nullptr, context},
                       attributes);
  require(launch->params.kernel.ctx == context, CUDA_ERROR_INVALID_HANDLE,
          "the function and the stream belong to different contexts");
  return launch;
}

ENTRY(cuLaunchKernelEx, const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  Stream& stream = stream_of(at(config).hStream);
  try {
    submit(stream, launch_in(stream, *config, function, arguments, extra));
  } catch (const Failure&) {
    if (stream.capture) stream.capture->invalidate();
    throw;
  }
}

ENTRY(cuLaunchKernel, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
      void** arguments, void** extra) {
  CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                           block_z, shared_bytes, stream, nullptr, 0};
  cuLaunchKernelEx_body(&config, function, arguments, extra);
}

ENTRY(cuLaunchCooperativeKernel, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
      void** arguments) {
  CUlaunchAttribute attribute = {};
  attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  attribute.value.cooperative = true;
  CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x,    block_y,
                           block_z, shared_bytes, stream, &attribute, 1};
  cuLaunchKernelEx_body(&config, function, arguments, nullptr);
}

}  // namespace cudakit::cpu
