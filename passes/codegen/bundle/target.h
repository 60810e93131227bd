#ifndef SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_TARGET_H
#define SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_TARGET_H

#include "shardwright/dialects/exec/kernel_ops.h"
#include "shardwright/dialects/exec/program_ops.h"

#include <string>

namespace shardwright {
namespace runtime {
struct Bundle;
} // namespace runtime

/// The kernels of launches that run as one, in their order.
using Pack = llvm::SmallVector<exec::KernelOp, 2>;

/// What the shared passes need to know of a target.
struct TargetTraits {
  /// Chooses among the kernels of a custom op.
  llvm::StringRef name = "cpu";
  /// What a plan's `hardware` is by default.
  llvm::StringRef hardware = "cpu";
  /// A reduction with fewer rows than this has too little parallelism, so a
  /// first kernel reduces pieces of each row, and a second one combines them.
  /// If the rows are adjacent in memory, as when summing a matrix's columns,
  /// each fills only a vector lane, and the bound is `minAdjacentRows`.
  int64_t minRows = 16;
  int64_t minAdjacentRows = 256;
  /// The rows that an `exec.sum_rows` should sum. If many threads must have
  /// work, `bandSums` replaces that by the partial sums that it should leave.
  int64_t bandRows = 32;
  int64_t bandSums = 0;
  /// Whether collectives can run beside computation.
  bool overlapsCollectives = false;
  /// Kernels may assume that their arrays start at a multiple of so many bytes.
  int64_t arrayAlignment = 1;
  /// The elements that a tile's values should have, as the loss's logits.
  std::optional<int64_t> tileElements = std::nullopt;
  /// Products are fastest if their rows are a multiple of so many bytes.
  int64_t productAlignment = 1;
  /// The elements that could be copied in the time that one more call of a
  /// product takes; 0 if a batch costs nothing, however it is laid out.
  int64_t productCallCost = 0;
  bool hasGeluEpilogue = false;
  /// Whether independent kernels can share a launch, as `--exec-pack` has them.
  bool sharesLaunches = false;
};

/// Turns kernels into the code of a bundle.
class Target {
public:
  virtual ~Target() = default;

  virtual TargetTraits getTraits() const = 0;

  /// Lets the target keep an `nn` op whole, for a fused kernel or a library. It
  /// is asked before the op is expanded, when the op has its shard's types.
  /// The answer is a library and a symbol, as in `nn.kernel_call`, or null to
  /// have the expansion. With no library, the kernels are the target's own:
  /// `--exec-fuse` makes `exec.builtin`s of the op, and `emit` is given those.
  virtual mlir::ArrayAttr findKernel(mlir::Operation *op) const { return {}; }

  /// Adds the kernels' files to `bundle`, and sets its manifest's `target`,
  /// `cpuFeatures`, `modules` and `kernels`, the last in the order given, with
  /// the builtins last. On failure it has emitted a diagnostic, at a kernel or
  /// else at `location`.
  ///
  /// Kernels are distinct, and their names are C identifiers. A launch passes a
  /// kernel's arrays; then, if it has an `exec.check`, the status word; then
  /// its scalars. A failed check stores `getCheckCode` in the status word.
  ///
  /// Each of `packs` is one more kernel of the manifest, after those. A launch
  /// passes the arrays and status words of all its members, and then all their
  /// scalars. There are none unless the traits have `sharesLaunches`.
  virtual mlir::LogicalResult emit(llvm::ArrayRef<exec::KernelOp> kernels,
                                   llvm::ArrayRef<Pack> packs,
                                   llvm::ArrayRef<exec::BuiltinOp> builtins,
                                   mlir::Location location,
                                   runtime::Bundle &bundle) const = 0;
};

bool hasChecks(exec::KernelOp kernel);

/// The non-zero code of `check`, whose message is added to the manifest.
int32_t getCheckCode(exec::CheckOp check, runtime::Bundle &bundle);

} // namespace shardwright

#endif
