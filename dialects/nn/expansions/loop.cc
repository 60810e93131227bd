#include "shardwright/dialects/nn/expansions/loop.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace shardwright::nn {

void buildLoop(GraphBuilder &g, int64_t end, int64_t step, Values &carried,
               function_ref<void(Value, Values &)> build) {
  Value first = g.create<arith::ConstantIndexOp>(0);
  Value last = g.create<arith::ConstantIndexOp>(end);
  Value stride = g.create<arith::ConstantIndexOp>(step);
  auto loop =
      g.create<scf::ForOp>(first, last, stride, carried,
                           [](OpBuilder &, Location, Value, ValueRange) {});
  g.builder.setInsertionPointToStart(loop.getBody());
  llvm::copy(loop.getRegionIterArgs(), carried.begin());
  build(loop.getInductionVar(), carried);
  g.create<scf::YieldOp>(carried);
  g.builder.setInsertionPointAfter(loop);
  carried = Values(loop.getResults());
}

} // namespace shardwright::nn
