#ifndef SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_REWRITES_H
#define SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_REWRITES_H

// The parts of `--nn-simplify`, one source file each.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"

namespace shardwright {
struct Plan;
} // namespace shardwright

namespace shardwright::nn {

/// Recognizes attention in its primitives, and gives it keys and values whose
/// heads are not repeated. Leaves the replaced ops in place, without users.
void recognizeAttention(mlir::func::FuncOp function);

/// Makes attention over `nn.cache_prefix`es an `nn.cache_attention`.
void recognizeCacheAttention(mlir::func::FuncOp function);

/// Replaces index arithmetic whose outcome is known, and recognizes causal
/// masks. Leaves the replaced ops in place, without users.
void simplifyMasks(mlir::func::FuncOp function);

/// Makes a product with weights that are looked up for each row a routed one.
/// Leaves the lookups in place.
void routeLookups(mlir::func::FuncOp function);

/// Moves a reshape that merges leading dimensions past its users.
void populateUnflattenPatterns(mlir::RewritePatternSet &patterns);

/// Folds transposed operands into matrix products.
void populateProductPatterns(mlir::RewritePatternSet &patterns);

/// Recognizes GELU and RMSNorm.
void populateIdiomPatterns(mlir::RewritePatternSet &patterns);

/// Changes the function's type, so it must have no callers. Returns whether it
/// found a fused weight.
bool viewFusedWeights(mlir::func::FuncOp function, const Plan &plan);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_REWRITES_H
