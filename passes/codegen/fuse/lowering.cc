#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "shardwright/dialects/spmd/ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::fuse {

/// A larger expression is stored, which bounds the time that one op takes here.
constexpr int64_t kMaxNodes = 96;
/// The most instructions that are repeated to avoid a store.
constexpr int64_t kMaxRepeatedCost = 14;

static bool isEmpty(Value value) {
  return countElements(nn::getShape(value)) == 0;
}

static bool isViewOfCollective(const Expression *expression) {
  return expression && expression->isView() && expression->buffer->value &&
         expression->buffer->value.getDefiningOp<exec::CollectiveOp>();
}

LogicalResult Lowering::run() {
  for (BlockArgument argument : function.getArguments())
    bind(argument, argument);
  LogicalResult result = lowerBlock(function.front());
  if (succeeded(result))
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
  return result;
}

LogicalResult Lowering::lowerBlock(Block &block) {
  for (Operation &op : block) {
    current = &op;
    builder.setInsertionPoint(&op);
    if (failed(lowerOp(&op)))
      return failure();
    // Or what was gathered would be kept until the function returns.
    if (op.hasOneUse() && isa<func::ReturnOp>(*op.user_begin()))
      if (Value result = op.getResult(0);
          isViewOfCollective(values.lookup(result)) &&
          !fillsInRowMajorOrder(get(result), nn::getShape(result)))
        values[result] = copy(result, getRowMajorOrder(nn::getRank(result)));
  }
  return success();
}

