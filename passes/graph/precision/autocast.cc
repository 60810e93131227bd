#include "shardwright/passes/graph/precision/autocast.h"

#include "mlir/IR/Matchers.h"
#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/nn/window_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/graph/program/program.h"
#include "shardwright/passes/graph/program/signature.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

/// On a function: the type in which its gradients are reduced, unless that is
/// their own.
constexpr StringLiteral kReducedInAttr = "nn.gradients_reduced_in";

bool movesElements(Operation *op) {
  return isa<BroadcastOp, ConcatOp, DetachOp, GatherOp, ReshapeOp, SliceOp,
             TransposeOp, spmd::ConstraintOp>(op);
}

static bool isProduct(Operation *op) {
  return isa<AttentionOp, ConvolutionOp, ConvolutionTransposeOp, EinsumOp,
             LinearCrossEntropyOp, MatmulOp, RoutedEinsumOp>(op);
}

/// The elementwise ops that autocast runs in their operands' type on any
/// device. It keeps powers, exponentials and logarithms in f32.
static bool followsOperands(Operation *op) {
  return isa<AbsOp, AddOp, DropoutOp, GeluOp, MaximumOp, MinimumOp, MulOp,
             NegOp, ReluOp, SelectOp, SigmoidOp, SiluOp, SubOp, TanhOp>(op);
}

/// Whether the operand must have the float type that its op computes in.
static bool hasOpsType(OpOperand &operand) {
  Operation *op = operand.getOwner();
  // A mask and class weights may have any type.
  if (isa<AttentionOp>(op))
    return operand.getOperandNumber() < 3;
  if (isa<CrossEntropyOp>(op))
    return operand.getOperandNumber() == 0;
  return isFloatTensor(operand.get());
}

static SmallVector<Value> getTypedOperands(Operation *op) {
  SmallVector<Value> values;
  for (OpOperand &operand : op->getOpOperands())
    if (hasOpsType(operand))
      values.push_back(operand.get());
  return values;
}

namespace {

class Autocast {
public:
  Autocast(func::FuncOp function, FloatType compute, FloatType reduce)
      : function(function), builder(function), compute(compute),
        reduce(reduce) {}

  void run() {
    storeMasterWeights();
    traceSources();
    for (Operation *op : llvm::reverse(ops))
      if (mayNarrow(op) && endsInProducts(op))
        feedsProducts.insert(op);
    for (Operation *op : ops)
      if (mayNarrow(op) && shouldNarrow(op))
        narrow.insert(op);
    for (BlockArgument argument : function.getArguments())
      if (reduce == compute &&
          llvm::all_of(argument.getUsers(),
                       [&](Operation *user) { return narrow.contains(user); }))
        reducedNarrow.insert(argument);
    for (Operation *op : narrow)
      convert(op);
    if (reduce == compute)
      function->setDiscardableAttr(kReducedInAttr, TypeAttr::get(reduce));
    ProgramEditor(function).commit();
  }

private:
  /// The kinds of argument that a value is computed from, as bits.
  enum Source : uint8_t { kParameter = 1, kFloatInput = 2, kOtherInput = 4 };

  void storeMasterWeights() {
    for (BlockArgument argument : function.getArguments()) {
      unsigned number = argument.getArgNumber();
      if (!isFloatTensor(argument) || getElementType(argument).isF32() ||
          getRole(function, number) != spmd::kParameterRole ||
          function.getArgAttr(number, spmd::kFrozenAttr))
        continue;
      Type own = getElementType(argument);
      argument.setType(getTensorType(argument).clone(builder.getF32Type()));
      for (OpOperand &use : llvm::make_early_inc_range(argument.getUses()))
        castOperand(use, own, /*keepsPartial=*/own != reduce);
    }
  }

  /// Fills `ops` and `sources`.
  void traceSources() {
    for (BlockArgument argument : function.getArguments()) {
      StringRef role = getRole(function, argument.getArgNumber());
      if (role == spmd::kParameterRole)
        sources[argument] = kParameter;
      else if (role == spmd::kInputRole)
        sources[argument] = isFloatTensor(argument) ? kFloatInput : kOtherInput;
    }
    traceSources(function.front());
  }

  /// Returns the sources of all that `block` reads.
  unsigned traceSources(Block &block) {
    unsigned all = 0;
    for (Operation &op : block) {
      ops.push_back(&op);
      unsigned own = 0;
      for (Value operand : op.getOperands())
        own |= sources.lookup(operand);
      // A custom op's body must go on computing what its kernels do.
      for (Region &region : op.getRegions().take_front(
               isa<CustomOp>(op) ? 0 : op.getNumRegions()))
        for (Block &inner : region) {
          for (Value argument : inner.getArguments())
            sources[argument] = own;
          own |= traceSources(inner);
        }
      for (Value result : op.getResults())
        sources[result] = own;
      all |= own;
    }
    return all;
  }

  /// What depends on no parameter and no float input, such as rotary angles,
  /// keeps its type.
  bool mayNarrow(Operation *op) const {
    return op->getNumResults() > 0 && isFloatTensor(op->getResult(0)) &&
           !op->hasAttr(kKeepsTypeAttr) &&
           (sources.lookup(op->getResult(0)) & (kParameter | kFloatInput)) != 0;
  }

