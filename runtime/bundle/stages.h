#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_STAGES_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_STAGES_H

// The order in which stages work, and the proof that they cannot deadlock.

#include "shardwright/runtime/bundle/manifest.h"
#include "shardwright/runtime/support/status.h"

#include <functional>
#include <span>

namespace shardwright::runtime {

/// The most microbatches that a Pipeline may have, times its number of stages.
constexpr int64_t kMaxPipelineWork = int64_t{1} << 20;

/// One pass of a Pipeline over one microbatch, or none.
struct PassRun {
  const Pipeline::Pass *pass = nullptr;
  int64_t microbatch = 0;
};

/// One transfer of what `last` sends and `next` receives, and then the steps of
/// `work`.
struct Turn {
  PassRun last, next, work;

  std::span<const Message> sends() const {
    return last.pass ? last.pass->sends : std::span<const Message>();
  }
  std::span<const Message> receives() const {
    return next.pass ? next.pass->receives : std::span<const Message>();
  }
};

/// The 1F1B order. With three microbatches and a lead of 1, and `|` for a
/// transfer:
///
///   | F0 | | F1 | B0 | F2 | B1 | | B2 |
///
/// Only messages for the same neighbour share a transfer. That neighbour has
/// their other ends in one transfer too, so neither waits for the other twice.
///
/// A deferred pass W leaves the transfers as they are. With four microbatches,
/// a lead of 1 and a lag of 1:
///
///   | F0 | | F1 | B0 | F2 | B1 W0 | F3 | B2 | W1 | B3 | W2 W3
///
/// While forward passes remain, W runs as the previous stage makes the next
/// one's input. After that it follows the sends, which that stage waits for.
std::vector<Turn> unroll(const Pipeline &pipeline);

/// The same, but if the pipeline overlaps, each transfer that only receives
/// starts up to one microbatch early. The transfers between any two stages keep
/// their order, so a chain of stages that ended before still does.
std::vector<Turn> unrollWithEarlyReceives(const Pipeline &pipeline);

/// How long things take. Without `work`, time is counted in the floating-point
/// operations of matrix products; without `message`, a message takes none.
struct Pace {
  /// One run of steps that wait for no other stage, and that run `times` in
  /// all.
  std::function<double(int64_t stage, std::span<const Step>, int64_t times)>
      work;
  /// A send of `stage`, from when both ends have come to it.
  std::function<double(int64_t stage, const Exchange &)> message;
};

/// A stretch of a stage's work.
struct Activity {
  enum class Kind : uint8_t { Forward, Backward, Deferred, Other };
  Kind kind = Kind::Other;
  int64_t microbatch = 0;
  double begin = 0, end = 0;
};

/// Plays the stages' schedules against each other, and gives each one's work.
///
/// The ranks of a stage run the same steps, so their collectives meet as long
/// as none spans stages. That leaves transfers and guards, which must not
/// depend on data. They are played under the strictest rule that a communicator
/// may have: nothing is buffered. A schedule that ends thus ends on any,
/// however long its steps take. It fails, and says who waits for whom, if one
/// does not.
Result<std::vector<std::vector<Activity>>> playStages(const Manifest &manifest);

/// The same at another pace, for stages that are known to end.
std::vector<std::vector<Activity>> timeStages(const Manifest &manifest,
                                              const Pace &pace);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_STAGES_H
