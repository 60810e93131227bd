#include "shardwright/passes/device/loops/serial_loops.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/parameters.h"
#include "shardwright/passes/common/rewrites.h"
#include "shardwright/passes/device/loops/stack_carried.h"
#include "shardwright/passes/device/shards/shard_builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;

namespace shardwright::nn {
namespace {

/// Calls `visit` on each value that `op`, or an op inside it, uses.
void forEachInput(Operation *op, function_ref<void(Value)> visit) {
  op->walk(
      [&](Operation *nested) { llvm::for_each(nested->getOperands(), visit); });
}

class LoopBuilder {
public:
  LoopBuilder(FunctionOpInterface function, const spmd::Mesh &mesh,
              spmd::Axis axis)
      : function(function), mesh(mesh), axis(axis), attr(mesh.getAttr(axis)) {}

  LogicalResult run() {
    for (markVarying(); torn; markVarying())
      if (!stackCarriedTensors(torn, mesh, axis,
                               [&](Value v) { return varies(v); }))
        return torn->emitOpError()
               << "depends on a scalar that may differ along \""
               << attr.getName().getValue() << "\", so it cannot run in parts";

    // Inner blocks come first: once a branch has its own loop, its results no
    // longer vary for the block around it.
    llvm::SetVector<Block *> blocks;
    function.walk([&](Block *block) {
      if (llvm::any_of(*block, [&](Operation &op) { return isExit(&op); }))
        blocks.insert(block);
    });
    blocks.insert(&function.front());
    for (Block *block : blocks) {
      markVarying();
      for (auto &[phase, ends] : groupIntoPhases(*block))
        buildLoop(ends);
      eraseCopiedOps(*block);
    }
    return separateNestedLoops();
  }

private:
  bool isExit(Operation *op) const {
    return isa<spmd::AllReduceOp, spmd::AllGatherOp>(op) && isOverAxis(op);
  }

  bool isOverAxis(Operation *op) const {
    auto axes = spmd::getAxisList(op);
    return axes && llvm::is_contained(axes.getAxes(), attr);
  }

  bool isPositionedOnAxis(Operation *op) const {
    bool found = false;
    if (Attribute position = op->getDiscardableAttr(spmd::kPositionAttr))
      position.walk([&](spmd::AxisAttr other) { found |= other == attr; });
    return found;
  }

  bool isOwnLoop(Operation *op) const {
    return op->getDiscardableAttr(spmd::kSerialAxisAttr) == attr.getName();
  }

  bool varies(Value value) const {
    return value.getDefiningOp() && varying.contains(value.getDefiningOp());
  }

  /// Returns whether `op` varies, having marked it and the ops inside it.
  bool mark(Operation *op) {
    if (isExit(op) || isOwnLoop(op))
      return false;
    bool result =
        isOverAxis(op) || isPositionedOnAxis(op) ||
        llvm::any_of(op->getOperands(), [&](Value v) { return varies(v); });
    bool isLoop = false;
    for (Region &region : op->getRegions()) {
      isLoop |= region.getNumArguments() != 0;
      // Only nested ops without users, such as a yield or a check, make `op`
      // vary. Any other op feeds one of those, or feeds only an exit.
      for (Operation &nested : region.getOps())
        result |= mark(&nested) && nested.use_empty();
    }
    if (result)
      varying.insert(op);
    if (!torn && isLoop && op != function && carriesVarying(op) &&
        op->walk([&](Operation *nested) {
            return isExit(nested) ? WalkResult::interrupt()
                                  : WalkResult::advance();
          }).wasInterrupted())
      torn = op;
    return result;
  }

  bool carriesVarying(Operation *loop) const {
    auto usesVarying = [&](Operation *op) {
      return llvm::any_of(op->getOperands(),
                          [&](Value v) { return varies(v); });
    };
    return usesVarying(loop) ||
           llvm::any_of(loop->getRegions(), [&](Region &region) {
             return !region.empty() && usesVarying(&region.front().back());
           });
  }

  void markVarying() {
    varying.clear();
    dependences = {};
    torn = nullptr;
    mark(function);
  }

  /// Whether the loop must run `op` although no exit needs it: a check, or a
  /// return of what every iteration computes alike.
  bool isSink(Operation *op) {
    return varying.contains(op) && (op == &function.front().back() ||
                                    op->walk([](CheckOp) {
                                        return WalkResult::interrupt();
                                      }).wasInterrupted());
  }

