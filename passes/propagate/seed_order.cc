#include "shardwright/passes/propagate/seed_order.h"

#include "shardwright/passes/sharding/cost_model.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

/// The sets of dimensions that a split of any one of them would reach.
class DimClasses {
public:
  explicit DimClasses(const PropagationGraph &graph) {
    unsigned count = 0;
    for (const Node &node : graph.nodes) {
      firstDim.push_back(count);
      count += node.dims.size();
    }
    classes.grow(count);
    for (const Site &site : graph.sites)
      joinDims(graph, site);
    classes.compress();
  }

  unsigned size() const { return classes.getNumClasses(); }
  unsigned get(unsigned node, unsigned dim) const {
    return classes[firstDim[node] + dim];
  }

private:
  /// Joins the dimensions that each factor leads.
  void joinDims(const PropagationGraph &graph, const Site &site) {
    SmallVector<unsigned, 8> leaders(site.rule->factors.size(), kNoNode);
    for (auto [node, tensor] : llvm::zip(site.nodes, site.rule->tensors)) {
      for (auto [position, dim] : llvm::enumerate(tensor.dims)) {
        if (dim.empty() || graph.nodes[node].isConstant ||
            site.rule->factors[dim[0]].kind == FactorKind::Whole)
          continue;
        unsigned id = firstDim[node] + position;
        unsigned &leader = leaders[dim[0]];
        leader = leader == kNoNode ? id : classes.join(leader, id);
      }
    }
  }

  SmallVector<unsigned> firstDim;
  llvm::IntEqClasses classes;
};

class Tournament {
public:
  Tournament(const PropagationGraph &graph, ArrayRef<DimRef> seeds)
      : graph(graph), costs(graph.getMeshOp()), classes(graph),
        wanted(classes.size()), depths(classes.size()) {
    for (DimRef seed : seeds) {
      Axes &axes = wanted[classes.get(seed.node, seed.dim)];
      for (Axis axis : graph.nodes[seed.node].dims[seed.dim].axes)
        if (!overlapsAny(axis, axes))
          axes.push_back(axis);
    }
    for (const Site &site : graph.sites)
      addSite(site);
    // Chains of winners are short, and a cycle has no right order.
    constexpr int kMaxDepth = 8;
    for (int round = 0; round < kMaxDepth; ++round) {
      for (auto &[rivals, extraSeconds] : matches) {
        auto [winner, loser] =
            extraSeconds > 0 ? std::pair(rivals.second, rivals.first) : rivals;
        if (extraSeconds != 0)
          depths[loser] = std::max(depths[loser], depths[winner] + 1);
      }
    }
  }

  /// The length of the longest chain of classes that beat this dimension's.
  int getDepth(DimRef ref) const {
    return depths[classes.get(ref.node, ref.dim)];
  }

private:
  void addSite(const Site &site) {
    SmallVector<unsigned, 4> present;
    for (auto [node, tensor] : llvm::zip(site.nodes, site.rule->tensors))
      for (unsigned dim = 0; dim < tensor.dims.size(); ++dim)
        if (unsigned id = classes.get(node, dim);
            !wanted[id].empty() && !llvm::is_contained(present, id))
          present.push_back(id);
    for (unsigned first : present) {
      for (unsigned second : present) {
        const Axis *axis = llvm::find_if(wanted[first], [&](Axis own) {
          return overlapsAny(own, wanted[second]);
        });
        if (first < second && axis != wanted[first].end())
          matches[{first, second}] +=
              costs.getSeconds(*axis,
                               getBytesSent(site, first, second, *axis)) -
              costs.getSeconds(*axis, getBytesSent(site, second, first, *axis));
      }
    }
  }

  /// A tensor's size once it is split over every axis but `contested`.
  double getBytes(unsigned index, Axis contested) const {
    const Node &node = graph.nodes[index];
    Layout layout;
    for (unsigned dim = 0; dim < node.dims.size(); ++dim) {
      layout.dims.emplace_back();
      for (Axis axis : wanted[classes.get(index, dim)])
        if (!axis.overlaps(contested) && !layout.splitsOver(axis))
          layout.dims.back().push_back(axis);
    }
    return layout.getLocalElements(node.type.getShape()) *
           static_cast<double>(getElementBytes(node.type));
  }

  /// An estimate of what a site sends if `winner` gets the axis.
  double getBytesSent(const Site &site, unsigned winner, unsigned loser,
                      Axis axis) const {
    // An all-reduce sends twice a gather's bytes. A gather is shared by the
    // forward and the backward op, which each count half.
    constexpr double kAllReduce = 2, kSharedGather = 0.5;
    const OpRule &rule = *site.rule;
    double bytes = 0;
    std::optional<unsigned> split;
    for (auto [node, tensor] : llvm::zip(site.nodes, rule.operands())) {
      // The loser spreads to every tensor in which the winner is not.
      bool hasWinner = false;
      for (unsigned dim = 0; dim < tensor.dims.size(); ++dim)
        hasWinner |= classes.get(node, dim) == winner;
      for (auto [dim, factors] : llvm::enumerate(tensor.dims)) {
        unsigned id = classes.get(node, dim);
        bool whole = factors.empty() ||
                     rule.factors[factors[0]].kind == FactorKind::Whole;
        if (id == winner && !whole)
          split = factors[0];
        if ((id == winner && whole) ||
            (id == loser &&
             (!hasWinner ||
              overlapsAny(axis, graph.nodes[node].dims[dim].axes))))
          bytes += kSharedGather * getBytes(node, axis);
      }
    }
    for (auto [node, result] : llvm::drop_begin(
             llvm::zip(site.nodes, rule.tensors), rule.numOperands))
      if (split && result.type && !result.has(*split))
        bytes += kAllReduce * getBytes(node, axis);
    return bytes;
  }

  const PropagationGraph &graph;
  LinkCostModel costs;
  DimClasses classes;
  /// By class: the axes that its dimensions are annotated with.
  SmallVector<Axes> wanted;
  SmallVector<int> depths;
  /// For two rivals: how much longer the first would take than the second.
  llvm::MapVector<std::pair<unsigned, unsigned>, double> matches;
};

} // namespace

SmallVector<DimRef> orderSeeds(const PropagationGraph &graph) {
  SmallVector<DimRef> seeds;
  for (unsigned node = 0; node < graph.nodes.size(); ++node)
    for (unsigned dim = 0; dim < graph.nodes[node].dims.size(); ++dim)
      if (!graph.nodes[node].dims[dim].axes.empty())
        seeds.push_back({node, dim});
  if (seeds.size() < 2)
    return seeds;
  Tournament tournament(graph, seeds);
  auto getRank = [&](DimRef seed) {
    return std::pair(graph.nodes[seed.node].dims[seed.dim].priority,
                     tournament.getDepth(seed));
  };
  llvm::stable_sort(
      seeds, [&](DimRef a, DimRef b) { return getRank(a) < getRank(b); });
  return seeds;
}

} // namespace shardwright::spmd
