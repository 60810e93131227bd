#include "shardwright/runtime/tools/training.h"

#include "shardwright/runtime/storage/checkpoint.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/tools/progress.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>

namespace shardwright::runtime {
namespace {

std::atomic<int> stopSignal = 0;

/// A second signal of a kind ends the process at once.
void catchStopSignals() {
  struct sigaction action = {};
  action.sa_handler = [](int number) { stopSignal = number; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

/// Shows and logs the steps; only the first rank's process has one.
class Reporter {
public:
  Reporter(const RunOptions &options, int64_t firstStep, const Feed &feed)
      : logPath(options.log),
        progress(firstStep, options.steps, feed.tokensPerStep()) {
    if (!logPath.empty())
      log.open(logPath, std::ios::app);
    checkLog();
  }

  const Status &status() const { return logStatus; }

  void report(int64_t stepsDone, const Results &results) {
    Json line = Json::object({{"step", stepsDone}});
    std::optional<double> loss;
    for (const auto &[name, value] : results.scalars()) {
      line.set(name, value);
      if (name == "loss" || !loss)
        loss = value;
    }
    progress.update(stepsDone, loss);
    if (log.is_open())
      log << line.dump() << '\n' << std::flush;
    checkLog();
  }

private:
  void checkLog() {
    if (!log.good())
      logStatus = systemError(text("cannot write '{}'", logPath));
  }

  Status logStatus;
  std::string logPath;
  Progress progress;
  std::ofstream log;
};

/// It is no error, since a job that was killed in its first save leaves them.
void warnOfStrayParts(const std::string &folder) {
  std::error_code code;
  if (std::ranges::any_of(std::filesystem::directory_iterator(folder, code),
                          [&](const std::filesystem::directory_entry &entry) {
                            return isCheckpointFile(entry.path(), folder);
                          }))
    std::fputs(
        text("spmd-run: warning: '{}' has shards but no checkpoint.json; "
             "the run starts anew, and its first save deletes them\n",
             folder)
            .c_str(),
        stderr);
}

} // namespace

Result<std::optional<int64_t>> resume(Program &program,
                                      const RunOptions &options) {
  if (options.checkpoint.empty())
    return std::nullopt;
  SW_TRY_ASSIGN(std::vector<uint64_t> sightings,
                program.team().share("looking for a checkpoint",
                                     hasCheckpoint(options.checkpoint)));
  if (std::ranges::max(sightings) == 0) {
    if (program.team().hasFirstRank())
      warnOfStrayParts(options.checkpoint);
    return std::nullopt;
  }
  if (!options.resume)
    return error("'{}' already holds a checkpoint; add --resume to go on from "
                 "it, or choose another folder",
                 options.checkpoint);

  SW_TRY_ASSIGN(Json extra, loadCheckpoint(program, options.checkpoint));
  Status status;
  JsonReader reader(extra, status);
  int64_t steps = 0;
  if (reader.has("step") && reader["step"].isInteger())
    steps = reader["step"].integer();
  else if (program.findPersistent(kStepCountName).ok())
    SW_TRY(program.getTensor(kStepCountName,
                             HostTensor::whole(ElementType::I64, {}, &steps)));
  if (steps < 0)
    return error("the checkpoint in '{}' is at step {}", options.checkpoint,
                 steps);
  return steps;
}

Result<int> train(Program &program, const RunOptions &options,
                  int64_t firstStep, Feed &feed, const Results &results) {
  Team &team = program.team();
  std::optional<Reporter> reporter;
  if (team.hasFirstRank())
    reporter.emplace(options, firstStep, feed);
  auto logStatus = [&] {
    return team.agree("writing the log",
                      reporter ? reporter->status() : Status());
  };
  SW_TRY(logStatus());
  if (!options.checkpoint.empty())
    SW_TRY(prepareCheckpointFolder(program, options.checkpoint));
  catchStopSignals();

  int signal = 0;
  for (int64_t done = firstStep; done < options.steps && signal == 0;) {
    SW_TRY(program.run(feed.inputsOf(done), results.targets())
               .within(text("step {}", done + 1)));
    ++done;
    if (reporter)
      reporter->report(done, results);

    // A log that fails stops the run as a signal does, with a checkpoint.
    if (reporter && !reporter->status().ok())
      stopSignal = SIGTERM;
    SW_TRY_ASSIGN(std::vector<uint64_t> signals,
                  team.share("the end of a step", stopSignal));
    signal = static_cast<int>(std::ranges::max(signals));
    bool isDue = options.saveEvery > 0 && done % options.saveEvery == 0;
    if (!options.checkpoint.empty() &&
        (isDue || signal != 0 || done == options.steps))
      SW_TRY(saveCheckpoint(program, options.checkpoint,
                            Json::object({{"step", done}})));
    if (signal != 0 && reporter)
      std::fputs(text("\nstopped after step {}\n", done).c_str(), stderr);
  }
  SW_TRY(logStatus());
  return signal;
}

} // namespace shardwright::runtime
