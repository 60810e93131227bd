// Rules in which each result goes with an operand of its own: those with an
// `each` clause over any number of tensors, and those with a `merge`.

#ifndef SHARDWRIGHT_RULES_PAIRS_H
#define SHARDWRIGHT_RULES_PAIRS_H

#include "shardwright/rules/notation.h"

namespace shardwright::spmd {

/// Spells out the tensors whose number only `op` knows, if they have factors of
/// their own. For two results,
///
///   x(r c)* -> y(r c)*  each c; keeps sum: x -> y
///
/// becomes
///
///   x0(r c0), x1(r c1) -> y0(r c0), y1(r c1)  each c0 c1; keeps sum: x0 -> y0;
///   keeps sum: x1 -> y1; keeps sum: x0 & x1 -> y0, y1
///
/// Gives nothing for a pattern that has no such tensors.
std::optional<RulePattern> spellOutPairs(const RulePattern &pattern,
                                         mlir::Operation *op);

/// A result of an op that merges, and the operand in whose place it goes into
/// the op again.
struct MergedPair {
  /// Indices into `OpRule::tensors`.
  unsigned operand, result;
  /// The operand's dimension that is the merged factor.
  unsigned dim;
  /// Whether the result has a dimension in its place.
  bool keepsDim;
};

/// The pairs, in the order of the results, or why the results of the op could
/// not be its operands.
llvm::Expected<llvm::SmallVector<MergedPair>>
findMergedPairs(const OpRule &rule, unsigned factor);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_PAIRS_H
