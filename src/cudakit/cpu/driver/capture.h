// Stream capture: work that is given to a stream goes into a graph.
#pragma once

#include "graph.h"

// Enqueues the operation, or adds it to the graph that the stream is capturing.
void submit(Stream& stream, const OperationPtr& operation) {
  if (!is_capturing(stream)) return operation->enqueue(stream);
  stream.frontier = {stream.capture->graph->add(operation, stream.frontier).handle()};
}

// Makes the stream wait for a point in a capture.
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, const Frontier& frontier) {
  REQUIRE(!capture->has_ended(), "the event was last recorded in a capture that has ended");
  capture->require_valid();
  if (stream.is_legacy()) capture->invalidate();
  require_no_implicit_wait(stream.is_legacy());
  if (!is_capturing(stream)) {
    stream.capture = capture;
    capture->streams.push_back(share(stream));
  } else if (stream.capture != capture) {
    capture->invalidate();
    stream.capture->invalidate();
    fail(CUDA_ERROR_STREAM_CAPTURE_MERGE, "the event and the stream are in different captures");
  }
  extend(stream.frontier, frontier);
}

// Whether the first stream waits for the last work of all the others.
bool is_joined(const Capture& capture) {
  std::set<CUgraphNode> reached;
  for (Frontier pending = capture.streams[0]->frontier; !pending.empty();) {
    Node* node = find<Node>(pending.back());
    pending.pop_back();
    if (node && reached.insert(node->handle()).second)
      for (Edge& edge : node->dependencies) pending.push_back(edge.other->handle());
  }
  Frontier ends = capture.abandoned;
  for (auto& stream : capture.streams) extend(ends, stream->frontier);
  return std::all_of(ends.begin(), ends.end(), [&](CUgraphNode end) { return reached.count(end); });
}

Frontier checked_nodes(Graph& graph, const CUgraphNode* nodes, size_t count) {
  Frontier frontier = items(nodes, count);
  for (CUgraphNode node : frontier) graph.node_with(node);
  return frontier;
}

void check_mode(CUstreamCaptureMode mode) {
  REQUIRE(unsigned(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED, "the capture mode %d is unknown", mode);
}

ENTRY(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode& mode) {
  check_mode(mode);
  std::swap(mode, thread_mode);
}

// With no graph, the capture makes its own.
ENTRY(cuStreamBeginCapture, Stream& stream, CUstreamCaptureMode mode, Graph* graph) {
  check_mode(mode);
  REQUIRE_ELSE(!stream.is_legacy(), STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
  REQUIRE_ELSE(!stream.capture, ILLEGAL_STATE, "the stream is capturing already");
  Capture& capture = *(stream.capture = std::make_shared<Capture>());
  capture.owns_graph = !graph;
  capture.graph = graph ? share(*graph) : std::make_shared<Graph>();
  capture.mode = mode;
  capture.streams = {share(stream)};
  capture.claim("capture");
  open_captures.insert(&capture);
}

ENTRY(cuStreamBeginCaptureToGraph, Stream& stream, Graph& graph, const CUgraphNode* dependencies,
      const CUgraphEdgeData*, size_t count, CUstreamCaptureMode mode) {
  REQUIRE_ELSE(!is_being_captured(graph), ILLEGAL_STATE, "the graph is being captured already");
  Frontier frontier = checked_nodes(graph, dependencies, count);
  cuStreamBeginCapture_body(stream, mode, &graph);
  stream.frontier = frontier;
}

ENTRY(cuStreamEndCapture, Stream& stream, CUgraph* handle) {
  auto capture = stream.capture;
  set_if_asked(handle, nullptr);
  REQUIRE_ELSE(capture, ILLEGAL_STATE, "the stream is not capturing");
  bool is_first = capture->streams[0].get() == &stream;
  if (!is_first || current_call.is_doomed) capture->invalidate();
  REQUIRE_ELSE(is_first, STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
  bool was_joined = is_joined(*capture);
  auto graph = capture->end();
  bool is_relaxed = capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED;
  REQUIRE_ELSE(is_relaxed || capture->thread == std::this_thread::get_id(), STREAM_CAPTURE_WRONG_THREAD,
               "the capture began on another thread");
  capture->require_valid();
  REQUIRE_ELSE(was_joined, STREAM_CAPTURE_UNJOINED,
               "a stream that joined the capture has not been waited for");
  if (handle && capture->owns_graph) graph->claim(Graph::noun);
  set_if_asked(handle, graph->handle());
}

ENTRY(cuStreamGetCaptureInfo, Stream& stream, CUstreamCaptureStatus& status, cuuint64_t* id, CUgraph* graph,
      const CUgraphNode** frontier, const CUgraphEdgeData** edge_data, size_t* count) {
  for (Capture* capture : open_captures) require_no_implicit_wait(capture->holds_up(stream));
  status = !stream.capture              ? CU_STREAM_CAPTURE_STATUS_NONE
           : stream.capture->spoiled_by ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                        : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  stream.frontier_data.resize(stream.frontier.size());
  set_if_asked(id, stream.capture->id);
  set_if_asked(graph, stream.capture->graph->handle());
  set_if_asked(frontier, stream.frontier.data());
  set_if_asked(edge_data, stream.frontier_data.data());
  set_if_asked(count, stream.frontier.size());
}
OFFER(cuStreamIsCapturing, cuStreamGetCaptureInfo_body)

ENTRY(cuStreamUpdateCaptureDependencies, Stream& stream, CUgraphNode* dependencies, const CUgraphEdgeData*,
      size_t count, Flags<CU_STREAM_SET_CAPTURE_DEPENDENCIES> replaces) {
  REQUIRE_ELSE(is_capturing(stream), ILLEGAL_STATE, "the stream is not capturing");
  Frontier nodes = checked_nodes(*stream.capture->graph, dependencies, count);
  if (replaces) stream.frontier.clear();
  extend(stream.frontier, nodes);
}
