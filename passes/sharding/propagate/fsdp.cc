#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/sharding/propagate/flood.h"
#include "shardwright/passes/sharding/propagate/propagation.h"
#include "shardwright/passes/sharding/search/strategy.h"

using namespace mlir;

namespace shardwright::spmd {

/// Whether the site only converts, rearranges or updates a tensor, so that what
/// is a parameter's shard on one side is one on the other.
static bool keepsElements(const Site &site, unsigned from, unsigned to) {
  const OpRule &rule = *site.rule;
  RankedTensorType source = rule.tensors[from].type,
                   target = rule.tensors[to].type;
  return !rule.isProduct() && target && target.hasStaticShape() &&
         source.getNumElements() == target.getNumElements() &&
         llvm::all_of(rule.tensors,
                      [&](const TensorFactors &tensor) {
                        return !tensor.type || (tensor.type.hasStaticShape() &&
                                                tensor.type.getNumElements() <=
                                                    source.getNumElements());
                      }) &&
         llvm::none_of(rule.factors, [](const Factor &factor) {
           return factor.kind == FactorKind::Reduced ||
                  factor.kind == FactorKind::Expand;
         });
}

/// Whether rows are routed to this dimension of a parameter, or of its cast.
/// Splitting it would move the tokens, where FSDP is to gather the parameter.
static bool isDestination(const PropagationGraph &graph, DimRef ref) {
  for (Node::Use use : graph.nodes[ref.node].uses) {
    const Site &site = graph.sites[use.site];
    const OpRule &rule = *site.rule;
    const DimFactors &dim = rule.tensors[use.tensor].dims[ref.dim];
    if (use.tensor >= rule.numOperands || dim.empty())
      continue;
    if (rule.factors[dim.front()].kind == FactorKind::Destination)
      return true;
    if (rule.tensors.size() != 2 || !keepsElements(site, 0, 1) ||
        site.nodes[1] <= ref.node)
      continue;
    for (auto [index, next] : llvm::enumerate(rule.tensors[1].dims))
      if (next == dim &&
          isDestination(graph, {site.nodes[1], static_cast<unsigned>(index)}))
        return true;
  }
  return false;
}

/// The first dimension that `axes` split with little padding, since its shards
/// are the most contiguous; failing that, the one with the least.
static unsigned chooseDim(const PropagationGraph &graph, unsigned index,
                          ArrayRef<Axis> axes) {
  constexpr double kLittlePadding = 1.002;
  const Node &node = graph.nodes[index];
  SmallVector<double> growth;
  for (unsigned dim = 0; dim < node.dims.size(); ++dim) {
    int64_t chunk = std::max<int64_t>(
        getChunkSize(node.type.getDimSize(dim), node.dims[dim].axes), 1);
    growth.push_back(
        isDestination(graph, {index, dim})
            ? INFINITY
            : std::max(kLittlePadding,
                       static_cast<double>(getChunkSize(chunk, axes) *
                                           getGroupSize(axes)) /
                           static_cast<double>(chunk)));
  }
  return llvm::min_element(growth) - growth.begin();
}

LogicalResult splitParameters(PropagationGraph &graph,
                              FunctionOpInterface function) {
  const Mesh &mesh = graph.getMesh();
  auto names = llvm::map_to_vector(getFsdpNames(function), [](StringAttr name) {
    return AxisAttr::get(name);
  });
  if (failed(mesh.verifyAxes(
          names, [&] { return function.emitError("'spmd.fsdp' "); })))
    return failure();
  Axes all = getFsdpAxes(mesh, function);

  for (Value argument : function.getArguments()) {
    if (!isParameter(argument) || !isTensor(argument))
      continue;
    unsigned index = graph.getNode(argument);
    Node &node = graph.nodes[index];
    Axes unused = llvm::filter_to_vector<2>(all, [&](Axis axis) {
      return !overlapsAny(axis, node.partial) &&
             llvm::none_of(node.dims, [&](const Node::Dim &dim) {
               return overlapsAny(axis, dim.axes);
             });
    });
    if (node.dims.empty() || !node.type.hasStaticShape() || unused.empty())
      continue;
    // On one dimension, they take one collective.
    DimRef ref{index, chooseDim(graph, index, unused)};
    if (graph[ref].axes.empty())
      graph[ref].through = function;
    graph[ref].axes.append(unused);
    node.changed = true;
    flood(graph, ref, graph[ref].axes, keepsElements);
  }
  return success();
}

} // namespace shardwright::spmd
