#ifndef SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_MARKS_H
#define SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_MARKS_H

// The attributes by which the schedule passes tell a target what may run
// without waiting. runtime/bundle/schedule.h has their contracts.

#include "mlir/IR/Operation.h"

namespace shardwright::schedule {

/// On an `exec.guard` that does not stop the call. `--exec-overlap` asks for
/// it, and `--exec-schedule` keeps it only where that is safe.
inline constexpr llvm::StringLiteral kOnDeviceAttr = "exec.on_device";

/// On a pipelined loop whose messages run beside its passes; asked for and kept
/// in the same way.
inline constexpr llvm::StringLiteral kOverlapsAttr = "exec.overlaps";

/// On a copy, or a write in a kernel, that does nothing if a check has failed.
inline constexpr llvm::StringLiteral kGuardedAttr = "exec.guarded";

/// Among the `given` of an `exec.builtin` that counts as a product: the
/// arithmetic to expect of it.
inline constexpr llvm::StringLiteral kFlopsAttr = "flops";

/// On an `exec.transfer` or an `exec.ragged_all_to_all`, as `event` is on a
/// collective.
inline constexpr llvm::StringLiteral kEventAttr = "exec.event";

inline std::optional<int64_t> getTransferEvent(mlir::Operation *transfer) {
  auto event = transfer->getAttrOfType<mlir::IntegerAttr>(kEventAttr);
  return event ? std::optional(event.getInt()) : std::nullopt;
}

inline double getFlops(mlir::DictionaryAttr given) {
  auto flops = given.getAs<mlir::FloatAttr>(kFlopsAttr);
  return flops ? flops.getValueAsDouble() : 0;
}

/// Such a kernel takes the status word, as one with a check does.
inline bool hasGuardedWrites(mlir::Operation *kernel) {
  return llvm::any_of(kernel->getRegion(0).front(), [](mlir::Operation &op) {
    return op.hasAttr(kGuardedAttr);
  });
}

} // namespace shardwright::schedule

#endif
