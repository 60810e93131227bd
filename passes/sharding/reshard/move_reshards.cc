#include "shardwright/passes/sharding/reshard/move_reshards.h"

#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/sharding/search/neighbours.h"
#include "shardwright/passes/sharding/search/rings.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

/// The most ops that one move may try to split anew.
constexpr int kMaxOpsPerMove = 128;

/// A tensor of the program, apart from the reshards that carry it to its users.
/// Moves are tried on these, and the IR is rewritten once at the end.
struct Tensor {
  struct Use {
    Operation *user = nullptr;
    unsigned operand = 0;
  };

  Value value;
  /// The layout in which it is computed.
  const Layout *home = nullptr;
  /// The layouts in which it is used, and how many uses take each.
  llvm::SmallMapVector<const Layout *, int, 2> needs;
  SmallVector<Use, 2> uses;
  /// Each user can have a copy in its own layout, at no cost.
  bool isConstant = false;
  /// Its reshards have costs that are not counted here, so they stay.
  bool isFrozen = false;
  bool changed = false;

  RankedTensorType getType() const {
    return cast<RankedTensorType>(value.getType());
  }
  double getBytes(const Layout *layout) const {
    return layout->getLocalElements(getType().getShape()) *
           static_cast<double>(getElementBytes(getType()));
  }
};

using Layouts = SmallVector<const Layout *, 4>;

/// An op's operands and then its results; null for other values than tensors.
struct Split {
  SmallVector<Tensor *, 4> tensors;
  Layouts layouts;
  /// The current move has changed it, and may not do so again.
  bool isTaken = false;
};

/// Whether both layouts put a tensor in the same loops, in the same way.
bool haveSameLoops(const Mesh &mesh, const Layout &lhs, const Layout &rhs) {
  auto isSerial = [&](Axis axis) { return mesh.isSerial(axis); };
  for (auto [left, right] : llvm::zip(lhs.dims, rhs.dims))
    if (left != right &&
        (llvm::any_of(left, isSerial) || llvm::any_of(right, isSerial)))
      return false;
  return llvm::equal(llvm::make_filter_range(lhs.partial, isSerial),
                     llvm::make_filter_range(rhs.partial, isSerial));
}

/// A device's share of a matrix product whose result has this layout.
double getWork(const Tensor &result, const Layout *layout) {
  return result.getBytes(layout) /
         static_cast<double>(getGroupSize(layout->partial));
}

class ReshardMover {
public:
  ReshardMover(const MovableOps &movable, LayoutTable &layouts,
               ReshardPlanner &planner, StrategyChooser &chooser,
               ValueVersions &versions)
      : movable(movable), layouts(layouts), planner(planner), chooser(chooser),
        versions(versions) {}

  void run(FunctionOpInterface function) {
    gathersParameters = chooser.regathers() ||
                        !getFsdpAxes(layouts.getMesh(), function).empty();
    function.getFunctionBody().walk<WalkOrder::PreOrder>(
        [&](Operation *op) { read(op); });
    for (Tensor &tensor : tensors) {
      for (auto [needed, count] : llvm::to_vector(tensor.needs))
        if (needed != tensor.home)
          tryMove(tensor, [&, layout = needed] { moveUp(tensor, layout); });
      tryMove(tensor, [&] { moveDown(tensor); });
    }
    rewrite();
  }

private:
  /// One op that the current move has split anew, and the state before that.
  struct Step {
    Operation *op = nullptr;
    Layouts layouts;
    double saved = 0;
  };

  Tensor &getTensorOf(Value value) {
    Tensor *&tensor = byValue[value];
    if (!tensor)
      tensor = &tensors.emplace_back(Tensor{
          .value = value,
          .home = layouts.read(value),
          .isConstant = versions.isConstant(value),
          .isFrozen = gathersParameters &&
                      chooser.getDependences().comesFromParameters(value)});
    return *tensor;
  }

  void read(Operation *op) {
    if (versions.isForUsers(op)) {
      Tensor &source = getTensorOf(op->getOperand(0));
      source.isFrozen |= !haveSameLoops(layouts.getMesh(), *source.home,
                                        *layouts.read(op->getResult(0)));
      byValue[op->getResult(0)] = &source;
      reshards.emplace_back(op, &source);
      return;
    }
    Split &split = splits[op];
    ops.push_back(op);
    for (unsigned index :
         llvm::seq(op->getNumOperands() + op->getNumResults())) {
      Value value = getTensor(op, index);
      Tensor *tensor = isTensor(value) ? &getTensorOf(value) : nullptr;
      split.tensors.push_back(tensor);
      // A reshard that the program asks for counts as a use in its own layout.
      split.layouts.push_back(
          tensor ? layouts.read(isa<ReshardOp>(op) ? op->getResult(0) : value)
                 : nullptr);
      if (!tensor || index >= op->getNumOperands())
        continue;
      ++tensor->needs[split.layouts.back()];
      tensor->uses.push_back({op, index});
      tensor->isFrozen |= op->getBlock() != tensor->value.getParentBlock();
    }
  }

