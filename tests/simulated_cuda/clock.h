#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_CLOCK_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_CLOCK_H

#include <algorithm>
#include <cstdint>
#include <map>

namespace shardwright::simulator {

/// A vector clock: for each stream, how many of its operations are guaranteed
/// to have finished. Guarantees come only from stream order, events and
/// synchronization with the host, never from the order in which the simulator
/// happened to run things.
class Clock {
public:
  uint64_t at(int stream) const {
    auto found = ticks.find(stream);
    return found == ticks.end() ? 0 : found->second;
  }

  void advance(int stream) { ++ticks[stream]; }

  void join(const Clock &other) {
    for (auto [stream, tick] : other.ticks)
      ticks[stream] = std::max(ticks[stream], tick);
  }

private:
  std::map<int, uint64_t> ticks;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_CLOCK_H
