#ifndef SHARDWRIGHT_PASSES_SHARDING_PROPAGATE_DIM_CLASSES_H
#define SHARDWRIGHT_PASSES_SHARDING_PROPAGATE_DIM_CLASSES_H

#include "shardwright/passes/sharding/propagate/graph.h"

#include "llvm/ADT/IntEqClasses.h"

namespace shardwright::spmd {

/// The factor that a split of this dimension would split first, if any.
std::optional<unsigned> findLeadingFactor(const OpRule &rule, unsigned tensor,
                                          unsigned dim);

/// The sets of dimensions that a split of any one of them would reach.
class DimClasses {
public:
  explicit DimClasses(const PropagationGraph &graph);

  unsigned size() const { return classes.getNumClasses(); }
  unsigned get(unsigned node, unsigned dim) const {
    return classes[firstDim[node] + dim];
  }

private:
  /// Joins the dimensions that each factor leads.
  void joinDims(const PropagationGraph &graph, const Site &site);

  llvm::SmallVector<unsigned> firstDim;
  llvm::IntEqClasses classes;
};

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_PROPAGATE_DIM_CLASSES_H
