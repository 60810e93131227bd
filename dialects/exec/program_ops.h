#ifndef SHARDWRIGHT_DIALECTS_EXEC_PROGRAM_OPS_H
#define SHARDWRIGHT_DIALECTS_EXEC_PROGRAM_OPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "shardwright/dialects/exec/dialect.h"
#include "shardwright/dialects/spmd/attrs.h"

#define GET_OP_CLASSES
#include "shardwright/dialects/exec/program_ops.h.inc"

namespace shardwright::exec {

/// On a scheduled function: the size of its arena.
inline constexpr llvm::StringLiteral kArenaBytesAttr = "exec.arena_bytes";

/// Whether `value` is a `spmd.axis_index` or a loop's counter, the two kinds of
/// number that the runtime knows.
bool isRuntimeScalar(mlir::Value value);

/// An index as a constant plus multiples of runtime scalars.
struct LinearForm {
  /// Nothing if the `arith` ops behind `value` are not linear.
  static std::optional<LinearForm> of(mlir::Value value);

  int64_t constant = 0;
  llvm::SmallVector<std::pair<mlir::Value, int64_t>> terms;
};

} // namespace shardwright::exec

#endif
