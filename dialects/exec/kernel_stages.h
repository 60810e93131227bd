#ifndef SHARDWRIGHT_DIALECTS_EXEC_KERNEL_STAGES_H
#define SHARDWRIGHT_DIALECTS_EXEC_KERNEL_STAGES_H

#include "shardwright/dialects/exec/kernel_ops.h"
#include "llvm/ADT/DenseMap.h"

namespace shardwright::exec {

/// Splits a kernel into stages: passes over the row, each of which ends by
/// completing reductions that later stages use. For a softmax:
///
///   stage 0   x = load        m = reduce max x
///   stage 1   e = exp(x - m)  s = reduce sum e
///   stage 2   store e / s
///
/// The *roots* of a stage are the reductions that it feeds, and the writes
/// and checks that cannot run earlier. Other ops are evaluated
/// because a root needs them. A value that several stages need (`x` and `e`
/// above) may be kept or computed again, as the target likes.
///
/// Emitters must run each root in its stage, and within a stage load a point's
/// elements before they store any: `canOverwrite` counts on it.
class KernelStages {
public:
  explicit KernelStages(KernelOp kernel);

  unsigned size() const { return roots.size(); }
  llvm::ArrayRef<mlir::Operation *> getRoots(unsigned stage) const {
    return roots[stage];
  }

  /// The first and last stage whose roots need `op`. A root's own stage.
  unsigned getFirstUse(mlir::Operation *op) const { return info(op).firstUse; }
  unsigned getLastUse(mlir::Operation *op) const { return info(op).lastUse; }

  /// Bit d is set if the op's result, or a root's effect, may differ along
  /// dimension d of `KernelOp::getShape`.
  uint64_t getDimensions(mlir::Operation *op) const {
    return info(op).dimensions;
  }
  uint64_t getDimensions(mlir::Value value) const;

  /// Whether the op must run at every column, and not once per row. This is
  /// false of a reduction, whose *result* is the same for the whole row.
  bool variesInRow(mlir::Operation *op) const {
    return getDimensions(op) & columnDimensions;
  }

  /// Whether the written array `output` may be the same memory as `input`.
  bool canOverwrite(mlir::BlockArgument input,
                    mlir::BlockArgument output) const;

private:
  struct OpInfo {
    uint64_t dimensions = 0;
    unsigned firstUse = ~0U;
    unsigned lastUse = 0;
  };

  OpInfo info(mlir::Operation *op) const { return infos.lookup(op); }
  void findDimensions(mlir::Block &body);
  void findRoots(mlir::Block &body);
  void findUses(mlir::Block &body);

  llvm::SmallVector<int64_t> shape;
  uint64_t rowDimensions;
  uint64_t columnDimensions;
  llvm::SmallVector<llvm::SmallVector<mlir::Operation *>> roots;
  llvm::DenseMap<mlir::Operation *, OpInfo> infos;
};

} // namespace shardwright::exec

#endif
