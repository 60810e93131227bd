#ifndef SHARDWRIGHT_DIALECTS_SPMD_OPS_H
#define SHARDWRIGHT_DIALECTS_SPMD_OPS_H

#include "shardwright/dialects/spmd/attrs.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "shardwright/dialects/spmd/ops.h.inc"

namespace shardwright::spmd {

/// Whether `op` sends data between devices.
inline bool isCollective(mlir::Operation *op) {
  return llvm::isa<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp,
                   RaggedAllToAllOp, PermuteOp, ShiftOp, PermutePairsOp>(op);
}

/// In a list of sources, the entry of a position that receives nothing.
inline constexpr int64_t kNoSource = -1;

/// For each position of its group of `devices`, the position from which a
/// `spmd.shift` or a `spmd.permute_pairs` receives.
llvm::SmallVector<int64_t> getSourcePositions(mlir::Operation *op,
                                              int64_t devices);

/// Whether the partitioner knows what `op` does to a layout. Other ops, and
/// barriers, need a rule.
inline bool isLayoutOp(mlir::Operation *op) {
  return llvm::isa_and_present<SpmdDialect>(op->getDialect()) &&
         !llvm::isa<BarrierOp>(op);
}

/// The axes of a collective, or of another `spmd` op that has some; else null.
inline AxisListAttr getAxisList(mlir::Operation *op) {
  return op->getName().getDialectNamespace() == "spmd"
             ? op->getAttrOfType<AxisListAttr>("axes")
             : nullptr;
}

/// Whether `op` is, or is inside, a partitioned function.
bool isPartitioned(mlir::Operation *op);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_DIALECTS_SPMD_OPS_H
