#ifndef SHARDWRIGHT_RULES_UPSTREAM_LOOP_NEST_H
#define SHARDWRIGHT_RULES_UPSTREAM_LOOP_NEST_H

// Which loops of a `linalg` structured op may be split, and how.
//
// A loop is a factor if it indexes each dimension by itself, or is the longest
// loop in a sum that indexes an input. Of the loops of
//
//   out[n, x, f] += image[n, x + k, c] * filter[k, c, f]
//
// n, x and f are parallel, c is reduced, and k stays whole. The image has a
// window of x.

#include "shardwright/rules/op_rule.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace shardwright::spmd::upstream {

/// An index that is a sum of loops, as a window of the longest of them.
struct LoopWindow {
  int64_t loop = 0;
  Window window;
};

/// Nothing unless dimension `dim` of the operand is such a window.
std::optional<LoopWindow> findWindow(mlir::OpOperand &operand, unsigned dim);

struct LoopNest {
  explicit LoopNest(mlir::linalg::LinalgOp op);

  /// The loop that `index` is, if that loop may be split.
  std::optional<int64_t> getFactor(mlir::AffineExpr index) const;

  /// The loops that may be split: all, and those that are reductions.
  llvm::SmallVector<int64_t> factors;
  llvm::SmallVector<int64_t> reduced;
  /// How the body folds a term into each result, if all do so alike.
  std::optional<Reduction> reduction;
  /// It sums products of two values.
  bool isProduct = false;
  /// Inputs that hold the identity give a term that is the identity. Not so for
  /// a sum of exponentials.
  bool ignoresFilledPadding = false;
  /// The body may trap, or read out of bounds, if it runs on padding.
  bool needsEvenShards = false;
};

} // namespace shardwright::spmd::upstream

#endif // SHARDWRIGHT_RULES_UPSTREAM_LOOP_NEST_H
