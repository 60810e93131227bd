#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_INPUTS_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_INPUTS_H

// What the expansions of attention's four ops have in common.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/neural_ops.h"

namespace shardwright::nn {

inline constexpr double kMinusInfinity =
    -std::numeric_limits<double>::infinity();

/// The operands and options that all of them have. Those after `v` may be null.
struct AttentionInputs {
  template <typename OpT>
  static AttentionInputs of(OpT op) {
    double width = static_cast<double>(getShape(op.getQ()).back());
    return {op.getQ(),
            op.getK(),
            op.getV(),
            op.getMask(),
            op.getKey(),
            op.getQueryDocuments(),
            op.getKeyDocuments(),
            op.getCausal(),
            op.getPlainSoftmax(),
            op.getWindow(),
            op.getPenalty(),
            op.getScale().value_or(1 / std::sqrt(width)),
            op.getDropout(),
            op.getStream()};
  }

  /// Of the queries in `q` and of the keys in `k`.
  int64_t getRowDim() const { return getRank(q) - 2; }

  bool hasAdditiveMask() const {
    return mask && llvm::isa<mlir::FloatType>(getElementType(mask));
  }

  /// `log_sum_exp` is a row's maximum plus a logarithm. If a huge mask value is
  /// that maximum, the logarithm is rounded away, and the gradient cannot use
  /// it.
  bool mayLoseLogarithm() const { return hasAdditiveMask() || penalty; }

  /// Otherwise a query that sees no key gives NaN.
  bool zeroesEmptyRows() const {
    return (mask || window || keyDocuments) && !plainSoftmax;
  }

  mlir::Value q, k, v, mask, key, queryDocuments, keyDocuments;
  bool causal, plainSoftmax;
  std::optional<int64_t> window;
  std::optional<double> penalty;
  double scale, dropout;
  int64_t stream;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_INPUTS_H
