#include "shardwright/passes/sharding/search/held_weights.h"

using namespace mlir;

namespace shardwright::spmd {

double getHoldingSeconds(const CostModel &costs, RankedTensorType type,
                         const Layout &stored, const Layout &used,
                         ArrayRef<Axis> exempt) {
  Axes gathered;
  for (const Axes &dim : stored.dims)
    llvm::copy_if(dim, std::back_inserter(gathered), [&](Axis axis) {
      return !used.splitsOver(axis) && !overlapsAny(axis, exempt);
    });
  if (gathered.empty())
    return 0;
  double bytes = used.getLocalElements(type.getShape()) *
                 static_cast<double>(getElementBytes(type));
  return costs.getStepSeconds(LayoutChange::Gather, gathered,
                              bytes /
                                  static_cast<double>(getGroupSize(gathered)));
}

} // namespace shardwright::spmd
