// Ranks the plans for a step by their forecast. docs/search.md has the method.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_PLANNER_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_PLANNER_H

#include "shardwright/passes/sharding/planner/forecast.h"
#include "shardwright/passes/sharding/planner/meshes.h"

namespace shardwright::spmd::planner {

struct Ranking {
  /// Within the limits, from the fastest.
  std::vector<Choice> choices;
  /// How many others were dropped, and why.
  int64_t slow = 0, large = 0, banned = 0;
};

/// The arguments must outlive it.
class Planner {
public:
  Planner(const Outline &outline, const Freedom &freedom,
          const Hardware &hardware);

  /// Those that take at most `slack` times as long as the fastest.
  Ranking rank(const Limits &limits, double slack);

  /// So many plans that come closest to the limits on memory, from the closest.
  std::vector<Choice> findLeanest(size_t count);

  llvm::ArrayRef<Way> getWays() const { return meshes.getWays(); }

private:
  struct Bounded {
    double seconds;
    Pieces pieces;
  };

  llvm::SmallVector<int64_t> listMicrobatches(const Pieces &pieces) const;
  /// Whether parameters or their state could be split over the piece's axis.
  bool mayStore(const Pieces &pieces, const Piece &piece) const;
  /// With FSDP within a node, and only the optimizer's state split across
  /// nodes.
  Pieces storeWithinNodes(const Pieces &pieces) const;
  /// The mesh as it is, and with each way to store parameters and state apart.
  /// The last stores least.
  llvm::SmallVector<Spread, 0> listStorage(const Pieces &pieces) const;
  void expand(const Pieces &pieces, const Limits &limits, double slack,
              Ranking &ranking);
  void reorder(Choice &choice, const Limits &limits);

  const Outline &outline;
  const Freedom &freedom;
  const Hardware &hardware;
  Meshes meshes;
  Digest digest;
  Forecast forecast;
  /// With a time that no plan on them beats, from the least.
  std::vector<Bounded> bounded;
  double fastest = INFINITY;
};

/// The fewest of twice as many devices, four times as many, and so on, on which
/// `fits` a plan. The mesh is searched too.
std::optional<int64_t>
findEnoughDevices(Freedom freedom,
                  llvm::function_ref<bool(const Freedom &)> fits);

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_PLANNER_H
