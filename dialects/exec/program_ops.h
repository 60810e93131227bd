#ifndef SHARDWRIGHT_DIALECTS_EXEC_PROGRAM_OPS_H
#define SHARDWRIGHT_DIALECTS_EXEC_PROGRAM_OPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "shardwright/dialects/exec/dialect.h"
#include "shardwright/dialects/spmd/attrs.h"

namespace shardwright::exec {

/// One of the views of an `exec.builtin`.
struct View {
  /// Nothing if a field is missing.
  static std::optional<View> parse(mlir::DictionaryAttr fields);
  mlir::DictionaryAttr toAttribute() const;

  llvm::StringRef name;
  int64_t operand = 0;
  mlir::RankedTensorType type;
  llvm::ArrayRef<int64_t> strides;
  bool isAligned = false;
};

} // namespace shardwright::exec

#define GET_OP_CLASSES
#include "shardwright/dialects/exec/program_ops.h.inc"

namespace shardwright::exec {

/// Whether `op` exchanges data within a group of devices.
inline bool isCollective(mlir::Operation *op) {
  return llvm::isa<CollectiveOp, RaggedAllToAllOp>(op);
}

/// On a scheduled function: the size of its arena.
inline constexpr llvm::StringLiteral kArenaBytesAttr = "exec.arena_bytes";

/// On the function of a stage: its position, and the name of the stage axis.
/// Each such function has all of the program's arguments, and some results.
inline constexpr llvm::StringLiteral kStageAttr = "exec.stage";
inline constexpr llvm::StringLiteral kStageAxisAttr = "exec.stage_axis";
/// On it too: for each stage, the patterns of its layers.
inline constexpr llvm::StringLiteral kStageLayersAttr = "exec.stage_layers";
/// On it too, until `--exec-defer` has run: the plan asks for the schedule
/// `zero_bubble`.
inline constexpr llvm::StringLiteral kZeroBubbleAttr = "exec.zero_bubble";
/// On its arguments and results: the stages that hold them, if not all do.
inline constexpr llvm::StringLiteral kHoldersAttr = "exec.holders";
/// On its results: their index among the program's.
inline constexpr llvm::StringLiteral kResultIndexAttr = "exec.result_index";
/// On its loop over microbatches: by how many the forward pass is ahead of the
/// backward pass. The forward pass uses no value that the loop carries.
inline constexpr llvm::StringLiteral kLeadAttr = "exec.lead";
/// On that loop, if the ops after its last transfer are a deferred pass: by how
/// many microbatches that is behind the backward pass. A carried value is used
/// only by the pass that gives it its next value.
inline constexpr llvm::StringLiteral kLagAttr = "exec.lag";

/// On a permute: for each position of its group, the position from which it
/// receives, or -1 for zeros.
inline constexpr llvm::StringLiteral kSourcesAttr = "exec.sources";

/// On a launch: for each array, the element at which the kernel sees it start.
inline constexpr llvm::StringLiteral kOffsetsAttr = "exec.offsets";
int64_t getArrayOffset(LaunchOp launch, size_t array);

/// On a launch: the number that it shares with the others of its pack.
inline constexpr llvm::StringLiteral kPackAttr = "exec.pack";
/// The launches that run as one, if `launch` is their first, and else none. A
/// launch without `kPackAttr` is a pack by itself.
llvm::SmallVector<LaunchOp> getPack(LaunchOp launch);

/// Of temporaries. It is enough for any vector access, and for cuBLAS's fastest
/// kernels.
inline constexpr int64_t kArenaAlignment = 256;

/// The bytes from one slot of a ring to the next, and those of all its slots.
int64_t getSlotStride(TemporaryOp temporary);
int64_t getArenaBytes(TemporaryOp temporary);

/// The functions of the stages, in their order; none without stages.
llvm::SmallVector<mlir::func::FuncOp> getStages(mlir::ModuleOp module);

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
