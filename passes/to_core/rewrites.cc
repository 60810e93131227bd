#include "shardwright/passes/to_core/rewrites.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/dialects/spmd/interfaces.h"
#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/sharding/size_limits.h"

using namespace mlir;

namespace shardwright {
namespace {

/// Copies can double at each level of calls.
constexpr int64_t kMaxInlinedOps = int64_t{1} << 20;

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  LogicalResult flatten(func::FuncOp function) {
    active.insert(function);
    WalkResult result = function.walk(
        [&](func::CallOp call) { return WalkResult(inlineCall(call)); });
    active.erase(function);
    return failure(result.wasInterrupted());
  }

private:
  LogicalResult inlineCall(func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee)
      return call.emitError("'")
             << call.getCallee() << "' is no function of the outermost module";
    if (active.size() > kMaxNesting)
      return call.emitError()
             << "calls are nested more than " << kMaxNesting << " deep";
    if (active.contains(callee))
      return call.emitError("recursion is not supported: '")
             << call.getCallee() << "' calls itself";
    if (!callee.getBody().hasOneBlock())
      return call.emitError("'")
             << call.getCallee() << "' needs a body of one block";
    if (failed(flatten(callee)))
      return failure();
    callee.walk([&](Operation *) { ++inlinedOps; });
    if (inlinedOps > kMaxInlinedOps)
      return call.emitError()
             << "the calls expand to more than " << kMaxInlinedOps << " ops";

    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, mapping);
    for (auto [result, value] : llvm::zip_equal(
             call.getResults(), callee.front().getTerminator()->getOperands()))
      result.replaceAllUsesWith(mapping.lookup(value));
    call.erase();
    return success();
  }

  SymbolTable symbols;
  llvm::SmallPtrSet<Operation *, 8> active;
  int64_t inlinedOps = 0;
};

} // namespace

LogicalResult inlineCalls(ModuleOp module) {
  Inliner inliner(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && failed(inliner.flatten(function)))
      return failure();
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!function.isPublic())
      function.erase();
  return success();
}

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
