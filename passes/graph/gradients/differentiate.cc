#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "shardwright/dialects/nn/gradients/gradients.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/common/rewrites.h"
#include "shardwright/passes/graph/gradients/adjoints.h"
#include "shardwright/passes/graph/gradients/passes.h"
#include "shardwright/passes/graph/gradients/presence.h"
#include "shardwright/passes/graph/gradients/recompute.h"
#include "shardwright/passes/graph/gradients/region_gradients.h"
#include "shardwright/passes/graph/gradients/residuals.h"
#include "shardwright/passes/graph/precision/autocast.h"
#include "shardwright/passes/graph/program/program.h"
#include "shardwright/passes/graph/program/signature.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "shardwright/passes/graph/gradients/passes.h.inc"

/// The largest power of two in f16.
constexpr float kInitialLossScale = 32768;

/// The floats that depend on a trained parameter.
using ActiveSet = DenseSet<Value>;

static bool coversActiveOperands(Operation *op, const ActiveSet &active) {
  auto differentiable = dyn_cast<GradientOpInterface>(op);
  return differentiable &&
         llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
           return !active.contains(operand.get()) ||
                  differentiable.coversOperand(operand);
         });
}

/// Whether the op's own gradient is enough here: it covers all active operands,
/// and no float result but the first is used.
static bool hasGradient(Operation *op, const ActiveSet &active) {
  return coversActiveOperands(op, active) &&
         llvm::none_of(op->getResults().drop_front(), [](Value result) {
           return isFloatTensor(result) && !result.use_empty();
         });
}

static bool carriesFloats(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

static bool usesActive(Operation *op, const ActiveSet &active) {
  auto isActive = [&](Value value) { return active.contains(value); };
  return op
      ->walk([&](Operation *inner) {
        return llvm::any_of(inner->getOperands(), isActive)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Extends `active` over `block`, and expands the ops that have no gradient.
static void markActive(Block &block, ActiveSet &active) {
  Operation *op = &block.front();
  while (op != block.getTerminator()) {
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && op->getNumResults()) {
      for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()}) {
        markActive(*yield->getBlock(), active);
        for (auto [value, result] :
             llvm::zip_equal(yield.getResults(), op->getResults()))
          if (active.contains(value))
            active.insert(result);
      }
    } else if (auto written = dyn_cast<WithGradientOp>(op)) {
      if (llvm::any_of(written.getInputs(),
                       [&](Value input) { return active.contains(input); }))
        active.insert_range(op->getResults());
    } else if (!isa<DetachOp>(op) &&
               llvm::any_of(op->getResults(), carriesFloats) &&
               usesActive(op, active)) {
      Operation *previous = op->getPrevNode();
      if (!isa<CustomOp>(op) && !hasGradient(op, active) &&
          succeeded(expandOnce(op))) {
        op = previous ? previous->getNextNode() : &block.front();
        continue;
      }
      active.insert_range(
          llvm::make_filter_range(op->getResults(), carriesFloats));
    }
    op = op->getNextNode();
  }
}

namespace {

class OpBackward final : public Backward {
public:
  OpBackward(OpBuilder &builder, Location loc, const ActiveSet &active,
             Adjoints &adjoints)
      : Backward(builder, loc), active(active), adjoints(adjoints) {}

  bool wants(Value value) const override { return active.contains(value); }

  void give(Value value, Value grad) override {
    if (wants(value))
      adjoints.add(*this, value, grad);
  }

private:
  const ActiveSet &active;
  Adjoints &adjoints;
};

/// Builds the backward pass at the builder's insertion point, visiting the
/// forward ops last to first. Each activation is then freed in the reverse
/// order of its making.
class Differentiator {
public:
  Differentiator(OpBuilder &builder, const ActiveSet &active,
                 Recomputation *recomputation = nullptr)
      : builder(builder), active(active), recomputation(recomputation) {}

  LogicalResult differentiate(ArrayRef<Operation *> forward,
                              Adjoints &adjoints) {
    for (Operation *op : llvm::reverse(forward)) {
      if (recomputation)
        recomputation->beginGradientOf(op);
      OpBackward backward(builder, op->getLoc(), active, adjoints);
      SmallVector<Value> grads;
      for (Value result : op->getResults())
        grads.push_back(adjoints.take(backward, result));
      auto isPresent = [](Value grad) { return grad != nullptr; };
      if (llvm::none_of(grads, isPresent))
        continue;
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        if (failed(differentiate(branch, grads, backward)))
          return failure();
      } else if (auto custom = dyn_cast<CustomOp>(op)) {
        if (failed(differentiateCustom(backward, custom, grads, reverseBody)))
          return failure();
      } else if (auto written = dyn_cast<WithGradientOp>(op)) {
        copyWrittenGradient(backward, written, grads);
      } else if (auto manual = dyn_cast<spmd::ManualOp>(op)) {
        if (failed(differentiateManual(backward, manual, grads, reverseBody)))
          return failure();
      } else if (spmd::isManualCollective(op)) {
        if (failed(differentiateCollective(backward, op, grads.front())))
          return failure();
      } else if (coversActiveOperands(op, active) &&
                 llvm::none_of(llvm::drop_begin(grads), isPresent)) {
        cast<GradientOpInterface>(op).buildGradients(backward, grads.front());
      } else {
        return op->emitError(
                   "the loss depends on a trained parameter through '")
               << op->getName() << "', which has no gradient";
      }
    }
    return success();
  }

  static SmallVector<Operation *> getOps(Block &block) {
    return llvm::to_vector(
        llvm::make_pointer_range(block.without_terminator()));
  }

private:
  /// A `BodyDifferentiator`.
  static LogicalResult reverseBody(Block &body, ArrayRef<Value> grads,
                                   ArrayRef<Value> arguments) {
    ActiveSet active(arguments.begin(), arguments.end());
    markActive(body, active);
    auto builder = OpBuilder::atBlockTerminator(&body);
    FailureOr<SmallVector<Value>> results =
        Differentiator(builder, active).reverseBlock(body, grads, arguments);
    if (succeeded(results))
      body.getTerminator()->setOperands(*results);
    return results;
  }

  LogicalResult differentiate(scf::IfOp branch, ArrayRef<Value> grads,
                              Backward &outer) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(branch->getRegions(), captured);
    captured.remove_if([&](Value value) {
      return !active.contains(value) || !isFloatTensor(value);
    });
    auto reverse = builder.create<scf::IfOp>(
        branch.getLoc(), ValueRange(captured.getArrayRef()).getTypes(),
        branch.getCondition());
    for (unsigned side : {0, 1}) {
      OpBuilder::InsertionGuard guard(builder);
      builder.createBlock(&reverse->getRegion(side));
      FailureOr<SmallVector<Value>> results = reverseBlock(
          branch->getRegion(side).front(), grads, captured.getArrayRef());
      if (failed(results))
        return failure();
      builder.create<scf::YieldOp>(branch.getLoc(), *results);
    }
    for (auto [value, grad] : llvm::zip_equal(captured, reverse.getResults()))
      outer.give(value, grad);
    return success();
  }

  /// The gradient of each of `captured`, given those of what `side` yields.
  FailureOr<SmallVector<Value>> reverseBlock(Block &side, ArrayRef<Value> grads,
                                             ArrayRef<Value> captured) {
    Adjoints adjoints;
    OpBackward backward(builder, side.getParentOp()->getLoc(), active,
                        adjoints);
    for (auto [value, grad] :
         llvm::zip_equal(side.getTerminator()->getOperands(), grads))
      if (grad)
        backward.give(value, grad);
    if (failed(differentiate(getOps(side), adjoints)))
      return failure();
    SmallVector<Value> results;
    for (Value value : captured) {
      Value grad = adjoints.take(backward, value);
      results.push_back(grad ? grad : backward.fill(value.getType(), 0));
    }
    return results;
  }

  OpBuilder &builder;
  const ActiveSet &active;
  Recomputation *recomputation;
};

} // namespace

