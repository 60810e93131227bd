#ifndef SHARDWRIGHT_RULES_NOTATION_H
#define SHARDWRIGHT_RULES_NOTATION_H

// The text of a sharding rule, which docs/rules.md describes:
//
//   a(... m k), b(... k n) -> c(... m n)  reduce sum k; keeps sum: a | b -> c

#include "shardwright/rules/op_rule.h"

#include "llvm/Support/Error.h"

#include <string>

namespace shardwright::spmd {

/// A parsed rule, which holds for an op of any shape.
struct RulePattern {
  /// A factor, or with `...` a group of any number of them.
  struct Name {
    std::string text;
    bool isGroup = false;
    /// What each of its factors starts as.
    Factor factor;
    bool hasSize = false;
    /// The integer attribute that gives a group's length.
    std::string lengthAttr;
    std::string sizeAttr;
    /// The integer attribute that gives its size, in place of a number.
    std::string sizeSource;
  };

  /// Indices into `names`: none for `_`, several for `(a b)`.
  using Dim = llvm::SmallVector<unsigned, 2>;

  enum class Count : uint8_t { One, Optional, Variadic };

  /// A term of a window, as in `[2 * s + dilation * k - 1]`: the product of a
  /// number, of integer attributes, and of at most one factor's index.
  struct Term {
    int64_t number = 1;
    llvm::SmallVector<std::string, 1> attrs;
    /// An index into `names`.
    std::optional<unsigned> name;
  };

  /// The first term has the factor that splits the dimension.
  struct Window {
    unsigned dim = 0;
    llvm::SmallVector<Term, 2> terms;
  };

  struct Tensor {
    std::string name;
    llvm::SmallVector<Dim> dims;
    Count count = Count::One;
    std::vector<Window> windows;
    /// What lies beyond the ends of its windows' dimensions, or of one that
    /// merges: a number, or an attribute's name. Empty for zero.
    std::string fill;
    bool wraps = false;
    /// Indices into `names`; see `TensorFactors::once`.
    llvm::SmallVector<unsigned, 0> once;
  };

  std::vector<Name> names;
  /// The operands, then the results.
  std::vector<Tensor> tensors;
  unsigned numOperands = 0;
  /// These index the pattern's tensors.
  llvm::SmallVector<Linearity> linearities;
  Reduction reduction = Reduction::Sum;
  bool positional = false;
  bool copies = false;
  bool pure = false;
  int64_t tiles = 0;
  std::optional<Ring> ring;
};

/// Why a text is no rule. It prints with its column.
struct RuleSyntaxError : llvm::ErrorInfo<RuleSyntaxError> {
  RuleSyntaxError(size_t offset, std::string reason)
      : offset(offset), reason(std::move(reason)) {}

  void log(llvm::raw_ostream &os) const override {
    os << "column " << offset + 1 << ": " << reason;
  }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  static inline char ID = 0; // NOLINT(readability-identifier-naming)
  /// Where in the text the word at fault begins.
  size_t offset;
  std::string reason;
};

/// An error is a `RuleSyntaxError`.
llvm::Expected<RulePattern> parseRule(llvm::StringRef text);

/// Fits `pattern` to `op`'s types, or says why it does not fit.
llvm::Expected<OpRule> applyRule(const RulePattern &pattern,
                                 mlir::Operation *op);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_NOTATION_H
