#include "shardwright/runtime/executor/schedule_queries.h"

#include <algorithm>

namespace shardwright::runtime {

Status walk(std::span<const Step> steps,
            const std::function<Status(const Step &)> &visit) {
  for (const Step &step : steps) {
    SW_TRY(visit(step));
    if (const auto *loop = std::get_if<Loop>(&step.action))
      SW_TRY(walk(loop->body, visit));
    if (const auto *branch = std::get_if<Branch>(&step.action)) {
      SW_TRY(walk(branch->thenSteps, visit));
      SW_TRY(walk(branch->elseSteps, visit));
    }
    if (const auto *pipeline = std::get_if<Pipeline>(&step.action))
      for (const Pipeline::Pass *pass : pipeline->passes())
        SW_TRY(walk(pass->steps, visit));
  }
  return {};
}

std::vector<std::span<const Step>> allSchedules(const Manifest &manifest) {
  std::vector<std::span<const Step>> schedules = {manifest.schedule};
  for (const Stage &stage : manifest.stages)
    schedules.emplace_back(stage.schedule);
  return schedules;
}

bool readsBack(const Step &step) {
  if (const auto *loop = std::get_if<Loop>(&step.action))
    return std::ranges::any_of(loop->body, readsBack);
  if (const auto *pipeline = std::get_if<Pipeline>(&step.action))
    return std::ranges::any_of(pipeline->passes(), [](const auto *pass) {
      return std::ranges::any_of(pass->steps, readsBack);
    });
  return std::holds_alternative<Branch>(step.action) ||
         std::holds_alternative<RaggedAllToAll>(step.action) ||
         (std::holds_alternative<Guard>(step.action) && !isDeviceGuard(step));
}

bool hasGuards(std::span<const Step> steps) {
  bool found = false;
  (void)walk(steps, [&](const Step &step) {
    found |= std::holds_alternative<Guard>(step.action);
    return Status();
  });
  return found;
}

static bool hasChecks(const Step &outer) {
  bool found = false;
  (void)walk({&outer, 1}, [&](const Step &step) {
    if (const auto *launch = std::get_if<Launch>(&step.action))
      found |= std::ranges::count(launch->buffers, Space::StatusWord,
                                  &BufferRef::space) > 0;
    return Status();
  });
  return found;
}

size_t countCheckingSteps(std::span<const Step> steps) {
  // Kernels after a guard on the device only read the status word.
  steps = {steps.begin(), std::ranges::find_if(steps, isDeviceGuard)};
  return steps.rend() - std::find_if(steps.rbegin(), steps.rend(), hasChecks);
}

bool hasUnguardedChecks(std::span<const Step> steps) {
  size_t checking = countCheckingSteps(steps);
  return checking > 0 &&
         std::ranges::none_of(steps.subspan(checking), [](const Step &step) {
           return std::holds_alternative<Guard>(step.action);
         });
}

bool transfers(const Step &step) {
  return std::holds_alternative<Transfer>(step.action) ||
         std::holds_alternative<Pipeline>(step.action);
}

bool cannotCaptureTransfers(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [](const Step &step) {
    return transfers(step) && readsBack(step);
  });
}

} // namespace shardwright::runtime
