#include "shardwright/passes/codegen/schedule/lifetimes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "shardwright/dialects/exec/kernel_stages.h"
#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/schedule/marks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::schedule {
namespace {

using Ids = SmallVector<LifetimeId>;
using Step = DestinationStyleOpInterface;
using Readers = DenseMap<LifetimeId, SmallPtrSet<Operation *, 2>>;

class Analysis {
public:
  explicit Analysis(SymbolTable &symbols) : symbols(symbols) {}

  LogicalResult visitFunction(func::FuncOp function);

  Lifetimes result;

private:
  Lifetime &at(LifetimeId id) { return result.all[id]; }
  LifetimeId create(Type type);
  LifetimeId define(Value value);
  /// Keeps the value alive until now.
  LifetimeId use(Value value);
  void extend(LifetimeId id);
  LifetimeId transfer(LifetimeId source, Operation *before, bool isFinal);

  /// The lifetimes that the terminator's operands end up in. If a deferred pass
  /// follows the op `handover`, those that are ready by then move before it.
  FailureOr<Ids> visitBlock(Block &block, Operation *handover = nullptr);
  /// Moves the terminator's operands that are ready before `op`, and not yet
  /// among `exits`.
  void moveResults(Operation *op,
                   SmallVector<std::optional<LifetimeId>> &exits);
  LogicalResult separateDeferred(scf::ForOp loop, ArrayRef<LifetimeId> entries,
                                 ArrayRef<LifetimeId> exits);
  LogicalResult visitOp(Operation *op);
  LogicalResult visitSteps(ArrayRef<Step> ops);
  void findReusableInputs(exec::LaunchOp launch, const Readers &readers);
  void notePipelined(exec::TransferOp transfer);
  LogicalResult visitFor(scf::ForOp loop);
  LogicalResult visitIf(scf::IfOp branch);

  SymbolTable &symbols;
  DenseMap<Operation *, std::unique_ptr<exec::KernelStages>> stages;
  int64_t now = 0;
  /// For each enclosing loop, outermost first, the lifetimes from just outside
  /// it that it uses: they last until its last iteration ends.
  SmallVector<Ids> loops;
  /// How many loops enclose each lifetime's definition.
  std::vector<unsigned> depths;
  DenseMap<uint64_t, Ids> heldByEvent;
  /// The arguments that a failed call leaves as they were: all but caches.
  Ids guarded;
  bool followsDeviceGuard = false;
};

} // namespace

LifetimeId Analysis::create(Type type) {
  result.all.push_back({cast<RankedTensorType>(type), now, now});
  depths.push_back(loops.size());
  return result.all.size() - 1;
}

LifetimeId Analysis::define(Value value) {
  return result.ofValue[value] = create(value.getType());
}

void Analysis::extend(LifetimeId id) {
  at(id).end = now;
  if (depths[id] < loops.size())
    loops[depths[id]].push_back(id);
}

LifetimeId Analysis::use(Value value) {
  LifetimeId id = result.ofValue.at(value);
  extend(id);
  return id;
}

LifetimeId Analysis::transfer(LifetimeId source, Operation *before,
                              bool isFinal) {
  ++now;
  extend(source);
  LifetimeId target = create(at(source).type);
  at(target).reusable = {source};
  result.transfers.push_back(
      {source, target, before,
       static_cast<unsigned>(2 * loops.size() + isFinal)});
  return target;
}

LogicalResult Analysis::visitFunction(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    if (!function.getArgAttr(argument.getArgNumber(), spmd::kCacheAttr))
      guarded.push_back(argument.getArgNumber());
    Lifetime &lifetime = at(define(argument));
    lifetime.home = Lifetime::Home::Argument;
    lifetime.index = argument.getArgNumber();
    lifetime.isReadOnly = true;
  }
  FailureOr<Ids> returned = visitBlock(function.front());
  if (failed(returned))
    return failure();

  for (auto [index, id] : llvm::enumerate(*returned)) {
    result.results.push_back(id);
    auto updates =
        function.getResultAttrOfType<IntegerAttr>(index, spmd::kUpdatesAttr);
    if (!updates) {
      at(id).home = Lifetime::Home::Result;
      at(id).index = index;
      continue;
    }
    uint64_t argument = updates.getValue().getLimitedValue();
    if (argument >= function.getNumArguments() || !at(argument).isReadOnly ||
        at(argument).type != function.getResultTypes()[index])
      return function.emitOpError("has a result ")
             << index
             << " that must update an argument of its own type, which no other "
                "result updates";
    at(argument).isReadOnly = false;
    result.ties.emplace_back(argument, id);
  }
  return success();
}

