#include "shardwright/passes/graph/gradients/presence.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace shardwright {
namespace {

/// On the op that gives a branch its condition: what only the side that does
/// not run uses has a gradient all the same, of zeros, as under `torch.cond`.
constexpr StringLiteral kZeroGradientsAttr = "nn.zero_gradients";

/// For each value with a path to the loss, a boolean scalar that says whether
/// the path exists in this step.
using Paths = llvm::MapVector<Value, Value>;

class PathFinder {
public:
  PathFinder(nn::GraphBuilder &g, const DenseSet<Value> &active)
      : always(g.scalar(g.builder.getI1Type(), 1)),
        never(g.scalar(g.builder.getI1Type(), 0)), g(g), active(active) {}

  /// Extends `paths` from the results of `block`'s ops to their operands.
  void visit(Block &block, Paths &paths) {
    // A copy of the list, since the conditions may be added to this block.
    auto ops =
        llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    for (Operation *op : llvm::reverse(ops)) {
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        visit(branch, paths);
        continue;
      }
      Value exists = never;
      for (Value result : op->getResults())
        exists = either(exists, lookup(paths, result));
      if (auto written = dyn_cast<nn::WithGradientOp>(op)) {
        for (Value input : written.getInputs())
          add(paths, input, exists);
        continue;
      }
      op->walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          add(paths, operand, exists);
      });
    }
  }

  const Value always, never;

private:
  void visit(scf::IfOp branch, Paths &paths) {
    if (branch.getNumResults() == 0)
      return;
    std::array<Paths, 2> sides;
    for (auto [side, region] : llvm::zip_equal(sides, branch->getRegions())) {
      Block &block = region.front();
      for (auto [value, result] : llvm::zip_equal(
               block.getTerminator()->getOperands(), branch.getResults()))
        add(side, value, lookup(paths, result));
      visit(block, side);
    }
    Operation *test = branch.getCondition().getDefiningOp();
    bool countsBoth = test && test->hasAttr(kZeroGradientsAttr);
    for (const Paths &side : sides)
      for (auto [value, exists] : side)
        if (!branch->isAncestor(value.getParentBlock()->getParentOp()))
          add(paths, value,
              countsBoth
                  ? exists
                  : choose(branch.getCondition(), lookup(sides[0], value),
                           lookup(sides[1], value)));
  }

  Value lookup(const Paths &paths, Value value) const {
    Value exists = paths.lookup(value);
    return exists ? exists : never;
  }

  void add(Paths &paths, Value value, Value exists) {
    if (exists == never || !active.contains(value))
      return;
    Value any = either(lookup(paths, value), exists);
    paths[value] = any;
  }

  Value either(Value a, Value b) {
    if (a == b || a == always || b == never)
      return a;
    if (b == always || a == never)
      return b;
    Value &known = built[{Value(), a, b}];
    if (!known)
      known = g.create<nn::OrOp>(a, b);
    return known;
  }

  Value choose(Value condition, Value onTrue, Value onFalse) {
    if (onTrue == onFalse)
      return onTrue;
    Value &known = built[{condition, onTrue, onFalse}];
    if (!known)
      known = g.create<arith::SelectOp>(condition, onTrue, onFalse);
    return known;
  }

  nn::GraphBuilder &g;
  const DenseSet<Value> &active;
  /// Each formula is built once, so that `either` and `choose` can recognize
  /// equal formulas by comparing values.
  DenseMap<std::tuple<Value, Value, Value>, Value> built;
};

} // namespace

DenseMap<Value, Presence> findPresence(func::FuncOp function, ValueRange roots,
                                       const DenseSet<Value> &active) {
  auto builder = OpBuilder::atBlockTerminator(&function.front());
  nn::GraphBuilder g(builder, function.getLoc());
  PathFinder finder(g, active);
  Paths paths;
  for (Value root : roots)
    paths[root] = finder.always;
  finder.visit(function.front(), paths);
  DenseMap<Value, Presence> presence;
  for (auto [value, exists] : paths)
    presence[value] = {exists == finder.always ? Value() : exists};
  return presence;
}

} // namespace shardwright