  bool isOnlyUsedByProducts(Value value) const {
    return llvm::all_of(value.getUses(), [&](OpOperand &use) {
      return feedsProducts.contains(use.getOwner()) && hasOpsType(use);
    });
  }

  bool endsInProducts(Operation *op) const {
    return isProduct(op) || ((movesElements(op) || followsOperands(op)) &&
                             isOnlyUsedByProducts(op->getResult(0)));
  }

  /// Whether rounding `value` to the compute type changes nothing.
  bool isNarrow(Value value) const {
    APFloat number(0.0);
    if (matchPattern(value, m_ConstantFloat(&number))) {
      bool loses = true;
      number.convert(compute.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &loses);
      return !loses;
    }
    Operation *op = value.getDefiningOp();
    return narrow.contains(op) && value == op->getResult(0) &&
           !isa<CrossEntropyOp, LinearCrossEntropyOp>(op);
  }

  /// Autocast rounds a linear layer's bias with its weight.
  bool isBiasOf(Value bias, Value product) const {
    return isNarrow(product) && sources.lookup(bias) == kParameter &&
           isa<ConvolutionOp, ConvolutionTransposeOp, EinsumOp, MatmulOp>(
               product.getDefiningOp()) &&
           getRank(bias) < getRank(product);
  }

  /// Whether `op` gives operands of narrow products, and nothing else.
  bool onlyRearrangesForProducts(Operation *op) const {
    // Rounding ahead of a slice pays only if the other parts are rounded too.
    return feedsProducts.contains(op) &&
           llvm::all_of(getTypedOperands(op), [&](Value operand) {
             return sources.lookup(operand) == kParameter &&
                    (!isa<GatherOp, SliceOp>(op) ||
                     isOnlyUsedByProducts(operand));
           });
  }

  bool shouldNarrow(Operation *op) const {
    SmallVector<Value> operands = getTypedOperands(op);
    if (operands.empty() || getElementType(operands.front()) == compute)
      return false;
    if (isProduct(op))
      return true;
    bool takesNarrow =
        llvm::all_of(operands, [&](Value value) { return isNarrow(value); });
    // The loss computes in f32, whatever the type of its logits.
    if (isa<CrossEntropyOp>(op))
      return takesNarrow;
    if (movesElements(op))
      return takesNarrow || onlyRearrangesForProducts(op);
    return feedsProducts.contains(op) &&
           (takesNarrow ||
            (isa<AddOp>(op) && (isBiasOf(operands[0], operands[1]) ||
                                isBiasOf(operands[1], operands[0]))));
  }

  void castOperand(OpOperand &operand, Type elementType, bool keepsPartial) {
    builder.setInsertionPoint(operand.getOwner());
    operand.set(builder.create<CastOp>(operand.getOwner()->getLoc(),
                                       operand.get(), elementType,
                                       keepsPartial));
  }

  /// Casts the operands of `op` to the compute type, and its result back.
  void convert(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (!hasOpsType(operand))
        continue;
      if (Value before = beforeWidening.lookup(value))
        operand.set(before);
      else // The gradient of this cast decides the type of its reduction.
        castOperand(operand, compute,
                    sources.lookup(value) == kParameter &&
                        getElementType(value).isF32() &&
                        !reducedNarrow.contains(value));
    }
    if (isa<CrossEntropyOp, LinearCrossEntropyOp>(op))
      return;
    Value result = op->getResult(0);
    Type own = getElementType(result);
    result.setType(getTensorType(result).clone(compute));
    builder.setInsertionPointAfter(op);
    auto widened = builder.create<CastOp>(op->getLoc(), result, own);
    result.replaceAllUsesExcept(widened, widened);
    beforeWidening[widened] = result;
  }

  func::FuncOp function;
  OpBuilder builder;
  FloatType compute;
  FloatType reduce;
  /// The function's ops, each before its users.
  SmallVector<Operation *> ops;
  DenseMap<Value, unsigned> sources;
  /// Products, and the ops whose results reach nothing else.
  DenseSet<Operation *> feedsProducts;
  SetVector<Operation *> narrow;
  /// The parameters whose gradients are reduced before they are widened.
  DenseSet<Value> reducedNarrow;
  DenseMap<Value, Value> beforeWidening;
};

} // namespace

void applyAutocast(func::FuncOp function, FloatType compute, FloatType reduce) {
  Autocast(function, compute, reduce).run();
}

Value castForReduction(GraphBuilder &g, BlockArgument parameter, Value grad) {
  auto reduce = parameter.getOwner()->getParentOp()->getAttrOfType<TypeAttr>(
      kReducedInAttr);
  auto reducesFirst = [](Operation *user) {
    auto cast = dyn_cast<CastOp>(user);
    return cast && !cast.getKeepsPartial();
  };
  if (!reduce || !isa<Float16Type, BFloat16Type>(reduce.getValue()) ||
      llvm::all_of(parameter.getUsers(), reducesFirst))
    return grad;
  return g.castLike(
      g.make<CastOp>(grad, reduce.getValue(), /*keepsPartial=*/true),
      parameter);
}

} // namespace shardwright
