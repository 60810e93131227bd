#include "shardwright/dialects/nn/expansions/expansions.h"

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/expansions/model.h"

using namespace mlir;

namespace shardwright::nn {

static Values buildExpansion(GraphBuilder &, WithGradientOp op) {
  return op.getValues();
}

void registerExpansions(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, NNDialect *) {
    attachExpansions<WithGradientOp>(*context);
    attachAttentionExpansions(*context);
    attachCacheExpansions(*context);
    attachConvolutionExpansions(*context);
    attachCtcExpansions(*context);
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