  /// The time of the reshards that give `tensor` all the layouts that it needs,
  /// each from the nearest that it has by then.
  double getSeconds(const Tensor &tensor) {
    if (tensor.isConstant)
      return 0;
    double seconds = 0;
    Layouts sources{tensor.home};
    for (auto [needed, count] : tensor.needs) {
      if (count == 0)
        continue;
      double least = INFINITY;
      for (const Layout *source : sources)
        least = std::min(
            least, planner.plan(tensor.getType(), source, needed).seconds);
      seconds += least;
      sources.push_back(needed);
    }
    return seconds;
  }

  void setLayouts(Operation *op, ArrayRef<const Layout *> chosen) {
    Split &split = splits[op];
    for (auto [index, tensor, layout, next] :
         llvm::enumerate(split.tensors, split.layouts, chosen)) {
      if (layout == next)
        continue;
      auto getEdgeSeconds = [&, index = index](const Layout *own) {
        return getNeighbourCost(planner.getCosts(), *movable.lookup(op), index,
                                *own)
            .seconds;
      };
      saved +=
          getSeconds(*tensor) + getEdgeSeconds(layout) - getEdgeSeconds(next);
      if (index < op->getNumOperands()) {
        --tensor->needs[layout];
        ++tensor->needs[next];
      } else {
        tensor->home = next;
      }
      layout = next;
      saved -= getSeconds(*tensor);
    }
  }

  /// Asks for the best split of `op` in which its tensor number `fixed` has
  /// `layout`.
  const Strategy &choose(Operation *op, const OpRule &rule, unsigned fixed,
                         const Layout *layout) {
    const Split &split = splits[op];
    StrategyQuery query{.rule = &rule};
    for (auto [index, tensor, current] :
         llvm::enumerate(split.tensors, split.layouts)) {
      TensorState &state = query.tensors.emplace_back();
      if (!tensor)
        continue;
      if (index == fixed || tensor->isFrozen)
        state.required = index == fixed ? layout : current;
      const Layout *known = state.required ? state.required : tensor->home;
      if (!state.required && !known->partial.empty())
        known = layouts.intern(current->withoutPartial(),
                               tensor->getType().getShape());
      state.free = tensor->isConstant && !state.required;
      if (index < rule.numOperands)
        state.available = {known};
      else
        state.planned = known;
    }
    return chooser.choose(query);
  }

  /// Whether the split `chosen` costs nothing but communication.
  bool isAcceptable(const OpRule &rule, const Split &split,
                    ArrayRef<const Layout *> chosen) {
    for (auto [tensor, layout] : llvm::zip(split.tensors, split.layouts))
      if (tensor)
        largestBytes = std::max(largestBytes, tensor->getBytes(layout));
    for (auto [index, tensor, before, after] :
         llvm::enumerate(split.tensors, split.layouts, chosen)) {
      if (!tensor)
        continue;
      bool isOperand = index < rule.numOperands;
      // The walk has weighed where a partial value is reduced, and a rule may
      // demand that it be late.
      if (isOperand && !before->partial.empty())
        return false;
      // What a ring or a route sends is no reshard, and so is not counted here.
      if (changesRing(rule, index, *before, *after) ||
          (rule.findDestination() && before != after))
        return false;
      if (tensor->getBytes(after) > largestBytes ||
          !haveSameLoops(layouts.getMesh(), *before, *after))
        return false;
      if (rule.isProduct() &&
          (isOperand ? !after->partial.empty()
                     : getWork(*tensor, after) > getWork(*tensor, before)))
        return false;
    }
    return true;
  }

  /// Splits `op` anew, if it can have `layout` for its tensor number `fixed`.
  void takeStep(Operation *op, unsigned fixed, const Layout *layout) {
    const OpRule *rule = movable.lookup(op);
    if (!rule || splits[op].isTaken || --budget < 0)
      return;
    Split &split = splits[op];
    ArrayRef<const Layout *> chosen = choose(op, *rule, fixed, layout).layouts;
    if (chosen.empty() || !isAcceptable(*rule, split, chosen))
      return;
    steps.push_back({op, split.layouts, saved});
    split.isTaken = true;
    setLayouts(op, chosen);
  }

  void undoStep() {
    Step step = steps.pop_back_val();
    setLayouts(step.op, step.layouts);
    splits[step.op].isTaken = false;
    saved = step.saved;
  }

  /// Moves on the reshards that the steps from number `first` on have made
  /// necessary, and undoes those steps if all this has lost time. A tie stands,
  /// since the reshard may yet meet another and merge with it.
  void followSteps(size_t first) {
    if (first == steps.size())
      return;
    for (size_t step : llvm::seq(first, steps.size())) {
      Operation *op = steps[step].op;
      const Split &split = splits[op];
      for (auto [index, tensor, layout] :
           llvm::enumerate(split.tensors, split.layouts)) {
        if (layout == steps[step].layouts[index])
          continue;
        if (index < op->getNumOperands())
          moveUp(*tensor, layout);
        else
          moveDown(*tensor);
      }
    }
    if (saved < steps[first].saved - tolerance)
      while (steps.size() > first)
        undoStep();
  }

