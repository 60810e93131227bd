#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/passes/codegen/products/loop_sum.h"
#include "shardwright/passes/codegen/products/passes.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_ACCUMULATEPRODUCTSPASS
#include "shardwright/passes/codegen/products/passes.h.inc"

namespace {

/// The last of the views, each the only user of what it views, that follow
/// `value`; and those views.
Value followViews(Value value, SmallVectorImpl<Operation *> &views) {
  while (value.hasOneUse() &&
         isa<nn::ReshapeOp, nn::TransposeOp>(*value.user_begin()))
    value = views.emplace_back(*value.user_begin())->getResult(0);
  return value;
}

/// Lets a loop add a grouped product straight into its sum, by viewing the sum
/// as the product instead of the reverse.
void accumulate(nn::GroupedOuterOp product) {
  SmallVector<Operation *> views;
  Value term = followViews(product, views);
  auto widen =
      term.hasOneUse() ? dyn_cast<nn::CastOp>(*term.user_begin()) : nullptr;
  if (widen && !nn::getElementType(widen).isF32())
    return;
  if (widen)
    term = widen;
  std::optional<LoopSum> sum = LoopSum::of(term);
  if (!sum || product->getBlock() != sum->add->getBlock())
    return;

  OpBuilder builder(sum->add);
  nn::GraphBuilder g(builder, sum->add.getLoc());
  Value total = sum->carried;
  for (Operation *view : llvm::reverse(views))
    if (auto transpose = dyn_cast<nn::TransposeOp>(view))
      total = g.make<nn::TransposeOp>(
          total, invertPermutationVector(transpose.getPermutation()));
    else
      total = g.reshape(total, nn::getShape(view->getOperand(0)));
  Value wide = builder.clone(*product)->getResult(0);
  wide.setType(total.getType());
  total = g.add(total, wide);
  for (Operation *view : views)
    if (auto transpose = dyn_cast<nn::TransposeOp>(view))
      total = g.make<nn::TransposeOp>(total, transpose.getPermutation());
    else
      total = g.reshape(total, nn::getShape(view->getResult(0)));

  sum->add.replaceAllUsesWith(total);
  sum->add.erase();
  if (widen)
    widen.erase();
  for (Operation *view : llvm::reverse(views))
    view->erase();
  product.erase();
}

struct AccumulateProductsPass
    : impl::AccumulateProductsPassBase<AccumulateProductsPass> {
  void runOnModule() override {
    SmallVector<nn::GroupedOuterOp> grouped;
    getOperation().walk([&](nn::GroupedOuterOp op) { grouped.push_back(op); });
    llvm::for_each(grouped, accumulate);
    getOperation().walk([](nn::CastOp widen) {
      auto product = widen.getInput().getDefiningOp<nn::EinsumOp>();
      if (!product || !product->hasOneUse() ||
          !nn::getElementType(widen).isF32() || !LoopSum::of(widen))
        return;
      product->getResult(0).setType(widen.getType());
      widen->replaceAllUsesWith(product);
      widen.erase();
    });
  }
};

} // namespace
} // namespace shardwright
