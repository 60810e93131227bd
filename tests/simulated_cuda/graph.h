#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_GRAPH_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_GRAPH_H

#include "shardwright/tests/simulated_cuda/stream.h"

namespace shardwright::simulator {

/// Captured operations, each on the lane of the stream that it was issued to.
/// Lane 0 is the stream on which the capture began.
struct Graph {
  Context *context;
  size_t laneCount = 1;
  std::vector<std::pair<size_t, Operation>> operations;
};

/// A stream capture in progress. Other streams join it by waiting for one of
/// its events.
class Capture {
public:
  explicit Capture(Stream &origin);

  bool isActive() const { return !lanes.empty(); }
  void add(Stream &stream, Operation operation);

  /// Fails unless `stream` began the capture and has waited for all its work.
  Graph finish(Stream &stream);

private:
  struct Lane {
    Stream *stream;
    Clock clock;
  };

  Graph graph;
  std::vector<Lane> lanes;
  std::map<const Marker *, Clock> markerClocks;
};

/// Fails if this thread is capturing: `call` would not be replayed.
void forbidDuringCapture(std::string_view call);

/// A graph that can be launched. Its lanes stay as unordered as they were when
/// captured, so a missing event is found in a replay too.
class GraphExecutable {
public:
  explicit GraphExecutable(const Graph &graph);
  void launch(Stream &stream);

private:
  Graph graph;
  std::deque<Stream> sideLanes;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_GRAPH_H
