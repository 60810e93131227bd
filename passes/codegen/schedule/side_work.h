#ifndef SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_SIDE_WORK_H
#define SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_SIDE_WORK_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace shardwright::schedule {

/// The part of a stage's backward pass that the previous stage does not wait
/// for, in jobs that can be deferred one by one. In
///
///   dx = dy * w    all = gather x    dw = dy * all    sum += dw    send dx
///
/// all but the first op are one job. It keeps `dy` and `x` alive, rather than
/// the larger `all`.
class SideWork {
public:
  /// `loop` is fused, has `exec.lead`, and defers nothing yet.
  explicit SideWork(mlir::scf::ForOp loop);

  /// Of the jobs that take time. Those with the most arithmetic for each
  /// byte that they keep come first.
  size_t size() const { return ranked.size(); }
  double getFlops(size_t count) const;

  /// The ops of the first `count` jobs, and those that then keep nothing more
  /// alive, such as a bias's gradient. They are in their order, and may all
  /// move to the end of the loop's body.
  llvm::SmallVector<mlir::Operation *> select(size_t count) const;

  struct Job {
    llvm::SmallVector<mlir::Operation *> ops;
    /// Its inputs that each microbatch has anew.
    llvm::SmallVector<mlir::Value> kept;
    double flops = 0;
  };

private:
  mlir::Block *body;
  std::vector<Job> ranked, light;
};

} // namespace shardwright::schedule

#endif
