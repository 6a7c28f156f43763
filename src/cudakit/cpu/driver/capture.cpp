#include "capture.h"

#include <algorithm>
#include <utility>

#include "graph.h"

namespace cudakit::cpu {
namespace {

auto& open_captures = immortal<std::set<Capture*>>();
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool invalidate_if(const std::function<bool(Capture&)>& minds) {
  bool has_found = false;
  for (Capture* capture : open_captures)
    if (minds(*capture)) {
      capture->invalidate();
      has_found = true;
    }
  return has_found;
}

bool holds_up(const Capture& capture, const Stream& stream) {
  auto is_waited_for = [&](auto& other) { return other->context == stream.context && other->is_blocking(); };
  return stream.is_legacy() && std::any_of(capture.streams.begin(), capture.streams.end(), is_waited_for);
}

void require_no_implicit_wait(bool would_wait) {
  require(!would_wait, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
          "the legacy stream would wait for a capturing stream");
}

void require_unspoiled(const Capture& capture) {
  require(!capture.spoiled_by, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was invalidated by %s",
          capture.spoiled_by);
}

void extend(std::vector<CUgraphNode>& frontier, const std::vector<CUgraphNode>& more) {
  for (CUgraphNode node : more)
    if (std::find(frontier.begin(), frontier.end(), node) == frontier.end()) frontier.push_back(node);
}

std::vector<CUgraphNode> checked_nodes(Graph& graph, const CUgraphNode* nodes, size_t count) {
  for (size_t i = 0; i < count; i++) graph.node_with((&at(nodes))[i]);
  return {nodes, nodes + count};
}

void check_mode(CUstreamCaptureMode mode) {
  require(unsigned(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED, "the capture mode %d is unknown", mode);
}

void begin_capture(Stream& stream, std::shared_ptr<Graph> graph, CUstreamCaptureMode mode) {
  check_mode(mode);
  require(!stream.is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
  auto capture = std::make_shared<Capture>();
  capture->owns_graph = !graph;
  capture->graph = graph ? graph : std::make_shared<Graph>();
  capture->mode = mode;
  capture->streams = {share(stream)};
  capture->claim("capture");
  open_captures.insert(capture.get());
  stream.capture = capture;
}

// Whether the first stream waits for the last work of all the others.
bool is_joined(const Capture& capture) {
  std::set<CUgraphNode> reached;
  for (auto pending = capture.streams[0]->frontier; !pending.empty();) {
    Node* node = find<Node>(pending.back());
    pending.pop_back();
    if (node && reached.insert(node->handle()).second)
      for (Edge& edge : node->dependencies) pending.push_back(edge.other->handle());
  }
  auto ends = capture.abandoned;
  for (auto& stream : capture.streams) extend(ends, stream->frontier);
  return std::all_of(ends.begin(), ends.end(), [&](CUgraphNode end) { return reached.count(end); });
}

std::shared_ptr<Graph> end_capture(Capture& capture) {
  for (auto& stream : std::exchange(capture.streams, {})) {
    stream->capture.reset();
    stream->frontier.clear();
  }
  open_captures.erase(&capture);
  capture.has_ended = true;
  capture.unclaim();
  return std::move(capture.graph);
}

}  // namespace

bool is_capturing(Stream& stream) {
  if (!open_captures.empty())
    require_no_implicit_wait(invalidate_if([&](Capture& capture) { return holds_up(capture, stream); }));
  if (stream.capture) require_unspoiled(*stream.capture);
  return bool(stream.capture);
}

bool is_being_captured(const Graph& graph) {
  auto fills_it = [&](Capture* capture) { return capture->graph.get() == &graph; };
  return std::any_of(open_captures.begin(), open_captures.end(), fills_it);
}

void capture_operation(Stream& stream, const OperationPtr& operation) {
  Graph& graph = *stream.capture->graph;
  stream.frontier = {graph.add(operation, stream.frontier.data(), nullptr, stream.frontier.size()).handle()};
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& frontier) {
  require(!capture->has_ended, "the event was last recorded in a capture that has ended");
  require_unspoiled(*capture);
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

void leave_capture(Stream& stream) {
  auto capture = std::move(stream.capture);
  auto& streams = capture->streams;
  if (streams[0].get() == &stream) {
    end_capture(*capture);
  } else {
    extend(capture->abandoned, stream.frontier);
    streams.erase(std::find(streams.begin(), streams.end(), share(stream)));
  }
}

void forbid_capture_of(Stream& stream) {
  if (!stream.capture && !is_capturing(stream)) return;
  stream.capture->invalidate();
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed on a capturing stream", current_call.name);
}

void forbid_capture_in(Context& context) {
  require(!invalidate_if([&](Capture& capture) { return capture.streams[0]->context == &context; }),
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed while a stream captures",
          current_call.name);
}

void forbid_unsafe_call() {
  if (open_captures.empty() || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  auto minds = [](Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  };
  require(!invalidate_if(minds), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "%s is not allowed while a stream captures in this mode", current_call.name);
}

ENTRY(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode* mode) {
  check_mode(at(mode));
  std::swap(*mode, thread_mode);
}

ENTRY(cuStreamBeginCapture, CUstream stream, CUstreamCaptureMode mode) {
  begin_capture(stream_of(stream), nullptr, mode);
}

ENTRY(cuStreamBeginCaptureToGraph, CUstream handle, CUgraph graph_handle, const CUgraphNode* dependencies,
      const CUgraphEdgeData*, size_t count, CUstreamCaptureMode mode) {
  Stream& stream = stream_of(handle);
  Graph& graph = get<Graph>(graph_handle);
  require(!is_being_captured(graph), CUDA_ERROR_ILLEGAL_STATE, "the graph is being captured already");
  auto frontier = checked_nodes(graph, dependencies, count);
  begin_capture(stream, share(graph), mode);
  stream.frontier = frontier;
}

ENTRY(cuStreamEndCapture, CUstream handle, CUgraph* graph_handle) {
  Stream& stream = stream_of(handle);
  auto capture = stream.capture;
  set_if_asked(graph_handle, nullptr);
  require(bool(capture), CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (capture->streams[0].get() != &stream) {
    capture->invalidate();
    fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
  }
  if (current_call.is_doomed) capture->invalidate();
  bool was_joined = is_joined(*capture);
  auto graph = end_capture(*capture);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == std::this_thread::get_id(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
  require_unspoiled(*capture);
  require(was_joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
          "a stream that joined the capture has not been waited for");
  if (graph_handle && capture->owns_graph) graph->claim(Graph::noun);
  set_if_asked(graph_handle, graph->handle());
}

ENTRY(cuStreamGetCaptureInfo, CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
      const CUgraphNode** frontier, const CUgraphEdgeData** edge_data, size_t* count) {
  Stream& stream = stream_of(handle);
  for (Capture* capture : open_captures) require_no_implicit_wait(holds_up(*capture, stream));
  at(status) = !stream.capture              ? CU_STREAM_CAPTURE_STATUS_NONE
               : stream.capture->spoiled_by ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                            : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  stream.frontier_data.resize(stream.frontier.size());
  set_if_asked(id, stream.capture->id);
  set_if_asked(graph, stream.capture->graph->handle());
  set_if_asked(frontier, stream.frontier.data());
  set_if_asked(edge_data, stream.frontier_data.data());
  set_if_asked(count, stream.frontier.size());
}

ENTRY(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus* status) {
  cuStreamGetCaptureInfo_body(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

ENTRY(cuStreamUpdateCaptureDependencies, CUstream handle, CUgraphNode* dependencies, const CUgraphEdgeData*,
      size_t count, unsigned flags) {
  Stream& stream = stream_of(handle);
  require_flags(flags, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  require(is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  auto nodes = checked_nodes(*stream.capture->graph, dependencies, count);
  if (flags) stream.frontier.clear();
  extend(stream.frontier, nodes);
}

}  // namespace cudakit::cpu
