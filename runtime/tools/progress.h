#ifndef SHARDWRIGHT_RUNTIME_TOOLS_PROGRESS_H
#define SHARDWRIGHT_RUNTIME_TOOLS_PROGRESS_H

#include <chrono>
#include <cstdint>
#include <optional>

namespace shardwright::runtime {

/// Shows training on stderr: a bar on a terminal, and otherwise a line for each
/// twentieth of the steps.
class Progress {
public:
  Progress(int64_t firstStep, int64_t totalSteps, int64_t tokensPerStep);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

  void update(int64_t stepsDone, std::optional<double> loss);

private:
  using Clock = std::chrono::steady_clock;

  int64_t totalSteps, tokensPerStep;
  bool isTerminal, isLineOpen = false;
  /// When the last line was shown.
  int64_t shownStep;
  Clock::time_point shownTime = Clock::now();
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_PROGRESS_H
