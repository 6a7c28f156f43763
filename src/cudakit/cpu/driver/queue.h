// A stream is a queue of tasks with a thread of its own, so a missing sync shows as it does on a GPU.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>

#include "context.h"

struct Capture;
struct Task;

// Work runs with the lock held, and unlocks around slow parts. An exception becomes its context's fault.
using Work = std::function<void()>;
// A point in a stream's work. A null one has always been reached.
using Marker = std::shared_ptr<Task>;

struct Task {
  Work work;
  std::vector<Marker> after;
  bool is_done = false;
  std::chrono::steady_clock::time_point end_time;
};

auto& task_ended = immortal<std::condition_variable_any>();

bool is_reached(const Marker& marker) { return !marker || marker->is_done; }

// Unlocks while it waits: hold any object that is needed afterwards.
void wait_for(Marker marker) {
  task_ended.wait(driver_lock, [&] { return is_reached(marker); });
}

struct Stream : Handled<CUstream> {
  static constexpr const char* noun = "stream";

  const unsigned flags;
  const int priority;
  Marker last;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> frontier;           // the nodes that the next captured one will depend on
  std::vector<CUgraphEdgeData> frontier_data;  // all default, because programmatic edges are not captured

  Stream(Context* context, unsigned flags = CU_STREAM_DEFAULT, int priority = 0)
      : Handled(context), flags(flags), priority(priority) {}
  bool is_legacy() const { return context && context->legacy_stream.get() == this; }
  bool is_blocking() const { return !(flags & CU_STREAM_NON_BLOCKING); }
  void leave_capture();  // in capture_rules.h

  // The legacy stream and the blocking streams of its context wait for each other.
  bool waits_for(const Stream& other) const {
    return &other != this && other.context == context && is_blocking() && other.is_blocking() &&
           (is_legacy() || other.is_legacy());
  }

  Marker enqueue(Work work, Marker after = nullptr) {
    if (!has_thread) std::thread(serve, share(*this)).detach();
    has_thread = true;
    auto task = std::make_shared<Task>();
    task->work = std::move(work);
    if (after) task->after.push_back(std::move(after));
    if (context) {
      for (Stream* other : context->busy_streams)
        if (waits_for(*other)) task->after.push_back(other->last);
      context->busy_streams.insert(this);
    }
    tasks.push_back(task);
    has_news.notify_one();
    return last = task;
  }

  void destroy() override {
    auto held = share(*this);
    if (capture) leave_capture();
    is_destroyed = true;
    has_news.notify_one();
    Object::destroy();
  }

 private:
  std::deque<Marker> tasks;
  std::condition_variable has_news;
  bool has_thread = false, is_destroyed = false;

  // An idle stream gives up its thread, so that a program can have thousands of streams.
  static void serve(std::shared_ptr<Stream> held) {
    std::unique_lock lock(driver_lock);
    auto stream = std::move(held);  // so that it is dropped with the lock held
    auto is_awake = [&] { return !stream->tasks.empty() || stream->is_destroyed; };
    while (stream->has_news.wait_for(lock, std::chrono::milliseconds(200), is_awake) &&
           !stream->tasks.empty())
      stream->run_next();
    stream->has_thread = false;
  }

  void run_next() {
    Task& task = *tasks.front();
    for (Marker& marker : task.after) wait_for(marker);
    try {
      if (task.work) task.work();
    } catch (Failure& failure) {
      if (!context->fault.status) context->fault = std::move(failure);
    } catch (const std::exception& error) {
      context->fault = {CUDA_ERROR_OUT_OF_MEMORY, error.what()};
    }
    task = {nullptr, {}, true, std::chrono::steady_clock::now()};
    tasks.pop_front();
    if (context && tasks.empty()) context->busy_streams.erase(this);
    task_ended.notify_all();
  }
};

// The default streams are those of the current context.
template <>
Stream& resolve<Stream>(CUstream handle) {
  if (!handle) handle = current_call.uses_per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) return get<Stream>(handle);
  Context& context = current_context();
  auto& stream = handle == CU_STREAM_LEGACY ? context.legacy_stream
                                            : context.per_thread_streams[std::this_thread::get_id()];
  if (!stream) stream = std::make_shared<Stream>(&context);
  return *stream;
}

void Context::wait_until_idle() {
  std::vector<Marker> pending;
  for (Stream* stream : busy_streams) pending.push_back(stream->last);
  for (Marker& marker : pending) wait_for(marker);
}

// What a stream can run and a graph can hold. Its constructor checks it, and after that it does not change.
struct Operation : std::enable_shared_from_this<Operation> {
  CUgraphNodeParams params = {};

  explicit Operation(CUgraphNodeType type) { params.type = type; }
  explicit Operation(const CUgraphNodeParams& params) : params(params) {}
  Operation(const Operation&) = delete;
  virtual ~Operation() = default;

  virtual void run() const {}
  virtual void enqueue(Stream& stream) const {
    stream.enqueue([held = shared_from_this()] { held->run(); });
  }
  // Fails if a graph that holds it can no longer be launched.
  virtual void check_launchable() const {}
};
using OperationPtr = std::shared_ptr<const Operation>;

void call_host(const Work& callback) {
  Unlocked unlocked;
  current_call.is_in_callback = true;
  callback();
  current_call.is_in_callback = false;
}

struct HostCall : Operation {
  HostCall(CUhostFn function, void* data) : Operation(CU_GRAPH_NODE_TYPE_HOST) {
    REQUIRE(function, "the host function is null");
    params.host.fn = function;
    params.host.userData = data;
  }

  void run() const override {
    call_host([this] { params.host.fn(params.host.userData); });
  }
};
