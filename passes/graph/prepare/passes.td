include "shardwright/passes/common/pass.td"

def PreparePass : PhasePass<"nn-prepare", "Model", "Sharded"> {
  let summary = "Makes explicit what a model's ops assume about a step";
  let description = [{
    - Token ids, gather indices and labels get an `nn.check` of their range,
      unless it is known at compile time.
    - Random ops get a stream number each, in program order, and a key made from
      the new state `rng.seed` and `rng.step`. Each call adds 1 to the step.
    - A mean loss becomes a sum divided by a count that is computed first. The
      sum can then be split over devices, microbatches and tiles, and its
      gradient does not wait for it.
    - The marks `nn.keeps_type` are dropped, since the precision is now set.
    - With `forward-only`, each `nn.with_gradient` is replaced by its values.
  }];
  let options = [
    Option<"seed", "seed", "int64_t", "0", "The initial value of rng.seed">,
    Option<"forwardOnly", "forward-only", "bool", "false",
           "No later pass adds gradients">,
  ];
  let buildsDialects = ["::shardwright::nn::NNDialect"];
}
