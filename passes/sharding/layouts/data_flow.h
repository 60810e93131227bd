#ifndef SHARDWRIGHT_PASSES_SHARDING_LAYOUTS_DATA_FLOW_H
#define SHARDWRIGHT_PASSES_SHARDING_LAYOUTS_DATA_FLOW_H

// Tensors that pass unchanged through calls and control flow.

#include "mlir/IR/Operation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace shardwright::spmd {

/// An operand that becomes other values, such as a loop's initial value, which
/// becomes its block argument and its result. They all have one sharding.
struct Flow {
  mlir::OpOperand *source;
  llvm::SmallVector<mlir::Value, 2> targets;
};

/// Whether `op` branches into its regions, or ends a region of such an op.
bool isControlFlow(mlir::Operation *op);

/// The function with a body that `op` calls; null if it is no such call.
mlir::FunctionOpInterface getCallee(mlir::Operation *op,
                                    mlir::SymbolTableCollection &symbols);

/// The function that `op` returns from; null if it is no return.
mlir::FunctionOpInterface getReturningFunction(mlir::Operation *op);

/// The parameter whose next value a function's result is; null for any other.
mlir::BlockArgument getUpdatedParameter(mlir::FunctionOpInterface function,
                                        unsigned result);

/// The flows of the tensor operands of a call or of control flow.
llvm::SmallVector<Flow> getFlows(mlir::Operation *op,
                                 mlir::SymbolTableCollection &symbols);

/// The tensors among a branching op's results and block arguments that no
/// operand becomes, such as those of `scf.forall`. They can only be whole.
llvm::SmallVector<mlir::Value>
getValuesWithoutFlow(mlir::Operation *op, mlir::SymbolTableCollection &symbols);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_LAYOUTS_DATA_FLOW_H
