#include "event.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "capture.h"
#include "pool.h"
#include "shared_file.h"

namespace cudakit::cpu {
namespace {

std::string process_path(pid_t process, const std::string& rest) {
  return "/proc/" + std::to_string(process) + "/" + rest;
}

// The state of an event that processes share: how many times it has been recorded, and reached.
class Timeline {
 public:
  SharedFile file;

  Timeline() : file(SharedFile::event, page_size()) { map(); }
  explicit Timeline(int descriptor) : file(SharedFile::event, descriptor) { map(); }
  ~Timeline() { unmap_pages(reinterpret_cast<CUdeviceptr>(counts), page_size()); }

  uint64_t latest() const { return counts->recorded; }

  uint64_t record() {
    counts->recorder = getpid();
    return ++counts->recorded;
  }

  void reach(uint64_t count) {
    for (uint64_t seen = counts->reached; seen < count;) counts->reached.compare_exchange_weak(seen, count);
  }

  // The work of a process that has died will never end, so it counts as done.
  bool has_reached(uint64_t count) const {
    return counts->reached >= count || access(process_path(counts->recorder, "exe").c_str(), F_OK);
  }

  void wait(uint64_t count) const {
    Unlocked unlocked;
    while (!has_reached(count)) usleep(200);
  }

 private:
  struct Counts {
    std::atomic<uint64_t> recorded, reached;
    std::atomic<pid_t> recorder;
  }* counts;

  void map() {
    CUdeviceptr page = map_pages(page_size());
    file.map_at(page, 0, page_size());
    counts = reinterpret_cast<Counts*>(page);
  }
};

// What a CUipcEventHandle holds: the way to the exporter's file.
struct EventExport {
  pid_t process;
  int descriptor;
  ino_t identity;
};

struct Event : Handled<CUevent> {
  static constexpr const char* noun = "event";

  const unsigned flags;
  std::shared_ptr<Timeline> timeline;  // if it can be shared between processes
  Marker marker;
  std::shared_ptr<Capture> capture;  // if it was last recorded in one
  std::vector<CUgraphNode> frontier;

  Event(Context* context, unsigned flags, std::shared_ptr<Timeline> timeline)
      : Handled(context), flags(flags), timeline(std::move(timeline)) {}

  void record_in(Stream& stream) {
    capture.reset();
    Work work;
    if (timeline) work = [shared = timeline, count = timeline->record()] { shared->reach(count); };
    marker = stream.enqueue(work);
  }

  // The wait for a recording that another process may have made.
  Work shared_wait() const {
    if (!timeline) return nullptr;
    return [shared = timeline, count = timeline->latest()] { shared->wait(count); };
  }

  void hold_up(Stream& stream) const {
    if (timeline || !is_reached(marker)) stream.enqueue(shared_wait(), marker);
  }
};

// An event whose state the host may ask for.
Event& observed_event(CUevent handle) {
  Event& event = get<Event>(handle);
  if (event.capture) {
    if (!event.capture->has_ended) event.capture->invalidate();
    fail(event.capture->has_ended ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_CAPTURED_EVENT,
         "the event was last recorded in a stream capture");
  }
  return event;
}

// The record and wait nodes of a graph take effect when it is launched.
struct EventOperation : Operation {
  EventOperation(CUgraphNodeType type, CUevent event) : Operation(type) {
    require(find<Event>(event), "the handle is not that of a live event");
    params.eventRecord.event = event;  // where a wait node has it too
  }

  void check_launchable() const override { get<Event>(params.eventRecord.event); }

