#include "shardwright/passes/to_core/rewrites.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/dialects/spmd/interfaces.h"
#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/dialects/spmd/ops.h"

using namespace mlir;

namespace shardwright {

LogicalResult expandOnce(Operation *op) {
  auto expandable = dyn_cast<spmd::ExpandOpInterface>(op);
  if (!expandable)
    return failure();
  OpBuilder builder(op);
  SmallVector<Value> results = expandable.expand(builder);
  if (results.empty())
    return failure();
  op->replaceAllUsesWith(results);
  op->erase();
  return success();
}

LogicalResult checkSerialAxesAreLoops(ModuleOp module) {
  WalkResult walk = module.walk([](spmd::AxisIndexOp op) -> WalkResult {
    std::optional<spmd::Mesh> mesh = spmd::Mesh::lookup(op, op.getMeshAttr());
    if (!mesh || !mesh->isSerial(mesh->resolve(op.getAxis())))
      return success();
    return emitError(op.getLoc())
           << "this op needs its position on the serial axis \""
           << op.getAxis().getName().getValue()
           << "\"; run --nn-serialize first";
  });
  return failure(walk.wasInterrupted());
}

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

void cleanUp(Operation *root) {
  MLIRContext *context = root->getContext();
  RewritePatternSet patterns(context);
  context->getLoadedDialect<nn::NNDialect>()->getCanonicalizationPatterns(
      patterns);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(
      GreedySimplifyRegionLevel::Disabled);
  // The IR is right whether or not the driver reaches a fixed point.
  (void)applyPatternsGreedily(root, std::move(patterns), config);

  // The driver leaves the constants that it hoists without a location.
  root->walk([](Operation *op) {
    if (op->hasTrait<OpTrait::ConstantLike>() && isa<UnknownLoc>(op->getLoc()))
      op->setLoc(op->getParentOp()->getLoc());
  });

  IRRewriter rewriter(context);
  DominanceInfo dominance(root);
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

} // namespace shardwright
