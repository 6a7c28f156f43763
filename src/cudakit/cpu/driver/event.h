// Events, including interprocess events.
#pragma once

#include "stream.h"

std::string process_path(pid_t process, const std::string& rest) {
  return "/proc/" + std::to_string(process) + "/" + rest;
}

// The state of an event that processes share: how many times it has been recorded, and reached.
struct Timeline {
  const SharedFile file;
  const CUdeviceptr page = map_pages(page_size);
  struct Counts {
    std::atomic<uint64_t> recorded, reached;
    std::atomic<pid_t> recorder;
  }& counts = *reinterpret_cast<Counts*>(page);

  // Takes the size of a new file, or the descriptor of another process's.
  template <class Source>
  explicit Timeline(Source source) : file(SharedFile::event, source) {
    file.map_at(page, 0, page_size);
  }
  ~Timeline() { unmap_pages(page, page_size); }

  uint64_t record() {
    counts.recorder = getpid();
    return ++counts.recorded;
  }

  void reach(uint64_t count) {
    for (uint64_t seen = counts.reached; seen < count;) counts.reached.compare_exchange_weak(seen, count);
  }

  // The work of a process that has died will never end, so it counts as done.
  bool has_reached(uint64_t count) const {
    return counts.reached >= count || access(process_path(counts.recorder, "exe").c_str(), F_OK);
  }
};

struct Event : Handled<CUevent> {
  static constexpr const char* noun = "event";

  const unsigned flags;
  const std::shared_ptr<Timeline> timeline;  // if it can be shared between processes
  Marker marker;
  std::shared_ptr<Capture> capture;  // if it was last recorded in one
  Frontier frontier;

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
    return [shared = timeline, count = timeline->counts.recorded.load()] {
      Unlocked unlocked;
      while (!shared->has_reached(count)) usleep(200);
    };
  }

  void hold_up(Stream& stream) const {
    if (timeline || !is_reached(marker)) stream.enqueue(shared_wait(), marker);
  }

  // Fails unless the host may ask for its state.
  void require_observable() const {
    if (!capture) return;
    if (!capture->has_ended()) capture->invalidate();
    fail(capture->has_ended() ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_CAPTURED_EVENT,
         "the event was last recorded in a stream capture");
  }
};

// The record and wait nodes of a graph take effect when it is launched.
struct EventOperation : Operation {
  EventOperation(CUgraphNodeType type, CUevent event) : Operation(type) {
    REQUIRE(find<Event>(event), "the handle is not that of a live event");
    params.eventRecord.event = event;  // A wait node's event is at the same offset.
  }

  void check_launchable() const override { get<Event>(params.eventRecord.event); }

  void enqueue(Stream& stream) const override {
    Event& event = get<Event>(params.eventRecord.event);
    if (params.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) event.record_in(stream);
    else event.hold_up(stream);
  }
};

ENTRY(cuEventCreate, CUevent& handle,
      Flags<CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS> flags,
      Context& current) {
  bool is_shared = flags & CU_EVENT_INTERPROCESS;
  REQUIRE(!is_shared || flags & CU_EVENT_DISABLE_TIMING, "an interprocess event must have timing disabled");
  handle =
      create<Event>(&current, flags, is_shared ? std::make_shared<Timeline>(page_size) : nullptr).handle();
}
OFFER(cuEventDestroy, destroy<Event>)

ENTRY(cuEventRecordWithFlags, Event& event, Stream& stream, Flags<CU_EVENT_RECORD_EXTERNAL> is_external) {
  REQUIRE_ELSE(event.context == stream.context, INVALID_HANDLE,
               "the event and the stream belong to different contexts");
  if (!is_capturing(stream)) {
    REQUIRE_ELSE(!is_external, ILLEGAL_STATE, "an external record needs a stream capture");
    event.record_in(stream);
  } else if (is_external) {
    submit(stream, std::make_shared<EventOperation>(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event.handle()));
  } else {
    event.capture = stream.capture;
    event.frontier = stream.frontier;
  }
}
OFFER(cuEventRecord, cuEventRecordWithFlags_body)

ENTRY(cuStreamWaitEvent, Stream& stream, Event& event, Flags<CU_EVENT_WAIT_EXTERNAL> is_external) {
  if (event.capture && !is_external) {
    join_capture(stream, event.capture, event.frontier);
  } else if (!is_capturing(stream)) {
    REQUIRE_ELSE(!is_external, ILLEGAL_STATE, "an external wait needs a stream capture");
    event.hold_up(stream);
  } else if (is_external) {
    submit(stream, std::make_shared<EventOperation>(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event.handle()));
  } else if (event.marker) {
    stream.capture->invalidate();
    fail(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture cannot wait for an event recorded outside it");
  }
}

ENTRY(cuEventQuery, Event& event) {
  event.require_observable();
  forbid_unsafe_call();
  Timeline* shared = event.timeline.get();
  bool is_done = shared ? shared->has_reached(shared->counts.recorded) : is_reached(event.marker);
  REQUIRE_ELSE(is_done, NOT_READY, "the event has not been reached");
  event.context->require_no_fault();
}

ENTRY(cuEventSynchronize, Event& event) {
  event.require_observable();
  forbid_unsafe_call();
  Context& context = *event.context;
  Work shared_wait = event.shared_wait();
  wait_for(event.marker);
  if (shared_wait) shared_wait();
  end_sync(context);
}

ENTRY(cuEventElapsedTime, float& milliseconds, Event& start, Event& end) {
  start.require_observable();
  end.require_observable();
  REQUIRE_ELSE(!((start.flags | end.flags) & CU_EVENT_DISABLE_TIMING), INVALID_HANDLE,
               "an event was made with timing disabled");
  REQUIRE_ELSE(start.marker && end.marker, INVALID_HANDLE, "an event has not been recorded");
  REQUIRE_ELSE(start.context == end.context, INVALID_HANDLE, "the events belong to different contexts");
  REQUIRE_ELSE(start.marker->is_done && end.marker->is_done, NOT_READY, "an event has not been reached");
  milliseconds =
      std::chrono::duration<float, std::milli>(end.marker->end_time - start.marker->end_time).count();
}

// The contents of a CUipcEventHandle, which locate the exporter's file.
struct EventExport {
  pid_t process;
  int descriptor;
  ino_t identity;
};

ENTRY(cuIpcGetEventHandle, CUipcEventHandle& exported, Event& event) {
  REQUIRE_ELSE(event.timeline, INVALID_HANDLE, "the event was not made to be shared");
  const SharedFile& file = event.timeline->file;
  exported = bytes_as<CUipcEventHandle>(EventExport{getpid(), file.descriptor.number, file.identity()});
}

ENTRY(cuIpcOpenEventHandle, CUevent& handle, CUipcEventHandle exported, Context& current) {
  auto way = bytes_as<EventExport>(exported);
  REQUIRE_ELSE(way.process != getpid(), INVALID_CONTEXT, "a process cannot import its own event");
  std::string path = process_path(way.process, "fd/" + std::to_string(way.descriptor));
  Descriptor file{open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
  auto timeline = file.number < 0 ? nullptr : std::make_shared<Timeline>(file.number);
  REQUIRE_ELSE(timeline && timeline->file.identity() == way.identity, MAP_FAILED,
               "the exported event no longer exists");
  handle = create<Event>(&current, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, timeline).handle();
}
