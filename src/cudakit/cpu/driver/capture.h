// Stream capture: work that is given to a stream goes into a graph, and some calls become illegal.
#pragma once

#include "stream.h"

namespace cudakit::cpu {

struct Graph;

struct Capture : Object {
  std::shared_ptr<Graph> graph;
  bool owns_graph;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<std::shared_ptr<Stream>> streams;  // the first is where it began
  std::vector<CUgraphNode> abandoned;            // the frontiers of streams that were destroyed
  const char* spoiled_by = nullptr;              // the call that invalidated it
  bool has_ended = false;

  void invalidate() {
    if (!spoiled_by) spoiled_by = current_call.name;
  }
};

// Fails if the stream can take no work: its capture is invalid, or it is the legacy stream and would
// have to wait for a capturing one.
bool is_capturing(Stream& stream);
bool is_being_captured(const Graph& graph);
void capture_operation(Stream& stream, const OperationPtr& operation);
// Makes the stream wait for a point in a capture.
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& frontier);
void leave_capture(Stream& stream);

// Each of these fails the current call if a capture forbids it, and invalidates that capture.
void forbid_capture_of(Stream& stream);
void forbid_capture_in(Context& context);
// For a call that a graph would not repeat. The capture modes decide which captures mind.
void forbid_unsafe_call();

}  // namespace cudakit::cpu
