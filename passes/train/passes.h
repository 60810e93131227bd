#ifndef SHARDWRIGHT_PASSES_TRAIN_PASSES_H
#define SHARDWRIGHT_PASSES_TRAIN_PASSES_H

#include "mlir/Pass/Pass.h"
#include "shardwright/passes/train/options.h"

namespace shardwright {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/train/passes.h.inc"

/// `--nn-apply-gradients` with any number of groups.
std::unique_ptr<mlir::Pass>
createApplyGradientsPass(std::optional<Optimizer> optimizer,
                         std::optional<double> clipNorm);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_TRAIN_PASSES_H
