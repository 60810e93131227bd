#ifndef SHARDWRIGHT_DIALECTS_NN_LAYOUT_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_LAYOUT_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "shardwright/dialects/nn/base.td"
include "shardwright/dialects/nn/interfaces.td"

def NN_ConstantOp : Op<NN_Dialect, "constant", [ConstantLike, Pure]> {
  let summary = "A tensor known at compile time";
  let description = [{
    A splat is kept as a scalar `value`, which fills a result of any shape and
    so lets the op be split.

    ```mlir
    %zeros = nn.constant dense<0.0> : tensor<4x8xf32>
    %table = nn.constant dense<[1, 2]> : tensor<2xi64>
    ```
  }];
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs NN_Tensor:$result);
  let builders = [
    // Fills `type` with `value`, converted to its element type.
    OpBuilder<(ins "::mlir::RankedTensorType":$type, "double":$value)>,
    // A splat becomes a scalar.
    OpBuilder<(ins "::mlir::DenseElementsAttr":$elements)>,
  ];
  let extraClassDeclaration = [{
    /// The value in the result's shape, whichever form it has.
    ::mlir::DenseElementsAttr getElements();
    bool isScalar() {
      return !::llvm::isa<::mlir::DenseElementsAttr>(getValue());
    }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def NN_IotaOp : NN_Op<"iota", ""> {
  let summary = "Each element's index along `dim`, plus `offset`";
  let description = [{
    ```mlir
    %positions = nn.iota dim 1 : tensor<4x128xi64>
    ```
  }];
  let arguments = (ins NN_IntAttr:$dim, Optional<Index>:$offset);
  let results = (outs NN_NumberTensor:$result);
  let assemblyFormat =
      "`dim` $dim (`offset` $offset^)? attr-dict `:` type($result)";
}

def NN_BroadcastOp : NN_Op<"broadcast", "$input `dims` $dims",
                           [Pure, SameOperandsAndResultElementType]> {
  let summary = "Repeats a tensor along new dimensions and those of size 1";
  let description = [{
    Dimension `i` of the input becomes dimension `dims[i]` of the result. `dims`
    increases.

    ```mlir
    %rows = nn.broadcast %x dims [0] : (tensor<4xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins NN_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs NN_Tensor:$result);
  // Aligns the last dimensions, as NumPy does.
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::llvm::ArrayRef<int64_t>":$shape)>];
  let hasFolder = 1;
}

def NN_ReshapeOp : NN_Op<"reshape", "$input",
                         [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same elements, in row-major order, in another shape";
  let arguments = (ins NN_Tensor:$input);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::llvm::ArrayRef<int64_t>":$shape)>];
  let hasFolder = 1;
}

def NN_TransposeOp : NN_Op<"transpose", "$input $permutation"> {
  let summary = "Dimension `i` of the result is `permutation[i]` of the input";
  let description = [{
    ```mlir
    %t = nn.transpose %x [1, 0] : (tensor<4x8xf32>) -> tensor<8x4xf32>
    ```
  }];
  let arguments = (ins NN_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::llvm::ArrayRef<int64_t>":$permutation)>];
  let hasFolder = 1;
}

def NN_SliceOp : NN_Op<"slice",
    "$input `dim` $dim `from` $start `to` $stop (`step` $step^)?"> {
  let summary = "Python's `start:stop:step` along one dimension";
  let description = [{
    `0 <= start <= stop <= size`, and `step` is positive.

    ```mlir
    %k = nn.slice %x dim 1 from 4 to 8 : (tensor<2x12xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins NN_Tensor:$input, NN_IntAttr:$dim, NN_IntAttr:$start,
                       NN_IntAttr:$stop,
                       DefaultValuedAttr<NN_IntAttr, "1">:$step);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$dim,
                                 "int64_t":$start, "int64_t":$stop,
                                 CArg<"int64_t", "1">:$step)>];
  let hasFolder = 1;
}

def NN_ConcatOp : NN_Op<"concat", "$inputs `dim` $dim"> {
  let summary = "Joins tensors that differ only in the size of `dim`";
  let arguments = (ins Variadic<NN_Tensor>:$inputs, NN_IntAttr:$dim);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$inputs, "int64_t":$dim)>];
  let hasFolder = 1;
}

def NN_PadOp : NN_Op<"pad", "$input `dim` $dim `low` $low `high` $high"> {
  let summary = "Adds `low` copies of `value` before a dimension, `high` after";
  let description = [{
    `value` has the input's element type. Neither count is negative.

    ```mlir
    %y = nn.pad %x dim 0 low 0 high 1 {value = -100 : i64}
        : (tensor<7xi64>) -> tensor<8xi64>
    ```
  }];
  let arguments = (ins NN_Tensor:$input, NN_IntAttr:$dim, NN_IntAttr:$low,
                       NN_IntAttr:$high, TypedAttrInterface:$value);
  let results = (outs NN_Tensor:$result);
  // A null `value` is zero.
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$dim,
                                 "int64_t":$low, "int64_t":$high,
                                 CArg<"::mlir::TypedAttr", "{}">:$value)>];
  let hasFolder = 1;
}

def NN_DynamicSliceOp : NN_Op<"dynamic_slice", "$input `,` $offset `dim` $dim"> {
  let summary = "The slice along `dim` that starts at `offset`";
  let description = "The slice must lie within the input.";
  let arguments = (ins NN_Tensor:$input, Index:$offset, NN_IntAttr:$dim);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$offset,
                                 "int64_t":$dim, "int64_t":$size)>];
  let hasFolder = 1;
}

def NN_DynamicUpdateOp : NN_Op<"dynamic_update",
    "$input `,` $update `,` $offset `dim` $dim",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "`input` with `update` written at `offset` along `dim`";
  let description = "The update must lie within the input.";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$update, Index:$offset,
                       NN_IntAttr:$dim);
  let results = (outs NN_Tensor:$result);
  let hasFolder = 1;
}

def NN_CheckOp : NN_Op<"check", "", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the step with `message` if any element is false";
  let description = [{
    Each device checks its own shard.

    ```mlir
    nn.check %in_range, "a token is out of range" : tensor<4x128xi1>
    ```
  }];
  let arguments = (ins NN_BoolTensor:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
  let hasVerifier = 0;
}

#endif // SHARDWRIGHT_DIALECTS_NN_LAYOUT_OPS_TD
