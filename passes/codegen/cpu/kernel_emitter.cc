#include "shardwright/passes/codegen/cpu/kernel_emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "shardwright/passes/codegen/cpu/lanes.h"
#include "shardwright/passes/codegen/cpu/quads.h"

using namespace mlir;

namespace shardwright::cpu {
namespace {

/// Emits roots inside a nest of loops, and their operands on demand, each in
/// the outermost loop that knows everything it depends on.
class KernelEmitter {
public:
  KernelEmitter(exec::KernelOp kernel, const exec::KernelStages &stages,
                const LoopPlan &plan,
                function_ref<int32_t(exec::CheckOp)> getCheckCode)
      : kernel(kernel), stages(stages), plan(plan), getCheckCode(getCheckCode),
        shape(kernel.getShape()), coordinates(shape.size()),
        b(kernel.getLoc(), plan.width) {}

  void emit(ModuleOp module);

private:
  /// A region of the function, and the kernel's values that it has computed.
  struct Scope {
    /// The loop or branch whose body this is.
    Operation *owner;
    /// The dimensions whose coordinates are known here.
    uint64_t dimensions;
    DenseMap<Value, Value> values = DenseMap<Value, Value>();
  };
  using Body = function_ref<void()>;

  void bindArguments(Block &entry);
  void allocateVariables();
  void inScope(Operation *owner, Block *block, uint64_t dimensions, Body body);
  void emitLoop(unsigned dimension, Value begin, Value end, int64_t step,
                Body body);
  void emitVectorLoop(Value begin, Value end, Body body);
  void emitColumnLoops(unsigned dimension, Body body);

  void spreadOverRealRows(exec::LimitOp limit, Value &begin, Value &end);
  void emitWorkItem(Value item);
  void emitBandLoops(unsigned dimension);
  void emitRow();
  void emitPrefetches();
  void emitRoots(ArrayRef<Operation *> roots);
  void emitRoot(Operation *root);
  void emitSumRows(exec::SumRowsOp sum);
  void emitCheck(exec::CheckOp check);

  /// The value, and the depth of the scope that has it.
  std::pair<Value, unsigned> find(Value value);
  Value get(Value value) { return value ? find(value).first : nullptr; }
  SmallVector<Value> evaluate(Operation *op, ArrayRef<Value> operands);
  Value combineInto(Operation *op, exec::Combiner combiner, Value value);
  Value getIndex(ArrayRef<int64_t> strides, int64_t offset);
  int64_t getLaneStride(ArrayRef<int64_t> strides) const;
  Address getAddress(Operation *op);
  Address getKeptAddress(Operation *op);

  exec::KernelOp kernel;
  const exec::KernelStages &stages;
  const LoopPlan &plan;
  function_ref<int32_t(exec::CheckOp)> getCheckCode;
  SmallVector<int64_t> shape;

