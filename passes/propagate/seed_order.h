#ifndef SHARDWRIGHT_PASSES_PROPAGATE_SEED_ORDER_H
#define SHARDWRIGHT_PASSES_PROPAGATE_SEED_ORDER_H

#include "shardwright/passes/propagate/graph.h"

namespace shardwright::spmd {

/// The graph's split dimensions, in the order in which they are to spread.
///
/// Priorities come first. Within one, each dimension is judged by its class:
/// all the dimensions that rules tie to it. Splitting a class divides the work
/// of its ops, and sends the results that reduce over it and the operands that
/// need it whole. The class that sends least for its work goes first. In a
/// training step with many tokens that is the batch, ahead of a weight's width.
llvm::SmallVector<DimRef> orderSeeds(const PropagationGraph &graph);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_PROPAGATE_SEED_ORDER_H
