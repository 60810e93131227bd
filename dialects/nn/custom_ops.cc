#include "shardwright/dialects/nn/custom_ops.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/custom_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerCustomOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/custom_ops.cc.inc"
      >();
}

static LogicalResult verifyKernels(Operation *op, DictionaryAttr kernels) {
  if (!kernels)
    return success();
  for (NamedAttribute kernel : kernels) {
    if (kernel.getName() != "cpu" && kernel.getName() != "cuda")
      return op->emitOpError("has a kernel for ")
             << kernel.getName() << ", but the targets are cpu and cuda";
    auto place = dyn_cast<ArrayAttr>(kernel.getValue());
    if (!place || place.size() != 2 ||
        !llvm::all_of(place, llvm::IsaPred<StringAttr>))
      return op->emitOpError("needs a library and a symbol for ")
             << kernel.getName();
  }
  return success();
}

/// Whether each of `own` is the matching one of `whole`, or may be its shard.
static bool match(TypeRange own, TypeRange whole, bool areShards) {
  return llvm::equal(own, whole, [&](Type a, Type b) {
    auto shard = cast<RankedTensorType>(a);
    auto tensor = dyn_cast<RankedTensorType>(b);
    return a == b ||
           (areShards && tensor && shard.getRank() == tensor.getRank() &&
            shard.getElementType() == tensor.getElementType());
  });
}

LogicalResult CustomOp::verify() {
  if (failed(verifyKernels(*this, getOpKernelsAttr())) ||
      failed(verifyKernels(*this, getOpGradientsAttr())))
    return failure();
  if (getReference().empty()) {
    if (!getOpKernels() || getOpKernels()->empty())
      return emitOpError("needs a body or a kernel");
    return success();
  }
  Block &body = getReference().front();
  if (body.empty() || !isa<YieldOp>(body.back()))
    return emitOpError("needs a body that ends in nn.yield");
  auto function = (*this)->getParentOfType<FunctionOpInterface>();
  bool areShards = function && function->hasAttr("spmd.partitioned");
  if (!match(getOperandTypes(), body.getArgumentTypes(), areShards) ||
      !match(getResultTypes(), body.back().getOperandTypes(), areShards))
    return emitOpError("needs a body that takes and yields its own types");
  return success();
}

SmallVector<Value> CustomOp::cloneBody(OpBuilder &builder) {
  if (getReference().empty())
    return {};
  IRMapping copies;
  copies.map(getBody()->getArguments(), getInputs());
  for (Operation &op : getBody()->without_terminator())
    builder.clone(op, copies)->walk([&](Operation *copy) {
      copy->setLoc(getLoc());
    });
  return llvm::map_to_vector(getBody()->back().getOperands(),
                             [&](Value value) { return copies.lookup(value); });
}

static bool areGradientsOf(TypeRange gradients, TypeRange values) {
  return llvm::equal(gradients, values, [](Type gradient, Type value) {
    auto tensor = dyn_cast<RankedTensorType>(gradient);
    return tensor && isa<FloatType>(tensor.getElementType()) &&
           tensor.getShape() == cast<RankedTensorType>(value).getShape();
  });
}

LogicalResult WithGradientOp::verify() {
  if (getValues().empty() || getValues().getTypes() != getResultTypes())
    return emitOpError("needs some values, and a result of each one's type");
  Block &body = *getBody();
  if (body.empty() || !isa<YieldOp>(body.back()))
    return emitOpError("needs a body that ends in nn.yield");
  if (!areGradientsOf(body.getArgumentTypes(), getResultTypes()))
    return emitOpError("needs a body that takes a gradient for each result");
  if (!areGradientsOf(body.back().getOperandTypes(), getInputs().getTypes()))
    return emitOpError("needs a body that yields a gradient for each input");
  return success();
}

SmallVector<NamedAttribute> getOwnAttributes(CustomOp op) {
  return llvm::filter_to_vector(op->getDiscardableAttrs(),
                                [](NamedAttribute attr) {
                                  return !attr.getName().strref().contains('.');
                                });
}

int64_t getInteger(IntegerAttr attr) {
  const APInt &value = attr.getValue();
  bool isUnsigned =
      value.getBitWidth() == 1 || attr.getType().isUnsignedInteger();
  return (isUnsigned ? value.zextOrTrunc(64) : value.sextOrTrunc(64))
      .getSExtValue();
}

LogicalResult KernelCallOp::verify() {
  if (!getReferences().empty() &&
      getReferences().getTypes() != getResultTypes())
    return emitOpError("needs a reference of each result's type, or none");
  return verifyKernels(*this, getKernels());
}

} // namespace shardwright::nn
