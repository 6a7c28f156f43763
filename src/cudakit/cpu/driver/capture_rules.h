// The open stream captures, and the calls that they forbid. A forbidden call also invalidates its capture.
#pragma once

#include "queue.h"

struct Graph;
using Frontier = std::vector<CUgraphNode>;
auto& open_captures = immortal<std::set<Capture*>>();
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct Capture : Object {
  std::shared_ptr<Graph> graph;
  bool owns_graph;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<std::shared_ptr<Stream>> streams;  // the first is where it began
  Frontier abandoned;                            // the frontiers of streams destroyed during the capture
  const char* spoiled_by = nullptr;              // the call that invalidated it

  bool has_ended() const { return streams.empty(); }

  void invalidate() {
    if (!spoiled_by) spoiled_by = current_call.name;
  }

  void require_valid() const {
    REQUIRE_ELSE(!spoiled_by, STREAM_CAPTURE_INVALIDATED, "the capture was invalidated by %s", spoiled_by);
  }

  bool holds_up(const Stream& stream) const {
    auto is_waited_for = [&](auto& member) { return stream.waits_for(*member); };
    return stream.is_legacy() && std::any_of(streams.begin(), streams.end(), is_waited_for);
  }

  std::shared_ptr<Graph> end() {
    for (auto& stream : std::exchange(streams, {})) {
      stream->capture.reset();
      stream->frontier.clear();
    }
    open_captures.erase(this);
    unclaim();
    return std::move(graph);
  }
};

void extend(Frontier& frontier, const Frontier& more) {
  for (CUgraphNode node : more)
    if (!std::count(frontier.begin(), frontier.end(), node)) frontier.push_back(node);
}

void Stream::leave_capture() {
  auto left = std::move(capture);
  extend(left->abandoned, frontier);
  if (left->streams[0].get() == this) left->end();
  else left->streams.erase(std::find(left->streams.begin(), left->streams.end(), share(*this)));
}

template <class Predicate>
bool invalidate_if(Predicate minds) {
  bool has_found = false;
  for (Capture* capture : open_captures) {
    if (!minds(*capture)) continue;
    capture->invalidate();
    has_found = true;
  }
  return has_found;
}

void require_no_implicit_wait(bool would_wait) {
  REQUIRE_ELSE(!would_wait, STREAM_CAPTURE_IMPLICIT, "the legacy stream would wait for a capturing stream");
}

// Fails if the stream can take no work: its capture is invalid, or it is the legacy stream and would
// have to wait for a capturing one.
bool is_capturing(Stream& stream) {
  require_no_implicit_wait(invalidate_if([&](Capture& capture) { return capture.holds_up(stream); }));
  if (stream.capture) stream.capture->require_valid();
  return bool(stream.capture);
}

bool is_being_captured(const Graph& graph) {
  auto fills_it = [&](Capture* capture) { return capture->graph.get() == &graph; };
  return std::any_of(open_captures.begin(), open_captures.end(), fills_it);
}

Stream& forbid_capture_of(Stream& stream) {
  if (!stream.capture && !is_capturing(stream)) return stream;
  stream.capture->invalidate();
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed on a capturing stream", current_call.name);
}

void forbid_capture_in(Context& context) {
  auto began_there = [&](Capture& capture) { return capture.streams[0]->context == &context; };
  REQUIRE_ELSE(!invalidate_if(began_there), STREAM_CAPTURE_UNSUPPORTED,
               "%s is not allowed while a stream captures", current_call.name);
}

// For calls that a graph would not replay. The capture modes decide which captures are invalidated.
void forbid_unsafe_call() {
  if (open_captures.empty() || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  auto minds = [](Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  };
  REQUIRE_ELSE(!invalidate_if(minds), STREAM_CAPTURE_UNSUPPORTED,
               "%s is not allowed while a stream captures in this mode", current_call.name);
}
