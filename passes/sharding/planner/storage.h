// Which values of a step reach memory, as a compiler that fuses would have it.
//
// Products are barriers, and all between two of them is taken to be one kernel.
// A value is stored if a product needs it, or if it is used after a barrier and
// computing it again there would read more, or be costly.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_STORAGE_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_STORAGE_H

#include "shardwright/passes/sharding/planner/outline.h"

namespace shardwright::spmd::planner {

struct Storage {
  struct Value {
    bool isStored = false;
    /// The stored tensors that a user reads for it: itself, if it is one.
    llvm::SmallVector<unsigned, 2> sources;
    /// If it is stored: the last op that reads it.
    unsigned lastReader = 0;
  };

  explicit Storage(const Outline &outline);

  /// By tensor.
  std::vector<Value> values;
  /// By op: the number of barriers before it.
  std::vector<unsigned> kernels;
};

/// Whether the op takes its operands from memory, and writes its results there.
inline bool isBarrier(const Outline::Op &op) {
  return !op.rule || op.rule->isProduct() || op.isLink;
}

/// About how many instructions an element of another op's largest tensor takes.
double countOperations(const Outline::Op &op);

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_STORAGE_H
