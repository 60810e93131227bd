// Fits a rule's pattern to an op: first its operands to the pattern's, then a
// length to each group, then a size to each factor.

#include "shardwright/rules/fit_windows.h"
#include "shardwright/rules/pairs.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringExtras.h"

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
    rule.copies = pattern.copies;
    rule.pure = pattern.pure;
    if (rule.pure && isa<MemoryEffectOpInterface>(op) &&
        !isMemoryEffectFree(op))
      return llvm::createStringError("it says 'pure', but the op has effects");
    if (!matchValues(0, pattern.numOperands, op->getOperandTypes(),
                     "operand") ||
        !matchValues(pattern.numOperands, pattern.tensors.size(),
                     op->getResultTypes(), "result") ||
        !createFactors() || !assignDims() || !findSizes() || !checkSizes())
      return llvm::createStringError(error);
    if (llvm::Error misfit =
            fitWindows(pattern, op, patternOf, firstFactor, rule))
      return misfit;
    mapLinearities();
    mapRing();
    keepScalarsWhole();
    mapOnce();
    for (auto [index, factor] : llvm::enumerate(rule.factors))
      if (factor.merges && factor.kind == FactorKind::Expand)
        if (auto pairs = findMergedPairs(rule, index); !pairs)
          return pairs.takeError();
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

  /// The part of a tensor's pattern that begins with `group`, if it has it.
  ArrayRef<RulePattern::Dim> getDimsFrom(unsigned tensor,
                                         unsigned group) const {
    return ArrayRef(getPattern(tensor).dims)
        .drop_until([&](const RulePattern::Dim &dim) {
          return llvm::is_contained(dim, group);
        });
  }

  /// The tensor from whose end a negative length of `group` counts: the first
  /// in which one dimension follows the group, as `k` does in `x(a... k b...)`,
  /// or else the first in which another group does. So -1 is the operand's last
  /// dimension for an argmax, and the result's for a stack.
  std::optional<unsigned> findCountedTensor(unsigned group) const {
    std::optional<unsigned> best;
    bool namesDim = false;
    for (unsigned tensor = 0; tensor < rule.tensors.size(); ++tensor) {
      ArrayRef<RulePattern::Dim> dims = getDimsFrom(tensor, group);
      if (dims.size() < 2)
        continue;
      // An operand that is broadcast lacks some of the leading dimensions.
      bool isFuller = best && getRank(tensor) > getRank(*best) &&
                      getPattern(tensor).dims == getPattern(*best).dims;
      if (!best || isFuller || (!namesDim && !isGroup(dims[1]))) {
        best = tensor;
        namesDim = !isGroup(dims[1]);
      }
    }
    return best;
  }

  /// How many dimensions `dims` stand for, leaving out groups of unknown
  /// length.
  int64_t countKnown(ArrayRef<RulePattern::Dim> dims,
                     ArrayRef<int64_t> lengths) const {
    int64_t count = 0;
    for (const RulePattern::Dim &dim : dims)
      count += isGroup(dim) ? std::max<int64_t>(lengths[dim[0]], 0) : 1;
    return count;
  }

  /// Sets the length of `group` from the attribute that its `length` clause
  /// names. A value of -n ends the group n dimensions before the tensor's end.
  bool readLength(unsigned group, MutableArrayRef<int64_t> lengths) {
    const std::string &name = pattern.names[group].lengthAttr;
    auto attr = op->getAttrOfType<IntegerAttr>(name);
    if (!attr)
      return fail("the attribute '" + name + "' is no length");
    llvm::APSInt value(attr.getValue(), attr.getType().isUnsignedInteger() ||
                                            attr.getType().isInteger(1));
    std::string given =
        "the attribute '" + name + "' is " + llvm::toString(value, 10);
    auto refuse = [&](unsigned tensor) {
      return fail(given + ", which is out of range for '" +
                  getPattern(tensor).name + "' of rank " +
                  Twine(getRank(tensor)));
    };
    std::optional<unsigned> counted = findCountedTensor(group);
    if (value > UINT8_MAX || value < -UINT8_MAX)
      return counted ? refuse(*counted) : fail(given + ", which is no length");

    int64_t length = value.getExtValue();
    if (length < 0) {
      if (!counted)
        return fail(given + ", but no dimensions follow '" +
                    pattern.names[group].text + "' to count from the end");
      ArrayRef<RulePattern::Dim> after =
          getDimsFrom(*counted, group).drop_front();
      ArrayRef before =
          ArrayRef(getPattern(*counted).dims).drop_back(after.size() + 1);
      if (llvm::any_of(before, [&](const RulePattern::Dim &dim) {
            return isGroup(dim) && lengths[dim[0]] < 0;
          }))
        return fail("the groups' lengths are ambiguous; give one a 'length'");
      if (-length < countKnown(after, lengths))
        return refuse(*counted);
      length += getRank(*counted) - countKnown(before, lengths);
      if (length < 0)
        return refuse(*counted);
    }
    lengths[group] = length;

    // Operands may be broadcast, so it is enough that one tensor has room.
    auto hasRoom = [&](unsigned tensor) {
      return !getDimsFrom(tensor, group).empty() &&
             countKnown(getPattern(tensor).dims, lengths) <= getRank(tensor);
    };
    return !counted || llvm::any_of(llvm::seq(rule.tensors.size()), hasRoom) ||
           refuse(*counted);
  }

  /// A group is as long as its attribute says. Any other group takes the
  /// dimensions that are left over in a tensor where it is the only group of
  /// unknown length; if there are several such tensors, the most. One that only
  /// absent tensors have is empty.
  bool findLengths(SmallVector<int64_t> &lengths) {
    for (const RulePattern::Name &name : pattern.names)
      lengths.push_back(name.isGroup ? -1 : 1);
    for (auto [index, name] : llvm::enumerate(pattern.names))
      if (!name.lengthAttr.empty() && !readLength(index, lengths))
        return false;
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
      for (unsigned group = 0; group < found.size(); ++group)
        if (found[group] < 0 && llvm::all_of(
                                    llvm::seq(rule.tensors.size()),
                                    [&](size_t tensor) {
                                      return getDimsFrom(tensor, group).empty();
                                    }))
          found[group] = 0;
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
      if (!name.sizeSource.empty()) {
        auto size = op->getAttrOfType<IntegerAttr>(name.sizeSource);
        factor.size = size ? size.getValue().trySExtValue().value_or(-1) : -1;
        if (factor.size < 0)
          return fail("the attribute '" + name.sizeSource + "' is no size");
      }
      rule.factors.append(length, factor);
      sized.append(length, name.hasSize);
    }
    firstFactor.push_back(rule.factors.size());
    return true;
  }

  bool assignDims() {
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      const RulePattern::Tensor &written = getPattern(index);
      for (auto [position, dim] : llvm::enumerate(written.dims)) {
        for (const RulePattern::Window &window : written.windows)
          if (window.dim == position)
            tensor.windows.push_back(
                {static_cast<unsigned>(tensor.dims.size())});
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
      if (missing < 0 || (missing > 0 && (index >= rule.numOperands ||
                                          !tensor.windows.empty())))
        return fail("'" + getPattern(index).name + "' has rank " +
                    Twine(getRank(index)) + ", not " +
                    Twine(tensor.dims.size()));
      tensor.dims.erase(tensor.dims.begin(), tensor.dims.begin() + missing);
    }
    return true;
  }

  /// Where a dimension has just one factor of unknown size, works that size
  /// out. `ones` chooses between dimensions of size 1 and the others, and
  /// `products` between those of several factors and of one. Returns whether it
  /// found any.
  bool solveSizes(bool ones, bool products) {
    bool progress = false;
    for (const TensorFactors &tensor : rule.tensors) {
      for (auto [index, dim] : llvm::enumerate(tensor.dims)) {
        int64_t size = tensor.type.getDimSize(index);
        if (tensor.findWindow(index) || (size == 1) != ones ||
            (dim.size() > 1) != products ||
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
    // A dimension of size 1 may be broadcast, and then says nothing of its
    // factor's size. So it is used only when no other dimension gives one.
    while (solveSizes(false, false) || solveSizes(false, true) ||
           solveSizes(true, false) || solveSizes(true, true)) {
    }
    for (const TensorFactors &tensor : rule.tensors)
      for (const DimFactors &dim : tensor.dims)
        if (!llvm::all_of(dim, [&](unsigned f) { return sized[f]; }))
          return fail("the factors' sizes are ambiguous; give one a 'size'");
    return true;
  }

  /// The end of an error about `dim`, for an author who meant a number in it as
  /// a name.
  StringRef explainNumbers(const DimFactors &dim) const {
    for (auto [name, factor] : llvm::zip(pattern.names, firstFactor))
      if (name.hasSize && name.text == std::to_string(name.factor.size) &&
          llvm::is_contained(dim, factor))
        return "; a number in a rule is a size, not a name";
    return "";
  }

  /// Checks that the factors of `dim` multiply to its size, and removes those
  /// that cannot split it.
  bool settleDim(unsigned tensor, int64_t size, DimFactors &dim) {
    int64_t product = 1;
    bool dynamic = ShapedType::isDynamic(size);
    for (unsigned factor : dim) {
      dynamic |= ShapedType::isDynamic(rule.factors[factor].size);
      if (!dynamic &&
          llvm::MulOverflow(product, rule.factors[factor].size, product))
        return fail("the factors of a dimension of '" +
                    getPattern(tensor).name + "' are too large");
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
                  Twine(size) + " where its factors give " + Twine(product) +
                  explainNumbers(dim));
    if (dim.size() < 2)
      return true;
    // A factor of size 1 cannot split a dimension that it shares.
    llvm::erase_if(dim, [&](unsigned index) {
      Factor &factor = rule.factors[index];
      if (factor.size == 1)
        factor.kind = FactorKind::Whole;
      return factor.size == 1;
    });
    if (dim.size() > 1 && !onlyMovesData())
      for (unsigned factor : dim)
        rule.factors[factor].multipleOf =
            std::max<int64_t>(rule.factors[factor].multipleOf, 1);
    return true;
  }

  /// An op that commutes with every reduction can only copy elements, so
  /// padding cannot harm it, even in a dimension of several factors.
  bool onlyMovesData() const {
    auto keeps = [&](Reduction reduction) {
      return llvm::any_of(pattern.linearities, [&](const Linearity &kept) {
        return kept.reduction == reduction;
      });
    };
    return keeps(Reduction::Sum) && keeps(Reduction::Max) &&
           keeps(Reduction::Min) && !rule.positional &&
           llvm::all_of(rule.factors, [](const Factor &factor) {
             return factor.kind == FactorKind::Parallel ||
                    factor.kind == FactorKind::Whole;
           });
  }

  bool checkSizes() {
    for (auto [index, tensor] : llvm::enumerate(rule.tensors))
      for (auto [position, dim] : llvm::enumerate(tensor.dims))
        if (!tensor.findWindow(position) &&
            !settleDim(index, tensor.type.getDimSize(position), dim))
          return false;
    return true;
  }

  void mapRing() {
    if (!pattern.ring)
      return;
    Ring ring = *pattern.ring;
    ring.traveller = firstFactor[ring.traveller];
    ring.leader = firstFactor[ring.leader];
    if (ring.relief)
      ring.relief = firstFactor[*ring.relief];
    Factor &traveller = rule.factors[ring.traveller];
    if (traveller.kind == FactorKind::Ring &&
        rule.factors[ring.leader].kind != FactorKind::Whole)
      rule.ring = ring;
    else
      traveller.kind = FactorKind::Whole;
  }

  /// An initial value of a destination-style op counts once without a clause.
  void mapOnce() {
    auto updating = dyn_cast<DestinationStyleOpInterface>(op);
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      if (!tensor.type || rule.reduction != Reduction::Sum)
        continue;
      for (unsigned name : getPattern(index).once)
        llvm::append_range(tensor.once,
                           llvm::seq(firstFactor[name], firstFactor[name + 1]));
      if (updating && index < rule.numOperands &&
          updating.isDpsInit(&op->getOpOperand(index)))
        tensor.once = llvm::to_vector<0>(llvm::seq(firstFactor.back()));
      llvm::erase_if(tensor.once, [&, &tensor = tensor](unsigned factor) {
        return rule.factors[factor].kind != FactorKind::Reduced ||
               tensor.has(factor);
      });
    }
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

  /// Only a ranked tensor can be partial, so an op with any other result cannot
  /// leave a reduction for later. `tensor.dim` and `tensor.rank` are exempt:
  /// they read no elements, so a partial operand gives the right answer.
  void keepScalarsWhole() {
    StringRef name = op->getName().getStringRef();
    if (name == "tensor.dim" || name == "tensor.rank" ||
        llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
      return;
    for (Factor &factor : rule.factors)
      if (factor.kind == FactorKind::Reduced ||
          factor.kind == FactorKind::Destination)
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
  std::optional<RulePattern> spelled = spellOutPairs(pattern, op);
  return RuleFitter(spelled ? *spelled : pattern, op).fit();
}

} // namespace shardwright::spmd