  /// For the vector dimension, that of the first lane.
  SmallVector<Value> coordinates;
  LaneBuilder b;
  SmallVector<Scope> scopes;
  /// The lanes that exist, in the last vector of a dimension.
  Value tailMask;
  unsigned stage = 0;
  Value statusWord;
  /// The stack memory of reductions, scans and kept values.
  DenseMap<Operation *, Value> variables;
};

} // namespace

void KernelEmitter::emit(ModuleOp module) {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Type integer = b.getI64Type();
  b.setInsertionPointToEnd(module.getBody());
  auto function = b.create<func::FuncOp>(
      kernel.getName(),
      b.getFunctionType({pointer, pointer, integer, integer}, {}));
  Block *entry = function.addEntryBlock();
  b.setInsertionPointToStart(entry);
  scopes.push_back({function, 0});
  bindArguments(*entry);
  allocateVariables();

  Value begin = entry->getArgument(2), end = entry->getArgument(3);
  for (auto limit : kernel.getOps<exec::LimitOp>())
    spreadOverRealRows(limit, begin, end);
  auto items = b.create<scf::ForOp>(begin, end, b.getInteger(1));
  size_t decoded = plan.bandStart - (plan.lanes == LoopPlan::Lanes::AcrossRows);
  inScope(items, items.getBody(), llvm::maskTrailingOnes<uint64_t>(decoded),
          [&] { emitWorkItem(items.getInductionVar()); });
  b.create<func::ReturnOp>();
}

/// The runtime shares out the items of all rows. This shrinks each range in
/// proportion, so that together they cover the items of the rows that matter.
void KernelEmitter::spreadOverRealRows(exec::LimitOp limit, Value &begin,
                                       Value &end) {
  // A product of two numbers of items must fit.
  if (plan.workItems > INT32_MAX || kernel.getRows().empty())
    return;
  auto times = static_cast<int64_t>(limit.getTimes());
  Value count = b.create<arith::ExtSIOp>(b.getI64Type(), get(limit.getCount()));
  count = b.create<arith::MaxSIOp>(count, b.getInteger(0));
  count = b.create<arith::MinSIOp>(count,
                                   b.getInteger(kernel.getNumRows() / times));
  Value items = b.createOrFold<arith::MulIOp>(count, b.getInteger(times));
  if (plan.lanes == LoopPlan::Lanes::AcrossRows) {
    int64_t size = shape[plan.vectorDimension];
    Value lines = b.createOrFold<arith::DivUIOp>(items, b.getInteger(size));
    Value rest = b.createOrFold<arith::RemUIOp>(items, b.getInteger(size));
    items = b.add(
        b.createOrFold<arith::MulIOp>(
            lines, b.getInteger(llvm::divideCeilSigned(size, plan.chunk))),
        b.createOrFold<arith::DivUIOp>(
            b.add(rest, b.getInteger(plan.chunk - 1)),
            b.getInteger(plan.chunk)));
  }
  for (Value *bound : {&begin, &end})
    *bound = b.createOrFold<arith::DivUIOp>(
        b.create<arith::MulIOp>(*bound, items), b.getInteger(plan.workItems));
}

void KernelEmitter::bindArguments(Block &entry) {
  auto read = [&](Value table, Type type, size_t index) -> Value {
    return b.create<LLVM::LoadOp>(
        type, b.create<LLVM::GEPOp>(table.getType(), type, table,
                                    b.getInteger(index)));
  };
  Value buffers = entry.getArgument(0);
  for (auto [index, array] : llvm::enumerate(kernel.getArrays()))
    scopes[0].values[array] = read(buffers, buffers.getType(), index);
  if (!kernel.getBody()->getOps<exec::CheckOp>().empty())
    statusWord = read(buffers, buffers.getType(), kernel.getArrays().size());
  for (auto [index, scalar] : llvm::enumerate(kernel.getScalars()))
    scopes[0].values[scalar] =
        read(entry.getArgument(1), b.getI64Type(), index);
}

void KernelEmitter::allocateVariables() {
  for (Operation &op : *kernel.getBody()) {
    bool kept = plan.kept.contains(&op);
    if (!kept && !isa<exec::ReduceOp, exec::ScanOp>(op))
      continue;
    Type type = b.getRegisterType(op.getResult(0).getType(),
                                  !kept && plan.lanes != LoopPlan::Lanes::None);
    variables[&op] = b.create<LLVM::AllocaOp>(
        LLVM::LLVMPointerType::get(b.getContext()), type,
        b.getInteger(kept ? plan.keptLength : 1), kept ? 64 : 0);
  }
}

void KernelEmitter::inScope(Operation *owner, Block *block, uint64_t dimensions,
                            Body body) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(block->getTerminator());
  scopes.push_back({owner, scopes.back().dimensions | dimensions});
  body();
  scopes.pop_back();
}

void KernelEmitter::emitLoop(unsigned dimension, Value begin, Value end,
                             int64_t step, Body body) {
  auto loop = b.create<scf::ForOp>(begin, end, b.getInteger(step));
  coordinates[dimension] = loop.getInductionVar();
  inScope(loop, loop.getBody(), 1ULL << dimension, body);
}

