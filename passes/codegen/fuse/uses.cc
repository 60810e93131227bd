#include "shardwright/passes/codegen/fuse/uses.h"

#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/nn/ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/codegen/fuse/convolution_order.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::fuse {

static bool isBarrier(Operation *op) {
  return op->getNumRegions() > 0 || spmd::isCollective(op) ||
         isa<nn::EinsumOp, nn::GroupedMatmulOp, nn::GroupedOuterOp,
             nn::KernelCallOp, exec::TransferOp>(op);
}

Uses::Uses(func::FuncOp function) { analyze(function.front()); }

void Uses::analyze(Block &block) {
  unsigned count = 0;
  for (Operation &op : block)
    barriers[&op] = count += isBarrier(&op);
  for (Operation &op : llvm::reverse(block)) {
    for (Value result : op.getResults())
      if (isa<RankedTensorType>(result.getType())) {
        demands[result] = getDemandOfAll(result);
        if (Value count = getRowCountOfAll(result))
          rowCounts[result] = count;
      }
    for (Region &region : op.getRegions())
      if (!region.empty())
        analyze(region.front());
  }
}

bool Uses::areAdjacent(Operation *earlier, Operation *later) const {
  return earlier->getBlock() == later->getBlock() &&
         barriers.lookup(earlier) == barriers.lookup(later);
}

Order Uses::getOrder(Value value) const {
  return getDemand(value).order.value_or(getRowMajorOrder(nn::getRank(value)));
}

/// A product can step through several dimensions of one kind only if they are
/// adjacent in memory.
static std::optional<Order> getOperandOrder(nn::EinsumOp einsum,
                                            OpOperand &use) {
  nn::EinsumTerms terms = einsum.getTerms();
  bool isLhs = use.getOperandNumber() == 0;
  StringRef own = isLhs ? terms.lhs : terms.rhs;
  StringRef other = isLhs ? terms.rhs : terms.lhs;
  Order batch, free, contracted;
  for (auto [dimension, letter] : llvm::enumerate(own))
    (!terms.result.contains(letter) ? contracted
     : other.contains(letter)       ? batch
                                    : free)
        .push_back(static_cast<int64_t>(dimension));
  if (free.size() < 2 && contracted.size() < 2)
    return std::nullopt;
  if (contracted.size() < 2 ||
      contracted.back() - contracted.front() < std::ssize(contracted))
    return getRowMajorOrder(own.size());
  if (contracted.back() + 1 < std::ssize(own))
    std::swap(free, contracted);
  return llvm::to_vector_of<int64_t, 6>(
      llvm::concat<int64_t>(batch, free, contracted));
}

Demand Uses::getDemand(OpOperand &use) const {
  Operation *user = use.getOwner();
  Order rowMajor = getRowMajorOrder(nn::getRank(use.get()));
  bool isFirst = use.getOperandNumber() == 0;
  Demand after =
      user->getNumResults() == 1 ? getDemand(user->getResult(0)) : Demand();
  if (auto transpose = dyn_cast<nn::TransposeOp>(user)) {
    if (after.order)
      for (int64_t &dimension : *after.order)
        dimension = transpose.getPermutation()[dimension];
    return after;
  }
  if (isa<nn::SliceOp, nn::DynamicSliceOp>(user))
    return after;
  if (isa<nn::LeadingRowsOp>(user))
    return isFirst ? after : Demand{.memory = true};
  // Weights may lie either way round.
  if (isa<nn::GroupedMatmulOp>(user) && rowMajor.size() == 3)
    return {.memory = true};
  if (isa<nn::ReshapeOp>(user))
    return {after.memory, after.repeated, after.late, rowMajor};
  if (isa<nn::BroadcastOp>(user))
    return {after.memory, /*repeated=*/true, after.late};
  if (isa<nn::ConcatOp>(user))
    return {.order = after.order};
  if (isa<nn::ElementwiseOpInterface>(user)) {
    if (nn::getShape(use.get()) == nn::getShape(user->getResult(0)))
      return {.order = after.order};
    return {.repeated = countElements(nn::getShape(use.get())) !=
                        countElements(nn::getShape(user->getResult(0)))};
  }
  if (auto einsum = dyn_cast<nn::EinsumOp>(user))
    return {.memory = true, .order = getOperandOrder(einsum, use)};
  if (isa<nn::EmbeddingOp, nn::EmbeddingGradOp>(user) && !isFirst)
    return {.repeated = true};
  if (isa<nn::EmbeddingOp, nn::GatherOp, nn::PadOp, nn::DynamicUpdateOp,
          nn::ScatterOp, nn::WindowsOp>(user))
    return {.memory = isFirst};
  if (auto call = dyn_cast<nn::KernelCallOp>(user); call && call.isBuiltin())
    return {.memory = true,
            .order = getConvolutionOrder(call, use.getOperandNumber())};
  if (isBarrier(user) || user->hasTrait<OpTrait::IsTerminator>())
    return {.memory = true, .order = rowMajor};
  return {};
}

