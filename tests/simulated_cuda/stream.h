#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_STREAM_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_STREAM_H

#include "shardwright/tests/simulated_cuda/context.h"
#include "shardwright/tests/simulated_cuda/memory.h"

#include <chrono>
#include <functional>
#include <memory>

namespace shardwright::simulator {

class Capture;

/// One recording of an event.
struct Marker {
  bool reached = false;
  Clock clock;
  std::chrono::steady_clock::time_point time;
  /// Set if it was recorded into a graph, where it only draws an edge.
  std::weak_ptr<Capture> capture;
  bool captured = false;
};

/// An entry of a stream's queue. A graph launch runs copies of the entries.
struct Operation {
  std::string name;
  /// Does the work, or returns false to be tried again later.
  std::function<bool(Footprint &)> run;
  std::shared_ptr<Marker> awaits;
  std::shared_ptr<Marker> signals;
};

/// A non-blocking stream. Its operations run as soon as they can, on whichever
/// host thread is in the simulator.
class Stream {
public:
  explicit Stream(Context &context);
  Stream(const Stream &) = delete;
  ~Stream();

  /// Fails unless `handle` is a live stream of the current context.
  static Stream &get(CUstream handle);

  /// Runs every operation, of every stream, that can run.
  static void progress();

  void enqueue(Operation operation);
  std::shared_ptr<Marker> record();
  void wait(const std::shared_ptr<Marker> &marker);

  /// Whether all work has finished. If so, the host has synchronized with it.
  bool query();
  void synchronize();

  Context &context;
  std::shared_ptr<Capture> capture;

private:
  bool runNext();

  int id;
  Clock clock;
  /// Each operation with what the host knew to be finished when it was issued.
  std::deque<std::pair<Operation, Clock>> queue;
};

/// What the host has synchronized with.
Clock &hostClock();

/// Makes progress until `done`, and fails as a deadlock after a minute.
void blockUntil(const std::function<bool()> &done, std::string_view what);

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_STREAM_H
