#ifndef SHARDWRIGHT_PASSES_CODEGEN_FUSE_USES_H
#define SHARDWRIGHT_PASSES_CODEGEN_FUSE_USES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "shardwright/passes/codegen/fuse/layout.h"

namespace shardwright::fuse {

/// What the users of a tensor ask of it, looking through views.
struct Demand {
  /// Some user cannot evaluate an expression: a product, a collective, a
  /// terminator, or an op that picks elements by data.
  bool memory = false;
  /// Elements are needed more than once, or in another block.
  bool repeated = false;
  /// A user comes after a barrier.
  bool late = false;
  /// The order in memory that saves a later copy, if any does.
  std::optional<Order> order;
};

/// Looks ahead for the lowering, which goes through a function in order.
class Uses {
public:
  explicit Uses(mlir::func::FuncOp function);

  Demand getDemand(mlir::Value value) const { return demands.lookup(value); }
  Order getOrder(mlir::Value value) const;
  /// The count of an `nn.leading_rows`, if only so many rows of `value` matter.
  mlir::Value getRowCount(mlir::Value value) const {
    return rowCounts.lookup(value);
  }

  /// Whether `later` is in the block of `earlier`, with no *barrier* between: a
  /// product, a collective or control flow. Kernels fuse only between barriers,
  /// which keeps the program's order and so its use of memory.
  bool areAdjacent(mlir::Operation *earlier, mlir::Operation *later) const;

private:
  void analyze(mlir::Block &block);
  Demand getDemand(mlir::OpOperand &use) const;
  Demand getDemandOfAll(mlir::Value value) const;
  mlir::Value getRowCount(mlir::OpOperand &use) const;
  mlir::Value getRowCountOfAll(mlir::Value value) const;

  /// The barriers up to each op, itself included.
  llvm::DenseMap<mlir::Operation *, unsigned> barriers;
  llvm::DenseMap<mlir::Value, Demand> demands;
  llvm::DenseMap<mlir::Value, mlir::Value> rowCounts;
};

} // namespace shardwright::fuse

#endif
