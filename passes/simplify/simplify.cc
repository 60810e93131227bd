#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/passes/simplify/passes.h"
#include "shardwright/passes/simplify/rewrites.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "shardwright/passes/simplify/passes.h.inc"

namespace {

struct Simplify : impl::SimplifyPassBase<Simplify> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    nn::populateUnflattenPatterns(set);
    nn::populateProductPatterns(set);
    nn::populateIdiomPatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    SymbolTableCollection tables;
    SymbolUserMap callers(tables, getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      nn::recognizeAttention(function);
      nn::simplifyMasks(function);
      applyPatterns(function);
      if (callers.useEmpty(function) && nn::viewFusedWeights(function))
        applyPatterns(function);
    }
  }

  void applyPatterns(func::FuncOp function) {
    // From the top, one sweep carries a reshape down a whole chain. The program
    // is valid whether or not the patterns converge.
    (void)applyPatternsGreedily(function, patterns,
                                GreedyRewriteConfig().setUseTopDownTraversal());
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
  }

  FrozenRewritePatternSet patterns;
};

} // namespace
} // namespace shardwright
