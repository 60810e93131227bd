#ifndef SHARDWRIGHT_PASSES_LOCALIZE_PASSES_H
#define SHARDWRIGHT_PASSES_LOCALIZE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace shardwright::nn {

/// From the partitioned program to one of `nn` ops and plain collectives. After
/// it, the collectives are exactly those that the runtime will call.
void buildLocalizePipeline(mlir::OpPassManager &passes);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/localize/passes.h.inc"

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_LOCALIZE_PASSES_H
