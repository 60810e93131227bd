include "shardwright/passes/common/pass.td"

def PropagatePass : PhasePass<"spmd-propagate", "Model", "Sharded", "Sharded"> {
  let summary = "Infers every value's sharding from the annotated ones";
  let description = [{
    Each annotated dimension spreads, forward and backward, to the open
    dimensions that the ops' rules tie to it, through calls and control flow.
    Where two want one axis of a tensor, the lower priority number wins, then
    the one that costs less communication for the work that it splits.

    A function that is called from several places is copied for each. The pass
    also carries out a function's `spmd.fsdp`, `spmd.shard_optimizer` and
    `spmd.microbatches`. A value that nothing reaches gets no sharding.
  }];
}
