#include "shardwright/rules/fit_windows.h"

#include "shardwright/rules/windows.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

/// Windows that reach further are left whole, so no sum of their numbers
/// overflows.
constexpr int64_t kMaxReach = int64_t{1} << 48;

class WindowFitter {
public:
  WindowFitter(const RulePattern &pattern, Operation *op,
               ArrayRef<unsigned> factorOf, OpRule &rule)
      : pattern(pattern), op(op), factorOf(factorOf), rule(rule) {}

  llvm::Error fit(ArrayRef<unsigned> patternOf) {
    // The operands of one name lie end to end.
    int64_t before = 0;
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      const RulePattern::Tensor &written = pattern.tensors[patternOf[index]];
      if (index > 0 && patternOf[index - 1] != patternOf[index])
        before = 0;
      if (isMerged(tensor) && !readFill(written, tensor, tensor.fill))
        return llvm::createStringError(error);
      for (auto [window, terms] : llvm::zip(tensor.windows, written.windows)) {
        window.start = -before;
        window.cyclic = written.wraps;
        if (!addTerms(terms.terms, window) || !setFill(written, tensor, window))
          return llvm::createStringError(error);
        int64_t size = tensor.type.getDimSize(window.dim);
        isSplittable &= size > 0 && size < kMaxReach;
        if (isSplittable && written.count == RulePattern::Count::Variadic)
          before += size;
      }
    }
    restrictFactors();
    if (!isSplittable)
      dropWindows();
    else if (rule.copies && !checkCopies())
      return llvm::createStringError(error);
    return llvm::Error::success();
  }

private:
  bool fail(const Twine &message) {
    error = message.str();
    return false;
  }

  int64_t multiply(int64_t lhs, int64_t rhs) {
    int64_t product = 0;
    bool fits = !llvm::MulOverflow(lhs, rhs, product) && product < kMaxReach &&
                product > -kMaxReach;
    isSplittable &= fits;
    return fits ? product : 1;
  }

  bool addTerms(ArrayRef<RulePattern::Term> terms, Window &window) {
    for (const RulePattern::Term &term : terms) {
      int64_t number = multiply(term.number, 1);
      for (const std::string &name : term.attrs) {
        IntegerAttr attr = readWindowAttr(op, name);
        if (!attr)
          return fail("'" + name +
                      "' is neither a factor nor an integer attribute");
        number = multiply(number,
                          attr.getValue().trySExtValue().value_or(kMaxReach));
        if (!term.name)
          window.startAttrs.push_back(StringAttr::get(op->getContext(), name));
      }
      if (!term.name) {
        window.start += number;
        continue;
      }
      int64_t size = rule.factors[factorOf[*term.name]].size;
      isSplittable &= size > 0;
      int64_t reach = size > 0 ? multiply(number, size - 1) : 0;
      if (&term != terms.begin()) {
        window.start += std::min<int64_t>(reach, 0);
        window.span += std::abs(reach);
      } else if (number < 1) {
        return fail("the window of '" + pattern.names[*term.name].text +
                    "' has the stride " + Twine(number) +
                    ", which is not positive");
      } else {
        window.stride = number;
      }
    }
    return true;
  }

  bool isMerged(const TensorFactors &tensor) const {
    return llvm::any_of(llvm::seq(rule.factors.size()), [&](size_t factor) {
      return rule.factors[factor].merges && tensor.has(factor);
    });
  }

  bool setFill(const RulePattern::Tensor &written, const TensorFactors &tensor,
               Window &window) {
    isSplittable &= tensor.type.getElementType().isIntOrIndexOrFloat();
    return window.cyclic || readFill(written, tensor, window.fill);
  }

  bool readFill(const RulePattern::Tensor &written, const TensorFactors &tensor,
                TypedAttr &fill) {
    Type type = tensor.type.getElementType();
    if (!type.isIntOrIndexOrFloat())
      return true;
    std::string text = written.fill.empty() ? "0" : written.fill;
    if (!isNumberText(text)) {
      Attribute attr = op->getAttr(text);
      if (!isa_and_present<IntegerAttr, FloatAttr>(attr))
        return fail("the attribute '" + text + "' is no number");
      text = writeNumber(attr);
    }
    fill = readNumber(text, type);
    return fill ||
           fail("the elements of '" + written.name + "' cannot be " + text);
  }

  void restrictFactors() {
    for (auto [index, factor] : llvm::enumerate(rule.factors)) {
      if (!rule.hasWindow(index) && factor.scan == Scan::None)
        continue;
      // Neighbours along a factor would not be neighbours in such a dimension.
      for (const TensorFactors &tensor : rule.tensors)
        for (const DimFactors &dim : tensor.dims)
          if (dim.size() > 1 && llvm::is_contained(dim, index))
            factor.kind = FactorKind::Whole;
      // A window in the padding may cover valid elements, which cannot be
      // filled.
      if (factor.kind == FactorKind::Reduced && !factor.masksPadding)
        factor.multipleOf = std::max<int64_t>(factor.multipleOf, 1);
    }
  }

  /// Leaves the rule as if the windows' factors had been written `_`.
  void dropWindows() {
    for (auto [index, factor] : llvm::enumerate(rule.factors))
      if (rule.hasWindow(index))
        factor.kind = FactorKind::Whole;
    for (TensorFactors &tensor : rule.tensors) {
      for (const Window &window : tensor.windows)
        tensor.dims[window.dim].clear();
      tensor.windows.clear();
    }
    rule.copies = false;
  }

  bool checkCopies() {
    if (rule.results().size() != 1 || !rule.results().front().type)
      return fail("'copies' needs one result, which is a tensor");
    const TensorFactors &result = rule.results().front();
    auto sources =
        llvm::make_filter_range(rule.operands(), [](const auto &tensor) {
          return !tensor.dims.empty();
        });
    for (const TensorFactors &source : sources) {
      bool fits = source.dims == result.dims &&
                  source.type.getElementType() == result.type.getElementType();
      for (size_t dim = 0; fits && dim < source.dims.size(); ++dim) {
        const Window *window = source.findWindow(dim);
        fits = window
                   ? window->span == 1
                   : source.type.getShape()[dim] == result.type.getShape()[dim];
      }
      if (!fits)
        return fail("'copies' needs '" + source.name.getValue() +
                    "' to be like the result, with windows of one element");
      if (!llvm::hasSingleElement(sources) &&
          (source.windows.size() > 1 ||
           (!source.windows.empty() && source.windows.front().cyclic)))
        return fail("'copies' from several operands allows each one window, "
                    "which does not wrap");
    }
    return true;
  }

  const RulePattern &pattern;
  Operation *op;
  ArrayRef<unsigned> factorOf;
  OpRule &rule;
  /// No window has a dimension that is empty, dynamic or far too long.
  bool isSplittable = true;
  std::string error;
};

} // namespace

llvm::Error fitWindows(const RulePattern &pattern, Operation *op,
                       ArrayRef<unsigned> patternOf,
                       ArrayRef<unsigned> factorOf, OpRule &rule) {
  return WindowFitter(pattern, op, factorOf, rule).fit(patternOf);
}

} // namespace shardwright::spmd
