#include "shardwright/runtime/tools/progress.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <cstdio>
#include <unistd.h>

namespace shardwright::runtime {

Progress::Progress(int64_t firstStep, int64_t totalSteps, int64_t tokensPerStep)
    : totalSteps(totalSteps), tokensPerStep(tokensPerStep),
      isTerminal(isatty(STDERR_FILENO) != 0), shownStep(firstStep) {}

Progress::~Progress() {
  if (isLineOpen)
    std::fputs("\n", stderr);
}

void Progress::update(int64_t stepsDone, std::optional<double> loss) {
  constexpr int64_t kBarWidth = 20;
  constexpr double kRedrawSeconds = 0.2;
  Clock::time_point now = Clock::now();
  double seconds = std::chrono::duration<double>(now - shownTime).count();
  int64_t stepsPerMark = std::max<int64_t>(totalSteps / kBarWidth, 1);
  bool isDue =
      isTerminal ? seconds >= kRedrawSeconds : stepsDone % stepsPerMark == 0;
  if (!isDue && stepsDone < totalSteps)
    return;

  double rate = static_cast<double>(stepsDone - shownStep) / seconds;
  auto filled =
      static_cast<size_t>(static_cast<double>(stepsDone) /
                          static_cast<double>(totalSteps) * kBarWidth);
  std::string line = text("[{:<{}}] step {}/{}", std::string(filled, '#'),
                          kBarWidth, stepsDone, totalSteps);
  if (loss)
    line += text("  loss {:.4f}", *loss);
  line += tokensPerStep > 0 ? text("  {:.0f} tokens/s",
                                   rate * static_cast<double>(tokensPerStep))
                            : text("  {:.2f} steps/s", rate);
  std::fputs((isTerminal ? "\r" + line + "\x1b[K" : line + "\n").c_str(),
             stderr);
  isLineOpen = isTerminal;
  shownStep = stepsDone;
  shownTime = now;
}

} // namespace shardwright::runtime