/// Whole vectors, and then the dimension's masked tail if the range has it.
void KernelEmitter::emitVectorLoop(Value begin, Value end, Body body) {
  int64_t size = shape[plan.vectorDimension];
  int64_t tail = size % plan.width;
  Value tailBegin = b.getInteger(size - tail);
  if (size > tail)
    emitLoop(plan.vectorDimension, begin,
             b.createOrFold<arith::MinSIOp>(end, tailBegin), plan.width, body);
  if (tail == 0)
    return;
  auto branch = b.create<scf::IfOp>(
      b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, end, tailBegin),
      /*withElseRegion=*/false);
  coordinates[plan.vectorDimension] = tailBegin;
  inScope(branch, branch.thenBlock(), 1ULL << plan.vectorDimension, [&] {
    tailMask = b.getPrefixMask(tail);
    body();
    tailMask = nullptr;
  });
}

void KernelEmitter::emitColumnLoops(unsigned dimension, Body body) {
  if (dimension == shape.size())
    return body();
  Value begin = b.getInteger(0), end = b.getInteger(shape[dimension]);
  if (plan.lanes == LoopPlan::Lanes::AlongRow &&
      dimension == plan.vectorDimension)
    return emitVectorLoop(begin, end, body);
  emitLoop(dimension, begin, end, 1,
           [&] { emitColumnLoops(dimension + 1, body); });
}

void KernelEmitter::emitWorkItem(Value item) {
  bool across = plan.lanes == LoopPlan::Lanes::AcrossRows;
  for (unsigned dimension = plan.bandStart; dimension--;) {
    bool chunked = across && dimension == plan.vectorDimension;
    Value count = b.getInteger(
        llvm::divideCeil(shape[dimension], chunked ? plan.chunk : 1));
    coordinates[dimension] = b.createOrFold<arith::RemUIOp>(item, count);
    item = b.createOrFold<arith::DivUIOp>(item, count);
  }
  if (!across)
    return emitBandLoops(plan.bandStart);
  Value chunk = b.getInteger(plan.chunk);
  Value begin =
      b.createOrFold<arith::MulIOp>(coordinates[plan.vectorDimension], chunk);
  emitVectorLoop(begin, b.add(begin, chunk), [&] { emitRow(); });
}

void KernelEmitter::emitBandLoops(unsigned dimension) {
  if (dimension == kernel.getRows().size())
    return emitRow();
  emitLoop(dimension, b.getInteger(0), b.getInteger(shape[dimension]), 1,
           [&] { emitBandLoops(dimension + 1); });
}

void KernelEmitter::emitRow() {
  auto reset = [&](auto op) {
    Value identity =
        b.getConstant(exec::getIdentity(op.getCombiner(), op.getType()));
    if (plan.lanes != LoopPlan::Lanes::None)
      identity = b.splat(identity);
    b.create<LLVM::StoreOp>(identity, variables[op]);
  };
  llvm::for_each(kernel.getBody()->getOps<exec::ReduceOp>(), reset);
  llvm::for_each(kernel.getBody()->getOps<exec::ScanOp>(), reset);

  for (stage = 0; stage < stages.size(); ++stage) {
    SmallVector<Operation *> perRow, perColumn;
    for (Operation *root : stages.getRoots(stage))
      (isa<exec::ReduceOp>(root) || stages.variesInRow(root) ? perColumn
                                                             : perRow)
          .push_back(root);
    emitRoots(perRow);
    if (!perColumn.empty())
      emitColumnLoops(kernel.getRows().size(), [&] {
        emitPrefetches();
        emitRoots(perColumn);
      });

    for (Operation *root : perColumn) {
      auto reduce = dyn_cast<exec::ReduceOp>(root);
      if (!reduce)
        continue;
      Value total = b.create<LLVM::LoadOp>(
          b.getRegisterType(reduce.getType(),
                            plan.lanes != LoopPlan::Lanes::None),
          variables[root]);
      if (plan.lanes == LoopPlan::Lanes::AlongRow)
        total = b.combineLanes(reduce.getCombiner(), total);
      scopes.back().values[reduce] = total;
    }
  }
}