Demand Uses::getDemandOfAll(Value value) const {
  Operation *producer = value.getDefiningOp();
  Demand all;
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    Demand one = getDemand(use);
    all.memory |= one.memory;
    all.repeated |= one.repeated || user != *value.user_begin() ||
                    user->getBlock() != producer->getBlock();
    all.late |= one.late || !areAdjacent(producer, user);
    // The choice must not depend on the order of the use list.
    if (one.order && (!all.order || *one.order < *all.order))
      all.order = one.order;
  }
  return all;
}

/// Whether each row of the user's result needs only that row of the operand.
static bool keepsRows(OpOperand &use) {
  ArrayRef<int64_t> from = nn::getShape(use.get());
  ArrayRef<int64_t> to = nn::getShape(use.getOwner()->getResult(0));
  return !from.empty() && from.take_front() == to.take_front() &&
         TypeSwitch<Operation *, bool>(use.getOwner())
             .Case([&](nn::ElementwiseOpInterface) {
               return from.size() == to.size();
             })
             .Case([](nn::ReshapeOp) { return true; })
             .Case<nn::SliceOp, nn::PadOp, nn::ConcatOp>(
                 [](auto op) { return op.getDim() != 0; })
             .Case([](nn::BroadcastOp op) { return op.getDims()[0] == 0; })
             .Case(
                 [](nn::TransposeOp op) { return op.getPermutation()[0] == 0; })
             .Case([](nn::ReduceOp op) {
               return !llvm::is_contained(op.getDims(), 0);
             })
             .Case([&](nn::EmbeddingOp) { return use.getOperandNumber() == 1; })
             .Default([](Operation *) { return false; });
}

Value Uses::getRowCount(OpOperand &use) const {
  Operation *user = use.getOwner();
  Value count =
      user->getNumResults() == 1 ? getRowCount(user->getResult(0)) : Value();
  bool isMarked = isa<nn::LeadingRowsOp>(user) && use.getOperandNumber() == 0;
  return count && (isMarked || keepsRows(use)) ? count : Value();
}

Value Uses::getRowCountOfAll(Value value) const {
  // A view of marked rows holds no more than they do.
  Operation *source = value.getDefiningOp();
  while (isa_and_present<nn::ReshapeOp, nn::SliceOp, nn::TransposeOp,
                         nn::BroadcastOp>(source) &&
         keepsRows(source->getOpOperand(0)))
    source = source->getOperand(0).getDefiningOp();
  if (auto mark = dyn_cast_if_present<nn::LeadingRowsOp>(source))
    return mark.getCount();
  auto counts = llvm::map_range(
      value.getUses(), [&](OpOperand &use) { return getRowCount(use); });
  return !value.use_empty() && llvm::all_equal(counts) ? *counts.begin()
                                                       : Value();
}

} // namespace shardwright::fuse
