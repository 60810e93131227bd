#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_TRACE_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_TRACE_H

#include "shardwright/runtime/device/device.h"

namespace shardwright::runtime {

/// When each step of one rank ran, by its device's clock.
class Timeline {
public:
  explicit Timeline(Device &device) : device(device) {}

  Status beginCall();

  /// Times what `issue` queues on `stream`.
  Status time(std::string name, Stream stream,
              const std::function<Status()> &issue);

  /// Reads the call's times; its work is done.
  Status endCall();

  /// The recorded steps as trace events, each after a comma.
  std::string traceEvents(int64_t rank) const;

private:
  struct Span {
    std::string name;
    Stream stream;
    /// In microseconds; `start` counts from the epoch.
    double start = 0, duration = 0;
  };

  Status mark(Stream stream);

  Device &device;
  /// The start of the call, then the start and the end of each of its spans.
  std::vector<std::unique_ptr<Event>> events;
  size_t eventsInUse = 0;
  double callStart = 0;
  std::vector<Span> spans;
  size_t finishedSpans = 0;
};

/// The text of a file that Perfetto opens, from `Timeline::traceEvents`.
std::string traceFileText(const std::string &events);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_TRACE_H