void Analysis::moveResults(Operation *op,
                           SmallVector<std::optional<LifetimeId>> &exits) {
  SmallVector<LifetimeId *> moved;
  for (auto [value, exit] :
       llvm::zip_equal(op->getBlock()->getTerminator()->getOperands(), exits))
    if (!exit && result.ofValue.contains(value))
      moved.push_back(
          &exit.emplace(transfer(use(value), op, /*isFinal=*/false)));
  for (LifetimeId *id : moved)
    *id = transfer(*id, op, /*isFinal=*/true);
}

FailureOr<Ids> Analysis::visitBlock(Block &block, Operation *handover) {
  Operation *terminator = block.getTerminator();
  SmallVector<std::optional<LifetimeId>> exits(terminator->getNumOperands());
  for (Operation &op : block.without_terminator()) {
    if (&op == handover)
      moveResults(handover, exits);
    if (failed(visitOp(&op)))
      return failure();
  }
  if (!heldByEvent.empty())
    return terminator->emitOpError("is reached with a collective in flight");
  moveResults(terminator, exits);
  ++now;
  Ids ids;
  for (std::optional<LifetimeId> exit : exits)
    extend(ids.emplace_back(*exit));
  return ids;
}

static bool isStaticTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape();
}

LogicalResult Analysis::visitOp(Operation *op) {
  if (auto launch = dyn_cast<exec::LaunchOp>(op)) {
    auto pack =
        llvm::map_to_vector(exec::getPack(launch), [](Operation *member) {
          return cast<Step>(member);
        });
    now += !pack.empty();
    return pack.empty() ? success() : visitSteps(pack);
  }
  ++now;
  bool isOnScalars =
      op->getNumRegions() == 0 &&
      llvm::all_of(op->getOperandTypes(), std::mem_fn(&Type::isIntOrIndex)) &&
      llvm::all_of(op->getResultTypes(), std::mem_fn(&Type::isIntOrIndex));
  bool givesTensors = llvm::all_of(op->getResultTypes(), isStaticTensor);

  if (isa<exec::GuardOp>(op)) {
    followsDeviceGuard = op->hasAttr(kOnDeviceAttr);
    for (LifetimeId argument : guarded)
      extend(argument);
  } else if (auto wait = dyn_cast<exec::WaitOp>(op)) {
    for (LifetimeId id : heldByEvent.lookup(wait.getEvent()))
      extend(id);
    heldByEvent.erase(wait.getEvent());
  } else if (auto condition = dyn_cast<exec::ConditionOp>(op)) {
    use(condition.getInput());
  } else if (isa<exec::ConstantOp>(op) && givesTensors) {
    Lifetime &lifetime = at(define(op->getResult(0)));
    lifetime.home = Lifetime::Home::Constant;
    lifetime.isReadOnly = true;
    lifetime.constant = op;
  } else if (isa<tensor::EmptyOp>(op) && givesTensors) {
    define(op->getResult(0));
  } else if (auto reshape = dyn_cast<exec::ReshapeOp>(op)) {
    result.ofValue[reshape] = LifetimeId(result.ofValue.at(reshape.getInput()));
  } else if (isa<exec::BuiltinOp, exec::MatmulOp, exec::CallOp,
                 exec::TransferOp>(op) ||
             exec::isCollective(op)) {
    return visitSteps(cast<Step>(op));
  } else if (isa<scf::ForOp>(op) && givesTensors) {
    return visitFor(cast<scf::ForOp>(op));
  } else if (isa<scf::IfOp>(op) && givesTensors) {
    return visitIf(cast<scf::IfOp>(op));
  } else if (!isOnScalars) {
    return op->emitOpError("cannot be scheduled; run --exec-fuse first");
  }
  return success();
}

