#ifndef SHARDWRIGHT_DIALECTS_NN_NEURAL_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_NEURAL_OPS_TD

include "shardwright/dialects/nn/base.td"
include "shardwright/dialects/nn/interfaces.td"

def NN_Key : StaticShapeTensorOf<[I32, I64]>;

class NN_RandomOp<string mnemonic, string syntax, list<Trait> traits = []>
    : NN_Op<mnemonic, syntax # " (`key` $key^)?", traits # [
        DeclareOpInterfaceMethods<NN_RandomOpInterface>,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]>;

def NN_SoftmaxOp : NN_Op<"softmax", "$input `dim` $dim",
                         [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "`exp(x) / sum(exp(x))` along `dim`";
  let arguments = (ins NN_FloatTensor:$input, NN_IntAttr:$dim);
  let results = (outs NN_FloatTensor:$result);
}

def NN_LogSoftmaxOp : NN_Op<"log_softmax", "$input `dim` $dim",
                            [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "`x - log(sum(exp(x)))` along `dim`";
  let arguments = (ins NN_FloatTensor:$input, NN_IntAttr:$dim);
  let results = (outs NN_FloatTensor:$result);
}

def NN_SoftmaxGradOp : NN_Op<"softmax_grad", "$grad `,` $output `dim` $dim",
    [Pure, AllTypesMatch<["grad", "output", "result"]>]> {
  let summary = "The gradient of `nn.softmax`, from its output";
  let arguments = (ins NN_FloatTensor:$grad, NN_FloatTensor:$output,
                       NN_IntAttr:$dim);
  let results = (outs NN_FloatTensor:$result);
}

def NN_LayerNormOp : NN_Op<"layer_norm",
    "$input (`scale` $scale^)? (`bias` $bias^)? `axis` $axis",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Normalizes the dimensions from `axis` on to mean 0, variance 1";
  let description = [{
    `scale` and `bias` have the shape of those dimensions. `mean` and `rstd`,
    which is `1 / sqrt(variance + epsilon)`, have the shape of the others.

    ```mlir
    %y, %mean, %rstd = nn.layer_norm %x scale %w axis 1 {epsilon = 1.0e-5}
        : (tensor<4x8xf16>, tensor<8xf16>)
        -> (tensor<4x8xf16>, tensor<4xf32>, tensor<4xf32>)
    ```
  }];
  let arguments = (ins NN_FloatTensor:$input, Optional<NN_FloatTensor>:$scale,
                       Optional<NN_FloatTensor>:$bias, NN_IntAttr:$axis,
                       DefaultValuedAttr<NN_RealAttr, "1e-5">:$epsilon);
  let results = (outs NN_FloatTensor:$output, NN_F32Tensor:$mean,
                      NN_F32Tensor:$rstd);
}

def NN_LayerNormGradOp : NN_Op<"layer_norm_grad",
    "$grad `,` $input `,` $mean `,` $rstd (`scale` $scale^)? `axis` $axis"> {
  let summary = "The gradients of `nn.layer_norm`";
  let arguments = (ins NN_FloatTensor:$grad, NN_FloatTensor:$input,
                       NN_F32Tensor:$mean, NN_F32Tensor:$rstd,
                       Optional<NN_FloatTensor>:$scale, NN_IntAttr:$axis);
  let results = (outs NN_FloatTensor:$input_grad, NN_FloatTensor:$scale_grad,
                      NN_FloatTensor:$bias_grad);
}

def NN_RmsNormOp : NN_Op<"rms_norm", "$input (`scale` $scale^)? `axis` $axis"> {
  let summary = "Divides the dimensions from `axis` on by their root mean square";
  let description = [{
    `scale` has the shape of those dimensions. `rstd`, which is
    `1 / sqrt(mean(x * x) + epsilon)`, has the shape of the others.
  }];
  let arguments = (ins NN_FloatTensor:$input, Optional<NN_FloatTensor>:$scale,
                       NN_IntAttr:$axis,
                       DefaultValuedAttr<NN_RealAttr, "1e-5">:$epsilon);
  let results = (outs NN_FloatTensor:$output, NN_F32Tensor:$rstd);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$scale,
                                 "int64_t":$axis, "double":$epsilon)>];
}

