// Which elements each device sends for a halo, and in which collectives.
//
// Take 8 elements on 4 devices, and 8 windows of 3 elements from -1 on. Device
// 1 holds elements 2 and 3, and its windows cover 1 to 4. So it keeps its own,
// and gets one element from each neighbour. A *round* is one collective, in
// which a device sends at most one run of elements and receives at most one.
// Here there are two: a shift to the right, and one to the left.

#ifndef SHARDWRIGHT_PASSES_COMMON_COST_HALO_PLAN_H
#define SHARDWRIGHT_PASSES_COMMON_COST_HALO_PLAN_H

#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/rules/op_rule.h"

namespace shardwright::spmd {

/// `count` windows on `size` elements. Both are split over `axes`, unless each
/// device has the `whole` dimension.
struct Halo {
  Window window;
  int64_t size = 0;
  int64_t count = 0;
  Axes axes;
  bool whole = false;
};

Halo readHalo(const Mesh &mesh, HaloOp op);

struct HaloPlan {
  /// Elements that go from one position of the group to another. `from` counts
  /// in the source's shard, and `to` in what the target's windows cover.
  struct Run {
    int64_t source = 0, target = 0;
    int64_t from = 0, to = 0, length = 0;
  };

  struct Round {
    std::vector<Run> runs;
    /// Of the longest run, which is what every sender sends.
    int64_t length = 0;
  };

  /// The elements that devices have already, and those that they send.
  std::vector<Round> kept, sent;

  /// The elements along the dimension that a device sends in all.
  int64_t countSent() const;
};

HaloPlan planHalo(const Halo &halo);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_COMMON_COST_HALO_PLAN_H
