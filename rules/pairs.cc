#include "shardwright/rules/pairs.h"

#include "mlir/IR/Operation.h"

using namespace mlir;

namespace shardwright::spmd {

using Tensor = RulePattern::Tensor;
using Count = RulePattern::Count;

static bool isPaired(const RulePattern &pattern, const Tensor &tensor) {
  auto isOwn = [&](unsigned name) { return pattern.names[name].factor.isOwn; };
  return tensor.count == Count::Variadic &&
         llvm::any_of(tensor.dims, [&](const RulePattern::Dim &dim) {
           return llvm::any_of(dim, isOwn);
         });
}

/// How many values each paired tensor stands for; nothing if none is paired.
static std::optional<int64_t> countPairs(const RulePattern &pattern,
                                         ArrayRef<Tensor> tensors,
                                         int64_t values) {
  int64_t paired = 0;
  for (const Tensor &tensor : tensors) {
    paired += isPaired(pattern, tensor);
    values -= tensor.count == Count::One;
  }
  if (paired == 0)
    return std::nullopt;
  return std::max<int64_t>(values, 0) / paired;
}

static Tensor copyForPair(Tensor tensor, int64_t pair,
                          ArrayRef<unsigned> names) {
  tensor.name += std::to_string(pair);
  tensor.count = Count::One;
  for (RulePattern::Dim &dim : tensor.dims)
    for (unsigned &name : dim)
      name = names[name];
  for (RulePattern::Window &window : tensor.windows)
    for (RulePattern::Term &term : window.terms)
      if (term.name)
        term.name = names[*term.name];
  return tensor;
}

std::optional<RulePattern> spellOutPairs(const RulePattern &pattern,
                                         Operation *op) {
  ArrayRef<Tensor> tensors = pattern.tensors;
  std::optional<int64_t> pairs = countPairs(
      pattern, tensors.drop_front(pattern.numOperands), op->getNumResults());
  if (!pairs)
    return std::nullopt;

  RulePattern spelled = pattern;
  // For each pair, where it finds each of the pattern's names.
  SmallVector<SmallVector<unsigned>> names(
      *pairs, llvm::to_vector(llvm::seq<unsigned>(pattern.names.size())));
  for (int64_t pair = 1; pair < *pairs; ++pair) {
    for (auto [name, place] : llvm::zip(pattern.names, names[pair])) {
      if (name.factor.isOwn) {
        place = spelled.names.size();
        spelled.names.push_back(name);
      }
    }
  }

  // For each of the pattern's tensors, the new ones that it becomes.
  SmallVector<SmallVector<unsigned>> copies(tensors.size());
  spelled.tensors.clear();
  spelled.numOperands = 0;
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    bool paired = isPaired(pattern, tensor);
    for (int64_t pair : llvm::seq(paired ? *pairs : int64_t{1})) {
      copies[index].push_back(spelled.tensors.size());
      spelled.tensors.push_back(paired ? copyForPair(tensor, pair, names[pair])
                                       : tensor);
      spelled.numOperands += index < pattern.numOperands;
    }
  }

  spelled.linearities.clear();
  for (const Linearity &linearity : pattern.linearities) {
    auto add = [&](function_ref<ArrayRef<unsigned>(unsigned)> getCopies) {
      Linearity copy{linearity.reduction, {}, {}, linearity.deferred};
      for (unsigned operand : linearity.operands)
        llvm::append_range(copy.operands, getCopies(operand));
      for (unsigned result : linearity.results)
        llvm::append_range(copy.results, getCopies(result));
      if (!copy.results.empty())
        spelled.linearities.push_back(std::move(copy));
    };
    // An operand that the pairs share makes all their results partial at once.
    auto hasPairs = [&](unsigned t) { return isPaired(pattern, tensors[t]); };
    if (*pairs > 1 && llvm::all_of(linearity.operands, hasPairs) &&
        llvm::all_of(linearity.results, hasPairs))
      for (int64_t pair : llvm::seq(*pairs))
        add([&](unsigned tensor) {
          return ArrayRef(copies[tensor]).slice(pair, 1);
        });
    add([&](unsigned tensor) { return ArrayRef(copies[tensor]); });
  }
  return spelled;
}

llvm::Expected<SmallVector<MergedPair>> findMergedPairs(const OpRule &rule,
                                                        unsigned factor) {
  SmallVector<MergedPair> pairs;
  for (auto [index, operand] : llvm::enumerate(rule.operands())) {
    if (!operand.has(factor))
      continue;
    auto result = static_cast<unsigned>(rule.numOperands + pairs.size());
    if (result == rule.tensors.size())
      return llvm::createStringError("'merge' needs a result for '" +
                                     operand.name.getValue() + "'");
    const TensorFactors &merged = rule.tensors[result];
    auto dim = static_cast<unsigned>(
        llvm::find(operand.dims, DimFactors{factor}) - operand.dims.begin());
    bool keepsDim = merged.dims.size() == operand.dims.size();
    SmallVector<DimFactors, 4> expected = operand.dims;
    bool fits = dim < expected.size() && merged.type && !merged.has(factor) &&
                merged.type.getElementType() == operand.type.getElementType();
    if (fits && keepsDim) {
      expected[dim] = merged.dims[dim];
      fits = llvm::all_of(expected[dim], [&](unsigned other) {
        return rule.factors[other].kind == FactorKind::Whole;
      });
    } else if (fits) {
      expected.erase(expected.begin() + dim);
    }
    if (!fits || merged.dims != expected)
      return llvm::createStringError(
          "'merge' needs '" + merged.name.getValue() + "' to be like '" +
          operand.name.getValue() +
          "', with nothing or a whole dimension for the merged one");
    pairs.push_back({static_cast<unsigned>(index), result, dim, keepsDim});
  }
  if (pairs.size() != rule.results().size())
    return llvm::createStringError(
        "'merge' needs, for each result, an operand that has the factor");
  return pairs;
}

} // namespace shardwright::spmd