def NN_RmsNormGradOp : NN_Op<"rms_norm_grad",
    "$grad `,` $input `,` $rstd (`scale` $scale^)? `axis` $axis"> {
  let summary = "The gradients of `nn.rms_norm`";
  let arguments = (ins NN_FloatTensor:$grad, NN_FloatTensor:$input,
                       NN_F32Tensor:$rstd, Optional<NN_FloatTensor>:$scale,
                       NN_IntAttr:$axis);
  let results = (outs NN_FloatTensor:$input_grad, NN_FloatTensor:$scale_grad);
}

def NN_UniformOp : NN_RandomOp<"uniform", ""> {
  let summary = "Random numbers in `[0, 1)`, new at each step";
  let description = [{
    `seed` takes the place of the program's seed; a `key` fixes the draw
    altogether. All devices see the same numbers, so a draw may decide a branch:
    LayerDrop is an `scf.if` on `nn.uniform >= p`.

    ```mlir
    %draw = nn.uniform {seed = 7} : () -> tensor<f32>
    ```

    An element's number depends on its row-major index. For a padded tensor to get
    the numbers of an unpadded one, `key` can be a vector that ends in the real
    sizes of the first dimensions. A vector of `i32` has only those, and one of `i64`
    starts with the key. The same holds for `nn.dropout`, and for the scores of
    `nn.attention`.
  }];
  let arguments = (ins Optional<NN_Key>:$key, OptionalAttr<NN_IntAttr>:$seed,
                       DefaultValuedAttr<NN_IntAttr, "0">:$stream);
  let results = (outs NN_F32Tensor:$result);
}

def NN_CategoricalOp : NN_RandomOp<"categorical", "$logits"> {
  let summary = "Draws classes with the probabilities `softmax(logits)`";
  let description = [{
    For `logits [..., c]` the result is `[..., n]`: `n` draws from each row,
    without replacement. They are the `n` largest logits after each has had
    Gumbel noise added. That noise depends on the logit's row-major index, as the
    numbers of `nn.uniform` do, so every mesh draws the same classes.

    ```mlir
    %token = nn.categorical %logits : (tensor<4x100xf32>) -> tensor<4x1xi64>
    ```
  }];
  let arguments = (ins NN_FloatTensor:$logits, Optional<NN_Key>:$key,
                       DefaultValuedAttr<NN_IntAttr, "0">:$stream);
  let results = (outs StaticShapeTensorOf<[I64]>:$result);
}

def NN_DropoutOp : NN_RandomOp<"dropout", "$input (`mode` $mode^)?"> {
  let summary = "Zeroes each element with probability `p`";
  let description = [{
    `mask` tells which elements were kept, in a byte each.

    | `mode` | Training | `is_test` |
    |---|---|---|
    | `upscale_in_train` | `x * mask / (1 - p)` | `x` |
    | `downscale_in_infer` | `x * mask` | `x * (1 - p)` |

    The mask comes from the seed tensor `key` if there is one, then from `seed`
    if `fix_seed`, and otherwise from the program's generator.

    ```mlir
    %y, %mask = nn.dropout %x {p = 0.1}
        : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xi1>)
    ```
  }];
  let arguments = (ins NN_FloatTensor:$input, Optional<NN_Key>:$key,
      NN_RealAttr:$p, UnitAttr:$is_test,
      DefaultValuedAttr<NN_DropoutMode, "DropoutMode::UpscaleInTrain">:$mode,
      DefaultValuedAttr<NN_IntAttr, "0">:$seed, UnitAttr:$fix_seed,
      DefaultValuedAttr<NN_IntAttr, "0">:$stream);
  let results = (outs NN_FloatTensor:$output, NN_BoolTensor:$mask);
}

