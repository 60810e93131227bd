#include "shardwright/passes/report/memory.h"

#include "shardwright/dialects/exec/program_ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace shardwright::report {

/// The op whose end `user`'s temporary must outlive: the outermost loop around
/// `user` that begins after `firstUser`, or else `user` itself.
static Operation *findHolder(Operation *user, Operation *firstUser) {
  Operation *holder = user;
  for (auto loop = user->getParentOfType<scf::ForOp>();
       loop && !loop->isAncestor(firstUser);
       loop = loop->getParentOfType<scf::ForOp>())
    holder = loop;
  return holder;
}

static bool usesBuffer(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>);
}

std::vector<MemorySample> sampleMemory(func::FuncOp scheduled) {
  std::vector<MemorySample> samples;
  // The number of samples up to and including each op.
  DenseMap<Operation *, size_t> ends;
  scheduled.walk([&](Operation *op) {
    if (usesBuffer(op))
      samples.push_back({op->getLoc()});
    ends[op] = samples.size();
  });

  std::vector<int64_t> changes(samples.size() + 1);
  scheduled.walk([&](exec::TemporaryOp temporary) {
    if (temporary->use_empty())
      return;
    auto isEarlier = [&](Operation *a, Operation *b) {
      return ends[a] < ends[b];
    };
    Operation *first = *llvm::min_element(temporary->getUsers(), isEarlier);
    Operation *last = *llvm::max_element(temporary->getUsers(), isEarlier);
    int64_t bytes = exec::getArenaBytes(temporary);
    // A ring holds other microbatches' values throughout its loop.
    if (temporary.getSlots() > 1) {
      last = scheduled.front().findAncestorOpInBlock(*first);
      last->walk([&](Operation *op) {
        if (usesBuffer(op) && isEarlier(op, first))
          first = op;
      });
    }
    changes[ends[first] - 1] += bytes;
    changes[ends[findHolder(last, first)]] -= bytes;
  });

  int64_t alive = 0;
  for (auto [sample, change] : llvm::zip(samples, changes))
    sample.bytes = alive += change;
  return samples;
}

} // namespace shardwright::report
