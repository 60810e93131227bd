#ifndef SHARDWRIGHT_DIALECTS_NN_LINEAR_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_LINEAR_OPS_TD

include "shardwright/dialects/nn/base.td"
include "shardwright/dialects/nn/interfaces.td"

def NN_ReduceOp : NN_Op<"reduce", "$kind $input `dims` $dims"> {
  let summary = "Sum, mean, maximum or minimum over some dimensions";
  let description = [{
    `dims` increases, and the result lacks them. Floats accumulate in `f32`, and
    a NaN wins a `max` or `min`. On booleans, `max` is *any* and `min` is *all*.

    ```mlir
    %s = nn.reduce sum %x dims [1] : (tensor<4x8xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins NN_ReduceKind:$kind, NN_Tensor:$input,
                       DenseI64ArrayAttr:$dims);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "ReduceKind":$kind, "::mlir::Value":$input,
                                 "::llvm::ArrayRef<int64_t>":$dims)>];
  let hasFolder = 1;
}

def NN_TopKOp : NN_Op<"top_k", "$input `dim` $dim"> {
  let summary = "The largest elements along `dim`, in order, and their indices";
  let description = [{
    The results' size along `dim` is `k`. With `smallest` they are the smallest
    elements. NaN counts as larger than any number, and of equal elements the
    first comes first.

    ```mlir
    %values, %indices = nn.top_k %x dim 1
        : (tensor<4x100xf32>) -> (tensor<4x5xf32>, tensor<4x5xi64>)
    ```

    If `dim` is split, each device picks `k` candidates and only those are sent.
    The op that merges them is `whole`: its `dim` is never split. A row of `n`
    takes about `n + k * k * log(n / k)` steps for a small `k`, and at most about
    `n * log(n)^2`. With `k = n` the op is a stable sort, and `whole`.
  }];
  let arguments = (ins NN_NumberTensor:$input, NN_IntAttr:$dim,
                       UnitAttr:$smallest, UnitAttr:$whole);
  let results = (outs NN_NumberTensor:$values,
                      StaticShapeTensorOf<[I64]>:$indices);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$dim,
                                 "int64_t":$k, CArg<"bool", "false">:$smallest,
                                 CArg<"bool", "false">:$whole)>];
}

def NN_ArgmaxOp : NN_Op<"argmax", "$input `dim` $dim"> {
  let summary = "The first index of the maximum along `dim`";
  let arguments = (ins NN_Tensor:$input, NN_IntAttr:$dim);
  let results = (outs StaticShapeTensorOf<[I64]>:$result);
}

def NN_CumsumOp : NN_Op<"cumsum", "$input `dim` $dim",
                        [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Running sum along `dim`, each element included in its own";
  let arguments = (ins NN_NumberTensor:$input, NN_IntAttr:$dim);
  let results = (outs NN_NumberTensor:$result);
}

def NN_CumsumGradOp : NN_Op<"cumsum_grad", "$input `dim` $dim",
                            [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Running sum along `dim` from its end";
  let arguments = (ins NN_FloatTensor:$input, NN_IntAttr:$dim);
  let results = (outs NN_FloatTensor:$result);
}

def NN_CummaxOp : NN_Op<"cummax", "$input `dim` $dim",
                        [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Running maximum along `dim`; NaN from the first NaN on";
  let description = "The last of equal elements gets the gradient.";
  let arguments = (ins NN_NumberTensor:$input, NN_IntAttr:$dim);
  let results = (outs NN_NumberTensor:$result);
}

def NN_MatmulOp : NN_Op<"matmul", "$lhs `,` $rhs"> {
  let summary = "Matrix product: `[..., m, k]` by `[..., k, n]`";
  let description = [{
    Both operands have two dimensions or more. The leading ones broadcast as in
    NumPy.
  }];
  let arguments = (ins NN_FloatTensor:$lhs, NN_FloatTensor:$rhs);
  let results = (outs NN_FloatTensor:$result);
}

def NN_EinsumOp : NN_Op<"einsum", "$equation $lhs `,` $rhs"> {
  let summary = "Contraction of two tensors, in Einstein's notation";
  let description = [{
    The equation has one letter per dimension. A letter occurs in two or three of
    its terms, once in each, and has one size. Products accumulate in `f32`; the
    result has the operands' element type or is `f32`.

    ```mlir
    %y = nn.einsum "bk,nk->bn" %x, %w
        : (tensor<4x8xf32>, tensor<16x8xf32>) -> tensor<4x16xf32>
    ```
  }];
  let arguments = (ins StrAttr:$equation, NN_FloatTensor:$lhs,
                       NN_FloatTensor:$rhs);
  let results = (outs NN_FloatTensor:$result);
  // A null `elementType` is the operands'.
  let builders = [OpBuilder<(ins "::llvm::StringRef":$equation,
                                 "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                                 CArg<"::mlir::Type", "{}">:$elementType)>];
  let extraClassDeclaration = [{
    EinsumTerms getTerms() { return EinsumTerms(getEquation()); }
  }];
}

def NN_EmbeddingOp : NN_Op<"embedding", "$table `,` $ids"> {
  let summary = "Rows `ids [...]` of `table [v, d]`, as `[..., d]`";
  let description = [{
    An id out of range reads zeros; `--nn-prepare` makes it an error instead.
    Row `padding_idx` gets no gradient.
  }];
  let arguments = (ins NN_Tensor:$table, NN_IntegerTensor:$ids,
                       OptionalAttr<NN_IntAttr>:$padding_idx);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$table, "::mlir::Value":$ids)>];
}

def NN_EmbeddingGradOp : NN_Op<"embedding_grad", "$grad `,` $ids"> {
  let summary = "Adds the rows of `grad [..., d]` to rows `ids` of zeros `[v, d]`";
  let description = [{
    An id out of range is dropped. The order of the sum is deterministic.
  }];
  let arguments = (ins NN_FloatTensor:$grad, NN_IntegerTensor:$ids);
  let results = (outs NN_FloatTensor:$result);
}

def NN_GatherOp : NN_Op<"gather", "$input `,` $indices `dim` $dim"> {
  let summary = "Picks elements along `dim`, as `torch.gather`";
  let description = [{
    For `dim` 1, `result[i, j] = input[i, indices[i, j]]`. The operands differ
    only in the size of `dim`. An index out of range reads zero; `--nn-prepare`
    makes it an error instead.
  }];
  let arguments = (ins NN_Tensor:$input, NN_IntegerTensor:$indices,
                       NN_IntAttr:$dim);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::mlir::Value":$indices, "int64_t":$dim)>];
}

def NN_GatherGradOp : NN_Op<"gather_grad", "$grad `,` $indices `dim` $dim"> {
  let summary = "Scatter-add into zeros, the adjoint of `nn.gather`";
  let description = [{
    For `dim` 1, `result[i, indices[i, j]] += grad[i, j]`. An index out of range
    is dropped. The order of the sum is deterministic.
  }];
  let arguments = (ins NN_FloatTensor:$grad, NN_IntegerTensor:$indices,
                       NN_IntAttr:$dim);
  let results = (outs NN_FloatTensor:$result);
}

def NN_ScatterOp : NN_Op<"scatter", "$input `,` $indices `,` $updates `dim` $dim",
                         [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "`input` with `updates` written at `indices`, as `torch.scatter`";
  let description = [{
    For `dim` 1, `result[i, indices[i, j]] = updates[i, j]`. Of several updates to
    one element, any may stay. An index out of range is dropped; unless the op is
    `unchecked`, `--nn-prepare` makes it an error instead. If nothing else needs
    `input`, it is written in place.

    ```mlir
    %y = nn.scatter %x, %at, %new dim 1
        : (tensor<4x8xf32>, tensor<4x1xi64>, tensor<4x1xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins NN_Tensor:$input, NN_IntegerTensor:$indices,
                       NN_Tensor:$updates, NN_IntAttr:$dim, UnitAttr:$unchecked);
  let results = (outs NN_Tensor:$result);
}

def NN_ScatterReduceOp : NN_Op<"scatter_reduce",
    "$kind $input `,` $indices `,` $updates `dim` $dim",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "`input` with `updates` combined into it at `indices`";
  let description = [{
    For `sum` and `dim` 1, `result[i, indices[i, j]] += updates[i, j]`. The other
    kinds are `max` and `min`, which a NaN wins. Floats accumulate in `f32`, in
    the same order in every run. An index out of range is dropped; unless the op
    is `unchecked`, `--nn-prepare` makes it an error instead.

    ```mlir
    %counts = nn.scatter_reduce sum %zeros, %ids, %ones dim 0
        : (tensor<8xi64>, tensor<64xi64>, tensor<64xi64>) -> tensor<8xi64>
    ```
  }];
  let arguments = (ins NN_ReduceKind:$kind, NN_NumberTensor:$input,
                       NN_IntegerTensor:$indices, NN_NumberTensor:$updates,
                       NN_IntAttr:$dim, UnitAttr:$unchecked);
  let results = (outs NN_NumberTensor:$result);
}

#endif // SHARDWRIGHT_DIALECTS_NN_LINEAR_OPS_TD
