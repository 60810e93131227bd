// Fits a rule's pattern to an op: first its operands to the pattern's, then a
// length to each group, then a size to each factor.

#include "shardwright/rules/notation.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

using Count = RulePattern::Count;

class RuleFitter {
public:
  RuleFitter(const RulePattern &pattern, Operation *op)
      : pattern(pattern), op(op) {}

  llvm::Expected<OpRule> fit() {
    rule.numOperands = op->getNumOperands();
    rule.reduction = pattern.reduction;
    rule.positional = pattern.positional;
    rule.tiles = pattern.tiles;
    if (!matchValues(0, pattern.numOperands, op->getOperandTypes(),
                     "operand") ||
        !matchValues(pattern.numOperands, pattern.tensors.size(),
                     op->getResultTypes(), "result") ||
        !createFactors() || !assignDims() || !findSizes() || !checkSizes())
      return llvm::createStringError(error);
    mapLinearities();
    keepScalarsWhole();
    return std::move(rule);
  }

private:
  bool fail(const Twine &message) {
    error = message.str();
    return false;
  }

  const RulePattern::Tensor &getPattern(unsigned tensor) const {
    return pattern.tensors[patternOf[tensor]];
  }
  int64_t getRank(unsigned tensor) const {
    RankedTensorType type = rule.tensors[tensor].type;
    return type ? type.getRank() : 0;
  }
  bool isGroup(const RulePattern::Dim &dim) const {
    return dim.size() == 1 && pattern.names[dim[0]].isGroup;
  }

  /// Optional and variadic values follow the op's segment sizes if it has them,
  /// and are otherwise filled from the left.
  bool matchValues(unsigned begin, unsigned end, TypeRange types,
                   StringRef kind) {
    auto segments =
        op->getAttrOfType<DenseI32ArrayAttr>((kind + "SegmentSizes").str());
    int64_t spare = std::ssize(types);
    for (unsigned index = begin; index < end; ++index)
      spare -= pattern.tensors[index].count == Count::One;
    bool segmented = segments && segments.size() == end - begin;
    size_t next = 0;
    for (unsigned index = begin; index < end && spare >= 0; ++index) {
      int64_t count = 1;
      if (Count declared = pattern.tensors[index].count;
          declared != Count::One) {
        count = declared == Count::Optional ? std::min(spare, count) : spare;
        count = segmented ? segments[index - begin] : count;
        spare -= count;
      }
      for (; count > 0 && next < types.size(); --count) {
        rule.tensors.push_back(
            {.type = dyn_cast<RankedTensorType>(types[next++]),
             .name = StringAttr::get(op->getContext(),
                                     pattern.tensors[index].name)});
        patternOf.push_back(index);
      }
    }
    return spare == 0 ||
           fail("it does not allow " + Twine(types.size()) + " " + kind + "s");
  }

  /// A group is as long as its attribute says, or as the longest tensor needs
  /// in which it is the only group of unknown length.
  bool findLengths(SmallVector<int64_t> &lengths) {
    for (const RulePattern::Name &name : pattern.names) {
      lengths.push_back(name.isGroup ? -1 : 1);
      if (name.lengthAttr.empty())
        continue;
      auto attr = op->getAttrOfType<IntegerAttr>(name.lengthAttr);
      if (!attr || attr.getValue().ugt(UINT8_MAX))
        return fail("the attribute '" + name.lengthAttr + "' is no length");
      lengths.back() = attr.getValue().getSExtValue();
    }
    while (llvm::is_contained(lengths, -1)) {
      SmallVector<int64_t> found(lengths);
      for (unsigned tensor = 0; tensor < rule.tensors.size(); ++tensor) {
        int64_t left = getRank(tensor);
        SmallVector<unsigned> unknown;
        for (const RulePattern::Dim &dim : getPattern(tensor).dims) {
          if (isGroup(dim) && lengths[dim[0]] < 0)
            unknown.push_back(dim[0]);
          else
            left -= isGroup(dim) ? lengths[dim[0]] : 1;
        }
        if (unknown.size() == 1)
          found[unknown[0]] = std::max({found[unknown[0]], left, int64_t{0}});
      }
      if (found == lengths)
        return fail("the groups' lengths are ambiguous; give one a 'length'");
      lengths = found;
    }
    return true;
  }

  bool createFactors() {
    SmallVector<int64_t> lengths;
    if (!findLengths(lengths))
      return false;
    for (auto [name, length] : llvm::zip(pattern.names, lengths)) {
      firstFactor.push_back(rule.factors.size());
      Factor factor = name.factor;
      if (!name.sizeAttr.empty()) {
        if (!op->getAttrOfType<IntegerAttr>(name.sizeAttr))
          return fail("the attribute '" + name.sizeAttr + "' is no integer");
        factor.sizeAttr = StringAttr::get(op->getContext(), name.sizeAttr);
      }
      rule.factors.append(length, factor);
      sized.append(length, name.hasSize);
    }
    firstFactor.push_back(rule.factors.size());
    return true;
  }

