#ifndef SHARDWRIGHT_DIALECTS_NN_LOSS_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_LOSS_OPS_TD

include "shardwright/dialects/nn/base.td"
include "shardwright/dialects/nn/interfaces.td"

defvar NN_LossOptions = (ins
    DefaultValuedAttr<NN_IntAttr, "-100">:$ignore_index,
    DefaultValuedAttr<NN_RealAttr, "0.0">:$label_smoothing);

defvar NN_TileFactor = (ins DefaultValuedAttr<NN_IntAttr, "0">:$tile_factor);

def NN_CrossEntropyOp : NN_Op<"cross_entropy",
    "$reduction $logits `,` $labels (`weights` $weights^)?"> {
  let summary = "Cross-entropy of `logits [..., c]` with `labels [...]`";
  let description = [{
    As `torch.nn.functional.cross_entropy`, with the classes last. `loss` is
    `[...]` for the reduction `none` and otherwise a scalar, of any float type.
    A `mean` divides by the total of `weights [c]` over the labels that are not
    `ignore_index`. `log_sum_exp [...]` holds each row's statistic for the
    gradient.

    ```mlir
    %loss, %lse = nn.cross_entropy mean %logits, %labels
        : (tensor<4x7xf32>, tensor<4xi64>) -> (tensor<f32>, tensor<4xf32>)
    ```
  }];
  let arguments = !con((ins NN_LossReduction:$reduction, NN_FloatTensor:$logits,
                            NN_IntegerTensor:$labels,
                            Optional<NN_FloatTensor>:$weights), NN_LossOptions);
  let results = (outs NN_FloatTensor:$loss, NN_F32Tensor:$log_sum_exp);
}

def NN_CrossEntropyGradOp : NN_Op<"cross_entropy_grad",
    "$grad `,` $logits `,` $labels `,` $log_sum_exp (`weights` $weights^)?",
    [Pure, AllTypesMatch<["logits", "result"]>]> {
  let summary = "The gradient of `nn.cross_entropy`";
  let description = [{
    `grad` is the gradient of each row's loss: `[...]`, or one scalar for all.
  }];
  let arguments = !con((ins NN_FloatTensor:$grad, NN_FloatTensor:$logits,
                            NN_IntegerTensor:$labels, NN_F32Tensor:$log_sum_exp,
                            Optional<NN_FloatTensor>:$weights), NN_LossOptions);
  let results = (outs NN_FloatTensor:$result);
}

def NN_LinearCrossEntropyOp : NN_Op<"linear_cross_entropy",
    "$reduction $input `,` $weight `,` $labels (`bias` $bias^)?"> {
  let summary = "Projection to logits and their cross-entropy, in tiles";
  let description = [{
    `nn.cross_entropy` of `input [..., d]` times `weight [c, d]` transposed, plus
    `bias [c]`. Each device works through its rows in `tile_factor` tiles and
    holds the logits of one at a time; 0 lets the compiler choose.

    ```mlir
    %loss = nn.linear_cross_entropy sum %x, %w, %labels {tile_factor = 16}
        : (tensor<64x8xf16>, tensor<99x8xf16>, tensor<64xi64>) -> tensor<f32>
    ```
  }];
  let arguments = !con((ins NN_LossReduction:$reduction, NN_FloatTensor:$input,
                            NN_FloatTensor:$weight, NN_IntegerTensor:$labels,
                            Optional<NN_FloatTensor>:$bias),
                       NN_LossOptions, NN_TileFactor);
  let results = (outs NN_FloatTensor:$loss);
}

def NN_LinearCrossEntropyGradOp : NN_Op<"linear_cross_entropy_grad",
    "$grad `,` $input `,` $weight `,` $labels (`bias` $bias^)?"> {
  let summary = "The gradients of `nn.linear_cross_entropy`";
  let description = [{
    `grad` is the gradient of each row's loss: `[...]`, or one scalar for all.
  }];
  let arguments = !con((ins NN_FloatTensor:$grad, NN_FloatTensor:$input,
                            NN_FloatTensor:$weight, NN_IntegerTensor:$labels,
                            Optional<NN_FloatTensor>:$bias),
                       NN_LossOptions, NN_TileFactor);
  let results = (outs NN_FloatTensor:$input_grad, NN_FloatTensor:$weight_grad,
                      NN_FloatTensor:$bias_grad);
}

defvar NN_CtcArguments = (ins
    NN_FloatTensor:$log_probs, NN_IntegerTensor:$labels,
    NN_IntegerTensor:$frame_counts, NN_IntegerTensor:$label_counts,
    DefaultValuedAttr<NN_IntAttr, "0">:$blank, UnitAttr:$zero_infinity);

def NN_CtcLossOp : NN_Op<"ctc_loss",
    "$log_probs `,` $labels `,` $frame_counts `,` $label_counts"> {
  let summary = "The connectionist temporal classification loss of each row";
  let description = [{
    Minus the logarithm of the probability that the frames of `log_probs
    [b, t, c]` spell `labels [b, s]`, once repeats are merged and the class `blank`
    is dropped. Row `i` uses its first `frame_counts[i]` frames and its first
    `label_counts[i]` labels. `loss` is `[b]`. It is infinite where the frames
    are too few, or zero with `zero_infinity`. `--nn-prepare` makes a count or a
    label that is out of range an error.

    ```mlir
    %loss = nn.ctc_loss %log_probs, %labels, %frames, %counts {blank = 0}
        : (tensor<2x9x5xf32>, tensor<2x3xi64>, tensor<2xi64>, tensor<2xi64>)
        -> tensor<2xf32>
    ```
  }];
  let arguments = NN_CtcArguments;
  let results = (outs NN_F32Tensor:$loss);
}

def NN_CtcLossGradOp : NN_Op<"ctc_loss_grad",
    "$grad `,` $log_probs `,` $labels `,` $frame_counts `,` $label_counts",
    [Pure, AllTypesMatch<["log_probs", "result"]>]> {
  let summary = "The gradient of `nn.ctc_loss`";
  let description = [{
    As in PyTorch, it is that of the loss of `log_softmax(log_probs)`, for
    `log_probs` that are normalized already. A row whose loss is infinite gets
    NaN, or zero with `zero_infinity`.
  }];
  let arguments = !con((ins NN_F32Tensor:$grad), NN_CtcArguments);
  let results = (outs NN_FloatTensor:$result);
}

#endif // SHARDWRIGHT_DIALECTS_NN_LOSS_OPS_TD