/// Only the first pass over a row reads from memory, and only the last writes
/// to it. So the last fetches the next row, and the one before, the results.
void KernelEmitter::emitPrefetches() {
  constexpr int64_t kMaxCachedColumns = 1 << 13;
  if (plan.lanes != LoopPlan::Lanes::AlongRow || stages.size() < 2 ||
      kernel.getRows().empty() || kernel.getNumColumns() > kMaxCachedColumns)
    return;
  for (Operation &op : *kernel.getBody()) {
    std::optional<exec::Access> access = exec::Access::of(&op);
    if (!access || access->displacement || access->mask ||
        getLaneStride(access->strides) != 1)
      continue;
    int64_t rowStride = access->strides[kernel.getRows().size() - 1];
    if (rowStride == 0)
      continue;
    if (isa<exec::LoadOp>(op) && stage == stages.size() - 1)
      b.prefetch(getAddress(&op), rowStride);
    if (isa<exec::StoreOp>(op) && stage == stages.size() - 2)
      b.prefetch(getAddress(&op), 0);
  }
}

void KernelEmitter::emitRoots(ArrayRef<Operation *> roots) {
  // All loads come first, since a store may overwrite an input.
  for (Operation *root : roots)
    for (Value operand : root->getOperands())
      get(operand);
  for (Operation *root : roots)
    emitRoot(root);
}

void KernelEmitter::emitRoot(Operation *root) {
  if (auto store = dyn_cast<exec::StoreOp>(root)) {
    b.store(get(store.getValue()), getAddress(root));
  } else if (auto accumulate = dyn_cast<exec::AccumulateOp>(root)) {
    Address address = getAddress(root);
    Value sum = b.combine(accumulate.getCombiner(), b.load(address),
                          get(accumulate.getValue()));
    b.store(b.round(sum, address.elementType), address);
  } else if (auto sum = dyn_cast<exec::SumRowsOp>(root)) {
    emitSumRows(sum);
  } else if (auto reduce = dyn_cast<exec::ReduceOp>(root)) {
    Value value = get(reduce.getValue());
    if (tailMask && plan.lanes == LoopPlan::Lanes::AlongRow)
      value = b.create<arith::SelectOp>(
          tailMask, b.splat(value),
          b.splat(b.getConstant(
              exec::getIdentity(reduce.getCombiner(), reduce.getType()))));
    combineInto(root, reduce.getCombiner(), value);
  } else {
    emitCheck(cast<exec::CheckOp>(root));
  }
}

void KernelEmitter::emitSumRows(exec::SumRowsOp sum) {
  Value position = b.getInteger(0);
  for (unsigned d = sum.getBandStart(); d < kernel.getRows().size(); ++d)
    position = b.add(position, coordinates[d]);
  Value isFirst = b.create<arith::CmpIOp>(arith::CmpIPredicate::eq, position,
                                          b.getInteger(0));
  Address address = getAddress(sum);
  Value value = b.splat(get(sum.getValue()));
  Value total = b.combine(exec::Combiner::Sum, b.load(address), value);
  b.store(b.create<arith::SelectOp>(b.splat(isFirst), value, total), address);
}

void KernelEmitter::emitCheck(exec::CheckOp check) {
  Value holds = b.splat(get(check.getCondition()));
  Value fails = b.intersect(
      b.create<arith::XOrIOp>(holds, b.getPrefixMask(plan.width)), tailMask);
  Type bits = b.getIntegerType(plan.width);
  Value anyFails = b.create<arith::CmpIOp>(
      arith::CmpIPredicate::ne, b.create<LLVM::BitcastOp>(bits, fails),
      b.getConstant(b.getZeroAttr(bits)));
  auto branch = b.create<scf::IfOp>(anyFails, /*withElseRegion=*/false);
  inScope(branch, branch.thenBlock(), 0, [&] {
    b.create<LLVM::StoreOp>(
        b.getConstant(b.getI32IntegerAttr(getCheckCode(check))), statusWord);
  });
}