static SmallVector<BlockArgument> getTrainedParameters(func::FuncOp function) {
  SmallVector<BlockArgument> parameters;
  for (BlockArgument argument : function.getArguments())
    if (isFloatTensor(argument) &&
        getRole(function, argument.getArgNumber()) == spmd::kParameterRole &&
        !function.getArgAttr(argument.getArgNumber(), spmd::kFrozenAttr))
      parameters.push_back(argument);
  return parameters;
}

/// The trained parameters, and then the named inputs.
static FailureOr<SmallVector<BlockArgument>>
findDifferentiated(func::FuncOp function, ArrayRef<std::string> inputs) {
  SmallVector<BlockArgument> arguments = getTrainedParameters(function);
  for (const std::string &name : inputs) {
    BlockArgument input = findArgument(function, name);
    if (!input || !isFloatTensor(input) ||
        getRole(function, input.getArgNumber()) != spmd::kInputRole)
      return function.emitError("there is no float input '") << name << "'";
    if (!llvm::is_contained(arguments, input))
      arguments.push_back(input);
  }
  if (arguments.empty())
    return function.emitError(
        "there is nothing to train: no argument is a float "
        "parameter that is not frozen");
  return arguments;
}

/// The indices of the named results, or without any names of the loss.
static FailureOr<SmallVector<unsigned>> findRoots(func::FuncOp function,
                                                  ArrayRef<std::string> names) {
  SmallVector<unsigned> roots;
  if (names.empty()) {
    FailureOr<unsigned> loss = findLoss(function);
    if (failed(loss))
      return failure();
    roots.push_back(*loss);
  }
  auto indices = llvm::to_vector(llvm::seq(function.getNumResults()));
  for (const std::string &name : names) {
    const unsigned *index = llvm::find_if(indices, [&](unsigned each) {
      return getResultName(function, each) == name;
    });
    if (index == indices.end() ||
        !isFloatTensor(function.front().getTerminator()->getOperand(*index)))
      return function.emitError("there is no float result '") << name << "'";
    roots.push_back(*index);
  }
  return roots;
}

