#ifndef SHARDWRIGHT_RULES_IMPLEMENTATION_H
#define SHARDWRIGHT_RULES_IMPLEMENTATION_H

// The lines of a rule file that say how to run an op:
//
//   my.op  body FILE.mlir
//   my.op  kernel cpu LIBRARY.so SYMBOL
//   my.op  gradient cuda LIBRARY.so SYMBOL
//
// They are kept among the rules, under names such as "my.op kernel cpu".

#include "shardwright/rules/rule_file.h"

namespace shardwright::spmd {

/// Whether what follows an op's name in a rule file is such a line.
bool isImplementationLine(llvm::StringRef text);

/// Paths are taken from the folder of `ruleFile`, and made absolute.
mlir::FailureOr<NamedRule> parseImplementationLine(llvm::StringRef opName,
                                                   llvm::StringRef text,
                                                   llvm::StringRef ruleFile,
                                                   mlir::Location location);

struct Implementation {
  /// Its text is the file's path.
  std::optional<NamedRule> body;
  /// From a target to a library and a symbol; null if there are none.
  mlir::DictionaryAttr kernels, gradients;

  bool empty() const { return !body && !kernels && !gradients; }
};

/// What the modules around `op` have for it.
mlir::FailureOr<Implementation> findImplementation(mlir::Operation *op);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_IMPLEMENTATION_H
