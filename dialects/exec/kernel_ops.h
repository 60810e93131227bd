#ifndef SHARDWRIGHT_DIALECTS_EXEC_KERNEL_OPS_H
#define SHARDWRIGHT_DIALECTS_EXEC_KERNEL_OPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "shardwright/dialects/exec/dialect.h"

#define GET_OP_CLASSES
#include "shardwright/dialects/exec/kernel_ops.h.inc"

namespace shardwright::exec {

/// What `exec.load`, `exec.store` and `exec.accumulate` have in common.
struct Access {
  /// Nothing if `op` is none of the three.
  static std::optional<Access> of(mlir::Operation *op);

  mlir::BlockArgument array;
  llvm::ArrayRef<int64_t> strides;
  int64_t offset;
  mlir::Value displacement;
  mlir::Value mask;
};

/// The value that leaves any other unchanged under `combiner`.
mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type elementType);

} // namespace shardwright::exec

#endif
