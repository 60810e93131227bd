#include "shardwright/dialects/nn/dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/InliningUtils.h"
#include "shardwright/dialects/nn/layout_ops.h"

using namespace mlir;

#include "shardwright/dialects/nn/dialect.cc.inc"
#include "shardwright/dialects/nn/enums.cc.inc"
#include "shardwright/dialects/nn/interfaces.cc.inc"

namespace shardwright::nn {
namespace {

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

} // namespace

void NNDialect::initialize() {
  registerCustomOps();
  registerElementwiseOps();
  registerLayoutOps();
  registerLinearOps();
  registerLossOps();
  registerNeuralOps();
  registerOptimizerOps();
  addInterfaces<Inliner>();
}

Operation *NNDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                          Type type, Location loc) {
  auto elements = dyn_cast<DenseElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return builder.create<ConstantOp>(loc, elements);
}

} // namespace shardwright::nn
