#include "shardwright/passes/sharding/partition/split_op.h"

#include "shardwright/dialects/spmd/signature.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace shardwright::spmd {

void setPosition(LayoutTable &layouts, const SplitOp &split) {
  Builder builder(split.op);
  SmallVector<Attribute> shards;
  for (auto [tensor, layout] : llvm::zip(split.rule->tensors, split.layouts))
    shards.push_back(layout ? ShardAttr::get(builder.getContext(),
                                             tensor.type.getShape(),
                                             layouts.getAttr(layout))
                            : Attribute(builder.getUnitAttr()));
  split.op->setDiscardableAttr(kPositionAttr, builder.getArrayAttr(shards));
}

/// Every operand is filled, not only one of a product's: zero times whatever
/// the other's padding holds may be NaN.
static void fillPadding(const Mesh &mesh, const SplitOp &split,
                        unsigned factor) {
  OpBuilder builder(split.op);
  for (auto [operand, tensor] :
       llvm::zip(split.op->getOpOperands(), split.rule->operands()))
    for (auto [dim, factors] : llvm::enumerate(tensor.dims))
      if (llvm::is_contained(factors, factor))
        operand.set(builder.create<FillPaddingOp>(
            split.op->getLoc(), operand.get(), mesh.getSymbol().getValue(),
            mesh.getListAttr((*split.factors)[factor]), split.rule->reduction,
            dim, split.rule->factors[factor].size));
}

static bool isZero(Value tensor) {
  if (Operation *source = tensor.getDefiningOp();
      source && source->getName().getStringRef() == "linalg.fill")
    tensor = source->getOperand(0);
  return matchPattern(tensor, m_AnyZeroFloat()) ||
         matchPattern(tensor, m_Zero());
}

/// Leaves each operand that counts once to the first of the devices that share
/// the sum.
static void countOnce(const Mesh &mesh, const SplitOp &split) {
  OpBuilder builder(split.op);
  for (auto [operand, tensor] :
       llvm::zip(split.op->getOpOperands(), split.rule->operands())) {
    Axes axes;
    for (unsigned factor : tensor.once)
      llvm::append_range(axes, (*split.factors)[factor]);
    if (!axes.empty() && !isZero(operand.get()))
      operand.set(builder.create<MakePartialOp>(
          split.op->getLoc(), operand.get(), mesh.getSymbol().getValue(),
          mesh.getListAttr(axes), Reduction::Sum));
  }
}

void adaptToShards(LayoutTable &layouts, const SplitOp &split) {
  countOnce(layouts.getMesh(), split);
  if (split.rule->positional)
    setPosition(layouts, split);
  for (auto [index, factor, axes] :
       llvm::enumerate(split.rule->factors, *split.factors)) {
    if (factor.sizeAttr) {
      Type type =
          split.op->getAttrOfType<IntegerAttr>(factor.sizeAttr).getType();
      split.op->setAttr(
          factor.sizeAttr,
          IntegerAttr::get(type, getChunkSize(factor.size, axes)));
    }
    // Padding ends a shard, which is where a scan in reverse starts.
    if ((factor.kind == FactorKind::Reduced || factor.scan == Scan::Reverse) &&
        !factor.masksPadding && !splitsEvenly(factor.size, axes))
      fillPadding(layouts.getMesh(), split, index);
  }
}

} // namespace shardwright::spmd
