#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/schedule/arena.h"
#include "shardwright/passes/codegen/schedule/functions.h"
#include "shardwright/passes/codegen/schedule/guarded_writes.h"
#include "shardwright/passes/codegen/schedule/marks.h"
#include "shardwright/passes/codegen/schedule/passes.h"
#include "shardwright/passes/codegen/schedule/storage.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "shardwright/passes/codegen/schedule/passes.h.inc"

using namespace schedule;

static Type getBufferType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// The parts of a pack that other ops have come between get buffers as packs of
/// their own, and must stay so when those ops leave no trace.
static void numberPacksAnew(func::FuncOp function) {
  SmallVector<SmallVector<exec::LaunchOp>> packs;
  function.walk([&](exec::LaunchOp launch) {
    if (auto pack = exec::getPack(launch);
        !pack.empty() && launch->hasAttr(exec::kPackAttr))
      packs.push_back(std::move(pack));
  });
  for (auto [number, pack] : llvm::enumerate(packs))
    for (exec::LaunchOp launch : pack)
      launch->setDiscardableAttr(
          exec::kPackAttr,
          Builder(launch).getI64IntegerAttr(static_cast<int64_t>(number)));
}

namespace {

/// Writes a function's body again, on buffers.
class Bufferizer {
public:
  Bufferizer(func::FuncOp function, const Lifetimes &lifetimes)
      : function(function), lifetimes(lifetimes), storage(lifetimes),
        pendingTransfers(lifetimes.transfers), builder(function) {}

  void run();

private:
  Value getBuffer(LifetimeId id);
  Value getBuffer(Value tensor) {
    return getBuffer(lifetimes.ofValue.at(tensor));
  }
  void rewriteBlock(Block &source, Block *target);
  void rewriteOp(Operation *op);
  void rewriteStep(DestinationStyleOpInterface op);
  void placeTemporaries();
  bool overlaps(const PipelinedLoop &loop) const;
  int64_t countSlots(LifetimeId id, const PipelinedLoop &loop,
                     Allocation &allocation) const;

  func::FuncOp function;
  const Lifetimes &lifetimes;
  Storage storage;
  ArrayRef<Transfer> pendingTransfers;
  OpBuilder builder;
  Block *entry = nullptr;
  /// The last of the ops that declare buffers, which open the entry block.
  Operation *lastDeclaration = nullptr;
  llvm::MapVector<LifetimeId, Value> buffers;
  IRMapping scalars;
};

} // namespace

Value Bufferizer::getBuffer(LifetimeId id) {
  id = storage.getOwner(id);
  const Lifetime &owner = lifetimes.all[id];
  if (owner.home == Lifetime::Home::Argument)
    return entry->getArgument(owner.index);
  Value &buffer = buffers[id];
  if (buffer)
    return buffer;

  OpBuilder top = OpBuilder::atBlockBegin(entry);
  if (lastDeclaration)
    top.setInsertionPointAfter(lastDeclaration);
  Location location = function.getLoc();
  Type type = getBufferType(owner.type);
  if (owner.home == Lifetime::Home::Result)
    buffer = top.create<exec::ResultOp>(
        location, getBufferType(function.getResultTypes()[owner.index]),
        owner.index);
  else if (auto constant =
               dyn_cast_if_present<exec::ConstantOp>(owner.constant))
    buffer = top.create<exec::ConstantOp>(constant.getLoc(), type,
                                          constant.getValue());
  else
    buffer = top.create<exec::TemporaryOp>(location, type, 0);
  lastDeclaration = buffer.getDefiningOp();
  return buffer;
}

void Bufferizer::rewriteBlock(Block &source, Block *target) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(target);
  for (Operation &op : source) {
    while (!pendingTransfers.empty() &&
           pendingTransfers.front().before == &op) {
      const Transfer &transfer = pendingTransfers.consume_front();
      if (storage.getOwner(transfer.source) ==
              storage.getOwner(transfer.target) ||
          lifetimes.all[transfer.source].type.getNumElements() == 0)
        continue;
      Value from = getBuffer(transfer.source);
      builder.create<exec::CopyOp>(op.getLoc(), from,
                                   getBuffer(transfer.target));
    }
    rewriteOp(&op);
  }
}

void Bufferizer::rewriteOp(Operation *op) {
  Location location = op->getLoc();
  if (isa<tensor::EmptyOp, exec::ReshapeOp, exec::ConstantOp, scf::YieldOp>(op))
    return;
  if (auto step = dyn_cast<DestinationStyleOpInterface>(op)) {
    rewriteStep(step);
  } else if (isa<func::ReturnOp>(op)) {
    builder.create<func::ReturnOp>(
        location, llvm::map_to_vector(lifetimes.results, [&](LifetimeId id) {
          return getBuffer(id);
        }));
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    auto rewritten = builder.create<scf::ForOp>(
        location, scalars.lookup(loop.getLowerBound()),
        scalars.lookup(loop.getUpperBound()), scalars.lookup(loop.getStep()));
    for (StringRef name : {exec::kLeadAttr, exec::kLagAttr})
      if (Attribute distance = loop->getAttr(name))
        rewritten->setAttr(name, distance);
    for (const PipelinedLoop &pipeline : lifetimes.pipelines)
      if (pipeline.op == op && overlaps(pipeline))
        rewritten->setAttr(kOverlapsAttr, builder.getUnitAttr());
    scalars.map(loop.getInductionVar(), rewritten.getInductionVar());
    rewriteBlock(*loop.getBody(), rewritten.getBody());
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    auto rewritten = builder.create<scf::IfOp>(
        location, scalars.lookup(branch.getCondition()),
        /*withElseRegion=*/branch.elseBlock() != nullptr);
    rewriteBlock(*branch.thenBlock(), rewritten.thenBlock());
    if (branch.elseBlock())
      rewriteBlock(*branch.elseBlock(), rewritten.elseBlock());
  } else if (auto condition = dyn_cast<exec::ConditionOp>(op)) {
    Value buffer = getBuffer(condition.getInput());
    builder.clone(*op, scalars)->setOperand(0, buffer);
  } else {
    builder.clone(*op, scalars);
  }
}

