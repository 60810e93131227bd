#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_MODEL_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_MODEL_H

// How the files of this folder attach their expansions.

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/interfaces.h"

namespace shardwright::nn {

using Values = llvm::SmallVector<mlir::Value>;

/// Calls the overload of `buildExpansion` that the attaching file has for
/// `OpT`.
template <typename OpT>
struct ExpansionModel
    : spmd::ExpandOpInterface::ExternalModel<ExpansionModel<OpT>, OpT> {
  Values expand(mlir::Operation *op, mlir::OpBuilder &builder) const {
    GraphBuilder g(builder, op->getLoc());
    return buildExpansion(g, llvm::cast<OpT>(op));
  }
};

template <typename... Ops>
void attachExpansions(mlir::MLIRContext &context) {
  (Ops::template attachInterface<ExpansionModel<Ops>>(context), ...);
}

void attachAttentionExpansions(mlir::MLIRContext &context);
void attachCacheExpansions(mlir::MLIRContext &context);
void attachConvolutionExpansions(mlir::MLIRContext &context);
void attachCtcExpansions(mlir::MLIRContext &context);
void attachLinearExpansions(mlir::MLIRContext &context);
void attachLossExpansions(mlir::MLIRContext &context);
void attachNormalizationExpansions(mlir::MLIRContext &context);
void attachOptimizerExpansions(mlir::MLIRContext &context);
void attachPositionalExpansions(mlir::MLIRContext &context);
void attachRandomExpansions(mlir::MLIRContext &context);
void attachRoutedExpansion(mlir::MLIRContext &context);
void attachTopKExpansion(mlir::MLIRContext &context);
void attachWindowExpansions(mlir::MLIRContext &context);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_MODEL_H
