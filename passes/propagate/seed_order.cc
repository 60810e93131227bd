#include "shardwright/passes/propagate/seed_order.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

double getElements(RankedTensorType type) {
  return type && type.hasStaticShape()
             ? static_cast<double>(type.getNumElements())
             : 0;
}

double getBytes(const TensorFactors &tensor) {
  return tensor.type ? getElements(tensor.type) *
                           static_cast<double>(getElementBytes(tensor.type))
                     : 0;
}

double getWork(const OpRule &rule) {
  double work = 1;
  for (const Factor &factor : rule.factors)
    if (factor.inProduct)
      work *= static_cast<double>(factor.size);
  for (const TensorFactors &tensor : rule.tensors)
    work = std::max(work, getElements(tensor.type));
  return work;
}

class DimClasses {
public:
  explicit DimClasses(const PropagationGraph &graph) {
    unsigned count = 0;
    for (const Node &node : graph.nodes) {
      firstDim.push_back(count);
      count += node.dims.size();
    }
    classes.grow(count);
    totals.resize(count);
    for (const Site &site : graph.sites)
      addSite(graph, site);
    classes.compress();
    SmallVector<Totals> ofDims =
        std::exchange(totals, SmallVector<Totals>(count));
    for (auto [dim, own] : llvm::enumerate(ofDims)) {
      totals[classes[dim]].bytes += own.bytes;
      totals[classes[dim]].work += own.work;
    }
  }

  double getBytesPerWork(DimRef ref) const {
    const Totals &total = totals[classes[firstDim[ref.node] + ref.dim]];
    return total.bytes / total.work;
  }

private:
  struct Totals {
    double bytes = 0;
    double work = 1e-9;
  };

  /// Joins the dimensions that each factor leads, and charges one of them.
  void addSite(const PropagationGraph &graph, const Site &site) {
    const OpRule &rule = *site.rule;
    SmallVector<unsigned, 8> leader(rule.factors.size(), kNoNode);
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      if (!tensor.type || graph.nodes[site.nodes[index]].isConstant)
        continue;
      for (auto [position, dim] : llvm::enumerate(tensor.dims)) {
        unsigned id = firstDim[site.nodes[index]] + position;
        if (dim.empty() || rule.factors[dim[0]].kind == FactorKind::Whole)
          totals[id].bytes +=
              index < rule.numOperands && tensor.type.getDimSize(position) != 1
                  ? getBytes(tensor)
                  : 0;
        else if (leader[dim[0]] == kNoNode)
          leader[dim[0]] = id;
        else
          classes.join(leader[dim[0]], id);
      }
    }
    double work = getWork(rule);
    for (auto [factor, id] : llvm::enumerate(leader)) {
      if (id == kNoNode)
        continue;
      totals[id].work += work;
      if (rule.factors[factor].kind == FactorKind::Parallel)
        continue;
      // An all-reduce sends twice what a gather does.
      for (const TensorFactors &result : rule.results())
        totals[id].bytes += result.has(factor) ? 0 : 2 * getBytes(result);
    }
  }

  SmallVector<unsigned> firstDim;
  llvm::IntEqClasses classes;
  /// By dimension, and in the end by class.
  SmallVector<Totals> totals;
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
  DimClasses classes(graph);
  auto getRank = [&](DimRef seed) {
    return std::pair(graph.nodes[seed.node].dims[seed.dim].priority,
                     classes.getBytesPerWork(seed));
  };
  llvm::stable_sort(
      seeds, [&](DimRef a, DimRef b) { return getRank(a) < getRank(b); });
  return seeds;
}

} // namespace shardwright::spmd
