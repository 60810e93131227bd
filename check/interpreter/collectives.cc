#include "shardwright/check/interpreter/collectives.h"

#include "shardwright/check/interpreter/core_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::interpreter {
namespace {

ArrayRef<spmd::AxisAttr> axesOf(Operation *op) {
  return spmd::getAxisList(op).getAxes();
}

std::optional<spmd::Reduction> reductionOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<spmd::Reduction>>(op)
      .Case<spmd::AllReduceOp, spmd::ReduceScatterOp>(
          [](auto reducing) { return reducing.getReduction(); })
      .Default([](Operation *) { return std::nullopt; });
}

/// Whether the op only cuts and joins flat buffers, in `parts` equal blocks.
bool isPlain(Operation *op, int64_t parts) {
  auto rows = [](Value value) {
    return cast<ShapedType>(value.getType()).getDimSize(0);
  };
  Value input = op->getOperand(0);
  Value result = op->getResult(0);
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](spmd::AllGatherOp gather) {
        return gather.getDim() == 0 && rows(result) == rows(input) * parts;
      })
      .Case([&](spmd::ReduceScatterOp scatter) {
        return scatter.getDim() == 0 && rows(input) == rows(result) * parts;
      })
      .Case([&](spmd::AllToAllOp exchange) {
        return exchange.getSplitDim() == 0 && exchange.getConcatDim() == 0 &&
               rows(input) == rows(result) && rows(input) % parts == 0;
      })
      .Default([](Operation *) { return true; });
}

/// The position that sends to `target` in a shift or a permute of pairs.
std::optional<int64_t> findSender(Operation *op, int64_t target,
                                  int64_t parts) {
  if (auto pairs = dyn_cast<spmd::PermutePairsOp>(op)) {
    for (auto [from, to] : llvm::zip(pairs.getSources(), pairs.getTargets()))
      if (to == target)
        return from;
    return std::nullopt;
  }
  auto shift = cast<spmd::ShiftOp>(op);
  for (int64_t from = 0; from < parts; ++from)
    if (int64_t miss = from + shift.getOffset() - target;
        (shift.getCyclic() ? miss % parts : miss) == 0)
      return from;
  return std::nullopt;
}

Tensor receive(Operation *op, const Shards &input, const Ranks &ranks,
               int64_t rank) {
  ArrayRef<spmd::AxisAttr> axes = axesOf(op);
  if (auto permute = dyn_cast<spmd::PermuteOp>(op))
    return input[ranks.peer(rank, axes,
                            ranks.position(rank, permute.getTo().getAxes()))];

  int64_t parts = ranks.groupSize(axes);
  if (isa<spmd::ShiftOp, spmd::PermutePairsOp>(op)) {
    std::optional<int64_t> source =
        findSender(op, ranks.position(rank, axes), parts);
    return source ? input[ranks.peer(rank, axes, *source)]
                  : Tensor(op->getResult(0).getType());
  }
  bool scatters = isa<spmd::ReduceScatterOp, spmd::AllToAllOp>(op);
  std::optional<spmd::Reduction> reduction = reductionOf(op);
  Tensor result(op->getResult(0).getType());
  result.elements.clear();
  for (int64_t sender = 0; sender < parts; ++sender) {
    ArrayRef<Scalar> message = input[ranks.peer(rank, axes, sender)].elements;
    if (scatters) {
      size_t block = message.size() / parts;
      message = message.slice(ranks.position(rank, axes) * block, block);
    }
    if (!reduction || sender == 0) {
      llvm::append_range(result.elements, message);
      continue;
    }
    for (auto [total, term] : llvm::zip_equal(result.elements, message))
      total = combine(*reduction, result.elementType, total, term);
  }
  return result;
}

} // namespace

FailureOr<Shards> evaluateCollective(Operation *op, const Shards &input,
                                     const Ranks &ranks) {
  if (!isPlain(op, ranks.groupSize(axesOf(op))))
    return op->emitOpError(
        "is in the core only on dimension 0 and with even sizes");
  Shards results;
  for (int64_t rank = 0; rank < ranks.size(); ++rank)
    results.push_back(receive(op, input, ranks, rank));
  return results;
}

std::string describeCollective(Operation *op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << op->getName().stripDialect() << ' ';
  if (std::optional<spmd::Reduction> reduction = reductionOf(op))
    os << spmd::stringifyReduction(*reduction);
  os << '{';
  llvm::interleaveComma(axesOf(op), os, [&](spmd::AxisAttr axis) {
    os << axis.getName();
    if (!axis.isWhole())
      os << ":(" << axis.getPreSize() << ')' << axis.getSubSize();
  });
  os << "} " << op->getOperand(0).getType();
  return text;
}

} // namespace shardwright::interpreter
