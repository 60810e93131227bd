#include "shardwright/dialects/nn/expansions/expansions.h"

#include "shardwright/dialects/nn/expansions/model.h"

using namespace mlir;

namespace shardwright::nn {

void registerExpansions(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, NNDialect *) {
    attachAttentionExpansions(*context);
    attachLinearExpansions(*context);
    attachLossExpansions(*context);
    attachNormalizationExpansions(*context);
    attachOptimizerExpansions(*context);
    attachPositionalExpansions(*context);
    attachRandomExpansions(*context);
  });
}

} // namespace shardwright::nn
