#include "shardwright/passes/codegen/fuse/kernel_builder.h"

#include "shardwright/dialects/spmd/inputs_first.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace shardwright::fuse {
namespace {

class KernelBuilder {
public:
  explicit KernelBuilder(const Group &group);

  OwningOpRef<exec::KernelOp> kernel;
  SmallVector<Value> inputs;
  SmallVector<Value> scalars;

private:
  void declareArrays(const Group &group);
  void buildTask(const Task &task);
  Value evaluate(const Expression *node, const Task &task);
  Value buildNode(const Expression &node, ValueRange operands,
                  const Task &task);
  Value pass(Value scalar);
  Value buildScalar(Value scalar);
  Value addTerms(const Layout &layout, Value sum);
  Shape getStrides(const Layout &layout, const Task &task) const {
    return *distributeRuns(task.getRuns(layout), shape);
  }

  Shape shape;
  ImplicitLocOpBuilder b;
  DenseMap<Buffer *, Value> arrays;
  /// What earlier tasks have stored, which later ones need not load.
  DenseMap<Buffer *, Value> stored;
  DenseMap<Value, Value> hostScalars;
  /// Of the current task.
  DenseMap<const Expression *, Value> values;
};

} // namespace

/// The kinds of op that the tasks come from, for people who read the code.
static std::string describe(const Group &group) {
  llvm::SmallSetVector<StringRef, 4> names;
  for (const Task &task : group.tasks)
    if (names.size() < 4)
      names.insert(task.origin->getName().stripDialect());
  return llvm::join(names, "_");
}

KernelBuilder::KernelBuilder(const Group &group)
    : shape(group.getShape()), b(group.tasks.back().origin->getLoc(),
                                 group.tasks.back().origin->getContext()) {
  size_t rowRank = shape.size();
  for (int64_t columns = 1; columns < group.columns;)
    columns *= shape[--rowRank];
  kernel = b.create<exec::KernelOp>(describe(group),
                                    ArrayRef(shape).take_front(rowRank),
                                    ArrayRef(shape).drop_front(rowRank));
  b.createBlock(&kernel->getRegion());
  declareArrays(group);
  if (const Limit &limit = group.tasks.front().limit; limit.buffer)
    b.create<exec::LimitOp>(
        b.create<exec::LoadOp>(b.getI32Type(), arrays[limit.buffer],
                               Shape(shape.size(), 0), limit.offset, Value(),
                               Value()),
        kernel->getNumRows() / limit.rows);
  for (const Task &task : group.tasks)
    buildTask(task);
}

void KernelBuilder::declareArrays(const Group &group) {
  auto declare = [&](Buffer *buffer) {
    arrays[buffer] = kernel->getBody()->addArgument(
        MemRefType::get({ShapedType::kDynamic}, buffer->type.getElementType()),
        b.getLoc());
  };
  for (Buffer *buffer : group.buffers)
    if (buffer->value) {
      declare(buffer);
      inputs.push_back(buffer->value);
    }
  for (const Task &task : group.tasks)
    if (task.destination.buffer)
      declare(task.destination.buffer);
}

void KernelBuilder::buildTask(const Task &task) {
  values.clear();
  b.setLoc(task.origin->getLoc());
  Value value = evaluate(task.value, task);
  if (task.kind == Task::Kind::Check) {
    b.create<exec::CheckOp>(value, task.message);
    return;
  }
  if (task.kind == Task::Kind::Reduce || task.kind == Task::Kind::Scan) {
    if (value.getType().getIntOrFloatBitWidth() < 32)
      value = buildConversion(b, value, b.getI32Type());
    if (task.kind == Task::Kind::Reduce)
      value = b.create<exec::ReduceOp>(task.combiner, value);
    else
      value = b.create<exec::ScanOp>(task.combiner, value);
  }

  const auto &[buffer, layout, init] = task.destination;
  value = buildConversion(b, value, buffer->type.getElementType());
  stored[buffer] = value;
  Value displacement = addTerms(layout, evaluate(task.displacement, task));
  if (task.kind == Task::Kind::Accumulate)
    b.create<exec::AccumulateOp>(
        value, arrays[buffer], getStrides(layout, task), layout.offset,
        displacement, evaluate(task.mask, task), task.combiner);
  else if (task.kind == Task::Kind::SumRows)
    b.create<exec::SumRowsOp>(value, arrays[buffer], getStrides(layout, task),
                              layout.offset, Value(), Value());
  else
    b.create<exec::StoreOp>(value, arrays[buffer], getStrides(layout, task),
                            layout.offset, displacement,
                            evaluate(task.mask, task));
}

