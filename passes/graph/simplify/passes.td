include "shardwright/passes/common/pass.td"

def SimplifyPass : PhasePass<"nn-simplify", "Model", "Sharded"> {
  let summary = "Recovers the structure that a framework's export hides";
  let description = [{
    - Undoes flattening: ops on `[batch * sequence, ...]` run on
      `[batch, sequence, ...]`, so that either dimension can be split, evenly or
      not.
    - Views a weight whose product is cut into equal parts, such as q, k and v,
      as `[width, parts, size]`, or as `[width, size, parts]` if they alternate,
      so that each part can be split. The argument records its old shape in
      `spmd.user_shape`.
    - Interleaves unequal parts of a weight that the plan or the IR splits, so
      that each device's shard has its share of every part. The argument records
      their sizes in `spmd.user_parts`.
    - Makes a product with matrices that are looked up for each token, as in
      `w[ids]`, an `nn.routed_einsum`.
    - Folds transposes into the products that use them.
    - Evaluates index arithmetic, and turns the causal part of an attention mask
      into the `causal` flag and a sliding `window`, so that only the padding of the keys is left.
    - Recognizes attention, GELU and RMSNorm in their primitives, and grouped
      heads in repeated keys and values. A formula with an annotated op stays
      as it is.
  }];
  let options = [
    Option<"plan", "plan", "std::string", "", "The plan's file">
  ];
  let buildsDialects = ["::shardwright::nn::NNDialect"];
}