def NN_DropoutGradOp : NN_Op<"dropout_grad", "$grad `,` $mask (`mode` $mode^)?",
                             [Pure, AllTypesMatch<["grad", "result"]>]> {
  let summary = "The gradient of `nn.dropout`, from its mask";
  let arguments = (ins NN_FloatTensor:$grad, NN_BoolTensor:$mask,
      NN_RealAttr:$p, UnitAttr:$is_test,
      DefaultValuedAttr<NN_DropoutMode, "DropoutMode::UpscaleInTrain">:$mode);
  let results = (outs NN_FloatTensor:$result);
}

defvar NN_AttentionOptions = (ins
    Optional<NN_MaskTensor>:$mask, Optional<NN_Key>:$key,
    Optional<NN_IntegerTensor>:$query_documents,
    Optional<NN_IntegerTensor>:$key_documents, UnitAttr:$causal,
    OptionalAttr<NN_RealAttr>:$scale,
    DefaultValuedAttr<NN_RealAttr, "0.0">:$dropout,
    DefaultValuedAttr<NN_IntAttr, "0">:$stream,
    OptionalAttr<NN_RealAttr>:$penalty, UnitAttr:$plain_softmax,
    OptionalAttr<NN_IntAttr>:$window);

class NN_AttentionLikeOp<string mnemonic, string syntax,
                         list<Trait> traits = [Pure]>
    : NN_Op<mnemonic, syntax # [{
        (`mask` $mask^)? (`key` $key^)?
        (`documents` $query_documents^ `,` $key_documents)?
      }], traits # [AttrSizedOperandSegments]>;

def NN_AttentionOp : NN_AttentionLikeOp<"attention", "$q `,` $k `,` $v", [
    DeclareOpInterfaceMethods<NN_RandomOpInterface>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    `dropout(softmax(scale * q k^T + mask)) v`, for `q [..., h, s, d]`,
    `k [..., g, t, d]` and `v [..., g, t, e]`; `output` is `[..., h, s, e]`.
    Each of the `g` key heads serves `h / g` consecutive query heads.

    - `scale` defaults to `1 / sqrt(d)`.
    - `mask` broadcasts to `[..., h, s, t]`. A float mask is added to the scores;
      a boolean one is true where attention is allowed.
    - With `causal`, query `i` sees only keys `0` to `i`, and with a `window` too,
      only the last `window` of those.
    - With `documents`, which are `[..., 1, s, 1]` and `[..., 1, 1, t]`, a query
      sees only the keys that have its number.
    - A query that sees no key gives zeros, as in PyTorch's fused attention. With
      `plain_softmax` it gives NaN, as a softmax over minus infinities does.
    - With a `penalty`, the keys that `causal`, `documents` or a boolean mask hide
      stay in the softmax, with that number added to their scores, once. The
      lowest float gives a query that sees no key the mean of all values.

    `log_sum_exp [..., h, s]` holds each row's statistic for the gradient.

    ```mlir
    %out, %lse = nn.attention %q, %k, %v {causal}
        : (tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x4xf32>)
        -> (tensor<2x8x4xf32>, tensor<2x8xf32>)
    ```
  }];
  let arguments = !con((ins NN_FloatTensor:$q, NN_FloatTensor:$k,
                            NN_FloatTensor:$v), NN_AttentionOptions);
  let results = (outs NN_FloatTensor:$output, NN_F32Tensor:$log_sum_exp);
  let builders = [OpBuilder<(ins "::mlir::Value":$q, "::mlir::Value":$k,
      "::mlir::Value":$v, "::mlir::Value":$mask, "bool":$causal,
      CArg<"std::optional<double>", "std::nullopt">:$scale,
      CArg<"double", "0.0">:$dropout)>];
  let useCustomPropertiesEncoding = 1;
}