  /// Groups the block's exits and sinks, one group for each loop to build. The
  /// key is the number of loops that must run after that one. Each op joins the
  /// latest loop that it can, so that the loss shares its gradients' loop.
  std::map<int, SmallVector<Operation *>, std::greater<>>
  groupIntoPhases(Block &block) {
    std::map<int, SmallVector<Operation *>, std::greater<>> phases;
    DenseMap<Operation *, int> loopsAfter;
    bool isBody = &block == &function.front();
    for (Operation &op : llvm::reverse(block)) {
      int own = loopsAfter.lookup(&op), forInputs = own;
      if (isExit(&op)) {
        phases[own].push_back(&op);
        ++forInputs;
      } else if (isBody && isSink(&op)) {
        phases[0].push_back(&op);
        forInputs = std::max(own, 1);
      }
      bool isReturn = &op == &function.front().back();
      forEachInput(&op, [&](Value input) {
        if (Operation *producer = input.getDefiningOp())
          loopsAfter[producer] = std::max(
              loopsAfter[producer], isReturn && !varies(input) ? 0 : forInputs);
      });
    }
    for (auto &[phase, ends] : phases)
      std::reverse(ends.begin(), ends.end());
    return phases;
  }

  /// Whether `op` helps to gather a parameter, and must be repeated in every
  /// iteration although it does not vary.
  bool isRegathered(Operation *op) {
    return mesh.getRole(axis) == spmd::AxisRole::Microbatches && !isExit(op) &&
           dependences.isRegathering(op);
  }

  /// The ops that a loop for `roots` must run, in program order.
  SmallVector<Operation *> collectBody(ArrayRef<Operation *> roots,
                                       Operation *place) {
    llvm::SetVector<Operation *> needed;
    auto require = [&](Value input) {
      Operation *producer = input.getDefiningOp();
      if (producer &&
          producer->getParentRegion()->isAncestor(place->getParentRegion()) &&
          (varying.contains(producer) || isRegathered(producer)))
        needed.insert(producer);
    };
    for (Operation *root : roots) {
      if (isExit(root))
        require(root->getOperand(0));
      else if (root->hasTrait<OpTrait::IsTerminator>())
        llvm::for_each(
            llvm::make_filter_range(root->getOperands(),
                                    [&](Value v) { return varies(v); }),
            require);
      else
        needed.insert(root);
    }
    for (size_t next = 0; next < needed.size(); ++next)
      forEachInput(needed[next], require);
    SmallVector<Operation *> body;
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (needed.contains(op))
        body.push_back(op);
    });
    return body;
  }

  /// Moves the ops before `loop` that need its results to after it.
  static void sinkUsers(Operation *loop) {
    DenseSet<Operation *> late{loop};
    Operation *last = loop;
    Block *block = loop->getBlock();
    for (Operation &op : llvm::make_early_inc_range(
             llvm::make_range(block->begin(), loop->getIterator()))) {
      bool depends = false;
      forEachInput(&op, [&](Value input) {
        depends |= late.contains(input.getDefiningOp());
      });
      if (!depends)
        continue;
      late.insert(&op);
      op.moveAfter(last);
      last = &op;
    }
  }

  /// A value that leaves the loop, and the exit that says how.
  struct Output {
    OpOperand *source;
    /// Null if every iteration gives the same.
    Operation *exit;
  };

  /// Such a sum is carried in f32, or it would stop growing after 256 parts.
  static bool isNarrowSum(spmd::AllReduceOp reduce) {
    Type type = getElementType(reduce.getResult());
    return reduce.getReduction() == spmd::Reduction::Sum &&
           (type.isF16() || type.isBF16());
  }

  Value buildInitial(ShardBuilder &b, const Output &output) const {
    RankedTensorType type = getTensorType(output.source->get());
    if (auto reduce = dyn_cast_or_null<spmd::AllReduceOp>(output.exit))
      return b.identity(isNarrowSum(reduce) ? type.clone(b.builder.getF32Type())
                                            : type,
                        reduce.getReduction());
    if (auto gather = dyn_cast_or_null<spmd::AllGatherOp>(output.exit)) {
      auto dim = static_cast<int64_t>(gather.getDim());
      type = resizeDim(type, dim, type.getDimSize(dim) * axis.size);
    }
    return b.fill(type, 0);
  }

  Value buildNext(ShardBuilder &b, const Output &output, Value carried,
                  Value part) const {
    if (auto reduce = dyn_cast_or_null<spmd::AllReduceOp>(output.exit))
      return b.combine(reduce.getReduction(), carried,
                       b.castLike(part, carried));
    auto gather = dyn_cast_or_null<spmd::AllGatherOp>(output.exit);
    if (!gather)
      return part;
    auto dim = static_cast<int64_t>(gather.getDim());
    Value offset = spmd::buildShardOffset(b.builder, b.loc, mesh,
                                          getShape(carried)[dim], axis);
    return b.create<DynamicUpdateOp>(carried.getType(), carried, part, offset,
                                     dim);
  }

