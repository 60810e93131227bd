// What an executor needs to know of a schedule before it runs it.

#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_SCHEDULE_QUERIES_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_SCHEDULE_QUERIES_H

#include "shardwright/runtime/bundle/manifest.h"

#include <functional>
#include <span>

namespace shardwright::runtime {

/// Visits each step, and those nested in it.
Status walk(std::span<const Step> steps,
            const std::function<Status(const Step &)> &visit);

/// Those of all stages, or the only one.
std::vector<std::span<const Step>> allSchedules(const Manifest &manifest);

/// Whether the host needs a value from the device to issue the step.
bool readsBack(const Step &step);

bool hasGuards(std::span<const Step> steps);

/// How many steps there are up to the last one that checks.
size_t countCheckingSteps(std::span<const Step> steps);

/// Whether a check may be violated after the last Guard of the top level.
bool hasUnguardedChecks(std::span<const Step> steps);

bool transfers(const Step &step);

bool cannotCaptureTransfers(std::span<const Step> steps);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_SCHEDULE_QUERIES_H