/// The ops all happen at one time.
LogicalResult Analysis::visitSteps(ArrayRef<Step> ops) {
  auto isFresh = [](Step op, OpResult value) {
    return op.getTiedOpOperand(value)->get().getDefiningOp<tensor::EmptyOp>();
  };
  for (Step op : ops)
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          source && source->getBlock() == op->getBlock() &&
          !source->isBeforeInBlock(ops.front()))
        return op.emitOpError("uses a result of its own pack");
  for (Step op : ops)
    for (OpResult value : op->getResults())
      if (!isFresh(op, value))
        result.ofValue[value] = transfer(use(op.getTiedOpOperand(value)->get()),
                                         ops.front(), /*isFinal=*/false);
  ++now;
  Readers readers;
  for (Step op : ops) {
    auto collective = dyn_cast<exec::CollectiveOp>(*op);
    Ids touched;
    // A collective in place reads the copy, if there is one.
    if (!collective || collective.getInput() != collective.getOutput())
      for (Value input : op.getDpsInputs())
        if (!input.getType().isIndex())
          readers[touched.emplace_back(use(input))].insert(op);
    for (OpResult value : op->getResults())
      touched.push_back(isFresh(op, value) ? define(value) : use(value));

    if (collective && collective.getEvent())
      heldByEvent[*collective.getEvent()] = touched;
    if (std::optional<int64_t> event = getTransferEvent(op))
      heldByEvent[*event] = touched;
    if (auto transfer = dyn_cast<exec::TransferOp>(*op)) {
      for (Value received : transfer.getResults())
        at(result.ofValue.at(received)).avoidsArguments = followsDeviceGuard;
      notePipelined(transfer);
    }
  }
  for (Step op : ops)
    if (auto launch = dyn_cast<exec::LaunchOp>(*op))
      findReusableInputs(launch, readers);
  return success();
}

void Analysis::notePipelined(exec::TransferOp transfer) {
  auto loop = dyn_cast<scf::ForOp>(transfer->getParentOp());
  if (!loop)
    return;
  auto find = [&](Value value) { return result.ofValue.at(value); };
  auto all = llvm::to_vector(loop.getOps<exec::TransferOp>());
  PipelinedLoop &pipeline = result.pipelines.back();
  if (transfer == all.front()) {
    pipeline.received = llvm::map_to_vector(transfer.getResults(), find);
  } else if (transfer == all.back()) {
    pipeline.handover = now;
    pipeline.returned = llvm::map_to_vector(transfer.getInputs(), find);
    // Only a receive makes the backward pass wait for the forward pass's sends.
    if (loop->hasAttr(kOverlapsAttr) && pipeline.receivedBack.empty())
      for (LifetimeId id : pipeline.sent)
        extend(id);
  } else {
    pipeline.turn = now;
    pipeline.sent = llvm::map_to_vector(transfer.getInputs(), find);
    pipeline.receivedBack = llvm::map_to_vector(transfer.getResults(), find);
    // The forward pass of a later microbatch must leave these alone.
    for (Value carried : loop.getRegionIterArgs())
      use(carried);
  }
}

void Analysis::findReusableInputs(exec::LaunchOp launch,
                                  const Readers &readers) {
  auto kernel = symbols.lookup<exec::KernelOp>(launch.getKernel());
  std::unique_ptr<exec::KernelStages> &known = stages[kernel];
  if (!known)
    known = std::make_unique<exec::KernelStages>(kernel);
  Ids inputs = llvm::map_to_vector(launch.getInputs(), [&](Value input) {
    return result.ofValue.at(input);
  });
  for (OpResult value : launch->getResults()) {
    Lifetime &output = at(result.ofValue.at(value));
    if (output.begin != now)
      continue;
    BlockArgument written =
        kernel.getArrays()[inputs.size() + value.getResultNumber()];
    // One tensor may be several inputs.
    Ids refused;
    for (auto [id, array] : llvm::zip(inputs, kernel.getArrays()))
      if (readers.at(id).size() == 1 &&
          at(id).type.getNumElements() == output.type.getNumElements() &&
          exec::getArrayOffset(launch, array.getArgNumber()) ==
              exec::getArrayOffset(launch, written.getArgNumber()) &&
          known->canOverwrite(array, written))
        output.reusable.push_back(id);
      else
        refused.push_back(id);
    llvm::erase_if(output.reusable, [&](LifetimeId id) {
      return llvm::is_contained(refused, id);
    });
  }
}

static Operation *getLastTransfer(scf::ForOp loop) {
  return llvm::to_vector(loop.getOps<exec::TransferOp>()).back();
}

