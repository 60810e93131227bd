// What it costs that an op's shards need their neighbours: halos and carries.

#ifndef SHARDWRIGHT_PASSES_SHARDING_SEARCH_NEIGHBOURS_H
#define SHARDWRIGHT_PASSES_SHARDING_SEARCH_NEIGHBOURS_H

#include "shardwright/passes/common/cost/cost_model.h"
#include "shardwright/passes/sharding/layouts/layout.h"

namespace shardwright::spmd {

struct NeighbourCost {
  double seconds = 0;
  int collectives = 0;
};

/// Of the halos of an operand, or the carries of a result, that has `layout`.
NeighbourCost getNeighbourCost(const CostModel &costs, const OpRule &rule,
                               unsigned tensor, const Layout &layout);

/// Whether the windows cover about as many elements as their dimension has, so
/// that most of each shard stays where it is. Only then does a split propagate
/// to that dimension: to take a few rows of a table is no reason to split it.
bool isNearlyAligned(const OpRule &rule, const TensorFactors &tensor,
                     const Window &window);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_SEARCH_NEIGHBOURS_H
