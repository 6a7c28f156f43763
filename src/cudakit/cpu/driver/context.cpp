#include "context.h"

#include <utility>

#include "capture.h"
#include "device.h"
#include "pool.h"

namespace cudakit::cpu {
namespace {

auto& primary_contexts = immortal<std::map<CUdevice, std::shared_ptr<Context>>>();
auto& created_contexts = immortal<std::vector<std::shared_ptr<Context>>>();
thread_local std::vector<Context*> context_stack;

Context& active(Context& context) {
  require(context.is_active, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  return context;
}

size_t& limit_of(CUlimit limit) {
  auto& limits = current_context().limits;
  require(limits.count(limit), CUDA_ERROR_UNSUPPORTED_LIMIT, "the CPU device has no limit %d", limit);
  return limits[limit];
}

}  // namespace

void Context::activate() {
  if (std::exchange(is_active, true)) return;
  legacy_stream = std::make_shared<Stream>(this, CU_STREAM_DEFAULT, 0);
  limits = {{CU_LIMIT_STACK_SIZE, 1024},
            {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
            {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20},
            {CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048},
            {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
            {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}};
}

void Context::deactivate() {
  wait_until_idle();
  for (auto& object : objects_of(*this)) object->destroy();
  legacy_stream.reset();
  per_thread_streams.clear();
  peers.clear();
  fault = {};
  is_active = false;
}

void Context::wait_until_idle() {
  std::vector<Marker> pending;
  for (Stream* stream : busy_streams) pending.push_back(stream->last);
  for (Marker& marker : pending) wait_for(marker);
}

void Context::report_fault() {
  if (fault.status) throw std::exchange(fault, {});
}

void Context::require_no_fault() const {
  if (fault.status) throw fault;
}

Context& current_context() {
  require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return active(*context_stack.back());
}

Context& context_or_current(CUcontext handle) {
  return handle ? active(get<Context>(handle)) : current_context();
}

Context& primary_context(CUdevice device) {
  auto& context = primary_contexts[checked_device(device)];
  if (!context) context = std::make_shared<Context>(device);
  return *context;
}

ENTRY(cuDevicePrimaryCtxRetain, CUcontext* handle, CUdevice device) {
  Context& context = primary_context(device);
  at(handle) = context.handle();
  context.retains++;
  context.activate();
}

ENTRY(cuDevicePrimaryCtxRelease, CUdevice device) {
  Context& context = primary_context(device);
  require(context.retains, CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
  if (!--context.retains) context.deactivate();
}

ENTRY(cuDevicePrimaryCtxReset, CUdevice device) { primary_context(device).deactivate(); }

ENTRY(cuDevicePrimaryCtxSetFlags, CUdevice device, unsigned flags) {
  require_flags(flags, CU_CTX_FLAGS_MASK);
  primary_context(device).flags = flags;
}

ENTRY(cuDevicePrimaryCtxGetState, CUdevice device, unsigned* flags, int* is_active) {
  at(flags) = primary_context(device).flags;
  at(is_active) = primary_context(device).is_active;
}

ENTRY(cuCtxCreate, CUcontext* handle, CUctxCreateParams* options, unsigned flags, CUdevice device) {
  require_flags(flags, CU_CTX_FLAGS_MASK);
  if (options && (options->numExecAffinityParams || options->cigParams)) lack("options for a context");
  Context& context = create<Context>(checked_device(device));
  created_contexts.push_back(share(context));
  context.flags = flags;
  context.activate();
  context_stack.push_back(&context);
  at(handle) = context.handle();
}

ENTRY(cuCtxDestroy, CUcontext handle) {
  require(handle, "the context is null");
  Context& context = get<Context>(handle);
  destroy<Context>(handle);
  context.deactivate();
  if (!context_stack.empty() && context_stack.back() == &context) context_stack.pop_back();
}

ENTRY(cuCtxPushCurrent, CUcontext handle) {
  require(handle, "the context is null");
  context_stack.push_back(&get<Context>(handle));
}

ENTRY(cuCtxPopCurrent, CUcontext* handle) {
  require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  set_if_asked(handle, context_stack.back()->handle());
  context_stack.pop_back();
}

ENTRY(cuCtxSetCurrent, CUcontext handle) {
  Context* context = handle ? &get<Context>(handle) : nullptr;
  if (!context_stack.empty()) context_stack.pop_back();
  if (context) context_stack.push_back(context);
}

ENTRY(cuCtxGetCurrent, CUcontext* handle) {
  at(handle) = context_stack.empty() ? nullptr : context_stack.back()->handle();
}

ENTRY(cuCtxSynchronize_v2, CUcontext handle) {
  Context& context = context_or_current(handle);
  forbid_capture_in(context);
  context.wait_until_idle();
  trim_pools();
  context.report_fault();
}

ENTRY(cuCtxSynchronize) { cuCtxSynchronize_v2_body(nullptr); }
ENTRY(cuCtxGetDevice, CUdevice* device) { at(device) = current_context().device; }
ENTRY(cuCtxGetDevice_v2, CUdevice* device, CUcontext handle) {
  at(device) = context_or_current(handle).device;
}
ENTRY(cuCtxGetId, CUcontext handle, unsigned long long* id) { at(id) = context_or_current(handle).id; }
ENTRY(cuCtxGetFlags, unsigned* flags) { at(flags) = current_context().flags; }
ENTRY(cuCtxGetLimit, size_t* value, CUlimit limit) { at(value) = limit_of(limit); }
ENTRY(cuCtxSetLimit, CUlimit limit, size_t value) { limit_of(limit) = value; }
ENTRY(cuCtxGetCacheConfig, CUfunc_cache* config) { at(config) = current_context().cache_config; }
ENTRY(cuCtxSetCacheConfig, CUfunc_cache config) { current_context().cache_config = config; }

ENTRY(cuCtxSetFlags, unsigned flags) {
  require_flags(flags, CU_CTX_FLAGS_MASK);
  current_context().flags = flags;
}

ENTRY(cuCtxGetApiVersion, CUcontext handle, unsigned* version) {
  context_or_current(handle);
  at(version) = 3020;  // contexts have not changed since CUDA 3.2
}

ENTRY(cuCtxGetStreamPriorityRange, int* least, int* greatest) {
  current_context();
  set_if_asked(least, 0);
  set_if_asked(greatest, greatest_priority);
}

ENTRY(cuCtxEnablePeerAccess, CUcontext handle, unsigned flags) {
  require_flags(flags, 0);
  Context &context = current_context(), &peer = get<Context>(handle);
  require(peer.device != context.device, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "a device is not its own peer");
  require(context.peers.insert(&peer).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
          "peer access is on already");
}

ENTRY(cuCtxDisablePeerAccess, CUcontext handle) {
  require(current_context().peers.erase(&get<Context>(handle)), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED,
          "peer access is not on");
}

}  // namespace cudakit::cpu
