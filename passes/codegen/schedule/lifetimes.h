#ifndef SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_LIFETIMES_H
#define SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_LIFETIMES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace shardwright::schedule {

using LifetimeId = unsigned;

/// A stretch of the program, in the order in which it is written, during which
/// some memory holds a tensor.
struct Lifetime {
  mlir::RankedTensorType type;
  int64_t begin;
  int64_t end;
  /// Of those that end where this one begins, the ones it may overwrite.
  llvm::SmallVector<LifetimeId, 2> reusable;
  /// An argument, a result or a constant, if the memory must be that.
  enum class Home : uint8_t { Anywhere, Argument, Result, Constant };
  Home home = Home::Anywhere;
  /// Which argument or result.
  unsigned index = 0;
  bool isReadOnly = false;
  /// It is written even after a check has failed, so it lies in no argument.
  bool avoidsArguments = false;
  mlir::Operation *constant = nullptr;
};

/// A copy, which is left out if both lifetimes get the same memory.
struct Transfer {
  LifetimeId source;
  LifetimeId target;
  mlir::Operation *before;
  /// The higher, the sooner it is tried to leave the copy out.
  unsigned priority;
};

/// A loop in which the forward pass is ahead of the backward pass.
struct PipelinedLoop {
  mlir::Operation *op = nullptr;
  /// The transfer between those passes is at the time `turn`, and that after
  /// them at `handover`. A deferred pass may follow.
  int64_t begin = 0, turn = 0, handover = 0, end = 0;
  int64_t microbatches = 1, lead = 0, lag = 0;
  /// What one microbatch receives first, and what another sends last, at once.
  llvm::SmallVector<LifetimeId> received, returned;
  /// What the transfer between the passes sends, and what it receives.
  llvm::SmallVector<LifetimeId> sent, receivedBack;
};

/// The lifetimes of a fused function's tensors.
///
/// Wherever a tensor must lie in a certain place (an op's destination, a loop's
/// accumulator, a result) a transfer moves it into a new lifetime, which makes
/// any assignment of memory correct. A terminator's operands move twice, all to
/// lifetimes of their own and then all to their places, so they may be
/// permuted: `yield %b, %a`.
struct Lifetimes {
  /// Fails, with a diagnostic, unless the function is as `--exec-fuse` leaves
  /// it.
  static mlir::FailureOr<Lifetimes> analyze(mlir::func::FuncOp function,
                                            mlir::SymbolTable &symbols);

  std::vector<Lifetime> all;
  llvm::DenseMap<mlir::Value, LifetimeId> ofValue;
  /// In the order in which they run.
  std::vector<Transfer> transfers;
  /// Pairs that must get the same memory.
  std::vector<std::pair<LifetimeId, LifetimeId>> ties;
  /// Those that the function's results end in.
  std::vector<LifetimeId> results;
  std::vector<PipelinedLoop> pipelines;
};

} // namespace shardwright::schedule

#endif
