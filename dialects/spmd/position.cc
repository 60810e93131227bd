#include "shardwright/dialects/spmd/position.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace shardwright::spmd {

static Value buildIndex(OpBuilder &builder, Location loc, int64_t value) {
  return builder.create<arith::ConstantIndexOp>(loc, value);
}

Value buildAxisIndex(OpBuilder &builder, Location loc, const Mesh &mesh,
                     Axis axis) {
  AxisAttr attr = mesh.getAttr(axis);
  if (mesh.isSerial(axis))
    for (Operation *loop = builder.getBlock()->getParentOp(); loop;
         loop = loop->getParentOp())
      if (loop->getDiscardableAttr(kSerialAxisAttr) == attr.getName())
        return loop->getRegion(0).getArgument(0);
  return builder.create<AxisIndexOp>(loc, attr, mesh.getSymbol());
}

/// How far the shard along `axis` starts into the shard of the axes before it.
static Value buildStep(OpBuilder &builder, Location loc, const Mesh &mesh,
                       Axis axis, int64_t chunk) {
  Value coordinate = buildAxisIndex(builder, loc, mesh, axis);
  return builder.createOrFold<arith::MulIOp>(loc, coordinate,
                                             buildIndex(builder, loc, chunk));
}

Value buildShardOffset(OpBuilder &builder, Location loc, const Mesh &mesh,
                       int64_t size, ArrayRef<Axis> axes) {
  Value offset;
  for (Axis axis : axes) {
    size = getChunkSize(size, axis);
    Value step = buildStep(builder, loc, mesh, axis, size);
    offset = offset ? builder.create<arith::AddIOp>(loc, offset, step) : step;
  }
  return offset ? offset : buildIndex(builder, loc, 0);
}

Value buildShardExtent(OpBuilder &builder, Location loc, const Mesh &mesh,
                       int64_t size, ArrayRef<Axis> axes) {
  if (splitsEvenly(size, axes))
    return buildIndex(builder, loc, getChunkSize(size, axes));
  Value extent = buildIndex(builder, loc, size);
  for (Axis axis : axes) {
    size = getChunkSize(size, axis);
    extent = builder.create<arith::SubIOp>(
        loc, extent, buildStep(builder, loc, mesh, axis, size));
    extent = builder.create<arith::MinSIOp>(loc, extent,
                                            buildIndex(builder, loc, size));
  }
  return builder.create<arith::MaxSIOp>(loc, extent,
                                        buildIndex(builder, loc, 0));
}

ShardView::ShardView(Operation *op, Type type, ShardAttr shard)
    : shape(shard ? shard.getShape() : cast<ShapedType>(type).getShape()),
      axes(shape.size()) {
  if (!shard)
    return;
  mesh = Mesh::lookup(op, shard.getSharding().getMesh());
  for (auto [resolved, dim] : llvm::zip(axes, shard.getSharding().getDims()))
    resolved = mesh->resolve(dim.getAxes());
}

Value ShardView::buildOffset(OpBuilder &builder, Location loc,
                             int64_t dim) const {
  return mesh ? buildShardOffset(builder, loc, *mesh, shape[dim], axes[dim])
              : buildIndex(builder, loc, 0);
}

Value ShardView::buildExtent(OpBuilder &builder, Location loc,
                             int64_t dim) const {
  return mesh ? buildShardExtent(builder, loc, *mesh, shape[dim], axes[dim])
              : buildIndex(builder, loc, shape[dim]);
}

Position::Position(Operation *op)
    : op(op), shards(op->getAttrOfType<ArrayAttr>(kPositionAttr)) {}

ShardAttr Position::getShard(unsigned index) const {
  return shards ? dyn_cast<ShardAttr>(shards[index]) : nullptr;
}

ShardView Position::operand(unsigned index) const {
  return {op, op->getOperand(index).getType(), getShard(index)};
}

ShardView Position::result(unsigned index) const {
  return {op, op->getResult(index).getType(),
          getShard(op->getNumOperands() + index)};
}

} // namespace shardwright::spmd