def NN_AttentionGradOp : NN_AttentionLikeOp<"attention_grad",
    "$grad `,` $q `,` $k `,` $v `,` $output `,` $log_sum_exp"> {
  let summary = "The gradients of `nn.attention`";
  let description = [{
    Computes the probabilities and the dropout mask again. `scores_grad`, which is
    `[..., h, s, t]`, is the gradient of a float mask before it is summed over the
    dimensions in which the mask broadcasts.
  }];
  let arguments = !con((ins NN_FloatTensor:$grad, NN_FloatTensor:$q,
                            NN_FloatTensor:$k, NN_FloatTensor:$v,
                            NN_FloatTensor:$output, NN_F32Tensor:$log_sum_exp),
                       NN_AttentionOptions);
  let results = (outs NN_FloatTensor:$q_grad, NN_FloatTensor:$k_grad,
                      NN_FloatTensor:$v_grad, Optional<NN_F32Tensor>:$scores_grad);
  let useCustomPropertiesEncoding = 1;
}

defvar NN_AttentionPartOptions = !con(
    (ins StaticShapeTensorOf<[I64]>:$place), NN_AttentionOptions,
    (ins NN_IntAttr:$all_queries, NN_IntAttr:$all_keys,
         OptionalAttr<NN_IntAttr>:$diagonal));

def NN_AttentionPartOp : NN_AttentionLikeOp<"attention_part",
    "$q `,` $k `,` $v `at` $place"> {
  let summary = "Attention of a run of the queries to a run of the keys";
  let description = [{
    One step of a ring, which `nn.attention` becomes when its keys are split.
    `place` has three numbers: the position of the first query among
    `all_queries`, that of the first key among `all_keys`, and how many of the
    keys count. The rest must be finite. `causal`, `window` and dropout go by
    these positions, whereas the mask and the documents are the part's own.
    `diagonal` promises that the first two numbers differ by that much if any key
    counts, so that hidden tiles are known at compile time.

    `output` is the attention to these keys alone. For merging it with that of
    others, `largest` is each row's largest score and `total` its sum of
    `exp(score - largest)`. A query that sees no key gives zeros, minus infinity
    and 0.

    ```mlir
    %out, %largest, %total = nn.attention_part %q, %k, %v at %place
        {causal, all_queries = 32, all_keys = 32}
        : (tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<3xi64>)
        -> (tensor<2x8x4xf32>, tensor<2x8xf32>, tensor<2x8xf32>)
    ```
  }];
  let arguments = !con((ins NN_FloatTensor:$q, NN_FloatTensor:$k,
                            NN_FloatTensor:$v), NN_AttentionPartOptions);
  let results = (outs NN_FloatTensor:$output, NN_F32Tensor:$largest,
                      NN_F32Tensor:$total);
}

def NN_AttentionPartGradOp : NN_AttentionLikeOp<"attention_part_grad", [{
      $grad `,` $q `,` $k `,` $v `,` $largest `,` $total `,` $expected `at` $place
    }]> {
  let summary = "What one part adds to the gradients of `nn.attention`";
  let description = [{
    The statistics are those of whole rows: a probability is
    `exp(score - largest) / total`, and `expected` is the product of a row of the
    whole output and its gradient.
  }];
  let arguments = !con((ins NN_FloatTensor:$grad, NN_FloatTensor:$q,
                            NN_FloatTensor:$k, NN_FloatTensor:$v,
                            NN_F32Tensor:$largest, NN_F32Tensor:$total,
                            NN_F32Tensor:$expected),
                       NN_AttentionPartOptions);
  let results = (outs NN_FloatTensor:$q_grad, NN_FloatTensor:$k_grad,
                      NN_FloatTensor:$v_grad, Optional<NN_F32Tensor>:$scores_grad);
}

#endif // SHARDWRIGHT_DIALECTS_NN_NEURAL_OPS_TD
