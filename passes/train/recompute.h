#ifndef SHARDWRIGHT_PASSES_TRAIN_RECOMPUTE_H
#define SHARDWRIGHT_PASSES_TRAIN_RECOMPUTE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringSet.h"

namespace shardwright {

/// Makes the backward pass of each of `layers`, which are module paths, compute
/// the layer's values again from its inputs, so that only those stay in memory.
///
///   %h = tanh %x ... %dh = mul %dy, %h
///
/// becomes
///
///   %h = tanh %x ... %x2 = detach %x {nn.recomputed}; %h2 = tanh %x2
///                    %dh = mul %dy, %h2
///
/// The `detach` keeps CSE from undoing this, until `--nn-to-core` drops it. A
/// random op keeps its key and stream, and so draws the same bits.
class Recomputation {
public:
  /// Notes the forward pass, before the backward pass is added.
  Recomputation(mlir::func::FuncOp function,
                llvm::ArrayRef<std::string> layers);

  void apply();

private:
  struct Place {
    llvm::StringRef layer;
    size_t order = 0;
  };

  void redirect(mlir::Operation *user, llvm::StringRef layer,
                mlir::IRMapping &copies);

  mlir::func::FuncOp function;
  llvm::StringSet<> layers;
  llvm::DenseMap<mlir::Operation *, Place> forward;
};

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_TRAIN_RECOMPUTE_H
