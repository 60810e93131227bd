#include "shardwright/passes/sharding/search/rings.h"

using namespace mlir;

namespace shardwright::spmd {

bool formsRing(const Mesh &mesh, ArrayRef<Axis> axes) {
  return !axes.empty() &&
         llvm::none_of(axes, [&](Axis axis) { return mesh.isSerial(axis); });
}

void offerLeadersAxes(const Mesh &mesh, const OpRule &rule,
                      MutableArrayRef<SmallVector<Axes>> options) {
  if (!rule.ring || !rule.ring->relief)
    return;
  unsigned leader = rule.ring->leader, relief = *rule.ring->relief;
  const Factor &factor = rule.factors[relief];
  if (factor.kind != FactorKind::Parallel)
    return;
  auto offer = [&](unsigned to, const Axes &axes) {
    if (!axes.empty() && !llvm::is_contained(options[to], axes))
      options[to].push_back(axes);
  };
  SmallVector<Axes> bases = options[relief];
  bases.emplace_back();
  auto move = [&](const Axes &kept, ArrayRef<Axis> moved) {
    int64_t units = factor.size / std::max<int64_t>(factor.multipleOf, 1);
    for (Axes axes : bases) {
      if (llvm::any_of(moved, [&](Axis a) { return overlapsAny(a, axes); }))
        continue;
      llvm::append_range(axes, moved);
      if (!formsRing(mesh, axes) || !splitsEvenly(units, axes))
        continue;
      offer(leader, kept);
      offer(relief, mergeSubAxes(axes));
    }
  };
  for (const Axes &split : SmallVector<Axes>(options[leader])) {
    for (size_t cut = 0; cut < split.size(); ++cut) {
      Axes kept(split.begin(), split.begin() + cut);
      Axes moved(split.begin() + cut, split.end());
      move(kept, moved);
      // An uneven split has other shards than its sub-axes give.
      if (!splitsEvenly(rule.factors[leader].size, split))
        continue;
      kept.emplace_back();
      for (int32_t minor = 2; minor < split[cut].size && minor <= factor.size;
           ++minor) {
        if (split[cut].size % minor != 0)
          continue;
        std::tie(kept.back(), moved.front()) =
            split[cut].split(split[cut].size / minor);
        move(kept, moved);
      }
    }
  }
}

bool gathersTraveller(const OpRule &rule, const FactorAxes &factors,
                      unsigned operand, const Layout &layout) {
  if (!rule.ring || !factors[rule.ring->traveller].empty())
    return false;
  for (auto [dim, axes] : llvm::zip(rule.tensors[operand].dims, layout.dims))
    if (llvm::is_contained(dim, rule.ring->traveller))
      return llvm::any_of(axes, [&](Axis axis) {
        return overlapsAny(axis, factors[rule.ring->leader]);
      });
  return false;
}

bool changesRing(const OpRule &rule, unsigned tensor, const Layout &before,
                 const Layout &after) {
  if (!rule.ring)
    return false;
  for (auto [dim, was, now] :
       llvm::zip(rule.tensors[tensor].dims, before.dims, after.dims))
    if (was != now && (llvm::is_contained(dim, rule.ring->leader) ||
                       llvm::is_contained(dim, rule.ring->traveller)))
      return true;
  return false;
}

double getRingSeconds(const CostModel &costs, const OpRule &rule,
                      const FactorAxes &factors, unsigned tensor,
                      const Layout &layout) {
  if (!rule.ring || factors[rule.ring->traveller].empty())
    return 0;
  const Ring &ring = *rule.ring;
  const Axes &axes = factors[ring.traveller];
  const TensorFactors &described = rule.tensors[tensor];
  double bytes = layout.getLocalElements(described.type.getShape()) *
                 static_cast<double>(getElementBytes(described.type));
  bool travels = described.has(ring.traveller);
  double seconds = 0;
  if (ring.mirrored && (travels || described.has(ring.leader)))
    seconds += costs.getSeconds(axes, bytes / 2);
  auto shards = static_cast<double>(getGroupSize(axes) - 1);
  if (int64_t chunk = getChunkSize(rule.factors[ring.traveller].size, axes);
      ring.reach && chunk > 0)
    shards = std::min(shards, static_cast<double>(*ring.reach) /
                                  static_cast<double>(chunk));
  if (double turns = std::ceil(shards); travels && turns > 0)
    seconds += turns * costs.getSeconds(axes, bytes * shards / turns);
  return seconds;
}

} // namespace shardwright::spmd
