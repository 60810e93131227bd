// Control flow, collectives, and the scalars that steer them.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/dialects/spmd/ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::fuse {

bool fillsInRowMajorOrder(const Expression *expression,
                          ArrayRef<int64_t> shape) {
  return expression->isView() && expression->layout.startsAtZero() &&
         expression->buffer->type.getNumElements() == countElements(shape) &&
         expression->layout.getRuns(shape) ==
             Layout::getRowMajor(shape).getRuns(shape);
}

SmallVector<Value> Lowering::getTensors(ValueRange wanted) {
  SmallVector<Buffer *> buffers;
  for (Value value : wanted) {
    ArrayRef<int64_t> shape = nn::getShape(value);
    if (countElements(shape) == 0)
      buffers.push_back(nullptr);
    else if (fillsInRowMajorOrder(get(value), shape))
      buffers.push_back(get(value)->buffer);
    else
      buffers.push_back(copy(value, getRowMajorOrder(shape.size()))->buffer);
  }
  flush();

  SmallVector<Value> tensors;
  for (auto [value, buffer] : llvm::zip_equal(wanted, buffers)) {
    Type type = value.getType();
    if (!buffer)
      tensors.push_back(
          builder.create<tensor::EmptyOp>(value.getLoc(), type, ValueRange()));
    else if (buffer->type != type)
      tensors.push_back(
          builder.create<exec::ReshapeOp>(value.getLoc(), type, buffer->value));
    else
      tensors.push_back(buffer->value);
  }
  return tensors;
}

/// A scalar is the expression of a tensor without dimensions.
LogicalResult Lowering::lowerScalar(Operation *op) {
  Value result = op->getResult(0);
  if (auto extract = dyn_cast<tensor::ExtractOp>(op);
      extract && extract.getIndices().empty()) {
    values[result] = get(extract.getTensor());
    replaced.push_back(op);
    return success();
  }
  if (!isa<spmd::AxisIndexOp>(op) &&
      !isa_and_present<arith::ArithDialect>(op->getDialect()))
    return op->emitOpError("is not a scalar op that the back ends know");

  SmallVector<const Expression *> operands;
  for (Value operand : op->getOperands())
    operands.push_back(get(operand));
  if (llvm::all_of(operands, [](const Expression *operand) {
        return operand->kind == Expression::Kind::HostScalar;
      })) {
    values[result] = pool.hostScalar(result);
    return success();
  }
  values[result] =
      pool.compute(operands, [op](ImplicitLocOpBuilder &b, ValueRange scalars) {
        return cloneScalarOp(b, op, scalars);
      });
  replaced.push_back(op);
  return success();
}

/// Upstream's canonicalizer makes these of branches that only choose a tensor.
LogicalResult Lowering::lowerSelect(arith::SelectOp op) {
  if (!op.getCondition().getType().isInteger(1))
    return op.emitOpError("is not a core op; use nn.select");
  const Expression *condition =
      pool.broadcast(get(op.getCondition()), {}, {}, nn::getRank(op));
  define(op, pool.compute(
                 {condition, get(op.getTrueValue()), get(op.getFalseValue())},
                 [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                   return b.create<arith::SelectOp>(x[0], x[1], x[2]);
                 }));
  return success();
}

static LogicalResult verifyCarriesTensors(Operation *op) {
  for (Type type : op->getResultTypes())
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        !tensor || !tensor.hasStaticShape())
      return op->emitOpError("may carry only tensors of static shape, not ")
             << type;
  return success();
}

LogicalResult Lowering::lowerRegions(Operation *op) {
  for (Region &region : op->getRegions())
    if (!region.empty() && failed(lowerBlock(region.front())))
      return failure();
  for (Value result : op->getResults())
    bind(result, result);
  return success();
}

LogicalResult Lowering::lowerIf(scf::IfOp op) {
  if (failed(verifyCarriesTensors(op)))
    return failure();
  const Expression *condition = get(op.getCondition());
  if (!fillsInRowMajorOrder(condition, {}))
    condition =
        store(condition, {},
              allocate(RankedTensorType::get({}, builder.getI1Type()), {}));
  flush();
  op.getConditionMutable().assign(builder.create<exec::ConditionOp>(
      op.getLoc(), builder.getI1Type(), condition->buffer->value));
  return lowerRegions(op);
}