Value KernelBuilder::evaluate(const Expression *node, const Task &task) {
  if (!node)
    return nullptr;
  if (Value known = values.lookup(node))
    return known;
  SmallVector<Value, 3> operands;
  for (const Expression *operand : node->operands)
    operands.push_back(evaluate(operand, task));
  Value value = buildNode(*node, operands, task);
  return values[node] = value;
}

Value KernelBuilder::buildNode(const Expression &node, ValueRange operands,
                               const Task &task) {
  const Layout &layout = node.layout;
  switch (node.kind) {
  case Expression::Kind::Compute:
    return node.build(b, operands);
  case Expression::Kind::HostScalar:
    return buildScalar(node.scalar);
  case Expression::Kind::Parameter:
    return pass(node.scalar);
  case Expression::Kind::Index:
    return addTerms(layout, b.create<exec::IndexOp>(b.getI64Type(),
                                                    getStrides(layout, task),
                                                    layout.offset));
  case Expression::Kind::Load:
    break;
  }
  Type type = node.buffer->type.getElementType();
  Value element = stored.lookup(node.buffer);
  if (!element)
    element = b.create<exec::LoadOp>(
        type, arrays[node.buffer], getStrides(layout, task), layout.offset,
        addTerms(layout, node.isView() ? Value() : operands[0]),
        node.isView() ? Value() : operands[1]);
  return buildConversion(b, element, getComputeType(type));
}

Value KernelBuilder::pass(Value scalar) {
  Value &argument = hostScalars[scalar];
  if (!argument) {
    scalars.push_back(scalar);
    argument = kernel->getBody()->addArgument(b.getI64Type(), b.getLoc());
  }
  return argument;
}

/// The runtime passes only its own scalars, so the kernel does the arithmetic.
Value KernelBuilder::buildScalar(Value scalar) {
  auto getInputs = [](Value value) -> SmallVector<Value> {
    if (exec::isRuntimeScalar(value))
      return {};
    return value.getDefiningOp()->getOperands();
  };
  auto build = [&](Value value) {
    SmallVector<Value> operands = llvm::map_to_vector(
        getInputs(value), [&](Value input) { return hostScalars.at(input); });
    hostScalars[value] =
        exec::isRuntimeScalar(value)
            ? pass(value)
            : cloneScalarOp(b, value.getDefiningOp(), operands);
  };
  visitInputsFirst(
      scalar, [&](Value value) { return hostScalars.contains(value); },
      getInputs, build);
  return hostScalars.at(scalar);
}

/// `sum` may be null, which is zero.
Value KernelBuilder::addTerms(const Layout &layout, Value sum) {
  for (auto [scalar, factor] : layout.terms) {
    Value term = buildScalar(scalar);
    term = b.createOrFold<arith::MulIOp>(
        term, b.create<arith::ConstantOp>(b.getI64IntegerAttr(factor)));
    sum = sum ? b.create<arith::AddIOp>(sum, term) : term;
  }
  return sum;
}

Value buildInit(const Destination &destination, OpBuilder &builder,
                Location location) {
  if (destination.init)
    return destination.init->value;
  return builder.create<tensor::EmptyOp>(location, destination.buffer->type,
                                         ValueRange());
}

void buildLaunch(const Group &group, OpBuilder &builder, DraftKernels &drafts) {
  KernelBuilder built(group);
  Location location = built.kernel->getLoc();
  SmallVector<Value> outputs;
  SmallVector<Buffer *> written;
  for (const Task &task : group.tasks)
    if (task.destination.buffer) {
      outputs.push_back(buildInit(task.destination, builder, location));
      written.push_back(task.destination.buffer);
    }
  auto launch = builder.create<exec::LaunchOp>(
      location, ValueRange(outputs).getTypes(), built.kernel->getName(),
      built.inputs, outputs, built.scalars);
  for (auto [buffer, result] : llvm::zip_equal(written, launch.getResults()))
    buffer->value = result;
  drafts[launch] = std::move(built.kernel);
}

} // namespace shardwright::fuse