/// The deferred pass works on an earlier microbatch than the backward pass, so
/// neither may touch what the other carries.
LogicalResult Analysis::separateDeferred(scf::ForOp loop,
                                         ArrayRef<LifetimeId> entries,
                                         ArrayRef<LifetimeId> exits) {
  const PipelinedLoop &pipeline = result.pipelines.back();
  Operation *handover = getLastTransfer(loop);
  for (auto [entry, exit, carried] :
       llvm::zip_equal(entries, exits, loop.getRegionIterArgs())) {
    bool isDeferred = at(exit).begin > pipeline.handover;
    auto isInOtherPass = [&](Operation *user) {
      user = loop.getBody()->findAncestorOpInBlock(*user);
      return !isa<scf::YieldOp>(user) &&
             handover->isBeforeInBlock(user) != isDeferred;
    };
    if (llvm::any_of(carried.getUsers(), isInOtherPass))
      return loop.emitOpError("uses a carried value in another pass than that "
                              "which gives it its next value");
    if (isDeferred)
      at(entry).end = std::max(at(entry).end, pipeline.handover);
  }
  // It may run before a send has ended.
  for (Lifetime &later : result.all)
    if (later.begin > pipeline.handover)
      llvm::erase_if(later.reusable, [&](LifetimeId id) {
        return llvm::is_contained(pipeline.returned, id) ||
               llvm::is_contained(pipeline.sent, id);
      });
  return success();
}

LogicalResult Analysis::visitFor(scf::ForOp loop) {
  Ids entries;
  for (Value init : loop.getInitArgs())
    entries.push_back(transfer(use(init), loop, /*isFinal=*/false));
  ++now;
  loops.emplace_back();
  for (auto [id, carried] :
       llvm::zip_equal(entries, loop.getRegionIterArgs())) {
    result.ofValue[carried] = id;
    depths[id] = loops.size();
    extend(id);
  }
  auto lead = loop->getAttrOfType<IntegerAttr>(exec::kLeadAttr);
  auto lag = lead ? loop->getAttrOfType<IntegerAttr>(exec::kLagAttr) : nullptr;
  if (lead) {
    std::optional<int64_t> count = getConstantIntValue(loop.getUpperBound());
    if (!count || *count < 1 || !isZeroInteger(loop.getLowerBound()) ||
        !isOneInteger(loop.getStep()) ||
        loop.getOps<exec::TransferOp>().empty())
      return loop.emitOpError(
          "must count microbatches from 0, and have transfers");
    result.pipelines.push_back(
        {.op = loop,
         .begin = now,
         .microbatches = *count,
         .lead = std::min(lead.getInt(), *count - 1),
         .lag = lag ? std::min(lag.getInt(), *count - 1) : 0});
  }
  FailureOr<Ids> exits =
      visitBlock(*loop.getBody(), lag ? getLastTransfer(loop) : nullptr);
  if (failed(exits) || (lag && failed(separateDeferred(loop, entries, *exits))))
    return failure();
  if (lead)
    result.pipelines.back().end = now;
  for (LifetimeId id : loops.pop_back_val())
    extend(id);
  for (auto [entry, exit, value] :
       llvm::zip_equal(entries, *exits, loop.getResults())) {
    result.ties.emplace_back(entry, exit);
    result.ofValue[value] = exit;
    depths[exit] = loops.size();
  }
  return success();
}

LogicalResult Analysis::visitIf(scf::IfOp branch) {
  FailureOr<Ids> thenExits = visitBlock(*branch.thenBlock());
  if (failed(thenExits) || !branch.elseBlock())
    return thenExits;
  FailureOr<Ids> elseExits = visitBlock(*branch.elseBlock());
  if (failed(elseExits))
    return failure();
  for (auto [first, second, value] :
       llvm::zip_equal(*thenExits, *elseExits, branch.getResults())) {
    result.ties.emplace_back(first, second);
    result.ofValue[value] = second;
  }
  return success();
}

FailureOr<Lifetimes> Lifetimes::analyze(func::FuncOp function,
                                        SymbolTable &symbols) {
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArgumentTypes(), isStaticTensor) ||
      !llvm::all_of(function.getResultTypes(), isStaticTensor))
    return function.emitOpError(
        "cannot be scheduled: it must be one block on tensors of static shape");
  Analysis analysis(symbols);
  if (failed(analysis.visitFunction(function)))
    return failure();
  return std::move(analysis.result);
}

} // namespace shardwright::schedule
