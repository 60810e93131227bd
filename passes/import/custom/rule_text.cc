#include "shardwright/passes/import/custom/rule_text.h"

#include "shardwright/rules/windows.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::nn {

static std::string nameFactor(unsigned index) {
  return "f" + std::to_string(index);
}

static std::string nameTensor(unsigned index) {
  return "t" + std::to_string(index);
}

static std::string writeDim(const DimFactors &dim) {
  std::string names = llvm::join(llvm::map_range(dim, nameFactor), " ");
  if (dim.size() > 1)
    return "(" + names + ")";
  return dim.empty() ? "_" : names;
}

/// A body is cut along a window from its results back, so they must have it.
static FactorKind getKind(const OpRule &rule, unsigned factor) {
  FactorKind kind = rule.factors[factor].kind;
  return kind == FactorKind::Reduced && rule.hasWindow(factor)
             ? FactorKind::Whole
             : kind;
}

static std::string writeTensor(const OpRule &rule, unsigned index,
                               SmallVectorImpl<std::string> &clauses) {
  const TensorFactors &tensor = rule.tensors[index];
  SmallVector<std::string> dims = llvm::map_to_vector(tensor.dims, writeDim);
  for (const Window &window : tensor.windows)
    dims[window.dim] =
        writeWindow(window, nameTensor(index), dims[window.dim], clauses);
  std::string sums;
  for (unsigned factor : tensor.once)
    if (getKind(rule, factor) == FactorKind::Reduced)
      sums += " " + nameFactor(factor);
  if (!sums.empty())
    clauses.push_back("once " + nameTensor(index) + " in" + sums);
  return nameTensor(index) + "(" + llvm::join(dims, " ") + ")";
}

static std::string writeClauses(const OpRule &rule, unsigned index) {
  const Factor &factor = rule.factors[index];
  std::string name = nameFactor(index), text;
  auto add = [&](bool applies, const Twine &keyword, const Twine &value = "") {
    if (applies)
      text += ("; " + keyword + " " + name + value).str();
  };
  add(true, "size", " = " + Twine(factor.size));
  FactorKind kind = getKind(rule, index);
  add(factor.scan != Scan::None,
      (factor.scan == Scan::Reverse ? "scan reverse " : "scan ") +
          stringifyReduction(rule.reduction));
  add(kind == FactorKind::Reduced,
      "reduce " + stringifyReduction(rule.reduction));
  // Neither a body nor a kernel can send anything round a ring or on a route.
  add(kind == FactorKind::Whole || kind == FactorKind::Ring ||
          kind == FactorKind::Destination,
      "whole");
  add(kind == FactorKind::Expand, factor.merges ? "merge" : "expand");
  if (kind == FactorKind::Expand && factor.merges)
    for (auto [place, operand] : llvm::enumerate(rule.operands()))
      if (operand.has(index) && operand.windows.empty())
        text +=
            "; fill " + nameTensor(place) + " = " + writeNumber(operand.fill);
  add(factor.isOwn, "each");
  add(factor.masksPadding, "masks");
  add(factor.inProduct, "product");
  add(factor.inner, "inner");
  add(factor.tileable, "tile", " = " + Twine(rule.tiles));
  add(factor.multipleOf != 0, "multiple", " = " + Twine(factor.multipleOf));
  if (factor.sizeAttr)
    add(true, "bind", " = " + factor.sizeAttr.getValue());
  return text;
}

std::string writeCustomRule(const OpRule &rule) {
  SmallVector<std::string> operands, results, clauses;
  for (unsigned index = 0; index < rule.tensors.size(); ++index)
    (index < rule.numOperands ? operands : results)
        .push_back(writeTensor(rule, index, clauses));
  if (rule.copies)
    clauses.emplace_back("copies");
  if (rule.pure)
    clauses.emplace_back("pure");
  operands.push_back("keys()*");
  std::string text = llvm::join(operands, ", ") + " -> " +
                     llvm::join(results, ", ") + " positional";
  for (const std::string &clause : clauses)
    text += "; " + clause;
  for (unsigned factor = 0; factor < rule.factors.size(); ++factor)
    if (llvm::any_of(rule.tensors, [&](const TensorFactors &tensor) {
          return tensor.has(factor);
        }))
      text += writeClauses(rule, factor);
  for (const Linearity &linearity : rule.linearities)
    text += llvm::formatv(
        "; {0} {1}: {2} -> {3}", linearity.deferred ? "defers" : "keeps",
        stringifyReduction(linearity.reduction),
        llvm::join(llvm::map_range(linearity.operands, nameTensor), " & "),
        llvm::join(llvm::map_range(linearity.results, nameTensor), ", "));
  return text;
}

void keepSinglesWhole(OpRule &rule) {
  for (Factor &factor : rule.factors)
    if (factor.size == 1)
      factor.kind = FactorKind::Whole;
}

OpRule deriveGradientRule(const OpRule &forward, ArrayRef<unsigned> given,
                          ArrayRef<unsigned> wanted, bool hasBody) {
  OpRule rule{.factors = forward.factors, .tiles = forward.tiles};
  llvm::append_range(rule.tensors, forward.operands());
  // The gradient of an operand that counts once is no sum, so each device
  // computes all of it, from all of the operand.
  for (TensorFactors &operand : rule.tensors)
    operand.once.clear();
  for (unsigned result : given)
    rule.tensors.push_back(forward.results()[result]);
  rule.numOperands = rule.tensors.size();
  for (unsigned operand : wanted)
    rule.tensors.push_back(forward.operands()[operand]);

  for (auto [index, factor] : llvm::enumerate(rule.factors)) {
    bool isReduced = factor.kind == FactorKind::Reduced;
    auto has = [&, index = index](const TensorFactors &tensor) {
      return tensor.has(index);
    };
    // The rule does not say which operands a result of its own depends on.
    bool needsParts =
        std::exchange(factor.merges, false) ||
        (factor.isOwn && !llvm::all_of(rule.results(), has)) ||
        llvm::any_of(forward.results(), [&, index = index](const auto &result) {
          return llvm::is_contained(result.once, index);
        });
    if (std::exchange(factor.scan, Scan::None) != Scan::None ||
        forward.hasWindow(index) || needsParts) {
      factor.kind = hasBody && factor.kind != FactorKind::Whole
                        ? FactorKind::Expand
                        : FactorKind::Whole;
    } else if (isReduced && forward.reduction != Reduction::Sum) {
      factor.kind = FactorKind::Whole;
    } else if (isReduced || factor.kind == FactorKind::Parallel) {
      bool inAll = llvm::all_of(rule.results(), has);
      factor.kind = inAll ? FactorKind::Parallel : FactorKind::Reduced;
      // Bodies are masked inside, and kernels have the extents.
      factor.masksPadding = true;
    }
  }
  return rule;
}

} // namespace shardwright::nn
