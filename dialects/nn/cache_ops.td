#ifndef SHARDWRIGHT_DIALECTS_NN_CACHE_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_CACHE_OPS_TD

include "shardwright/dialects/nn/base.td"

def NN_Length : 0DTensorOf<[I64]>;

def NN_CachePrefixOp : NN_Op<"cache_prefix", "$input `,` $length",
                             [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "A cache `[..., t, d]`, with zeros for its rows from `length` on";
  let description = [{
    The op also promises that attention over the result hides those rows. So
    `--nn-simplify` makes such attention an `nn.cache_attention`, which does not
    read them.

    ```mlir
    %keys = nn.cache_prefix %cache, %length
        : (tensor<1x2x64x8xf32>, tensor<i64>) -> tensor<1x2x64x8xf32>
    ```
  }];
  let arguments = (ins NN_FloatTensor:$input, NN_Length:$length);
  let results = (outs NN_FloatTensor:$result);
}

def NN_CacheAttentionOp : NN_Op<"cache_attention",
    "$q `,` $k `,` $v `,` $length (`mask` $mask^)?"> {
  let summary = "Attention to the first `length` keys of a cache";
  let description = [{
    `softmax(scale * q k^T + mask) v`, for `q [b, h, s, d]`, `k [b, g, t, d]` and
    `v [b, g, t, e]`. The heads, `mask` and `plain_softmax` are as in
    `nn.attention`. The rows of `k` and `v` from `length` on may hold anything, and
    the time that the op takes follows `length`, not `t`.

    ```mlir
    %y = nn.cache_attention %q, %keys, %values, %length {scale = 0.35}
        : (tensor<1x4x1x8xf32>, tensor<1x2x64x8xf32>, tensor<1x2x64x8xf32>, tensor<i64>)
        -> tensor<1x4x1x8xf32>
    ```
  }];
  let arguments = (ins NN_FloatTensor:$q, NN_FloatTensor:$k, NN_FloatTensor:$v,
                       NN_Length:$length, Optional<NN_MaskTensor>:$mask,
                       NN_RealAttr:$scale, UnitAttr:$plain_softmax);
  let results = (outs NN_FloatTensor:$result);
}

#endif // SHARDWRIGHT_DIALECTS_NN_CACHE_OPS_TD
