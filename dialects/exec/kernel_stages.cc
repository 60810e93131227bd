#include "shardwright/dialects/exec/kernel_stages.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace shardwright::exec {

static bool isRoot(Operation &op) {
  return isa<ReduceOp, StoreOp, AccumulateOp, SumRowsOp, CheckOp>(op);
}

static uint64_t getNonZero(ArrayRef<int64_t> strides) {
  uint64_t dimensions = 0;
  for (auto [dimension, stride] : llvm::enumerate(strides))
    dimensions |= static_cast<uint64_t>(stride != 0) << dimension;
  return dimensions;
}

KernelStages::KernelStages(KernelOp kernel)
    : shape(kernel.getShape()),
      rowDimensions(llvm::maskTrailingOnes<uint64_t>(kernel.getRows().size())),
      columnDimensions(llvm::maskTrailingOnes<uint64_t>(shape.size()) &
                       ~rowDimensions) {
  findDimensions(*kernel.getBody());
  findRoots(*kernel.getBody());
  findUses(*kernel.getBody());
}

uint64_t KernelStages::getDimensions(Value value) const {
  Operation *op = value.getDefiningOp();
  return op ? getDimensions(op) : 0;
}

void KernelStages::findDimensions(Block &body) {
  for (Operation &op : body) {
    uint64_t dimensions = 0;
    for (Value operand : op.getOperands())
      dimensions |= getDimensions(operand);
    if (std::optional<Access> access = Access::of(&op))
      dimensions |= getNonZero(access->strides);
    else if (auto index = dyn_cast<IndexOp>(op))
      dimensions |= getNonZero(index.getStrides());

    if (isa<ReduceOp>(op))
      dimensions = rowDimensions;
    else if (isa<ScanOp, AccumulateOp, SumRowsOp>(op))
      dimensions = rowDimensions | columnDimensions;
    infos[&op].dimensions = dimensions;
  }
}

void KernelStages::findRoots(Block &body) {
  DenseMap<Value, unsigned> knownAt;
  for (Operation &op : body) {
    unsigned stage = 0;
    for (Value operand : op.getOperands())
      stage = std::max(stage, knownAt.lookup(operand));
    for (Value result : op.getResults())
      knownAt[result] = isa<ReduceOp>(op) ? stage + 1 : stage;
    if (!isRoot(op))
      continue;
    if (stage >= roots.size())
      roots.resize(stage + 1);
    roots[stage].push_back(&op);
    infos[&op].firstUse = infos[&op].lastUse = stage;
  }
}

void KernelStages::findUses(Block &body) {
  for (Operation &op : llvm::reverse(body)) {
    OpInfo user = info(&op);
    for (Value operand : op.getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!producer || isRoot(*producer))
        continue;
      OpInfo &used = infos[producer];
      used.firstUse = std::min(used.firstUse, user.firstUse);
      used.lastUse = std::max(used.lastUse, user.lastUse);
    }
  }
}

bool KernelStages::canOverwrite(BlockArgument input,
                                BlockArgument output) const {
  if (!output.hasOneUse() || input.getType() != output.getType())
    return false;
  auto store = dyn_cast<StoreOp>(*output.user_begin());
  if (!store || store.getDisplacement() || store.getMask())
    return false;
  // Each element must belong to one point, which reads it before writing it.
  for (auto [size, stride] : llvm::zip_equal(shape, store.getStrides()))
    if (size > 1 && stride == 0)
      return false;
  return llvm::all_of(input.getUsers(), [&](Operation *user) {
    auto load = dyn_cast<LoadOp>(user);
    return load && !load.getDisplacement() &&
           load.getStrides() == store.getStrides() &&
           load.getOffset() == store.getOffset() &&
           getLastUse(load) <= getFirstUse(store);
  });
}

} // namespace shardwright::exec
