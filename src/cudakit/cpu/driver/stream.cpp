#include "stream.h"

#include <algorithm>

#include "capture.h"
#include "device.h"
#include "pool.h"

namespace cudakit::cpu {
namespace {

auto& task_ended = immortal<std::condition_variable_any>();
// An idle stream gives up its thread, so that a program can have thousands of streams.
constexpr std::chrono::milliseconds idle_thread_lifetime(200);

struct HostCall : Operation {
  HostCall() : Operation(CU_GRAPH_NODE_TYPE_HOST) {}
  void run() const override {
    call_host([this] { params.host.fn(params.host.userData); });
  }
};

// The point that a sync or a query is about. The legacy stream answers for all blocking streams.
Marker end_of(Stream& stream) {
  forbid_capture_of(stream);
  forbid_unsafe_call();
  auto& busy = stream.context->busy_streams;
  auto holds_it_up = [&](Stream* other) { return other != &stream && other->is_blocking(); };
  if (stream.is_legacy() && std::any_of(busy.begin(), busy.end(), holds_it_up))
    return stream.enqueue(nullptr);
  return stream.last;
}

// NVIDIA's driver will not even describe a stream that is capturing.
Stream& uncaptured(CUstream handle) {
  Stream& stream = stream_of(handle);
  forbid_capture_of(stream);
  return stream;
}

// It makes an exception for the context and the priority, if the stream could take work.
Stream& usable(CUstream handle) {
  Stream& stream = stream_of(handle);
  is_capturing(stream);
  return stream;
}

}  // namespace

void wait_for(Marker marker) {
  task_ended.wait(driver_lock, [&] { return is_reached(marker); });
}

void call_host(const Work& callback) {
  Unlocked unlocked;
  current_call.is_in_callback = true;
  callback();
  current_call.is_in_callback = false;
}

Marker Stream::enqueue(Work work, Marker after) {
  if (!has_thread) {
    std::thread([held = share(*this)]() mutable {
      std::unique_lock<std::mutex> lock(driver_lock);
      auto stream = std::move(held);  // so that it is dropped with the lock held
      stream->serve(lock);
    }).detach();
    has_thread = true;
  }
  auto task = std::make_shared<Task>();
  task->work = std::move(work);
  if (after) task->after.push_back(std::move(after));
  if (context) {
    for (Stream* other : context->busy_streams)
      if (other != this && is_blocking() && other->is_blocking() && (is_legacy() || other->is_legacy()))
        task->after.push_back(other->last);
    context->busy_streams.insert(this);
  }
  tasks.push_back(task);
  has_news.notify_one();
  return last = task;
}

void Stream::serve(std::unique_lock<std::mutex>& lock) {
  while (has_news.wait_for(lock, idle_thread_lifetime, [this] { return !tasks.empty() || is_destroyed; }) &&
         !tasks.empty()) {
    run(*tasks.front());
    tasks.pop_front();
    if (context && tasks.empty()) context->busy_streams.erase(this);
    task_ended.notify_all();
  }
  has_thread = false;
}

void Stream::run(Task& task) {
  for (Marker& marker : task.after) wait_for(marker);
  try {
    if (task.work) task.work();
  } catch (Failure& failure) {
    if (!context->fault.status) context->fault = std::move(failure);
  } catch (const std::exception& error) {
    context->fault = {CUDA_ERROR_OUT_OF_MEMORY, error.what()};
  }
  task = {nullptr, {}, true, std::chrono::steady_clock::now()};
}

void Stream::destroy() {
  auto held = share(*this);
  if (capture) leave_capture(*this);
  is_destroyed = true;
  has_news.notify_one();
  Object::destroy();
}

Stream& stream_of(CUstream handle) {
  if (!handle) handle = current_call.uses_per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY) return *current_context().legacy_stream;
  if (handle != CU_STREAM_PER_THREAD) return get<Stream>(handle);
  Context& context = current_context();
  auto& stream = context.per_thread_streams[std::this_thread::get_id()];
  if (!stream) stream = std::make_shared<Stream>(&context, CU_STREAM_DEFAULT, 0);
  return *stream;
}

void Operation::enqueue(Stream& stream) const {
  stream.enqueue([held = shared_from_this()] { held->run(); });
}

void submit(Stream& stream, const OperationPtr& operation) {
  if (is_capturing(stream))
    capture_operation(stream, operation);
  else
    operation->enqueue(stream);
}

OperationPtr host_operation(CUhostFn function, void* data) {
  require(function, "the host function is null");
  auto call = std::make_shared<HostCall>();
  call->params.host.fn = function;
  call->params.host.userData = data;
  return call;
}

ENTRY(cuStreamCreateWithPriority, CUstream* handle, unsigned flags, int priority) {
  Context& context = current_context();
  require_flags(flags, CU_STREAM_NON_BLOCKING);
  at(handle) = create<Stream>(&context, flags, std::clamp(priority, greatest_priority, 0)).handle();
}

ENTRY(cuStreamCreate, CUstream* handle, unsigned flags) { cuStreamCreateWithPriority_body(handle, flags, 0); }
ENTRY(cuStreamDestroy, CUstream handle) { destroy<Stream>(handle); }
ENTRY(cuStreamGetPriority, CUstream handle, int* priority) { at(priority) = usable(handle).priority; }
ENTRY(cuStreamGetFlags, CUstream handle, unsigned* flags) { at(flags) = uncaptured(handle).flags; }
ENTRY(cuStreamGetId, CUstream handle, unsigned long long* id) { at(id) = uncaptured(handle).id; }
ENTRY(cuStreamGetDevice, CUstream handle, CUdevice* device) {
  at(device) = uncaptured(handle).context->device;
}
ENTRY(cuStreamGetCtx, CUstream handle, CUcontext* context) { at(context) = usable(handle).context->handle(); }

ENTRY(cuStreamGetCtx_v2, CUstream handle, CUcontext* context, CUgreenCtx* green_context) {
  set_if_asked(context, usable(handle).context->handle());
  set_if_asked(green_context, nullptr);
}

ENTRY(cuStreamGetGreenCtx, CUstream handle, CUgreenCtx* green_context) {
  stream_of(handle);
  at(green_context) = nullptr;
}

ENTRY(cuStreamQuery, CUstream handle) {
  Stream& stream = stream_of(handle);
  require(is_reached(end_of(stream)), CUDA_ERROR_NOT_READY, "the stream has unfinished work");
  stream.context->require_no_fault();
}

ENTRY(cuStreamSynchronize, CUstream handle) {
  Stream& stream = stream_of(handle);
  Context& context = *stream.context;
  wait_for(end_of(stream));
  trim_pools();
  context.report_fault();
}

ENTRY(cuLaunchHostFunc, CUstream handle, CUhostFn function, void* data) {
  submit(stream_of(handle), host_operation(function, data));
}

ENTRY(cuLaunchHostFunc_v2, CUstream handle, CUhostFn function, void* data, unsigned sync_mode) {
  require_flags(sync_mode, CU_HOST_TASK_SPINWAIT);
  cuLaunchHostFunc_body(handle, function, data);
}

ENTRY(cuStreamAddCallback, CUstream handle, CUstreamCallback callback, void* data, unsigned flags) {
  Stream& stream = stream_of(handle);
  require_flags(flags, 0);
  require(callback, "the callback is null");
  forbid_capture_of(stream);
  stream.enqueue([=, context = stream.context] {
    call_host([=, status = context->fault.status] { callback(handle, status, data); });
  });
}

}  // namespace cudakit::cpu
