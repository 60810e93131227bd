#include "shardwright/tests/simulated_cuda/graph.h"

#include <utility>

namespace shardwright::simulator {

static thread_local int activeCaptures = 0;

void forbidDuringCapture(std::string_view call) {
  if (activeCaptures > 0)
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "{} during a stream capture",
         call);
}

Capture::Capture(Stream &origin) : graph{&origin.context}, lanes{{&origin}} {
  ++activeCaptures;
}

void Capture::add(Stream &stream, Operation operation) {
  size_t index =
      std::ranges::find(lanes, &stream, &Lane::stream) - lanes.begin();
  if (index == lanes.size())
    lanes.push_back({&stream});
  Clock &clock = lanes[index].clock;
  if (operation.awaits)
    clock.join(markerClocks[operation.awaits.get()]);
  if (operation.run)
    clock.advance(static_cast<int>(index));
  if (operation.signals)
    markerClocks[operation.signals.get()] = clock;
  graph.laneCount = lanes.size();
  graph.operations.emplace_back(index, std::move(operation));
}

Graph Capture::finish(Stream &stream) {
  if (&stream != lanes.front().stream)
    fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
         "a capture ends on another stream than it began on");
  --activeCaptures;
  std::vector<Lane> ended = std::exchange(lanes, {});
  for (Lane &lane : ended)
    lane.stream->capture.reset();
  for (int lane = 1; std::cmp_less(lane, ended.size()); ++lane)
    if (ended.front().clock.at(lane) < ended[lane].clock.at(lane))
      fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
           "a capture ends with a stream that has not been joined");
  return std::move(graph);
}

GraphExecutable::GraphExecutable(const Graph &graph) : graph(graph) {
  for (size_t lane = 1; lane < graph.laneCount; ++lane)
    sideLanes.emplace_back(*graph.context);
}

void GraphExecutable::launch(Stream &stream) {
  requireCurrent(*graph.context, "the graph");
  std::map<const Marker *, std::shared_ptr<Marker>> markers;
  for (auto [lane, operation] : graph.operations) {
    if (operation.awaits)
      operation.awaits = markers.at(operation.awaits.get());
    if (operation.signals)
      operation.signals = markers[operation.signals.get()] =
          std::make_shared<Marker>();
    (lane == 0 ? stream : sideLanes[lane - 1]).enqueue(std::move(operation));
  }
}

} // namespace shardwright::simulator