LogicalResult Lowering::lowerFor(scf::ForOp op) {
  if (failed(verifyCarriesTensors(op)))
    return failure();
  for (Value bound : {op.getLowerBound(), op.getUpperBound(), op.getStep()})
    if (!bound.getType().isIndex() || !getConstantIntValue(bound))
      return op.emitOpError("needs constant bounds of type index");
  op.getInitArgsMutable().assign(getTensors(op.getInitArgs()));
  values[op.getInductionVar()] = pool.hostScalar(op.getInductionVar());
  for (BlockArgument carried : op.getRegionIterArgs())
    bind(carried, carried);
  return lowerRegions(op);
}

namespace {
struct CollectiveCall {
  exec::CollectiveKind kind;
  std::optional<spmd::Reduction> reduction;
  spmd::AxisListAttr to;
  /// Whether it is one call on contiguous buffers.
  bool isPlain = true;
  SmallVector<int64_t> sources;
};
} // namespace

static CollectiveCall describeCollective(Operation *op, int64_t groupSize) {
  using Kind = exec::CollectiveKind;
  ArrayRef<int64_t> input = nn::getShape(op->getOperand(0));
  ArrayRef<int64_t> output = nn::getShape(op->getResult(0));
  return TypeSwitch<Operation *, CollectiveCall>(op)
      .Case([](spmd::AllReduceOp op) -> CollectiveCall {
        return {Kind::AllReduce, op.getReduction()};
      })
      .Case([](spmd::PermuteOp op) -> CollectiveCall {
        return {.kind = Kind::Permute, .to = op.getTo()};
      })
      .Case<spmd::ShiftOp, spmd::PermutePairsOp>(
          [&](auto op) -> CollectiveCall {
            return {.kind = Kind::Permute,
                    .to = op.getAxes(),
                    .sources = spmd::getSourcePositions(op, groupSize)};
          })
      .Case([&](spmd::AllGatherOp op) -> CollectiveCall {
        return {.kind = Kind::AllGather,
                .isPlain =
                    op.getDim() == 0 && output[0] == input[0] * groupSize};
      })
      .Case([&](spmd::ReduceScatterOp op) -> CollectiveCall {
        return {Kind::ReduceScatter, op.getReduction(), nullptr,
                op.getDim() == 0 && input[0] == output[0] * groupSize};
      })
      .Case([&](spmd::AllToAllOp op) -> CollectiveCall {
        return {.kind = Kind::AllToAll,
                .isPlain = op.getSplitDim() == 0 && op.getConcatDim() == 0 &&
                           input == output && input[0] % groupSize == 0};
      });
}

static exec::Combiner getCombiner(spmd::Reduction reduction) {
  return *exec::symbolizeCombiner(spmd::stringifyReduction(reduction));
}

LogicalResult Lowering::lowerCollective(Operation *op) {
  auto meshName = op->getAttrOfType<FlatSymbolRefAttr>("mesh");
  auto axes = spmd::getAxisList(op);
  CollectiveCall call = describeCollective(
      op, spmd::getGroupSize(spmd::Mesh::lookup(op, meshName)->resolve(axes)));
  if (!call.isPlain)
    return op->emitOpError("must work on even parts of dimension 0; run "
                           "--nn-localize first");

  Value result = op->getResult(0);
  Value input = getTensors(op->getOperand(0)).front();
  Value output = input;
  if (call.kind != exec::CollectiveKind::AllReduce)
    output = builder.create<tensor::EmptyOp>(op->getLoc(), result.getType(),
                                             ValueRange());
  auto collective = builder.create<exec::CollectiveOp>(
      op->getLoc(), result.getType(), call.kind, exec::CombinerAttr(), axes,
      call.to, meshName.getValue(), IntegerAttr(), input, output);
  if (call.reduction)
    collective.setCombiner(getCombiner(*call.reduction));
  if (!call.sources.empty())
    collective->setDiscardableAttr(exec::kSourcesAttr,
                                   builder.getDenseI64ArrayAttr(call.sources));
  bind(result, collective.getResult(0));
  return success();
}

} // namespace shardwright::fuse
