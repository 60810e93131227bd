#ifndef SHARDWRIGHT_PASSES_REPORT_WASTE_H
#define SHARDWRIGHT_PASSES_REPORT_WASTE_H

// Finds the devices that a plan leaves without work of their own.
//
// All devices along an axis compute the same product unless one of its tensors
// is split or partial over that axis. With data=2 and model=4,
//
//   [8@data, 16] times [16, 16]
//
// is computed four times. If no other tensor is split over "model" either, that
// axis is idle, which says it all, and no product is listed for it.

#include "shardwright/passes/plan/plan.h"
#include "shardwright/passes/report/report.h"

namespace shardwright::report {

/// Reads a program that has its collectives, and still its global shapes.
Waste findWaste(mlir::ModuleOp module, const Plan &plan);

/// Warns at each idle axis of the plan's mesh, or else at the model's mesh.
void warnOfIdleAxes(const Waste &waste, const Plan &plan, mlir::ModuleOp model);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_WASTE_H
