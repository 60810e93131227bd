#include "shardwright/passes/device/shards/kernel_call.h"

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/spmd/signature.h"

using namespace mlir;

namespace shardwright::nn {

/// As i64 and f64. A flag that is present is 1, and an array has an entry for
/// each element, such as `strides.0`.
static DictionaryAttr getNumbers(Builder &builder,
                                 ArrayRef<NamedAttribute> attributes) {
  NamedAttrList numbers;
  for (NamedAttribute attr : attributes) {
    if (auto real = dyn_cast<FloatAttr>(attr.getValue()))
      numbers.set(attr.getName(),
                  builder.getF64FloatAttr(real.getValueAsDouble()));
    else if (auto integer = dyn_cast<IntegerAttr>(attr.getValue()))
      numbers.set(attr.getName(),
                  builder.getI64IntegerAttr(getInteger(integer)));
    else if (isa<UnitAttr>(attr.getValue()))
      numbers.set(attr.getName(), builder.getI64IntegerAttr(1));
    else if (auto list = dyn_cast<DenseI64ArrayAttr>(attr.getValue()))
      for (auto [index, number] : llvm::enumerate(list.asArrayRef()))
        numbers.set((attr.getName().strref() + "." + Twine(index)).str(),
                    builder.getI64IntegerAttr(number));
  }
  return numbers.getDictionary(builder.getContext());
}

ValueRange buildKernelCall(OpBuilder &builder, Operation *op, StringAttr name,
                           DictionaryAttr kernels,
                           ArrayRef<NamedAttribute> attributes,
                           ValueRange references) {
  auto call = builder.create<KernelCallOp>(
      op->getLoc(), op->getResultTypes(), name, op->getOperands(), references,
      kernels, getNumbers(builder, attributes));
  if (auto position = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr)) {
    SmallVector<Attribute> shards(position.getValue());
    shards.insert(shards.begin() + op->getNumOperands(), references.size(),
                  builder.getUnitAttr());
    call->setDiscardableAttr(spmd::kPositionAttr, builder.getArrayAttr(shards));
  }
  return call.getResults();
}

} // namespace shardwright::nn
