#include "shardwright/rules/upstream/rules.h"

#include "shardwright/rules/upstream/models.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectRegistry.h"

using namespace mlir;

namespace shardwright::spmd {

void registerUpstreamShardingRules(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, linalg::LinalgDialect, math::MathDialect,
                  tensor::TensorDialect>();
  registry.addExtension(+[](MLIRContext *, arith::ArithDialect *dialect) {
    upstream::attachElementwiseRules(dialect);
  });
  registry.addExtension(+[](MLIRContext *, math::MathDialect *dialect) {
    upstream::attachElementwiseRules(dialect);
  });
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    upstream::attachTensorRules(context);
  });
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    upstream::attachLinalgRules(context);
  });
}

} // namespace shardwright::spmd
