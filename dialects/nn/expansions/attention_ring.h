#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_RING_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_RING_H

#include "shardwright/dialects/nn/expansions/attention_inputs.h"
#include "shardwright/dialects/spmd/position.h"

namespace shardwright::nn {

/// Whether the partitioner has left each device a shard of the op's keys.
template <typename OpT>
bool hasSplitKeys(OpT op) {
  return spmd::Position(op)
      .operand(op.getKMutable().getOperandNumber())
      .isSplit(getRank(op.getK()) - 2);
}

/// Such an op's expansion: shifts of the keys, and attention to the parts.
Values buildRing(GraphBuilder &g, AttentionOp op);
Values buildRing(GraphBuilder &g, AttentionGradOp op);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_RING_H