LogicalResult Lowering::lowerOp(Operation *op) {
  if (isa<func::ReturnOp, scf::YieldOp>(op)) {
    op->setOperands(getTensors(op->getOperands()));
    return success();
  }
  if (isa<exec::GuardOp>(op)) {
    flush();
    return success();
  }
  if (auto transfer = dyn_cast<exec::TransferOp>(op))
    transfer.getInputsMutable().assign(getTensors(transfer.getInputs()));
  if (isa<exec::TransferOp, tensor::EmptyOp>(op)) {
    for (Value result : op->getResults())
      bind(result, result);
    return success();
  }
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return lowerIf(branch);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return lowerFor(loop);
  if (op->getNumResults() == 1 && op->getResult(0).getType().isIntOrIndex())
    return lowerScalar(op);

  replaced.push_back(op);
  if (auto call = dyn_cast<nn::KernelCallOp>(op))
    return lowerCall(call);
  if (auto check = dyn_cast<nn::CheckOp>(op)) {
    Value condition = check.getCondition();
    if (!isEmpty(condition))
      groups.add({.kind = Task::Kind::Check,
                  .origin = op,
                  .shape = Shape(nn::getShape(condition)),
                  .value = get(condition),
                  .message = check.getMessageAttr()});
    return success();
  }
  auto refuse = [&] {
    if (!op->isRegistered())
      return op->emitOpError("cannot be run; give it a body or a kernel in a "
                             "rule file");
    return op->emitOpError("is not a core op, so it has no kernel; run "
                           "--nn-localize and --nn-to-core first");
  };
  auto type = op->getNumResults() == 1
                  ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                  : nullptr;
  if (!type || !type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return refuse();
  Value result = op->getResult(0);
  for (Value operand : op->getOperands())
    if (operand.getType().isIndex() &&
        get(operand)->kind != Expression::Kind::HostScalar)
      return op->emitOpError("has an offset that depends on a tensor's data");
  if (isEmpty(result)) {
    values[result] = getZero(result);
    return success();
  }
  // A product may have computed the op as its epilogue.
  if (waitsForSum(op) || values.contains(result))
    return success();

  LogicalResult status = success();
  TypeSwitch<Operation *>(op)
      .Case([&](nn::AddOp add) {
        if (!lowerIntoSum(add))
          lowerElementwise(op);
      })
      .Case([&](nn::ElementwiseOpInterface) { lowerElementwise(op); })
      .Case([&](arith::SelectOp select) { status = lowerSelect(select); })
      .Case([&](nn::ConstantOp c) { lowerConstant(result, c.getElements()); })
      .Case([&](nn::TransposeOp transpose) {
        values[result] = pool.transpose(get(transpose.getInput()),
                                        transpose.getPermutation());
      })
      .Case([&](nn::BroadcastOp broadcast) {
        Value input = broadcast.getInput();
        values[result] = pool.broadcast(get(input), nn::getShape(input),
                                        broadcast.getDims(), type.getRank());
      })
      .Case([&](nn::SliceOp slice) {
        lowerView(op, [&](const Layout &layout) {
          return layout.slice(slice.getDim(), slice.getStart(),
                              slice.getStep());
        });
      })
      .Case([&](nn::DynamicSliceOp slice) {
        lowerView(op, [&](const Layout &layout) {
          return layout.slice(slice.getDim(), slice.getOffset());
        });
      })
      .Case<nn::IotaOp, nn::ReshapeOp, nn::PadOp, nn::ConcatOp,
            nn::DynamicUpdateOp, nn::ScatterOp, nn::ScatterReduceOp,
            nn::WindowsOp>([&](auto op) { lower(op); })
      .Case([&](nn::CumsumOp scan) {
        lowerScan(op, scan.getDim(), exec::Combiner::Sum);
      })
      .Case([&](nn::CummaxOp scan) {
        lowerScan(op, scan.getDim(), exec::Combiner::Max);
      })
      .Case([&](nn::LeadingRowsOp mark) {
        values[result] = get(mark.getInput());
      })
      .Case<nn::GroupedMatmulOp, nn::GroupedOuterOp>(
          [&](auto) { lowerGroupedProduct(op, nullptr, nullptr); })
      .Case([&](spmd::RaggedAllToAllOp exchange) { lower(exchange); })
      .Case([&](nn::ReduceOp reduce) { status = lower(reduce); })
      .Case<nn::EmbeddingOp, nn::GatherOp>([&](auto) { lowerGather(op); })
      .Case<nn::EmbeddingGradOp, nn::GatherGradOp>(
          [&](auto) { lowerScatter(op, nullptr, nullptr); })
      .Case(
          [&](nn::EinsumOp einsum) { lowerProduct(einsum, nullptr, nullptr); })
      .Case<spmd::AllReduceOp, spmd::AllGatherOp, spmd::ReduceScatterOp,
            spmd::AllToAllOp, spmd::PermuteOp, spmd::ShiftOp,
            spmd::PermutePairsOp>([&](auto) { status = lowerCollective(op); })
      .Default([&](Operation *) { status = refuse(); });
  return status;
}

static int64_t getCost(Operation *op) {
  if (isa<nn::RandomBitsOp>(op))
    return 100;
  if (isa<nn::ExpOp, nn::LogOp, nn::SqrtOp, nn::RsqrtOp, nn::SinOp, nn::CosOp,
          nn::TanhOp, nn::ErfOp, nn::SigmoidOp, nn::SiluOp, nn::GeluOp,
          nn::GeluGradOp, nn::PowOp, nn::RemOp, nn::FloorDivOp>(op))
    return 20;
  return isa<nn::DivOp>(op) ? 4 : 1;
}

void Lowering::lowerElementwise(Operation *op) {
  Value result = op->getResult(0);
  SmallVector<const Expression *, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(get(operand, nn::getShape(result)));
  // One side may have been stored, and thereby rounded, and the other not: a
  // maximum must still equal the element that it came from.
  if (isa<nn::CompareOp>(op))
    if (Type type = nn::getElementType(op->getOperand(0));
        type.isF16() || type.isBF16())
      for (const Expression *&operand : operands)
        operand = pool.convert(operand, type);
  // Each layer has its own stream. As an argument, it lets them share a kernel.
  if (auto random = dyn_cast<nn::RandomBitsOp>(op))
    operands.push_back(pool.parameter(builder.create<arith::ConstantIndexOp>(
        op->getLoc(), random.getStream())));
  define(result, pool.compute(
                     operands,
                     [op](ImplicitLocOpBuilder &b, ValueRange scalars) {
                       return cast<nn::ElementwiseOpInterface>(op).buildScalar(
                           b, scalars);
                     },
                     getCost(op)));
}

const Expression *Lowering::get(Value value, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> own = nn::getShape(value);
  if (own == shape)
    return get(value);
  return pool.broadcast(
      get(value), own,
      nn::getDimRange(std::ssize(shape) - std::ssize(own), std::ssize(shape)),
      shape.size());
}

const Expression *Lowering::getZero(Value like) {
  return pool.constant(builder.getZeroAttr(nn::getElementType(like)));
}

const Expression *Lowering::getView(Value value) {
  return get(value)->isView() ? get(value) : copy(value, uses.getOrder(value));
}

void Lowering::bind(Value value, Value tensor) {
  values[value] =
      pool.load(pool.createBuffer(nn::getTensorType(tensor), tensor),
                Layout::getRowMajor(nn::getShape(value)));
}

void Lowering::define(Value value, const Expression *expression) {
  values[value] = expression;
  ArrayRef<int64_t> shape = nn::getShape(value);
  if (std::optional<Piece> piece = findPiece(value)) {
    values[value] = store(expression, shape, claim(*piece), getLimit(value));
    return;
  }
  if (expression->isView())
    return;

  // An expression that is not stored keeps its inputs alive instead. They may
  // be a third larger than the result: one such tensor, row statistics and a
  // mask.
  Demand demand = uses.getDemand(value);
  Effort effort = Effort::of(expression, shape);
  int64_t bytes = exec::getBytes(value.getType());
  bool isLight = effort.bytesRead <= bytes + bytes / 3;
  // A running total that was stored at each step would chain its kernels, which
  // could then share no launch.
  if (options.scalarsApart && countElements(shape) == 1)
    demand.late = false;
  if (demand.memory || effort.nodes > kMaxNodes ||
      (demand.repeated && effort.cost > kMaxRepeatedCost) ||
      ((demand.repeated || demand.late) && !isLight))
    values[value] = copy(value, uses.getOrder(value));
}

Destination Lowering::allocate(RankedTensorType type, ArrayRef<int64_t> order) {
  Shape stored;
  for (int64_t dimension : order)
    stored.push_back(type.getDimSize(dimension));
  return {pool.createBuffer(type.clone(stored)),
          Layout::getDense(type.getShape(), order)};
}

Destination Lowering::overwrite(const Expression *view) {
  return {pool.createBuffer(view->buffer->type), view->layout, view->buffer};
}

const Expression *Lowering::store(const Expression *expression,
                                  ArrayRef<int64_t> shape,
                                  const Destination &destination, Limit limit) {
  // Go in row-major order, as the tasks that this one may join do, unless that
  // would scatter the stores.
  Order order = getRowMajorOrder(shape.size());
  Runs runs = destination.layout.getRuns(shape);
  if (!runs.empty() && runs.back().stride != 1)
    order = destination.layout.getOrder();
  groups.add(
      {.kind = Task::Kind::Store,
       .origin = current,
       .shape = Shape(applyPermutation(shape, order)),
       .value = pool.transpose(expression, order),
       .destination = {destination.buffer, destination.layout.transpose(order),
                       destination.init},
       .limit = limit.buffer && order.front() == 0 ? limit : Limit()});
  return pool.load(destination.buffer, destination.layout);
}

const Expression *Lowering::copy(Value value, ArrayRef<int64_t> order) {
  return store(get(value), nn::getShape(value),
               allocate(nn::getTensorType(value), order), getLimit(value));
}

void Lowering::flush() {
  for (const Group &group : groups.take())
    buildLaunch(group, builder, drafts);
}

} // namespace shardwright::fuse
