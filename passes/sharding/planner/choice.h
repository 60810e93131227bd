// What the search chooses, and what it may choose from.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_CHOICE_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_CHOICE_H

#include "shardwright/passes/sharding/planner/outline.h"

namespace shardwright::spmd::planner {

/// A mesh axis, or a sub-axis, with one use.
struct Piece {
  /// Among the planner's ways. The first splits nothing.
  unsigned way = 0;
  int64_t size = 1;
  /// Among `Freedom::axes`, unless it is an axis of the search's own.
  unsigned axis = kNone;
  int64_t preSize = 1;
  /// The ranks from one of its positions to the next.
  int64_t stride = 1;
  bool isStages = false, isFsdp = false, shardsOptimizer = false;

  auto operator<=>(const Piece &) const = default;
};

/// How work is spread over the devices, and repeated on each.
struct Spread {
  /// From the outermost.
  llvm::SmallVector<Piece, 6> pieces;
  int64_t microbatches = 1;
  bool regather = true;
  bool zeroBubble = false;

  int64_t countStages() const {
    const Piece *stages = llvm::find_if(
        pieces, [](const Piece &piece) { return piece.isStages; });
    return stages == pieces.end() ? 1 : stages->size;
  }
  bool has(bool Piece::*role) const {
    return llvm::any_of(pieces, [&](const Piece &piece) {
      return piece.*role && piece.size > 1;
    });
  }
};

/// Where each layer runs, and the forecast for the whole.
struct Stacking {
  /// The first layer of each stage.
  llvm::SmallVector<unsigned, 0> starts;
  /// By layer.
  std::vector<bool> recomputed;
  double seconds = 0;
  /// Of the fullest device.
  double bytes = 0, temporaryBytes = 0;
};

struct Choice {
  Spread spread;
  Stacking stacking;
};

struct Limits {
  double bytes = INFINITY, temporaryBytes = INFINITY, bytesSent = INFINITY;
};

struct Freedom {
  /// An axis that the user has named.
  struct NamedAxis {
    std::string name;
    /// 0 if it is to be found.
    int64_t size = 0;
    bool isStages = false, isFsdp = false, shardsOptimizer = false;
    /// It is for something that the search knows nothing of.
    bool isReserved = false;
  };

  /// A kind of collective that may not use those axes, or any if there are
  /// none.
  struct Ban {
    LayoutChange kind;
    llvm::SmallVector<unsigned> axes;
  };

  int64_t devices = 1;
  /// If they have their sizes, they are the mesh. They begin with the axes of
  /// the outline's mesh.
  std::vector<NamedAxis> axes;
  bool isMeshGiven = false;

  // What the search may add. Each of the others is free if it is absent.
  bool annotations = true, fsdp = false, shardOptimizer = false, stages = false;
  std::optional<int64_t> microbatches = 1;
  std::optional<bool> regather, zeroBubble;
  std::optional<llvm::SmallVector<unsigned, 0>> starts;
  /// By layer: whether it may be recomputed. Empty if none may.
  std::vector<bool> recomputable;

  Limits limits;
  std::vector<Ban> bans;
};

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_CHOICE_H
