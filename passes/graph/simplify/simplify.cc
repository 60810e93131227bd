#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/passes/common/origins.h"
#include "shardwright/passes/graph/simplify/passes.h"
#include "shardwright/passes/graph/simplify/rewrites.h"
#include "shardwright/passes/plan/plan.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "shardwright/passes/graph/simplify/passes.h.inc"

namespace {

struct Simplify : impl::SimplifyPassBase<Simplify> {
  using SimplifyPassBase::SimplifyPassBase;

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    nn::populateUnflattenPatterns(set);
    nn::populateProductPatterns(set);
    nn::populateIdiomPatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnModule() override {
    FailureOr<Plan> read = readPlan(plan, &getContext());
    if (failed(read))
      return signalPassFailure();
    const Plan &chosen = given ? *given : *read;
    SymbolTableCollection tables;
    SymbolUserMap callers(tables, getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      nn::routeLookups(function);
      nn::recognizeAttention(function);
      nn::simplifyMasks(function);
      applyPatterns(function);
      nn::recognizeCacheAttention(function);
      // Replicas share their shards with a caller who knows only plain ones.
      if (callers.useEmpty(function) && !chosen.replicas &&
          nn::viewFusedWeights(function, chosen))
        applyPatterns(function);
    }
  }

  void applyPatterns(func::FuncOp function) {
    // From the top, one sweep carries a reshape down a whole chain. The program
    // is valid whether or not the patterns converge.
    (void)applyPatternsGreedily(function, patterns,
                                GreedyRewriteConfig().setUseTopDownTraversal());
    mergeEqualOps(function);
  }

  FrozenRewritePatternSet patterns;
  const Plan *given = nullptr;
};

} // namespace

std::unique_ptr<Pass> createSimplifyPass(const Plan &plan) {
  auto pass = std::make_unique<Simplify>();
  pass->given = &plan;
  return pass;
}

} // namespace shardwright
