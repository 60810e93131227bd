#ifndef SHARDWRIGHT_PASSES_REPORT_SCHEDULE_H
#define SHARDWRIGHT_PASSES_REPORT_SCHEDULE_H

#include "shardwright/passes/report/report.h"
#include "shardwright/runtime/bundle/manifest.h"

namespace shardwright::report {

/// Completes the report's stages from the steps that they will run. Fails, with
/// an error at `location`, if those deadlock.
mlir::LogicalResult addSchedule(Report &report,
                                const runtime::Manifest &manifest,
                                mlir::Location location);

/// The most microbatches that are between their backward and deferred passes at
/// once, or 0 if the stage defers nothing.
int64_t countDeferred(const Stage &stage);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_SCHEDULE_H