  void buildLoop(ArrayRef<Operation *> ends) {
    SmallVector<Output> outputs;
    for (Operation *end : ends)
      for (OpOperand &operand : end->getOpOperands())
        if (isExit(end) ||
            (end->hasTrait<OpTrait::IsTerminator>() && varies(operand.get())))
          outputs.push_back({&operand, isExit(end) ? end : nullptr});
    Operation *place = *llvm::max_element(
        ends, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    SmallVector<Operation *> body = collectBody(ends, place);

    OpBuilder builder(place);
    ShardBuilder outer(builder, place->getLoc());
    SmallVector<Value> initial;
    for (const Output &output : outputs)
      initial.push_back(buildInitial(outer, output));
    auto index = [&](int64_t value) -> Value {
      return outer.create<arith::ConstantIndexOp>(value);
    };
    Value zero = index(0), count = index(axis.size), one = index(1);
    auto loop = outer.create<scf::ForOp>(
        zero, count, one, initial,
        [](OpBuilder &, Location, Value, ValueRange) {});
    loop->setDiscardableAttr(spmd::kSerialAxisAttr, attr.getName());
    fillBody(loop, body, outputs);

    for (auto [output, result] : llvm::zip(outputs, loop.getResults())) {
      if (!output.exit) {
        output.source->set(result);
        continue;
      }
      // Placed before the loop, to be sunk along with its users.
      builder.setInsertionPoint(output.exit);
      // The location gives it the stage of the sum, and not of the loop.
      ShardBuilder atExit(builder, output.exit->getLoc());
      Value whole = atExit.castLike(result, output.exit->getResult(0));
      if (auto gather = dyn_cast<spmd::AllGatherOp>(output.exit)) {
        auto dim = static_cast<int64_t>(gather.getDim());
        whole = atExit.slice(result, dim, 0, gather.getType().getDimSize(dim));
      }
      output.exit->getResult(0).replaceAllUsesWith(whole);
      dependences.forget(output.exit);
      output.exit->erase();
    }
    sinkUsers(loop);
  }

  /// An op in a loop over the axis, within another such loop, sees another
  /// position than an equal op in the outer one. So CSE must not merge the two.
  LogicalResult separateNestedLoops() {
    SmallVector<Operation *> nested;
    function.walk([&](Operation *op) {
      if (!isOverAxis(op) && !isPositionedOnAxis(op))
        return;
      int loops = 0;
      for (Operation *outer = op->getParentOp(); outer;
           outer = outer->getParentOp())
        loops += isOwnLoop(outer);
      if (loops > 1)
        nested.push_back(op);
    });
    return failure(llvm::any_of(
        nested, [](Operation *op) { return failed(keepApart(op)); }));
  }

  /// Each part is added to its accumulator as soon as it exists.
  void fillBody(scf::ForOp loop, ArrayRef<Operation *> body,
                ArrayRef<Output> outputs) {
    auto builder = OpBuilder::atBlockEnd(loop.getBody());
    IRMapping copies;
    for (Operation *op : body)
      builder.clone(*op, copies);
    SmallVector<Value> next;
    for (auto [output, carried] :
         llvm::zip(outputs, loop.getRegionIterArgs())) {
      OpBuilder::InsertionGuard guard(builder);
      Value part = copies.lookupOrDefault(output.source->get());
      if (part != output.source->get())
        builder.setInsertionPointAfterValue(part);
      ShardBuilder inner(builder, output.source->getOwner()->getLoc());
      next.push_back(buildNext(inner, output, carried, part));
    }
    builder.create<scf::YieldOp>(loop.getLoc(), next);
  }

  /// Erases the originals of the ops that were copied into loops. A nested
  /// block keeps its checks, since its parent op is yet to be copied as a
  /// whole.
  void eraseCopiedOps(Block &block) {
    bool isBody = &block == &function.front();
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (op.use_empty() && !op.hasTrait<OpTrait::IsTerminator>() &&
          (varying.contains(&op) || isRegathered(&op)) &&
          (isBody || !isSink(&op))) {
        op.walk([&](Operation *nested) { varying.erase(nested); });
        op.erase();
      }
  }

  FunctionOpInterface function;
  const spmd::Mesh &mesh;
  spmd::Axis axis;
  spmd::AxisAttr attr;
  /// Caches what values depend on; `markVarying` resets it.
  spmd::Dependences dependences;
  DenseSet<Operation *> varying;
  /// A loop that has an exit and carries a varying value, which the exit's own
  /// loop could not compute again.
  Operation *torn = nullptr;
};

} // namespace

LogicalResult buildSerialLoops(FunctionOpInterface function,
                               const spmd::Mesh &mesh, spmd::Axis axis) {
  return LoopBuilder(function, mesh, axis).run();
}

} // namespace shardwright::nn
