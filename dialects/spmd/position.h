#ifndef SHARDWRIGHT_DIALECTS_SPMD_POSITION_H
#define SHARDWRIGHT_DIALECTS_SPMD_POSITION_H

// Where a device's shard lies in the whole tensor.

#include "shardwright/dialects/spmd/mesh.h"

#include "mlir/IR/Builders.h"

namespace shardwright::spmd {

/// This device's coordinate along `axis`, as an index. For a serial axis, the
/// builder must be inside that axis's loop.
mlir::Value buildAxisIndex(mlir::OpBuilder &builder, mlir::Location loc,
                           const Mesh &mesh, Axis axis);

/// The global index of the first element of this device's shard, for `size`
/// elements split over `axes`. An empty shard's may lie beyond `size`.
mlir::Value buildShardOffset(mlir::OpBuilder &builder, mlir::Location loc,
                             const Mesh &mesh, int64_t size,
                             llvm::ArrayRef<Axis> axes);

/// The number of that shard's elements that are not padding.
mlir::Value buildShardExtent(mlir::OpBuilder &builder, mlir::Location loc,
                             const Mesh &mesh, int64_t size,
                             llvm::ArrayRef<Axis> axes);

/// One operand or result of an op, seen as a shard of a whole tensor.
class ShardView {
public:
  ShardView(mlir::Operation *op, mlir::Type type, ShardAttr shard);

  llvm::ArrayRef<int64_t> globalShape() const { return shape; }
  int64_t globalSize(int64_t dim) const { return shape[dim]; }
  bool isSplit(int64_t dim) const { return !axes[dim].empty(); }
  /// Whether some device's shard of `dim` ends in padding.
  bool isPadded(int64_t dim) const {
    return !splitsEvenly(shape[dim], axes[dim]);
  }

  /// Index values; constants if `dim` is not split.
  mlir::Value buildOffset(mlir::OpBuilder &builder, mlir::Location loc,
                          int64_t dim) const;
  mlir::Value buildExtent(mlir::OpBuilder &builder, mlir::Location loc,
                          int64_t dim) const;

private:
  std::optional<Mesh> mesh;
  llvm::ArrayRef<int64_t> shape;
  llvm::SmallVector<Axes> axes;
};

/// What the partitioner told a positional op about its tensors. An op that it
/// has not split sees each tensor as the whole, so one expansion serves both.
class Position {
public:
  explicit Position(mlir::Operation *op);

  /// Whether any of the op's tensors is split.
  bool isSplit() const { return shards != nullptr; }
  /// The operand or result must be a ranked tensor.
  ShardView operand(unsigned index) const;
  ShardView result(unsigned index) const;

private:
  ShardAttr getShard(unsigned index) const;

  mlir::Operation *op;
  mlir::ArrayAttr shards;
};

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_DIALECTS_SPMD_POSITION_H
