// Turns a spread into a mesh, and the few annotations that propagate to it.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_SEEDS_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_SEEDS_H

#include "shardwright/passes/sharding/planner/choice.h"
#include "shardwright/passes/sharding/planner/ways.h"

namespace shardwright::spmd::planner {

struct ArgumentSplit {
  unsigned argument = 0;
  /// For each dimension, its pieces by their place in the spread, major first.
  llvm::SmallVector<llvm::SmallVector<unsigned, 2>, 4> dims;
  /// After all the user's annotations, and 1 more for a class that only splits
  /// what the others leave whole.
  int64_t priority = 0;
};

/// In the order of the arguments.
std::vector<ArgumentSplit> findSplits(const Outline &outline,
                                      llvm::ArrayRef<Way> ways,
                                      const Spread &spread);

/// What a piece is for: "data", "sequence", "model", "expert", "stage" or
/// "spare".
llvm::StringRef getUse(const Outline &outline, llvm::ArrayRef<Way> ways,
                       const Piece &piece);

/// For each piece, the name of its axis: the user's, or one that says its use.
llvm::SmallVector<std::string> nameAxes(const Outline &outline,
                                        llvm::ArrayRef<Way> ways,
                                        const Freedom &freedom,
                                        const Spread &spread);

/// Whether the piece is only a part of its axis.
bool isSubAxis(const Freedom &freedom, const Piece &piece);

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_SEEDS_H