std::pair<Value, unsigned> KernelEmitter::find(Value value) {
  for (auto [depth, scope] : llvm::enumerate(scopes))
    if (Value known = scope.values.lookup(value))
      return {known, depth};

  Operation *op = value.getDefiningOp();
  bool kept = plan.kept.contains(op);
  bool reload = kept && stage > stages.getFirstUse(op);
  unsigned depth = 0;
  while (stages.getDimensions(op) & ~scopes[depth].dimensions)
    ++depth;
  SmallVector<Value> operands;
  for (Value operand : reload ? ValueRange() : ValueRange(op->getOperands())) {
    auto [known, knownDepth] = find(operand);
    operands.push_back(known);
    depth = std::max(depth, knownDepth);
  }
  if (isa<exec::ScanOp>(op))
    depth = scopes.size() - 1;

  OpBuilder::InsertionGuard guard(b);
  if (depth + 1 < scopes.size())
    b.setInsertionPoint(scopes[depth + 1].owner);
  SmallVector<Value> results =
      reload ? SmallVector{b.load(getKeptAddress(op))} : evaluate(op, operands);
  if (kept && !reload)
    b.store(results.front(), getKeptAddress(op));
  for (auto [result, emitted] : llvm::zip_equal(op->getResults(), results))
    scopes[depth].values[result] = emitted;
  return {scopes[depth].values[value], depth};
}

SmallVector<Value> KernelEmitter::evaluate(Operation *op,
                                           ArrayRef<Value> operands) {
  if (isa<exec::LoadOp>(op)) {
    Address address = getAddress(op);
    // The processor does not foresee the long steps down a matrix's columns.
    constexpr int64_t kStepsAhead = 12;
    int64_t step = plan.lanes == LoopPlan::Lanes::AcrossRows &&
                           !kernel.getColumns().empty()
                       ? exec::Access::of(op)->strides.back()
                       : 0;
    if (step > plan.width)
      b.prefetch(address, kStepsAhead * step);
    return {b.load(address)};
  }
  if (auto index = dyn_cast<exec::IndexOp>(op))
    return {b.ramp(getIndex(index.getStrides(), index.getOffset()),
                   getLaneStride(index.getStrides()))};
  if (auto scan = dyn_cast<exec::ScanOp>(op))
    return {combineInto(op, scan.getCombiner(), operands.front())};
  if (Value shared = applyPerQuad(b, op, operands))
    return {shared};
  return b.apply(op, operands);
}

Value KernelEmitter::combineInto(Operation *op, exec::Combiner combiner,
                                 Value value) {
  if (plan.lanes != LoopPlan::Lanes::None)
    value = b.splat(value);
  Value total = b.combine(
      combiner, b.create<LLVM::LoadOp>(value.getType(), variables[op]), value);
  b.create<LLVM::StoreOp>(total, variables[op]);
  return total;
}

Value KernelEmitter::getIndex(ArrayRef<int64_t> strides, int64_t offset) {
  Value index = b.getInteger(offset);
  for (auto [coordinate, stride] : llvm::zip_equal(coordinates, strides))
    if (stride != 0)
      index = b.add(index, b.createOrFold<arith::MulIOp>(coordinate,
                                                         b.getInteger(stride)));
  return index;
}

int64_t KernelEmitter::getLaneStride(ArrayRef<int64_t> strides) const {
  return plan.lanes == LoopPlan::Lanes::None ? 0
                                             : strides[plan.vectorDimension];
}

Address KernelEmitter::getAddress(Operation *op) {
  exec::Access access = *exec::Access::of(op);
  Address address{get(access.array), getElementTypeOrSelf(access.array),
                  getIndex(access.strides, access.offset),
                  getLaneStride(access.strides), get(access.mask)};
  if (access.displacement)
    address.index = b.add(get(access.displacement), address.index);
  if (tailMask && stages.getDimensions(op) >> plan.vectorDimension & 1)
    address.mask = b.intersect(address.mask, tailMask);
  return address;
}

Address KernelEmitter::getKeptAddress(Operation *op) {
  SmallVector<int64_t> strides(shape.size(), 0);
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > kernel.getRows().size();) {
    strides[d] = stride;
    stride *=
        llvm::alignTo(shape[d], d == plan.vectorDimension ? plan.width : 1);
  }
  return {variables[op], b.getRegisterType(op->getResult(0).getType(), false),
          getIndex(strides, 0), 1, nullptr};
}

void emitKernel(exec::KernelOp kernel, const exec::KernelStages &stages,
                const LoopPlan &plan,
                function_ref<int32_t(exec::CheckOp)> getCheckCode,
                ModuleOp module) {
  KernelEmitter(kernel, stages, plan, getCheckCode).emit(module);
}

} // namespace shardwright::cpu
