#include "shardwright/passes/common/cost/halo_plan.h"

#include "llvm/ADT/DenseSet.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

using Run = HaloPlan::Run;
using Rounds = std::vector<HaloPlan::Round>;

/// The valid elements of the shard at one position.
struct Shard {
  int64_t position, begin, end;
};

/// The shards that are not empty, in order.
std::vector<Shard> findShards(int64_t size, ArrayRef<Axis> axes) {
  std::vector<Shard> shards{{0, 0, size}};
  for (Axis axis : axes) {
    size = getChunkSize(size, axis);
    std::vector<Shard> parts;
    for (auto [position, begin, end] : shards)
      for (int64_t part = 0; begin < end; ++part, begin += size)
        parts.push_back(
            {position * axis.size + part, begin, std::min(begin + size, end)});
    shards = std::move(parts);
  }
  return shards;
}

std::vector<Run> findRuns(const Halo &halo) {
  const Window &window = halo.window;
  std::vector<Shard> sources =
      findShards(halo.size, halo.whole ? Axes() : halo.axes);
  std::vector<Run> runs;
  for (const Shard &target : findShards(halo.count, halo.axes)) {
    int64_t first = window.start + target.begin * window.stride;
    int64_t next = first;
    int64_t end = first + window.getLength(target.end - target.begin);
    if (!window.cyclic) {
      next = std::max<int64_t>(next, 0);
      end = std::min(end, halo.size);
    }
    for (; next < end; next += runs.back().length) {
      int64_t element = llvm::mod(next, halo.size);
      const Shard &source = *llvm::partition_point(
          sources, [&](const Shard &shard) { return shard.end <= element; });
      runs.push_back({halo.whole ? target.position : source.position,
                      target.position, element - source.begin, next - first,
                      std::min(source.end - element, end - next)});
    }
  }
  return runs;
}

/// Puts each run into the first round of its kind in which both ends are free.
Rounds packRuns(ArrayRef<Run> runs,
                function_ref<int64_t(const Run &)> getKind) {
  Rounds rounds;
  DenseMap<int64_t, SmallVector<size_t>> byKind;
  DenseSet<std::pair<size_t, int64_t>> sending, receiving;
  for (const Run &run : runs) {
    SmallVector<size_t> &candidates = byKind[getKind(run)];
    const size_t *found = llvm::find_if(candidates, [&](size_t round) {
      return !sending.contains({round, run.source}) &&
             !receiving.contains({round, run.target});
    });
    if (found == candidates.end()) {
      found = &candidates.emplace_back(rounds.size());
      rounds.emplace_back();
    }
    sending.insert({*found, run.source});
    receiving.insert({*found, run.target});
    HaloPlan::Round &round = rounds[*found];
    round.runs.push_back(run);
    round.length = std::max(round.length, run.length);
  }
  return rounds;
}

} // namespace

Halo readHalo(const Mesh &mesh, HaloOp op) {
  return {{.dim = static_cast<unsigned>(op.getDim()),
           .start = op.getStart(),
           .stride = op.getStride(),
           .span = op.getSpan(),
           .cyclic = op.getCyclic(),
           .fill = op.getFillAttr()},
          op.getSize(),
          op.getCount(),
          mesh.resolve(op.getAxes()),
          op.getWhole()};
}

int64_t HaloPlan::countSent() const {
  int64_t count = 0;
  for (const Round &round : sent)
    count += round.length;
  return count;
}

HaloPlan planHalo(const Halo &halo) {
  std::vector<Run> kept, sent;
  for (const Run &run : findRuns(halo))
    (run.source == run.target ? kept : sent).push_back(run);
  auto alike = [](const Run &) { return int64_t{0}; };

  // Edges make a shift for each distance. Elements that move far go all kinds
  // of distances, and need fewer rounds if any pairs may share one.
  int64_t devices = getGroupSize(halo.axes);
  HaloPlan shifts{packRuns(kept, alike), packRuns(sent, [&](const Run &run) {
                    return llvm::mod(run.target - run.source, devices);
                  })};
  llvm::stable_sort(
      sent, [](const Run &a, const Run &b) { return a.length > b.length; });
  HaloPlan pairs{shifts.kept, packRuns(sent, alike)};
  return std::pair(pairs.countSent(), pairs.sent.size()) <
                 std::pair(shifts.countSent(), shifts.sent.size())
             ? pairs
             : shifts;
}

} // namespace shardwright::spmd
