// The meshes that a number of devices can form, with a way for each axis.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_MESHES_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_MESHES_H

#include "shardwright/passes/sharding/planner/choice.h"
#include "shardwright/passes/sharding/planner/ways.h"

namespace shardwright::spmd::planner {

using Pieces = llvm::SmallVector<Piece, 6>;

/// In ascending order.
llvm::SmallVector<int64_t> getDivisors(int64_t number);

/// Gives pieces that are in the order of a mesh their strides.
void setStrides(llvm::MutableArrayRef<Piece> pieces);

class Meshes {
public:
  Meshes(const Outline &outline, const Freedom &freedom);

  /// The first splits nothing.
  llvm::ArrayRef<Way> getWays() const { return ways; }

  /// Each division of the devices among the ways and the stages. The axes that
  /// move most are the innermost.
  std::vector<Pieces> enumerate(bool hasBatch) const;

private:
  /// A piece that the user has given its use, and the ways that agree with it.
  /// Its size is 0 if that is to be found.
  struct Pinned {
    Piece piece;
    llvm::SmallVector<unsigned, 2> ways;
  };
  class Walk;

  void addAxis(unsigned index, int64_t stride);
  void pin(Piece piece, Axis axis);
  bool allows(unsigned way, int64_t size) const;
  /// Whether two ways would split the same parameters, or fill in with the same
  /// class: a tensor could not have the minor axis there without the major.
  bool areRivals(unsigned first, unsigned second) const;
  /// Finds room for `shares` in the mesh, if there is any.
  std::optional<Pieces> place(Pieces shares) const;

  const Outline &outline;
  const Freedom &freedom;
  std::vector<Way> ways;
  /// Those that come before this one are the search's own.
  unsigned numFreeWays = 0;
  std::vector<Pinned> pinned;
  /// The rest of a mesh that is given.
  Pieces vacant;
};

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_MESHES_H
