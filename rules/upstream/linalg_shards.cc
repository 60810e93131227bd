// Makes a `linalg` structured op right on shards: `linalg.index` stays global,
// and padding stays out of reductions.

#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/rules/upstream/loop_nest.h"
#include "shardwright/rules/upstream/models.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using linalg::LinalgOp;

namespace shardwright::spmd::upstream {
namespace {

/// A split loop, as a dimension of one of the operands.
struct SplitLoop {
  ShardView operand;
  int64_t dim;
};
using SplitLoops = llvm::SmallMapVector<int64_t, SplitLoop, 4>;

SplitLoops findSplitLoops(LinalgOp op, const LoopNest &nest) {
  auto shards = op->getAttrOfType<ArrayAttr>(kPositionAttr);
  SplitLoops loops;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (int64_t dim : llvm::seq<int64_t>(map.getNumResults())) {
      std::optional<int64_t> loop = nest.getFactor(map.getResult(dim));
      if (!loop)
        continue;
      auto shard = cast<ShardAttr>(shards[operand.getOperandNumber()]);
      ShardView view(op, operand.get().getType(), shard);
      if (view.isSplit(dim))
        loops.insert({*loop, {view, dim}});
    }
  }
  return loops;
}

/// A named op's body is implied, so only a generic op can have another.
LinalgOp generalize(OpBuilder &builder, LinalgOp op) {
  if (isa<linalg::GenericOp>(op))
    return op;
  auto generic = builder.create<linalg::GenericOp>(
      op.getLoc(), op->getResultTypes(), op.getDpsInputs(), op.getDpsInits(),
      op.getIndexingMapsArray(), op.getIteratorTypesArray());
  generic.getRegion().takeBody(op->getRegion(0));
  Block *body = generic.getBody();
  // The body of `linalg.map` may lack an argument for its initial value.
  for (Value init : generic->getOperands().drop_front(body->getNumArguments()))
    body->addArgument(getElementTypeOrSelf(init), op.getLoc());
  op->replaceAllUsesWith(generic);
  op->erase();
  builder.setInsertionPoint(generic);
  return generic;
}

void offsetIndex(OpBuilder &builder, linalg::IndexOp index,
                 const SplitLoop &split) {
  Value offset = split.operand.buildOffset(builder, index.getLoc(), split.dim);
  OpBuilder inside(index->getContext());
  inside.setInsertionPointAfter(index);
  auto global = inside.create<arith::AddIOp>(index.getLoc(), index, offset);
  index.getResult().replaceAllUsesExcept(global, global);
}

/// Makes the turns of `loop` that lie in padding leave the results as they are.
void skipPadding(OpBuilder &builder, LinalgOp op, int64_t loop,
                 const SplitLoop &split) {
  Location loc = op.getLoc();
  Value extent = split.operand.buildExtent(builder, loc, split.dim);
  Operation *yield = op.getBlock()->getTerminator();
  OpBuilder inside(yield);
  Value valid = inside.create<arith::CmpIOp>(
      loc, arith::CmpIPredicate::slt, inside.create<linalg::IndexOp>(loc, loop),
      extent);
  for (auto [next, total] :
       llvm::zip(yield->getOpOperands(), op.getRegionOutputArgs()))
    next.set(inside.create<arith::SelectOp>(loc, valid, next.get(), total));
}

} // namespace

void adaptStructuredOp(Operation *operation, OpBuilder &builder) {
  auto op = cast<LinalgOp>(operation);
  LoopNest nest(op);
  SplitLoops loops = findSplitLoops(op, nest);

  SmallVector<linalg::IndexOp> indices;
  op.getBlock()->walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<LinalgOp>() == op &&
        loops.contains(static_cast<int64_t>(index.getDim())))
      indices.push_back(index);
  });
  for (linalg::IndexOp index : indices) {
    op = generalize(builder, op);
    offsetIndex(builder, index,
                loops.find(static_cast<int64_t>(index.getDim()))->second);
  }
  for (const auto &[loop, split] : loops) {
    if (nest.ignoresFilledPadding || !llvm::is_contained(nest.reduced, loop) ||
        !split.operand.isPadded(split.dim))
      continue;
    op = generalize(builder, op);
    skipPadding(builder, op, loop, split);
  }
}

} // namespace shardwright::spmd::upstream
