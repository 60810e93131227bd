#ifndef SHARDWRIGHT_PASSES_REPORT_ESTIMATE_H
#define SHARDWRIGHT_PASSES_REPORT_ESTIMATE_H

#include "shardwright/passes/common/cost/hardware.h"
#include "shardwright/passes/report/report.h"
#include "shardwright/runtime/bundle/manifest.h"

namespace shardwright::report {

/// Plays `manifest`, which describes `scheduled`, on `hardware`. Its stages
/// must be known not to deadlock.
///
/// As in the runtime, a device has one queue for computation and one for
/// collectives, which run in their order. With a gather of 3 that two products
/// of 1 follow, and then its wait:
///
///   computation   | product | product | waits |
///   collectives   | gather                    |     3 in all, of which 2
///   hidden
Estimate estimate(mlir::ModuleOp scheduled, const runtime::Manifest &manifest,
                  const spmd::Hardware &hardware);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_ESTIMATE_H
