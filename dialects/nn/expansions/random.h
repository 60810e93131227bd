#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_RANDOM_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_RANDOM_H

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/position.h"

namespace shardwright::nn {

/// A box within a tensor.
struct Window {
  /// The whole of a shard of shape `local`.
  Window(GraphBuilder &g, const spmd::ShardView &view,
         llvm::ArrayRef<int64_t> local);

  /// The coordinates along `dim` in the whole tensor, in a shape that
  /// broadcasts to the box's.
  mlir::Value buildCoordinates(GraphBuilder &g, int64_t dim) const;

  Shape globalShape;
  Shape shape;
  /// `index` values; null for 0.
  llvm::SmallVector<mlir::Value> offsets;
  /// Further offsets that come from tensors: i64 scalars, or null.
  llvm::SmallVector<mlir::Value> origins;
};

/// The random bits of each element of `window`, counted by its row-major index
/// in the whole tensor. `seed` stands in if the operand `key` holds none.
mlir::Value buildRandomBits(GraphBuilder &g, const Window &window,
                            mlir::Value key, int64_t seed, int64_t stream);

/// Booleans that are false with probability `p`, which is below 1.
mlir::Value buildKeepMask(GraphBuilder &g, mlir::Value bits, double p);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_RANDOM_H
