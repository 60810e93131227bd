#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/common/origins.h"
#include "shardwright/passes/device/localize/neighbours.h"
#include "shardwright/passes/device/localize/passes.h"
#include "shardwright/passes/device/shards/checks.h"
#include "shardwright/passes/device/shards/shard_builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_LOCALIZEPASS
#include "shardwright/passes/device/localize/passes.h.inc"

namespace {

/// Rewrites one op of a partitioned function.
class Localizer : ShardBuilder {
public:
  Localizer(OpBuilder &builder, const spmd::Mesh &mesh, Operation *op,
            spmd::AxisListAttr axes)
      : ShardBuilder(builder, op->getLoc()), mesh(mesh),
        axes(mesh.resolve(axes)), input(op->getOperand(0)),
        type(getTensorType(op->getResult(0))) {}

  /// The op's replacement; null if it is plain already.
  Value lower(Operation *op) {
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case<spmd::AllSliceOp, spmd::FillPaddingOp, spmd::MakePartialOp,
              spmd::AllGatherOp, spmd::ReduceScatterOp, spmd::AllToAllOp>(
            [&](auto typed) { return lowerOp(typed); })
        .Case([&](spmd::HaloOp halo) { return lowerHalo(*this, mesh, halo); })
        .Case([&](spmd::CarryOp sum) { return lowerCarry(*this, mesh, sum); })
        .Default(Value());
  }

private:
  Value index(int64_t value) { return create<arith::ConstantIndexOp>(value); }

  Value lowerOp(spmd::AllSliceOp op) {
    auto dim = static_cast<int64_t>(op.getDim());
    Value x = input;
    for (spmd::Axis axis : axes) {
      int64_t size = getShape(x)[dim], chunk = spmd::getChunkSize(size, axis);
      Value offset = spmd::buildShardOffset(builder, loc, mesh, size, axis);
      x = make<DynamicSliceOp>(padTo(x, dim, chunk * axis.size), offset, dim,
                               chunk);
    }
    return x;
  }

  Value lowerOp(spmd::FillPaddingOp op) {
    auto dim = static_cast<int64_t>(op.getDim());
    Value extent = spmd::buildShardExtent(builder, loc, mesh,
                                          op.getSizeAttr().getInt(), axes);
    Shape shape(type.getRank() - dim, 1);
    shape[0] = type.getDimSize(dim);
    Value valid = compare(Comparison::Lt, iota(shape, 0), fromIndex(extent));
    return select(valid, input,
                  identity(type.clone(Dims()), op.getReduction()));
  }

  Value lowerOp(spmd::MakePartialOp op) {
    Value position = spmd::buildShardOffset(builder, loc, mesh,
                                            spmd::getGroupSize(axes), axes);
    Value first = compare(Comparison::Eq, fromIndex(position), 0.0);
    return select(first, input,
                  identity(type.clone(Dims()), op.getReduction()));
  }

  /// `op` again, on dimension 0 of `stack`, which becomes `count` long.
  Value onStack(Operation *op, Value stack, int64_t count,
                ArrayRef<StringRef> dimAttrs) {
    Operation *plain = builder.clone(*op);
    plain->setOperand(0, stack);
    plain->getResult(0).setType(resizeDim(getTensorType(stack), 0, count));
    for (StringRef name : dimAttrs)
      plain->setAttr(name, builder.getI64IntegerAttr(0));
    return plain->getResult(0);
  }

  Value lowerOp(spmd::AllGatherOp op) {
    auto dim = static_cast<int64_t>(op.getDim());
    if (dim == 0 && spmd::splitsEvenly(type.getDimSize(0), axes))
      return {};
    Value stack = onStack(op, stackShards(input, 0, {}),
                          spmd::getGroupSize(axes), {"dim"});
    return joinShards(stack, dim, type.getDimSize(dim), axes);
  }

  Value lowerOp(spmd::ReduceScatterOp op) {
    auto dim = static_cast<int64_t>(op.getDim());
    if (dim == 0 && spmd::splitsEvenly(getShape(input)[0], axes))
      return {};
    return reshape(onStack(op, stackShards(input, dim, axes), 1, {"dim"}),
                   type.getShape());
  }

  Value lowerOp(spmd::AllToAllOp op) {
    auto split = static_cast<int64_t>(op.getSplitDim());
    auto concat = static_cast<int64_t>(op.getConcatDim());
    if (split == 0 && concat == 0)
      return {};
    Value stack =
        onStack(op, stackShards(input, split, axes), spmd::getGroupSize(axes),
                {"split_dim", "concat_dim"});
    return joinShards(stack, concat, type.getDimSize(concat), axes);
  }

  const spmd::Mesh &mesh;
  spmd::Axes axes;
  Value input;
  RankedTensorType type;
};

/// The host splits and joins tensors, but adds none up.
LogicalResult checkSignature(FunctionOpInterface function) {
  auto isPartial = [](spmd::ShardingAttr sharding) {
    return sharding && !sharding.getPartial().empty();
  };
  for (Value argument : function.getArguments())
    if (isPartial(spmd::getSharding(argument)))
      return emitError(argument.getLoc())
             << spmd::describe(argument)
             << " is partial, but a program's arguments are whole tensors";
  for (unsigned index = 0; index < function.getNumResults(); ++index)
    if (isPartial(spmd::getResultSharding(function, index)))
      return function.emitError()
             << "result " << index
             << " is partial, but a program's results are whole tensors";
  return success();
}

struct LocalizePass : impl::LocalizePassBase<LocalizePass> {
  void runOnModule() override {
    FailureOr<spmd::MeshOp> meshOp = spmd::getModuleMesh(getOperation());
    if (failed(meshOp))
      return signalPassFailure();
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      if (function.isPublic() && !function.isExternal() &&
          failed(checkSignature(function)))
        return signalPassFailure();

    spmd::Mesh mesh(FlatSymbolRefAttr::get(meshOp->getSymNameAttr()),
                    meshOp->getMesh());
    WalkResult walk = getOperation().walk([&](Operation *op) -> WalkResult {
      auto axes = spmd::getAxisList(op);
      if (!axes)
        return success();
      if (!getTensorType(op->getOperand(0)).hasStaticShape())
        return op->emitOpError("needs a static shape");
      if ((spmd::isCollective(op) || isa<spmd::HaloOp, spmd::CarryOp>(op)) &&
          llvm::any_of(mesh.resolve(axes),
                       [&](spmd::Axis axis) { return mesh.isSerial(axis); }))
        return op->emitOpError(
            "is over a serial axis; run --nn-serialize first");
      OpBuilder builder(op);
      if (Value replacement = Localizer(builder, mesh, op, axes).lower(op)) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
      }
      return success();
    });
    if (walk.wasInterrupted() || failed(verifyElementTypes(getOperation())) ||
        failed(checkSerialAxesAreLoops(getOperation())))
      return signalPassFailure();
    // Collectives that have become equal must not be bucketed twice.
    mergeEqualOps(getOperation());
  }
};

} // namespace

} // namespace shardwright::nn
