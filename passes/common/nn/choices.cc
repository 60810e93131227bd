#include "shardwright/passes/common/nn/choices.h"

#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

std::optional<Choice> findChoice(Value indices) {
  unsigned width = 64;
  for (;; indices = indices.getDefiningOp()->getOperand(0)) {
    auto type = dyn_cast<IntegerType>(getElementType(indices));
    if (!type)
      return std::nullopt;
    width = std::min(width, type.getWidth());
    if (!isa_and_present<CastOp, ReshapeOp>(indices.getDefiningOp()))
      break;
  }
  std::optional<Choice> choice;
  if (auto top = indices.getDefiningOp<TopKOp>();
      top && indices == top.getIndices())
    choice = Choice{getShape(indices)[top.getDim()],
                    getShape(top.getInput())[top.getDim()]};
  else if (auto best = indices.getDefiningOp<ArgmaxOp>())
    choice = Choice{1, getShape(best.getInput())[best.getDim()]};
  // A narrower type would wrap around.
  return choice && choice->count > 0 && choice->options > 0 &&
                 llvm::isIntN(width, choice->options - 1)
             ? choice
             : std::nullopt;
}

} // namespace shardwright
