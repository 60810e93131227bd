#ifndef SHARDWRIGHT_RULES_RULE_FILE_H
#define SHARDWRIGHT_RULES_RULE_FILE_H

// Rules given as text, by op name:
//
//   # A comment.
//   my.sort  x(... k) -> y(... k)  whole k
//
// They are kept in the module that they are for, so compilations that share a
// context or a process do not see each other's, and a printed module has them.

#include "mlir/IR/Operation.h"

#include <string>
#include <vector>

namespace shardwright::spmd {

/// On a module: a dictionary from an op's name to its rule, which is a string
/// or the pair `["rule", loc(...)]`.
inline constexpr llvm::StringLiteral kRulesAttr = "spmd.rules";

struct NamedRule {
  std::string opName;
  std::string text;
  /// Where it was written.
  mlir::Location location;
};
using NamedRules = std::vector<NamedRule>;

/// Appends the rules in `contents`, after checking their syntax. Each malformed
/// one is an error at its line and column.
mlir::LogicalResult parseRuleFile(llvm::StringRef contents,
                                  mlir::StringAttr fileName, NamedRules &rules);

/// Likewise from a file. `origin` is where the file was named.
mlir::LogicalResult readRuleFile(llvm::StringRef path, mlir::Location origin,
                                 NamedRules &rules);

/// Adds `rules` to the module's own. They come before built-in rules and op
/// interfaces. A second rule for an op is an error, and so is a rule for an op
/// that its dialect does not have.
mlir::LogicalResult attachRules(mlir::Operation *module,
                                llvm::ArrayRef<NamedRule> rules);

/// The rule for `opName` in the nearest module around `op` that has one.
mlir::FailureOr<std::optional<NamedRule>>
findAttachedRule(mlir::Operation *op, llvm::StringRef opName);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_RULE_FILE_H
