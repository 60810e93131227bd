#include "shardwright/passes/sharding/planner/storage.h"

using namespace mlir;

namespace shardwright::spmd::planner {
namespace {

/// An expression that reads more tensors than this is stored.
constexpr size_t kMaxSources = 8;
/// To read a scalar or a vector beside a tensor is not to read more.
constexpr double kSlack = 1.05;

/// Only an op that just picks elements commutes with every reduction.
bool isView(const Outline::Op &op) {
  auto keeps = [&](Reduction reduction) {
    return llvm::any_of(op.rule->linearities, [&](const Linearity &linearity) {
      return linearity.reduction == reduction;
    });
  };
  return !isBarrier(op) && op.tensors.size() == 2 && op.numOperands == 1 &&
         keeps(Reduction::Sum) && keeps(Reduction::Max) &&
         op.rule->tensors[0].type.getElementType() ==
             op.rule->tensors[1].type.getElementType();
}

/// Whether an element of a result takes more than a few instructions: the op
/// reduces, or is a function such as `exp`, which commutes with nothing.
bool isCostly(const Outline::Op &op) {
  const OpRule &rule = *op.rule;
  if (rule.results().size() != 1 ||
      llvm::any_of(rule.factors, [](const Factor &factor) {
        return factor.kind == FactorKind::Reduced ||
               factor.kind == FactorKind::Expand || factor.scan != Scan::None;
      }))
    return true;
  return op.numOperands == 1 && rule.linearities.empty() &&
         rule.tensors[0].type == rule.tensors[1].type;
}

/// What the users of a tensor ask of it, looking through views.
struct Demand {
  bool memory = false;
  unsigned lastKernel = 0;
};

} // namespace

double countOperations(const Outline::Op &op) {
  return isView(op) ? 0 : isCostly(op) ? 12 : 2;
}

Storage::Storage(const Outline &outline) : values(outline.tensors.size()) {
  unsigned barriers = 0;
  for (const Outline::Op &op : outline.ops) {
    kernels.push_back(barriers += isBarrier(op));
    barriers += isBarrier(op);
  }
  std::vector<Demand> demands(values.size());
  for (auto [op, kernel] : llvm::reverse(llvm::zip(outline.ops, kernels))) {
    Demand own =
        isView(op) ? demands[op.tensors.back()] : Demand{isBarrier(op), kernel};
    for (unsigned operand : op.operands())
      if (operand != kNone)
        demands[operand] = {
            demands[operand].memory || own.memory,
            std::max(demands[operand].lastKernel, own.lastKernel)};
  }

  for (auto [index, tensor] : llvm::enumerate(outline.tensors))
    if (tensor.role != Outline::Role::Temporary)
      values[index] = {true, {static_cast<unsigned>(index)}};
  std::vector<bool> costly(values.size());
  // For a value that is not stored, the bytes that computing it reads.
  std::vector<double> reads(values.size());
  for (auto [index, op] : llvm::enumerate(outline.ops)) {
    SmallVector<unsigned, 2> sources;
    bool isDear = op.rule && !isView(op) && isCostly(op);
    double read = 0;
    for (unsigned operand : op.operands()) {
      if (operand == kNone)
        continue;
      isDear |= costly[operand];
      read += values[operand].isStored ? outline.tensors[operand].countBytes()
                                       : reads[operand];
      for (unsigned source : values[operand].sources) {
        if (llvm::is_contained(sources, source))
          continue;
        sources.push_back(source);
        values[source].lastReader = index;
      }
    }
    for (unsigned result : op.results()) {
      if (result == kNone || outline.tensors[result].producer != index ||
          outline.tensors[result].shape.empty())
        continue;
      const Demand &demand = demands[result];
      bool isLate = demand.lastKernel > kernels[index];
      if (!op.isLink && !isView(op) &&
          (isBarrier(op) || demand.memory || sources.size() > kMaxSources ||
           (isLate &&
            (isDear ||
             read > kSlack * outline.tensors[result].countBytes())))) {
        values[result] = {true, {result}, static_cast<unsigned>(index)};
      } else {
        values[result].sources = sources;
        costly[result] = isDear;
        reads[result] =
            isView(op) ? std::min(read, outline.tensors[result].countBytes())
                       : read;
      }
    }
  }
}

} // namespace shardwright::spmd::planner