/// The gradient that the backward pass of a loss starts from.
static Value buildSeed(GraphBuilder &g, ProgramEditor &program, Value loss,
                       const ActiveSet &active, bool scaleLoss) {
  if (!scaleLoss || llvm::none_of(active, [](Value value) {
        return getElementTypeOrSelf(value).isF16();
      }))
    return g.fill(loss.getType(), 1);
  Value scale = program.addState(kLossScaleName,
                                 g.builder.getF32FloatAttr(kInitialLossScale));
  return g.reshape(g.castLike(scale, loss), getShape(loss));
}

static Value addCotangent(ProgramEditor &program, StringRef name,
                          Value result) {
  NamedAttrList attrs;
  attrs.set(spmd::kNameAttr,
            StringAttr::get(result.getContext(), kCotangentPrefix + name));
  return program.addArgument(result.getType(), result.getLoc(), attrs);
}

static LogicalResult addGradients(func::FuncOp function,
                                  const DifferentiatePassOptions &options) {
  bool hasLoss = options.results.empty();
  FailureOr<SmallVector<unsigned>> indices =
      findRoots(function, options.results);
  if (failed(indices))
    return failure();
  for (unsigned index = 0; index < function.getNumResults(); ++index)
    if (getResultName(function, index).starts_with(kGradPrefix))
      return function.emitError("the function already returns gradients");
  FailureOr<SmallVector<BlockArgument>> parameters =
      findDifferentiated(function, options.inputs);
  if (failed(parameters))
    return failure();

  Block &body = function.front();
  ActiveSet active(parameters->begin(), parameters->end());
  markActive(body, active);
  auto roots = llvm::map_to_vector(*indices, [&](unsigned index) {
    return body.getTerminator()->getOperand(index);
  });
  Value loss = roots.front();
  if (hasLoss && !active.contains(loss))
    return emitError(loss.getLoc(), "the loss depends on no trained parameter");
  Recomputation recomputation(function, options.recompute);
  SmallVector<Operation *> forward = Differentiator::getOps(body);
  DenseMap<Value, Presence> presence = findPresence(function, roots, active);

  ProgramEditor program(function);
  OpBuilder builder(body.getTerminator(), &recomputation);
  GraphBuilder g(builder, loss.getLoc());
  Adjoints adjoints;
  if (hasLoss)
    adjoints.add(g, loss,
                 buildSeed(g, program, loss, active, options.scaleLoss));
  for (auto [name, root] : llvm::zip(options.results, roots))
    if (Value cotangent = addCotangent(program, name, root);
        active.contains(root))
      adjoints.add(g, root, cotangent);
  if (failed(Differentiator(builder, active, &recomputation)
                 .differentiate(forward, adjoints)))
    return failure();

  // The parameters that the loss does not depend on. They get zeros here, but
  // PyTorch gives them no gradient, so an optimizer must skip them.
  SmallVector<unsigned> unused;
  for (BlockArgument parameter : *parameters) {
    auto found = presence.find(parameter);
    if (!hasLoss && found == presence.end())
      continue;
    std::string name = getArgumentName(function, parameter.getArgNumber());
    Value grad = adjoints.take(g, parameter);
    if (grad)
      grad = castForReduction(g, parameter, grad);
    program.addResultLike(kGradPrefix + name,
                          grad ? grad : g.fill(parameter.getType(), 0),
                          parameter);
    if (found == presence.end())
      unused.push_back(parameter.getArgNumber());
    else if (options.hasGrad && found->second.condition)
      program.addResult(kHasGradPrefix + name, found->second.condition);
  }
  program.commit();
  spmd::freezeArguments(function, unused);

  // An op with a region is not computed again, but its values may be.
  function.walk(
      [](WithGradientOp op) { op->replaceAllUsesWith(op.getValues()); });
  recomputation.apply();
  function.walk([](Operation *op) {
    if (isa<DetachOp, WithGradientOp>(op))
      (void)expandOnce(op);
  });
  exportResiduals(function);
  return success();
}

namespace {

struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  using DifferentiatePassBase::DifferentiatePassBase;

  void runOnModule() override {
    DifferentiatePassOptions options{scaleLoss, llvm::to_vector(recompute),
                                     hasGrad, llvm::to_vector(results),
                                     llvm::to_vector(inputs)};
    if (failed(transformPrograms(getOperation(), [&](func::FuncOp function) {
          return addGradients(function, options);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardwright
