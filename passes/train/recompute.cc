#include "shardwright/passes/train/recompute.h"

#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/passes/sharding/annotations.h"
#include "shardwright/passes/source/source.h"

using namespace mlir;

namespace shardwright {

static StringRef findLayer(Operation *op, const llvm::StringSet<> &layers) {
  return findEnclosing(getModulePath(op->getLoc()), [&](StringRef module) {
    return layers.contains(module);
  });
}

/// Constants and weights stay as they are, so that they are split and gathered
/// as without recomputation.
static bool isActivation(Value value) {
  if (!isa<RankedTensorType>(value.getType()))
    return false;
  while (Operation *op = value.getDefiningOp()) {
    if (op->getNumOperands() != 1 || op->getNumRegions() != 0)
      return op->getNumOperands() != 0;
    value = op->getOperand(0);
  }
  return !spmd::isParameter(value);
}

Recomputation::Recomputation(func::FuncOp function, ArrayRef<std::string> paths)
    : function(function), layers(llvm::from_range, paths) {
  if (layers.empty())
    return;
  function.walk([&](Operation *op) {
    bool repeatable = op->getNumRegions() == 0 && isMemoryEffectFree(op);
    Place place{repeatable ? findLayer(op, layers) : "", forward.size()};
    forward[op] = place;
  });
}

void Recomputation::apply() {
  if (layers.empty())
    return;
  DenseMap<std::pair<Block *, StringRef>, IRMapping> copies;
  function.walk([&](Operation *op) {
    if (forward.contains(op))
      return;
    if (StringRef layer = findLayer(op, layers); !layer.empty())
      redirect(op, layer, copies[{op->getBlock(), layer}]);
  });
}

void Recomputation::redirect(Operation *user, StringRef layer,
                             IRMapping &copies) {
  auto isInLayer = [&](Value value) {
    return forward.lookup(value.getDefiningOp()).layer == layer;
  };
  SetVector<Operation *> needed;
  auto addSources = [&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isInLayer(operand) && !copies.contains(operand))
        needed.insert(operand.getDefiningOp());
  };
  addSources(user);
  for (size_t next = 0; next < needed.size(); ++next)
    addSources(needed[next]);
  SmallVector<Operation *> ops = needed.takeVector();
  llvm::sort(ops, [&](Operation *a, Operation *b) {
    return forward.at(a).order < forward.at(b).order;
  });

  OpBuilder builder(user);
  for (Operation *op : ops) {
    for (Value input : op->getOperands()) {
      if (copies.contains(input) || !isActivation(input))
        continue;
      auto barrier = builder.create<nn::DetachOp>(op->getLoc(), input);
      barrier->setDiscardableAttr(nn::kRecomputedAttr, builder.getUnitAttr());
      copies.map(input, barrier.getResult());
    }
    builder.clone(*op, copies);
  }
  for (OpOperand &operand : user->getOpOperands())
    if (isInLayer(operand.get()))
      operand.set(copies.lookup(operand.get()));
}

} // namespace shardwright
