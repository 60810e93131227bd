// The part of `applyRule` that gives windows their numbers.

#ifndef SHARDWRIGHT_RULES_FIT_WINDOWS_H
#define SHARDWRIGHT_RULES_FIT_WINDOWS_H

#include "shardwright/rules/notation.h"

namespace shardwright::spmd {

/// Completes `rule`, whose factors have their sizes, and whose windows have
/// only their dimensions. `patternOf` says which of the pattern's tensors each
/// of the op's is, and `factorOf` which factor each of its names is.
llvm::Error fitWindows(const RulePattern &pattern, mlir::Operation *op,
                       llvm::ArrayRef<unsigned> patternOf,
                       llvm::ArrayRef<unsigned> factorOf, OpRule &rule);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_FIT_WINDOWS_H
