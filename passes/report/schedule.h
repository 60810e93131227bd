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

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_SCHEDULE_H