void Bufferizer::rewriteStep(DestinationStyleOpInterface op) {
  OperationState state(op.getLoc(), op->getName());
  state.addAttributes(op->getAttrDictionary().getValue());
  // These describe results, and the step on buffers has none.
  state.attributes.erase(spmd::kShardingAttr);
  state.attributes.erase(spmd::kPositionAttr);
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (value.getType().isIndex())
      state.operands.push_back(scalars.lookup(value));
    else
      state.operands.push_back(getBuffer(
          op.isDpsInit(&operand) ? op.getTiedOpResult(&operand) : value));
  }
  if (auto collective = dyn_cast<exec::CollectiveOp>(*op);
      collective && collective.getInput() == collective.getOutput())
    state.operands.front() = state.operands.back();
  builder.create(state);
}

/// Only a buffer that lives within one microbatch can have slots.
bool Bufferizer::overlaps(const PipelinedLoop &loop) const {
  auto canHaveSlots = [&](LifetimeId id) {
    auto [first, last] = storage.getSpan(id);
    return first > loop.begin && last < loop.end &&
           lifetimes.all[storage.getOwner(id)].home == Lifetime::Home::Anywhere;
  };
  return loop.op->hasAttr(kOverlapsAttr) &&
         llvm::all_of(loop.received, canHaveSlots) &&
         llvm::all_of(loop.sent, canHaveSlots) &&
         llvm::all_of(loop.receivedBack, canHaveSlots) &&
         llvm::all_of(loop.returned, canHaveSlots);
}

/// A buffer that one pass leaves for a later one needs a slot for each
/// microbatch between the two. It, and one that is sent while the next
/// microbatch arrives, are in use throughout the loop. If the loop overlaps, a
/// buffer has one more slot to be received early, and one more to be sent late.
int64_t Bufferizer::countSlots(LifetimeId id, const PipelinedLoop &loop,
                               Allocation &allocation) const {
  if (allocation.first <= loop.begin || allocation.last >= loop.end)
    return 1;
  auto isThis = [&](LifetimeId other) { return storage.getOwner(other) == id; };
  auto crosses = [&](int64_t time) {
    return allocation.first < time && allocation.last > time;
  };
  bool isReturned = llvm::any_of(loop.returned, isThis);
  int64_t slots = std::min(1 + (crosses(loop.turn) ? loop.lead : 0) +
                               (crosses(loop.handover) ? loop.lag : 0),
                           loop.microbatches);
  bool isReceived = llvm::any_of(loop.received, isThis);
  if (overlaps(loop)) {
    slots += isReceived || llvm::any_of(loop.receivedBack, isThis);
    slots += isReturned || llvm::any_of(loop.sent, isThis);
  } else {
    slots += isReturned && isReceived;
  }
  if (slots > 1 || isReturned)
    std::tie(allocation.first, allocation.last) =
        std::pair(loop.begin, loop.end);
  return slots;
}

void Bufferizer::placeTemporaries() {
  SmallVector<exec::TemporaryOp> temporaries;
  SmallVector<Allocation> allocations;
  for (auto [id, buffer] : buffers)
    if (auto temporary = buffer.getDefiningOp<exec::TemporaryOp>()) {
      auto [first, last] = storage.getSpan(id);
      temporaries.push_back(temporary);
      Allocation &allocation = allocations.emplace_back(0, first, last);
      for (const PipelinedLoop &loop : lifetimes.pipelines)
        if (int64_t slots = countSlots(id, loop, allocation); slots > 1)
          temporary.setSlots(slots);
      allocation.bytes = exec::getArenaBytes(temporary);
    }
  function->setAttr(exec::kArenaBytesAttr,
                    builder.getI64IntegerAttr(packArena(allocations)));
  for (auto [temporary, allocation] : llvm::zip_equal(temporaries, allocations))
    temporary.setOffset(allocation.offset);
}

void Bufferizer::run() {
  entry = &function.getBody().emplaceBlock();
  for (BlockArgument argument : function.getArguments())
    entry->addArgument(getBufferType(argument.getType()), argument.getLoc());
  rewriteBlock(function.front(), entry);
  placeTemporaries();
  function.setType(builder.getFunctionType(
      entry->getArgumentTypes(), entry->getTerminator()->getOperandTypes()));
  function.front().erase();
}

LogicalResult schedule::assignBuffers(func::FuncOp function,
                                      SymbolTable &symbols) {
  numberPacksAnew(function);
  FailureOr<Lifetimes> lifetimes = Lifetimes::analyze(function, symbols);
  if (succeeded(lifetimes))
    Bufferizer(function, *lifetimes).run();
  return lifetimes;
}

namespace {

struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  void runOnModule() override {
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(assignBuffers(function, symbols)))
        return signalPassFailure();
    guardWrites(getOperation());
  }
};

} // namespace
} // namespace shardwright
