#ifndef SHARDWRIGHT_DIALECTS_NN_WINDOW_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_WINDOW_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "shardwright/dialects/nn/base.td"

// An op that slides windows along some dimensions. `own` are its operands and
// its further attributes, and `syntax` spells them.
class NN_SlidingOp<string mnemonic, string syntax, dag own>
    : NN_Op<mnemonic, syntax #
            " `strides` $strides `dilations` $dilations `padding` $padding",
            [Pure, SameOperandsAndResultElementType]> {
  let arguments = !con(own, (ins DenseI64ArrayAttr:$strides,
                                 DenseI64ArrayAttr:$dilations,
                                 DenseI64ArrayAttr:$padding));
  let extraClassDeclaration = [{
    /// One for each dimension along which the windows slide.
    ::llvm::SmallVector<Slide, 3> getSlides();
  }];
}

def NN_WindowsOp : NN_SlidingOp<"windows", "$input `dim` $dim",
    (ins NN_Tensor:$input, NN_IntAttr:$dim, TypedAttrInterface:$value)> {
  let summary = "Sliding windows along the dimensions from `dim` on";
  let description = [{
    The three lists have an entry for each such dimension. In the result it counts
    the windows, and one more dimension, after all others, counts their *taps*.
    Tap `k` of window `i` is element `stride * i + dilation * k - padding` of the
    input, or `value` if there is none. The result's shape says how many windows
    there are, and so how much padding follows the input. A padding may be negative.

    ```mlir
    %w = nn.windows %x dim 1 strides [2] dilations [1] padding [1] {value = 0.0 : f32}
        : (tensor<4x10xf32>) -> tensor<4x5x3xf32>
    ```

    Pooling is a reduction of the taps. Windows are computed where they are used.
  }];
  let results = (outs NN_Tensor:$result);
}

def NN_OverlapAddOp : NN_SlidingOp<"overlap_add", "$input `dim` $dim",
    (ins NN_FloatTensor:$input, NN_IntAttr:$dim)> {
  let summary = "Adds each tap to the element that `nn.windows` takes it from";
  let description = [{
    The adjoint of `nn.windows`, and PyTorch's `fold`. Taps in the padding are
    dropped. Sums are in `f32`.

    ```mlir
    %x = nn.overlap_add %w dim 1 strides [2] dilations [1] padding [1]
        : (tensor<4x5x3xf32>) -> tensor<4x10xf32>
    ```
  }];
  let results = (outs NN_FloatTensor:$result);
}

def NN_ConvolutionOp : NN_SlidingOp<"convolution", "$input `,` $weight",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$weight)> {
  let summary = "Convolution in one to three dimensions, as PyTorch has it";
  let description = [{
    The input is `[batch, groups * c, sizes...]`, the weight `[groups * f, c, taps...]`
    and the result `[batch, groups * f, windows...]`. Each of its elements is the
    sum, in `f32`, of a filter times a window of its group's channels. The windows
    are those of `nn.windows`, with zeros in the padding.

    ```mlir
    %y = nn.convolution %x, %w strides [2, 2] dilations [1, 1] padding [1, 1]
        : (tensor<8x3x32x32xf32>, tensor<16x3x3x3xf32>) -> tensor<8x16x16x16xf32>
    ```
  }];
  let results = (outs NN_FloatTensor:$result);
}

def NN_ConvolutionTransposeOp : NN_SlidingOp<"convolution_transpose",
    "$input `,` $weight", (ins NN_FloatTensor:$input, NN_FloatTensor:$weight)> {
  let summary = "The adjoint of `nn.convolution` in its input";
  let description = [{
    The input has the shape of that op's result, and the result that of its input.
    The weight and the attributes are that op's.

    ```mlir
    %x = nn.convolution_transpose %y, %w strides [2] dilations [1] padding [0]
        : (tensor<8x16x10xf32>, tensor<16x3x4xf32>) -> tensor<8x3x22xf32>
    ```
  }];
  let results = (outs NN_FloatTensor:$result);
}

def NN_ConvolutionWeightGradOp : NN_SlidingOp<"convolution_weight_grad",
    "$input `,` $grad", (ins NN_FloatTensor:$input, NN_FloatTensor:$grad)> {
  let summary = "The adjoint of `nn.convolution` in its weight";
  let description = [{
    `grad` has the shape of that op's result. The input and the attributes are that op's.
  }];
  let results = (outs NN_FloatTensor:$result);
}

#endif // SHARDWRIGHT_DIALECTS_NN_WINDOW_OPS_TD
