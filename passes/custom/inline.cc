#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/custom/body.h"
#include "shardwright/passes/custom/passes.h"
#include "shardwright/passes/sharding/annotations.h"

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_INLINECUSTOMOPSPASS
#include "shardwright/passes/custom/passes.h.inc"

/// The op's own attributes that are numbers, as i64 and f64.
static DictionaryAttr getNumbers(CustomOp op) {
  Builder builder(op);
  NamedAttrList numbers;
  for (NamedAttribute attr : getOwnAttributes(op)) {
    if (auto real = dyn_cast<FloatAttr>(attr.getValue()))
      numbers.set(attr.getName(),
                  builder.getF64FloatAttr(real.getValueAsDouble()));
    else if (auto integer = dyn_cast<IntegerAttr>(attr.getValue()))
      numbers.set(attr.getName(),
                  builder.getI64IntegerAttr(getInteger(integer)));
  }
  return numbers.getDictionary(op.getContext());
}

static ValueRange buildKernelCall(OpBuilder &builder, CustomOp op,
                                  ValueRange references) {
  auto call = builder.create<KernelCallOp>(
      op.getLoc(), op.getResultTypes(), op.getOpNameAttr(), op.getInputs(),
      references, op.getOpKernelsAttr(), getNumbers(op));
  if (auto position = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr)) {
    SmallVector<Attribute> shards(position.getValue());
    shards.insert(shards.begin() + op.getNumOperands(), references.size(),
                  builder.getUnitAttr());
    call->setDiscardableAttr(spmd::kPositionAttr, builder.getArrayAttr(shards));
  }
  return call.getResults();
}

namespace {

struct InlineCustomOpsPass
    : impl::InlineCustomOpsPassBase<InlineCustomOpsPass> {
  void runOnOperation() override {
    SmallVector<CustomOp> ops;
    getOperation().walk([&](CustomOp op) { ops.push_back(op); });
    if (ops.empty())
      return;
    FailureOr<spmd::MeshOp> mesh = spmd::getModuleMesh(getOperation());
    if (failed(mesh))
      return signalPassFailure();
    spmd::LayoutTable layouts(*mesh);
    spmd::RuleCache rules(getOperation());
    for (CustomOp op : ops) {
      if (failed(localize(op, layouts, rules)))
        return signalPassFailure();
      OpBuilder builder(op);
      SmallVector<Value> results = op.cloneBody(builder);
      op.replaceAllUsesWith(op.getOpKernels()
                                ? buildKernelCall(builder, op, results)
                                : ValueRange(results));
      op.erase();
    }
  }

  static LogicalResult localize(CustomOp op, spmd::LayoutTable &layouts,
                                spmd::RuleCache &rules) {
    if (op.getReference().empty())
      return success();
    if (op->hasAttr(spmd::kPositionAttr))
      return localizeBody(op, layouts, rules);
    // Binding makes the rule positional.
    if (!hasOwnTypes(op))
      return op.emitOpError("is split, but does not know how; run "
                            "--nn-bind-custom-ops before the sharding passes");
    return success();
  }
};

} // namespace
} // namespace shardwright::nn
