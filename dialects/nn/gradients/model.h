#ifndef SHARDWRIGHT_DIALECTS_NN_GRADIENTS_MODEL_H
#define SHARDWRIGHT_DIALECTS_NN_GRADIENTS_MODEL_H

// How the files of this folder attach their gradients.

#include "shardwright/dialects/nn/gradients/gradients.h"

namespace shardwright::nn {

/// Calls the overloads of `differentiate` and, if there is one, `covers` that
/// the attaching file has for `OpT`.
template <typename OpT>
struct GradientModel
    : GradientOpInterface::ExternalModel<GradientModel<OpT>, OpT> {
  void buildGradients(mlir::Operation *op, Backward &backward,
                      mlir::Value grad) const {
    differentiate(backward, llvm::cast<OpT>(op), grad);
  }

  bool coversOperand(mlir::Operation *op, mlir::OpOperand &operand) const {
    if constexpr (requires { covers(OpT(), operand); })
      return covers(llvm::cast<OpT>(op), operand);
    return true;
  }
};

template <typename... Ops>
void attachGradients(mlir::MLIRContext &context) {
  (Ops::template attachInterface<GradientModel<Ops>>(context), ...);
}

void attachElementwiseGradients(mlir::MLIRContext &context);
void attachLayoutGradients(mlir::MLIRContext &context);
void attachLinearGradients(mlir::MLIRContext &context);
void attachNeuralGradients(mlir::MLIRContext &context);
void attachWindowGradients(mlir::MLIRContext &context);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_GRADIENTS_MODEL_H
