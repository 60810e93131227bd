#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/propagate/flood.h"
#include "shardwright/passes/propagate/propagation.h"

using namespace mlir;

namespace shardwright::spmd {

LogicalResult splitBatch(PropagationGraph &graph, LayoutTable &layouts,
                         FunctionOpInterface function) {
  auto count = function->getAttrOfType<IntegerAttr>(kMicrobatchesAttr);
  if (!count || count.getInt() == 1)
    return success();

  std::optional<int64_t> batch;
  for (BlockArgument argument : function.getArguments()) {
    auto role = function.getArgAttrOfType<StringAttr>(argument.getArgNumber(),
                                                      kRoleAttr);
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if ((role && role != kInputRole) || !type || type.getRank() == 0 ||
        type.getDimSize(0) != batch.value_or(type.getDimSize(0)))
      continue;
    batch = type.getDimSize(0);
    if (count.getInt() > *batch)
      return function.emitError()
             << "a batch of " << *batch << " does not make " << count.getInt()
             << " microbatches";
    DimRef rows{graph.getNode(argument), 0};
    Axes axes = graph[rows].axes;
    axes.push_back(layouts.getSerialAxis("microbatch", count.getInt()));
    flood(graph, rows, axes);
  }
  if (!batch)
    return function.emitError(
        "microbatches need an input with a batch dimension");
  return success();
}

} // namespace shardwright::spmd
