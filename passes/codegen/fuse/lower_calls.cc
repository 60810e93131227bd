// Calls of the kernels that the authors of custom ops wrote.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/fuse/convolution_order.h"

using namespace mlir;

namespace shardwright::fuse {

LogicalResult Lowering::lowerCall(nn::KernelCallOp op) {
  if (op.getKernels().size() != 1 || !op.getReferences().empty())
    return op.emitOpError(
        "is for no one target; run --nn-select-kernels first");
  if (op.isBuiltin() && getConvolutionOrder(op, 0))
    return lowerConvolution(op);
  if (op.isBuiltin())
    return op.getOpName() == nn::CacheAttentionOp::getOperationName()
               ? lowerCacheAttention(op)
               : lowerAttention(op);
  SmallVector<Value> inputs = getTensors(op.getInputs()), outputs;
  for (Type type : op.getResultTypes())
    outputs.push_back(
        builder.create<tensor::EmptyOp>(op.getLoc(), type, ValueRange()));

  auto position = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr);
  SmallVector<Attribute> shapes;
  SmallVector<int64_t> splits;
  SmallVector<Value> coordinates;
  for (Value tensor : llvm::concat<Value>(inputs, outputs)) {
    int64_t index = std::ssize(shapes);
    auto shard =
        position ? dyn_cast<spmd::ShardAttr>(position[index]) : nullptr;
    shapes.push_back(builder.getDenseI64ArrayAttr(
        shard ? shard.getShape() : nn::getShape(tensor)));
    if (!shard)
      continue;
    spmd::Mesh mesh = *spmd::Mesh::lookup(op, shard.getSharding().getMesh());
    for (auto [dim, axes] : llvm::enumerate(shard.getSharding().getDims()))
      for (spmd::Axis axis : mesh.resolve(axes.getAxes())) {
        splits.append({index, static_cast<int64_t>(dim), axis.size});
        coordinates.push_back(
            spmd::buildAxisIndex(builder, op.getLoc(), mesh, axis));
      }
  }

  auto kernel = cast<ArrayAttr>(op.getKernels().begin()->getValue());
  auto call = builder.create<exec::CallOp>(
      op.getLoc(), op.getResultTypes(), op.getOpNameAttr(),
      cast<StringAttr>(kernel[1]), cast<StringAttr>(kernel[0]), inputs, outputs,
      builder.getArrayAttr(shapes), builder.getDenseI64ArrayAttr(splits),
      coordinates, op.getGiven());
  for (auto [result, tensor] : llvm::zip(op.getResults(), call.getResults()))
    bind(result, tensor);
  return success();
}

} // namespace shardwright::fuse
