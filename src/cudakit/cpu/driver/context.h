// Contexts, and each thread's stack of them.
#pragma once

#include <set>
#include <thread>
#include <utility>

#include "device.h"

struct Stream;

// A context is never freed, so threads' stacks and other objects can point to a destroyed one.
struct Context : Handled<CUcontext, CUDA_ERROR_INVALID_CONTEXT> {
  static constexpr const char* noun = "context";

  const CUdevice device;
  bool is_active = false;
  unsigned flags = 0;
  unsigned retains = 0;  // of a primary context
  uintptr_t life = 0;    // its ID, which a reset changes
  std::map<CUlimit, size_t> limits;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  std::set<Context*> peers;
  std::shared_ptr<Stream> legacy_stream;  // created on first use, like the per-thread streams
  std::map<std::thread::id, std::shared_ptr<Stream>> per_thread_streams;
  std::set<Stream*> busy_streams;  // those with unfinished work, destroyed ones too
  Failure fault;                   // the first since the last one was reported

  explicit Context(CUdevice device) : device(device) {}
  void wait_until_idle();  // in queue.h

  void activate() {
    if (std::exchange(is_active, true)) return;
    life = last_id += 16;
    limits = {{CU_LIMIT_STACK_SIZE, 1024},
              {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
              {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20},
              {CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048},
              {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
              {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}};
  }

  void deactivate() {
    wait_until_idle();
    std::vector<std::shared_ptr<Object>> owned;
    for (auto [id, object] : objects)
      if (object->context == this && object->claimed_as) owned.push_back(share(*object));
    for (auto& object : owned) object->destroy();
    legacy_stream.reset();
    per_thread_streams.clear();
    peers.clear();
    fault = {};
    is_active = false;
  }

  size_t& limit(CUlimit name) {
    REQUIRE_ELSE(limits.count(name), UNSUPPORTED_LIMIT, "the CPU device has no limit %d", name);
    return limits[name];
  }

  // Unlike on a GPU, the sync that reports a fault also clears it, so that a test suite can go on.
  void report_fault() {
    if (fault.status) throw std::exchange(fault, {});
  }

  // A query does not clear the fault, because polling code often ignores every status except "not ready".
  void require_no_fault() const {
    if (fault.status) throw fault;
  }
};

auto& primary_contexts = immortal<std::map<CUdevice, std::shared_ptr<Context>>>();
auto& created_contexts = immortal<std::vector<std::shared_ptr<Context>>>();
thread_local std::vector<Context*> context_stack;

Context& top_context() {
  REQUIRE_ELSE(!context_stack.empty(), INVALID_CONTEXT, "this thread has no current context");
  return *context_stack.back();
}

// Null is the current context.
template <>
Context& resolve<Context>(CUcontext handle) {
  Context& context = handle ? get<Context>(handle) : top_context();
  REQUIRE_ELSE(context.is_active, CONTEXT_IS_DESTROYED, "the context has been destroyed");
  return context;
}

Context& current_context() { return resolve<Context>(nullptr); }

Context& primary_context(CUdevice device) {
  auto& context = primary_contexts[device];
  if (!context) context = std::make_shared<Context>(device);
  return *context;
}

using ContextFlags = Flags<CU_CTX_FLAGS_MASK>;

ENTRY(cuDevicePrimaryCtxReset, Device device) { primary_context(device).deactivate(); }
ENTRY(cuDevicePrimaryCtxSetFlags, Device device, ContextFlags bits) { primary_context(device).flags = bits; }

ENTRY(cuDevicePrimaryCtxRetain, CUcontext& handle, Device device) {
  Context& context = primary_context(device);
  context.retains++;
  context.activate();
  handle = context.handle();
}

ENTRY(cuDevicePrimaryCtxRelease, Device device) {
  Context& context = primary_context(device);
  REQUIRE_ELSE(context.retains, INVALID_CONTEXT, "the primary context is not retained");
  if (!--context.retains) context.deactivate();
}

ENTRY(cuDevicePrimaryCtxGetState, Device device, unsigned& flags, int& is_active) {
  flags = primary_context(device).flags;
  is_active = primary_context(device).is_active;
}

ENTRY(cuCtxCreate, CUcontext& handle, CUctxCreateParams* options, ContextFlags flags, Device device) {
  if (options && (options->numExecAffinityParams || options->cigParams)) lack("options for a context");
  Context& context = *created_contexts.emplace_back(share(create<Context>(device)));
  context.flags = flags;
  context.activate();
  context_stack.push_back(&context);
  handle = context.handle();
}

ENTRY(cuCtxDestroy, CUcontext handle) {
  REQUIRE(handle, "the context is null");
  Context& context = get<Context>(handle);
  destroy<Context>(handle);
  context.deactivate();
  if (!context_stack.empty() && context_stack.back() == &context) context_stack.pop_back();
}

ENTRY(cuCtxPushCurrent, CUcontext handle) {
  REQUIRE(handle, "the context is null");
  context_stack.push_back(&get<Context>(handle));
}

ENTRY(cuCtxPopCurrent, CUcontext* handle) {
  set_if_asked(handle, top_context().handle());
  context_stack.pop_back();
}

ENTRY(cuCtxSetCurrent, CUcontext handle) {
  Context* context = handle ? &get<Context>(handle) : nullptr;
  if (!context_stack.empty()) context_stack.pop_back();
  if (context) context_stack.push_back(context);
}

ENTRY(cuCtxGetCurrent, CUcontext& handle) {
  handle = context_stack.empty() ? nullptr : top_context().handle();
}
ENTRY(cuCtxGetDevice_v2, CUdevice& device, Context& context) { device = context.device; }
OFFER(cuCtxGetDevice, cuCtxGetDevice_v2_body)
ENTRY(cuCtxGetId, Context& context, unsigned long long& id) { id = context.life; }
ENTRY(cuCtxGetApiVersion, Context&, unsigned& version) { version = 3020; }  // unchanged since CUDA 3.2
ENTRY(cuCtxGetFlags, unsigned& flags, Context& current) { flags = current.flags; }
ENTRY(cuCtxSetFlags, ContextFlags flags, Context& current) { current.flags = flags; }
ENTRY(cuCtxGetLimit, size_t& value, CUlimit name, Context& current) { value = current.limit(name); }
ENTRY(cuCtxSetLimit, CUlimit name, size_t value, Context& current) { current.limit(name) = value; }
ENTRY(cuCtxGetCacheConfig, CUfunc_cache& config, Context& current) { config = current.cache_config; }
ENTRY(cuCtxSetCacheConfig, CUfunc_cache config, Context& current) { current.cache_config = config; }

ENTRY(cuCtxGetStreamPriorityRange, int* least, int* greatest, Context&) {
  set_if_asked(least, 0);
  set_if_asked(greatest, greatest_priority);
}

ENTRY(cuCtxEnablePeerAccess, CUcontext handle, NoFlags, Context& current) {
  Context& peer = get<Context>(handle);
  REQUIRE_ELSE(peer.device != current.device, PEER_ACCESS_UNSUPPORTED, "a device is not its own peer");
  REQUIRE_ELSE(current.peers.insert(&peer).second, PEER_ACCESS_ALREADY_ENABLED, "peer access is on already");
}

ENTRY(cuCtxDisablePeerAccess, CUcontext peer, Context& current) {
  REQUIRE_ELSE(current.peers.erase(&get<Context>(peer)), PEER_ACCESS_NOT_ENABLED, "peer access is not on");
}
