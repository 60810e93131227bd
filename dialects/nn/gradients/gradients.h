#ifndef SHARDWRIGHT_DIALECTS_NN_GRADIENTS_GRADIENTS_H
#define SHARDWRIGHT_DIALECTS_NN_GRADIENTS_GRADIENTS_H

#include "shardwright/dialects/nn/graph_builder.h"

namespace shardwright::nn {

/// Builds the backward pass of one op.
class Backward : public GraphBuilder {
public:
  using GraphBuilder::GraphBuilder;
  virtual ~Backward() = default;

  /// Whether `value` depends on a trained parameter. Null does not.
  virtual bool wants(Value value) const = 0;

  /// Adds `grad`, which has the type of `value`, to its gradient if it wants
  /// one.
  virtual void give(Value value, Value grad) = 0;

  /// The same for an operand that the op broadcasts. `build` runs only if the
  /// gradient is wanted, and returns it in the shape of the op's result.
  void giveBroadcast(Value value, llvm::function_ref<Value()> build) {
    if (wants(value))
      give(value, sumTo(build(), getShape(value)));
  }
};

/// Gives `GradientOpInterface` to the differentiable nn and spmd ops.
void registerGradients(mlir::DialectRegistry &registry);

} // namespace shardwright::nn

#include "shardwright/dialects/nn/gradients/interface.h.inc"

#endif // SHARDWRIGHT_DIALECTS_NN_GRADIENTS_GRADIENTS_H
