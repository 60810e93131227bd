#ifndef SHARDWRIGHT_DIALECTS_NN_ROUTED_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_ROUTED_OPS_TD

include "shardwright/dialects/nn/base.td"

def NN_RoutedEinsumOp : NN_Op<"routed_einsum",
    "$equation $lhs `,` $rhs `by` $route $ids"> {
  let summary = "An einsum in which each token meets only the experts that it chose";
  let description = [{
    The `route` names the dimensions of `ids`, and then the *experts'* letter.
    The last dimension of `ids` is a token's *slots*, and the others are the
    *tokens*. The sum runs over the tokens and slots, and the experts' letter is
    the slot's id. Here `y[t, k, i]` is the sum over `h` of
    `x[t, h] * w[ids[t, k], i, h]`:

    ```mlir
    %y = nn.routed_einsum "th,eih->tki" %x, %w by "tk->e" %ids
        : (tensor<6x8xf32>, tensor<4x5x8xf32>, tensor<6x2xi64>) -> tensor<6x2x5xf32>
    ```

    One term begins with the experts' letter. The other two begin with the
    tokens' letters, and then perhaps the slots'. Any other letter occurs in the
    experts' term and in one more. Element types are as in `nn.einsum`.

    A slot whose id is out of range adds nothing to a sum over slots or tokens, and
    its own elements may hold anything; `--nn-prepare` makes it an error instead.
  }];
  let arguments = (ins StrAttr:$equation, NN_FloatTensor:$lhs,
                       NN_FloatTensor:$rhs, StrAttr:$route,
                       NN_IntegerTensor:$ids);
  let results = (outs NN_FloatTensor:$result);
  // `experts` is needed if only the result has their letter. A null
  // `elementType` is the operands'.
  let builders = [OpBuilder<(ins "::llvm::StringRef":$equation,
                                 "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                                 "::llvm::StringRef":$route, "::mlir::Value":$ids,
                                 CArg<"int64_t", "0">:$experts,
                                 CArg<"::mlir::Type", "{}">:$elementType)>];
  let extraClassDeclaration = [{
    EinsumTerms getTerms() { return EinsumTerms(getEquation()); }
    RouteLetters getLetters() { return RouteLetters(getRoute()); }
    /// The size of the experts' letter.
    int64_t getExpertCount();
  }];
}

defvar NN_FloatMatrix = RankedTensorOf<NN_Floats, [HasStaticShapePred,
    HasAnyRankOfPred<[2]>], "static matrix">;
defvar NN_FloatMatrices = RankedTensorOf<NN_Floats, [HasStaticShapePred,
    HasAnyRankOfPred<[3]>], "static stack of matrices">;
defvar NN_GroupSizes = RankedTensorOf<[I32], [HasStaticShapePred,
    HasAnyRankOfPred<[1]>], "static vector">;

def NN_GroupedMatmulOp : NN_Op<"grouped_matmul",
    "$lhs `,` $rhs `sizes` $sizes `balanced` $balanced"> {
  let summary = "Multiplies each run of the rows `[r, k]` by its own of `[g, k, n]`";
  let description = [{
    The first `sizes[0]` rows are multiplied by `rhs[0]`, the next `sizes[1]` by
    `rhs[1]`, and so on. Rows after the last run may hold anything, in the operand
    and in the result, and take no time. A run is cut off at the last row, and a
    negative size counts as 0. Element types are as in `nn.einsum`.

    `balanced` is the total of the sizes if all experts are chosen equally often.
    It changes no value.

    ```mlir
    %y = nn.grouped_matmul %rows, %w sizes %sizes balanced 6
        : (tensor<12x8xf32>, tensor<4x8x5xf32>, tensor<4xi32>) -> tensor<12x5xf32>
    ```
  }];
  let arguments = (ins NN_FloatMatrix:$lhs, NN_FloatMatrices:$rhs,
                       NN_GroupSizes:$sizes, NN_IntAttr:$balanced);
  let results = (outs NN_FloatMatrix:$result);
}

def NN_GroupedOuterOp : NN_Op<"grouped_outer",
    "$lhs `,` $rhs `sizes` $sizes `balanced` $balanced"> {
  let summary = "For each run of rows, `[r, m]` transposed times `[r, n]`";
  let description = [{
    The result is `[g, m, n]`, with zeros for an empty run. The rest is as in
    `nn.grouped_matmul`, of whose weights this is the gradient.
  }];
  let arguments = (ins NN_FloatMatrix:$lhs, NN_FloatMatrix:$rhs,
                       NN_GroupSizes:$sizes, NN_IntAttr:$balanced);
  let results = (outs NN_FloatMatrices:$result);
}

def NN_LeadingRowsOp : NN_Op<"leading_rows", "$input `,` $count",
                             [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The input, of which only the first `count` rows matter";
  let description = [{
    Along dimension 0, the result may hold anything from `count` on. So a back
    end need not compute those rows, and its time follows `count`.

    ```mlir
    %y = nn.leading_rows %x, %count : (tensor<64x8xf32>, tensor<i32>) -> tensor<64x8xf32>
    ```
  }];
  let arguments = (ins NN_Tensor:$input, 0DTensorOf<[I32]>:$count);
  let results = (outs NN_Tensor:$result);
}

#endif // SHARDWRIGHT_DIALECTS_NN_ROUTED_OPS_TD
