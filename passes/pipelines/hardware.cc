#include "shardwright/passes/pipelines/hardware.h"

using namespace mlir;

namespace shardwright {

FailureOr<spmd::Hardware> resolveHardware(const Plan &plan, const Target &,
                                          int64_t, MLIRContext *) {
  return plan.hardware.value_or(*spmd::findPreset("h100"));
}

} // namespace shardwright
