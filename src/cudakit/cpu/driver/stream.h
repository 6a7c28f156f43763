// A stream is a queue of tasks with a thread of its own, so a missing sync shows as it does on a GPU.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>

#include "context.h"

namespace cudakit::cpu {

struct Capture;
struct Task;

// Runs with the lock held, and unlocks around what takes time. What it throws is its context's fault.
using Work = std::function<void()>;
// A point in a stream's work. A null one has always been reached.
using Marker = std::shared_ptr<Task>;

struct Task {
  Work work;
  std::vector<Marker> after;
  bool is_done = false;
  std::chrono::steady_clock::time_point end_time;
};

inline bool is_reached(const Marker& marker) { return !marker || marker->is_done; }
// Unlocks while it waits: hold any object that is needed afterwards.
void wait_for(Marker marker);

struct Stream : Handled<CUstream> {
  static constexpr const char* noun = "stream";

  const unsigned flags;
  const int priority;
  Marker last;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> frontier;           // the nodes that the next captured one will depend on
  std::vector<CUgraphEdgeData> frontier_data;  // all plain: edges that let kernels overlap are not captured

  Stream(Context* context, unsigned flags, int priority)
      : Handled(context), flags(flags), priority(priority) {}
  bool is_legacy() const { return context && context->legacy_stream.get() == this; }
  bool is_blocking() const { return !(flags & CU_STREAM_NON_BLOCKING); }
  Marker enqueue(Work work, Marker after = nullptr);
  void destroy() override;

 private:
  std::deque<Marker> tasks;
  std::condition_variable has_news;
  bool has_thread = false, is_destroyed = false;

  void serve(std::unique_lock<std::mutex>& lock);
  void run(Task& task);
};

// Also resolves the default streams, in the current context.
Stream& stream_of(CUstream handle);

// What a stream can run and a graph can hold. It does not change once made.
struct Operation : std::enable_shared_from_this<Operation> {
  CUgraphNodeParams params = {};

  explicit Operation(CUgraphNodeType type) { params.type = type; }
  Operation(const Operation&) = delete;
  virtual ~Operation() = default;

  virtual void run() const {}
  virtual void enqueue(Stream& stream) const;
  // Fails if a graph that holds it can no longer be launched.
  virtual void check_launchable() const {}
  // Frees what it allocated in its graph's last launch, if nothing else has.
  virtual void free_last_launch() const {}
};
using OperationPtr = std::shared_ptr<const Operation>;

// Enqueues the operation, or adds it to the graph that the stream is capturing.
void submit(Stream& stream, const OperationPtr& operation);

OperationPtr host_operation(CUhostFn function, void* data);
void call_host(const Work& callback);

}  // namespace cudakit::cpu
