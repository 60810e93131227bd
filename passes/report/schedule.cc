#include "shardwright/passes/report/schedule.h"

#include "shardwright/runtime/bundle/stages.h"

using namespace mlir;

namespace shardwright::report {

using runtime::Activity;

/// Whether the stage sends anything back to an earlier one. If no stage does,
/// as in inference, a stage's "backward pass" only stores its results.
static bool sendsBack(const runtime::Stage &stage) {
  return llvm::any_of(stage.schedule, [](const runtime::Step &step) {
    const auto *pipeline = std::get_if<runtime::Pipeline>(&step.action);
    return pipeline && !pipeline->backward.sends.empty();
  });
}

static void addWork(Stage &stage, ArrayRef<Activity> activities, bool turns) {
  int64_t live = 0;
  for (const Activity &activity : activities) {
    bool isForward = activity.kind == Activity::Kind::Forward;
    bool isBackward = activity.kind == Activity::Kind::Backward;
    live += isForward ? 1 : isBackward ? -1 : 0;
    stage.liveMicrobatches = std::max(stage.liveMicrobatches, live);
    if (activity.kind == Activity::Kind::Deferred)
      stage.work.push_back(
          {"deferred", activity.microbatch, activity.begin, activity.end});
    else if (isBackward && !turns && stage.work.back().end == activity.begin)
      stage.work.back().end = activity.end;
    else if (!isBackward || turns || activity.end > activity.begin)
      stage.work.push_back({isForward    ? "forward"
                            : isBackward ? "backward"
                                         : "other",
                            activity.microbatch, activity.begin, activity.end});
  }
}

int64_t countDeferred(const Stage &stage) {
  int64_t started = 0, most = 0;
  for (const Stage::Work &work : stage.work) {
    if (work.kind == "backward")
      started = work.microbatch + 1;
    if (work.kind == "deferred")
      most = std::max(most, started - work.microbatch);
  }
  return most;
}

LogicalResult addSchedule(Report &report, const runtime::Manifest &manifest,
                          Location location) {
  auto played = runtime::playStages(manifest);
  if (!played.ok())
    return emitError(location) << played.status().message();
  bool turns = llvm::any_of(manifest.stages, sendsBack);
  for (auto [stage, program, activities] :
       llvm::zip_equal(report.stages, manifest.stages, *played)) {
    stage.temporaryBytes = program.arenaBytes;
    addWork(stage, activities, turns);
  }
  return success();
}

} // namespace shardwright::report