  bool assignDims() {
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      for (const RulePattern::Dim &dim : getPattern(index).dims) {
        if (isGroup(dim)) {
          for (unsigned f :
               llvm::seq(firstFactor[dim[0]], firstFactor[dim[0] + 1]))
            tensor.dims.push_back({f});
          continue;
        }
        DimFactors &factors = tensor.dims.emplace_back();
        for (unsigned name : dim)
          factors.push_back(firstFactor[name]);
      }
      // An operand may lack leading dimensions, as in NumPy's broadcasting.
      int64_t missing = std::ssize(tensor.dims) - getRank(index);
      if (missing < 0 || (missing > 0 && index >= rule.numOperands))
        return fail("'" + getPattern(index).name + "' has rank " +
                    Twine(getRank(index)) + ", not " +
                    Twine(tensor.dims.size()));
      tensor.dims.erase(tensor.dims.begin(), tensor.dims.begin() + missing);
    }
    return true;
  }

  /// Sizes each factor that is the only unsized one in a dimension of size 1,
  /// or of another size, as `ones` says. Returns whether there was any.
  bool solveSizes(bool ones, bool products) {
    bool progress = false;
    for (const TensorFactors &tensor : rule.tensors) {
      for (auto [index, dim] : llvm::enumerate(tensor.dims)) {
        int64_t size = tensor.type.getDimSize(index);
        if ((size == 1) != ones || (dim.size() > 1) != products ||
            llvm::count_if(dim, [&](unsigned f) { return !sized[f]; }) != 1)
          continue;
        for (unsigned factor : dim)
          if (sized[factor] && rule.factors[factor].size > 0 && size > 0)
            size /= rule.factors[factor].size;
        unsigned unsized =
            *llvm::find_if(dim, [&](unsigned f) { return !sized[f]; });
        rule.factors[unsized].size = size;
        sized[unsized] = progress = true;
      }
    }
    return progress;
  }

  bool findSizes() {
    // A dimension of size 1 may be broadcast, so it is believed last.
    while (solveSizes(false, false) || solveSizes(false, true) ||
           solveSizes(true, false) || solveSizes(true, true)) {
    }
    for (const TensorFactors &tensor : rule.tensors)
      for (const DimFactors &dim : tensor.dims)
        if (!llvm::all_of(dim, [&](unsigned f) { return sized[f]; }))
          return fail("the factors' sizes are ambiguous; give one a 'size'");
    return true;
  }

  /// Checks one dimension, and leaves it the factors that can split it.
  bool settleDim(unsigned tensor, int64_t size, DimFactors &dim) {
    int64_t product = 1;
    bool dynamic = ShapedType::isDynamic(size);
    for (unsigned factor : dim) {
      dynamic |= ShapedType::isDynamic(rule.factors[factor].size);
      product *= dynamic ? 1 : rule.factors[factor].size;
    }
    if (dynamic || (product == 0 && size <= 1)) {
      for (unsigned factor : dim)
        rule.factors[factor].kind = FactorKind::Whole;
      return true;
    }
    if (size == 1 && product != 1 && tensor < rule.numOperands)
      dim.clear();
    if (!dim.empty() && size != product)
      return fail("'" + getPattern(tensor).name + "' has a dimension of " +
                  Twine(size) + " where its factors give " + Twine(product));
    if (dim.size() < 2)
      return true;
    // A factor of size 1 cannot split a dimension that it shares.
    llvm::erase_if(dim, [&](unsigned index) {
      Factor &factor = rule.factors[index];
      if (factor.size == 1)
        factor.kind = FactorKind::Whole;
      return factor.size == 1;
    });
    if (dim.size() > 1)
      for (unsigned factor : dim)
        rule.factors[factor].multipleOf =
            std::max<int64_t>(rule.factors[factor].multipleOf, 1);
    return true;
  }

  bool checkSizes() {
    for (auto [index, tensor] : llvm::enumerate(rule.tensors))
      for (auto [position, dim] : llvm::enumerate(tensor.dims))
        if (!settleDim(index, tensor.type.getDimSize(position), dim))
          return false;
    return true;
  }

  void mapLinearities() {
    for (const Linearity &declared : pattern.linearities) {
      Linearity actual{declared.reduction, {}, {}, declared.deferred};
      for (auto [tensor, source] : llvm::enumerate(patternOf)) {
        if (llvm::is_contained(declared.operands, source))
          actual.operands.push_back(tensor);
        if (llvm::is_contained(declared.results, source))
          actual.results.push_back(tensor);
      }
      if (!actual.operands.empty())
        rule.linearities.push_back(std::move(actual));
    }
  }

  /// Only a ranked tensor can be partial, so an op with another result needs
  /// all the terms of it. A size is the same whatever the terms are.
  void keepScalarsWhole() {
    StringRef name = op->getName().getStringRef();
    if (name == "tensor.dim" || name == "tensor.rank" ||
        llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
      return;
    for (Factor &factor : rule.factors)
      if (factor.kind == FactorKind::Reduced)
        factor.kind = FactorKind::Whole;
    rule.linearities.clear();
  }

  const RulePattern &pattern;
  Operation *op;
  OpRule rule;
  std::string error;
  /// For each of the op's tensors, which of the pattern's it is.
  SmallVector<unsigned> patternOf;
  /// For each name, where its factors begin; then the end.
  SmallVector<unsigned> firstFactor;
  SmallVector<bool> sized;
};

} // namespace

llvm::Expected<OpRule> applyRule(const RulePattern &pattern, Operation *op) {
  return RuleFitter(pattern, op).fit();
}

} // namespace shardwright::spmd
