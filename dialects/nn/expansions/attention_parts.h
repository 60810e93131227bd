#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_PARTS_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_PARTS_H

// Puts attention together from the attention to parts of the keys. A part is
// three values, as `nn.attention_part` gives them: the output, and each row's
// largest score and total weight.

#include "shardwright/dialects/nn/expansions/attention_inputs.h"

namespace shardwright::nn {

/// The attention to no keys, in f32, for an output of `shape`.
Values buildEmptyPart(GraphBuilder &g, llvm::ArrayRef<int64_t> shape);

/// The attention to the keys of both, in f32.
Values mergeParts(GraphBuilder &g, llvm::ArrayRef<mlir::Value> first,
                  llvm::ArrayRef<mlir::Value> second);

/// The results of `nn.attention`, from a part that has all keys.
Values finishAttention(GraphBuilder &g, const AttentionInputs &inputs,
                       llvm::ArrayRef<mlir::Value> part);

/// `x`, with `substitute` wherever it is `empty`.
mlir::Value replaceEmpty(GraphBuilder &g, mlir::Value x, double empty,
                         double substitute);

/// Each row's mean gradient under its probabilities.
mlir::Value buildExpected(GraphBuilder &g, AttentionGradOp op);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_PARTS_H
