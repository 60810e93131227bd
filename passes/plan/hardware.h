#ifndef SHARDWRIGHT_PASSES_PLAN_HARDWARE_H
#define SHARDWRIGHT_PASSES_PLAN_HARDWARE_H

#include "shardwright/passes/common/cost/hardware.h"
#include "shardwright/passes/plan/document.h"

namespace shardwright {

/// Reads the key `hardware`: a name, a map, or the path of a file with a map,
/// which is found from the plan's `folder`.
mlir::FailureOr<spmd::Hardware> readHardware(const document::Node &node,
                                             llvm::StringRef folder);

/// The hardware "cpu" as a plan has it, with every figure left open.
spmd::Hardware getUnmeasuredCpu();

bool hasOpenFigures(spmd::Hardware hardware);

/// Gives each figure that `hardware` leaves open the value in `measured`.
void fillOpenFigures(spmd::Hardware &hardware, spmd::Hardware measured);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PLAN_HARDWARE_H