  /// Tries to have `tensor` computed in the layout `needed`.
  void moveUp(Tensor &tensor, const Layout *needed) {
    auto result = dyn_cast<OpResult>(tensor.value);
    if (!result || tensor.isConstant || needed == tensor.home)
      return;
    Operation *op = result.getOwner();
    size_t first = steps.size();
    takeStep(op, op->getNumOperands() + result.getResultNumber(), needed);
    followSteps(first);
  }

  /// Tries to have all users take `tensor` in the layout in which it is
  /// computed. They go together, since a reshard stays while any needs it.
  void moveDown(Tensor &tensor) {
    if (std::ssize(tensor.uses) > budget)
      return;
    size_t first = steps.size();
    for (auto [user, operand] : tensor.uses)
      if (splits[user].layouts[operand] != tensor.home)
        takeStep(user, operand, tensor.home);
    followSteps(first);
  }

  /// Whether the steps make a shard larger, yet save less than half the time of
  /// the reshards that they change. To replicate a sequence-parallel residual
  /// stream, for one, would save only the all-reduces of the norms' gradients.
  bool costsTooMuchMemory() {
    llvm::SmallSetVector<Tensor *, 8> changed;
    bool grows = false;
    for (const Step &step : steps) {
      const Split &split = splits[step.op];
      for (auto [tensor, before, after] :
           llvm::zip(split.tensors, step.layouts, split.layouts)) {
        if (before == after)
          continue;
        changed.insert(tensor);
        grows |= tensor->getBytes(after) > tensor->getBytes(before);
      }
    }
    double left = 0;
    for (Tensor *tensor : changed)
      left += getSeconds(*tensor);
    return grows && left > saved + tolerance;
  }

  /// Runs `move` on a reshard of `tensor`, and keeps the steps that save time.
  void tryMove(Tensor &tensor, function_ref<void()> move) {
    // A partial value is reduced where the walk has decided.
    if (tensor.isFrozen || !tensor.home->partial.empty())
      return;
    double seconds = getSeconds(tensor);
    if (seconds == 0)
      return;
    saved = 0;
    tolerance = 1e-6 * seconds;
    budget = kMaxOpsPerMove;
    largestBytes = 0;
    for (auto [needed, count] : tensor.needs)
      if (count > 0)
        largestBytes = std::max(largestBytes, tensor.getBytes(needed));
    move();

    const Step *needless = llvm::find_if(steps, [&](const Step &step) {
      return step.saved >= saved - tolerance;
    });
    for (size_t count = needless - steps.begin(); steps.size() > count;)
      undoStep();
    if (costsTooMuchMemory())
      while (!steps.empty())
        undoStep();
    for (const Step &step : steps) {
      Split &split = splits[step.op];
      split.isTaken = false;
      for (auto [changed, before, after] :
           llvm::zip(split.tensors, step.layouts, split.layouts))
        if (before != after)
          changed->changed = true;
    }
    steps.clear();
  }

  /// Gives each changed tensor its new layout, and new reshards for its old.
  void rewrite() {
    for (auto [reshard, tensor] : reshards) {
      if (!tensor->changed)
        continue;
      reshard->getResult(0).replaceAllUsesWith(tensor->value);
      chooser.getDependences().forget(reshard);
      reshard->erase();
    }
    for (Tensor &tensor : tensors) {
      if (!tensor.changed)
        continue;
      if (tensor.home != layouts.read(tensor.value))
        setSharding(tensor.value, layouts.getAttr(tensor.home));
      versions.define(tensor.value, tensor.home, tensor.home,
                      tensor.isConstant);
    }
    for (Operation *op : ops) {
      const Split &split = splits[op];
      for (auto [operand, tensor, layout] :
           llvm::zip(op->getOpOperands(), split.tensors, split.layouts))
        if (tensor && tensor->changed && !isa<ReshardOp>(op))
          versions.require(operand, layout);
    }
  }

  const MovableOps &movable;
  LayoutTable &layouts;
  ReshardPlanner &planner;
  StrategyChooser &chooser;
  ValueVersions &versions;
  bool gathersParameters = false;

  std::deque<Tensor> tensors;
  DenseMap<Value, Tensor *> byValue;
  SmallVector<std::pair<Operation *, Tensor *>> reshards;
  /// All other ops, in order. `splits` does not grow once they are read.
  SmallVector<Operation *> ops;
  DenseMap<Operation *, Split> splits;

  /// The current move.
  SmallVector<Step> steps;
  double saved = 0;
  double tolerance = 0;
  double largestBytes = 0;
  int budget = 0;
};

} // namespace

void moveReshards(FunctionOpInterface function, const MovableOps &movable,
                  LayoutTable &layouts, ReshardPlanner &planner,
                  StrategyChooser &chooser, ValueVersions &versions) {
  ReshardMover(movable, layouts, planner, chooser, versions).run(function);
}

} // namespace shardwright::spmd
