#include "shardwright/dialects/nn/expansions/expansions.h"

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/spmd/position.h"

using namespace mlir;

namespace shardwright::nn {

static Values buildExpansion(GraphBuilder &g, CustomOp op) {
  // The body is written for whole tensors.
  return spmd::Position(op).isSplit() ? Values() : op.cloneBody(g.builder);
}

static Values buildExpansion(GraphBuilder &, WithGradientOp op) {
  return op.getValues();
}

void registerExpansions(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, NNDialect *) {
    attachExpansions<CustomOp, WithGradientOp>(*context);
    attachAttentionExpansions(*context);
    attachCacheExpansions(*context);
    attachConvolutionExpansions(*context);
    attachLinearExpansions(*context);
    attachLossExpansions(*context);
    attachNormalizationExpansions(*context);
    attachOptimizerExpansions(*context);
    attachPositionalExpansions(*context);
    attachRandomExpansions(*context);
    attachRoutedExpansion(*context);
    attachTopKExpansion(*context);
    attachWindowExpansions(*context);
  });
}

} // namespace shardwright::nn
