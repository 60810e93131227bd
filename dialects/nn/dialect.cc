#include "shardwright/dialects/nn/dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;

#include "shardwright/dialects/nn/dialect.cc.inc"
#include "shardwright/dialects/nn/enums.cc.inc"
#include "shardwright/dialects/nn/interfaces.cc.inc"
#include "shardwright/dialects/nn/ops.h"
#include "shardwright/dialects/spmd/phase.h"
#include "shardwright/dialects/spmd/signature.h"

namespace shardwright::nn {
namespace {

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

struct NNPhases : spmd::PhaseInterface {
  using PhaseInterface::PhaseInterface;

  spmd::Phase getEarliestPhase(Operation *op) const override {
    bool isPastForward =
        isa<AttentionGradOp, CrossEntropyGradOp, LayerNormGradOp, RmsNormGradOp,
            AdamWUpdateOp, MomentumUpdateOp, SgdUpdateOp>(op) ||
        returnsGradient(op);
    return isPastForward ? spmd::Phase::Differentiated : spmd::Phase::Model;
  }

  static bool returnsGradient(Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    ArrayAttr results = function ? function.getResAttrsAttr() : nullptr;
    return results && llvm::any_of(results, [](Attribute result) {
             auto attrs = cast<DictionaryAttr>(result);
             auto name = attrs.getAs<StringAttr>(spmd::kNameAttr);
             return name && name.strref().starts_with("grad.") &&
                    attrs.contains(spmd::kLikeAttr);
           });
  }
};

} // namespace

void NNDialect::initialize() {
  registerCacheOps();
  registerCustomOps();
  registerElementwiseOps();
  registerLayoutOps();
  registerLinearOps();
  registerLossOps();
  registerNeuralOps();
  registerOptimizerOps();
  registerRoutedOps();
  registerWindowOps();
  addInterfaces<Inliner, NNPhases>();
}

Operation *NNDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                          Type type, Location loc) {
  auto elements = dyn_cast<DenseElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return builder.create<ConstantOp>(loc, elements);
}

} // namespace shardwright::nn