  void enqueue(Stream& stream) const override {
    Event& event = get<Event>(params.eventRecord.event);
    if (params.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
      event.record_in(stream);
    else
      event.hold_up(stream);
  }
};

}  // namespace

OperationPtr record_operation(CUevent event) {
  return std::make_shared<EventOperation>(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event);
}

OperationPtr wait_operation(CUevent event) {
  return std::make_shared<EventOperation>(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event);
}

ENTRY(cuEventCreate, CUevent* handle, unsigned flags) {
  Context& context = current_context();
  require_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
  bool is_shared = flags & CU_EVENT_INTERPROCESS;
  require(!is_shared || flags & CU_EVENT_DISABLE_TIMING, "an event that processes share cannot keep time");
  at(handle) = create<Event>(&context, flags, is_shared ? std::make_shared<Timeline>() : nullptr).handle();
}

ENTRY(cuEventDestroy, CUevent handle) { destroy<Event>(handle); }

ENTRY(cuEventRecordWithFlags, CUevent handle, CUstream stream_handle, unsigned flags) {
  Event& event = get<Event>(handle);
  Stream& stream = stream_of(stream_handle);
  require_flags(flags, CU_EVENT_RECORD_EXTERNAL);
  require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE,
          "the event and the stream belong to different contexts");
  if (!is_capturing(stream)) {
    require(!flags, CUDA_ERROR_ILLEGAL_STATE, "an external record needs a stream capture");
    event.record_in(stream);
  } else if (flags) {
    capture_operation(stream, record_operation(handle));
  } else {
    event.capture = stream.capture;
    event.frontier = stream.frontier;
  }
}

ENTRY(cuEventRecord, CUevent event, CUstream stream) { cuEventRecordWithFlags_body(event, stream, 0); }

ENTRY(cuStreamWaitEvent, CUstream stream_handle, CUevent handle, unsigned flags) {
  Event& event = get<Event>(handle);
  Stream& stream = stream_of(stream_handle);
  require_flags(flags, CU_EVENT_WAIT_EXTERNAL);
  if (event.capture && !flags) {
    join_capture(stream, event.capture, event.frontier);
  } else if (!is_capturing(stream)) {
    require(!flags, CUDA_ERROR_ILLEGAL_STATE, "an external wait needs a stream capture");
    event.hold_up(stream);
  } else if (flags) {
    capture_operation(stream, wait_operation(handle));
  } else if (event.marker) {
    stream.capture->invalidate();
    fail(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture cannot wait for an event recorded outside it");
  }
}

ENTRY(cuEventQuery, CUevent handle) {
  Event& event = observed_event(handle);
  forbid_unsafe_call();
  bool is_done =
      event.timeline ? event.timeline->has_reached(event.timeline->latest()) : is_reached(event.marker);
  require(is_done, CUDA_ERROR_NOT_READY, "the event has not been reached");
  event.context->require_no_fault();
}

ENTRY(cuEventSynchronize, CUevent handle) {
  Event& event = observed_event(handle);
  forbid_unsafe_call();
  Context& context = *event.context;
  Work shared_wait = event.shared_wait();
  wait_for(event.marker);
  if (shared_wait) shared_wait();
  trim_pools();
  context.report_fault();
}

ENTRY(cuEventElapsedTime, float* milliseconds, CUevent start_handle, CUevent end_handle) {
  Event &start = observed_event(start_handle), &end = observed_event(end_handle);
  require(!((start.flags | end.flags) & CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_HANDLE,
          "an event was made with timing disabled");
  require(start.marker && end.marker, CUDA_ERROR_INVALID_HANDLE, "an event has not been recorded");
  require(start.context == end.context, CUDA_ERROR_INVALID_HANDLE, "the events belong to different contexts");
  require(start.marker->is_done && end.marker->is_done, CUDA_ERROR_NOT_READY,
          "an event has not been reached");
  at(milliseconds) =
      std::chrono::duration<float, std::milli>(end.marker->end_time - start.marker->end_time).count();
}

ENTRY(cuIpcGetEventHandle, CUipcEventHandle* exported, CUevent handle) {
  Event& event = get<Event>(handle);
  require(bool(event.timeline), CUDA_ERROR_INVALID_HANDLE, "the event was not made to be shared");
  EventExport way = {getpid(), event.timeline->file.descriptor(), event.timeline->file.identity()};
  at(exported) = {};
  std::memcpy(exported->reserved, &way, sizeof way);
}

ENTRY(cuIpcOpenEventHandle, CUevent* handle, CUipcEventHandle exported) {
  Context& context = current_context();
  EventExport way;
  std::memcpy(&way, exported.reserved, sizeof way);
  require(way.process != getpid(), CUDA_ERROR_INVALID_CONTEXT, "a process cannot import its own event");
  struct Opened {
    int descriptor;
    ~Opened() { close(descriptor); }
  } file{open(process_path(way.process, "fd/" + std::to_string(way.descriptor)).c_str(),
              O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
  require(file.descriptor >= 0, CUDA_ERROR_MAP_FAILED, "the exported event no longer exists");
  auto timeline = std::make_shared<Timeline>(file.descriptor);
  require(timeline->file.identity() == way.identity, CUDA_ERROR_MAP_FAILED,
          "the exported event no longer exists");
  at(handle) = create<Event>(&context, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, timeline).handle();
}

}  // namespace cudakit::cpu
