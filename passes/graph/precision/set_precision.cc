#include "mlir/Dialect/SCF/IR/SCF.h"
#include "shardwright/dialects/nn/cache_ops.h"
#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/nn/optimizer_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/nn/window_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/graph/precision/autocast.h"
#include "shardwright/passes/graph/precision/passes.h"
#include "shardwright/passes/graph/program/program.h"
#include "shardwright/passes/graph/program/signature.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

#define GEN_PASS_DEF_SETPRECISIONPASS
#include "shardwright/passes/graph/precision/passes.h.inc"

namespace {

/// Changes the *activations* of one function, the floats of the model's `own`
/// type that depend on a parameter or an input, to the compute type, as
/// PyTorch's `module.to(compute)` would.
class Converter {
public:
  Converter(func::FuncOp function, Type own, FloatType compute)
      : function(function), builder(function), own(own), compute(compute) {}

  void run() {
    for (BlockArgument argument : function.getArguments()) {
      StringRef role = getRole(function, argument.getArgNumber());
      if (!isFloatTensor(argument) || getElementType(argument) != own)
        continue;
      bool isRetyped =
          role == spmd::kParameterRole || isCache(argument.getArgNumber());
      if (isRetyped)
        retype(argument, compute);
      if (isRetyped || role == spmd::kInputRole)
        activations.insert(argument);
    }
    convert(function.front());
    ProgramEditor(function).commit();
  }

private:
  static void retype(Value value, Type elementType) {
    value.setType(getTensorType(value).clone(elementType));
  }

  bool isCache(unsigned argument) {
    return function.getArgAttr(argument, spmd::kCacheAttr) != nullptr;
  }

  /// Whether `operand` is returned as the next value of a cache.
  bool updatesCache(OpOperand &operand) {
    if (!isa<func::ReturnOp>(operand.getOwner()))
      return false;
    auto updated = function.getResultAttrOfType<IntegerAttr>(
        operand.getOperandNumber(), spmd::kUpdatesAttr);
    return updated && isCache(updated.getInt());
  }

  /// Whether `value` had the model's own type before the conversion.
  bool hadOwnType(Value value) const {
    return activations.contains(value) ||
           (isFloatTensor(value) && getElementType(value) == own);
  }

  void castOperand(OpOperand &operand, Type elementType) {
    Value value = operand.get();
    if (getElementType(value) == elementType)
      return;
    builder.setInsertionPoint(operand.getOwner());
    operand.set(builder.create<CastOp>(operand.getOwner()->getLoc(), value,
                                       elementType));
  }

  void castOperands(Operation *op, Type elementType) {
    for (OpOperand &operand : op->getOpOperands())
      if (hadOwnType(operand.get()) && !takesAnyFloat(operand))
        castOperand(operand, updatesCache(operand) ? compute : elementType);
  }

  static bool takesAnyFloat(OpOperand &operand) {
    Operation *op = operand.getOwner();
    if (auto attention = dyn_cast<AttentionOp>(op))
      return operand.get() == attention.getMask();
    if (auto attention = dyn_cast<CacheAttentionOp>(op))
      return operand.get() == attention.getMask();
    if (auto loss = dyn_cast<CrossEntropyOp>(op))
      return operand.get() == loss.getWeights();
    return isa<CastOp>(op);
  }

  void convert(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          convert(inner);
      if (auto constant = dyn_cast<ConstantOp>(op))
        clampExtreme(constant);
      else if (auto branch = dyn_cast<scf::IfOp>(op))
        convertResults(branch);
      else if (isa<scf::YieldOp>(op) && isa<scf::IfOp>(op.getParentOp()))
        continue;
      else if (op.getNumRegions() > 0 ||
               llvm::any_of(op.getOperands(), [&](Value value) {
                 return activations.contains(value) || upcasts.contains(value);
               }))
        convertOp(&op);
    }
  }

  /// Masks use a type's extreme for "never", and it must stay finite.
  void clampExtreme(ConstantOp constant) {
    auto value = dyn_cast<FloatAttr>(constant.getValue());
    if (!value || value.getType() != own || !value.getValue().isLargest())
      return;
    double limit =
        APFloat::getLargest(compute.getFloatSemantics()).convertToDouble();
    constant.setValueAttr(builder.getFloatAttr(
        own, std::clamp(value.getValueAsDouble(), -limit, limit)));
  }

  void convertResults(scf::IfOp branch) {
    for (OpResult result : branch.getResults()) {
      OpOperand &first =
          branch.thenYield()->getOpOperand(result.getResultNumber());
      OpOperand &second =
          branch.elseYield()->getOpOperand(result.getResultNumber());
      if (!activations.contains(first.get()) &&
          !activations.contains(second.get()))
        continue;
      castOperand(first, compute);
      castOperand(second, compute);
      retype(result, compute);
      activations.insert(result);
    }
  }

  /// Whether rounding `value` to the compute type could change it.
  bool losesPrecision(Value value) {
    if (!hadOwnType(value) || activations.contains(value))
      return false;
    APFloat number(0.0);
    bool loses = true;
    if (matchPattern(value, m_ConstantFloat(&number)))
      number.convert(compute.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &loses);
    return loses;
  }

  bool needsOwnType(Operation *op) {
    if (!isa_and_present<NNDialect>(op->getDialect()))
      return !isa<spmd::ConstraintOp>(op);
    if (isa<CtcLossOp, CustomOp>(op))
      return true;
    if (auto reduction = dyn_cast<ReduceOp>(op))
      return getRank(reduction) == 0;
    // A product of narrower operands has their type or f32, and no other.
    if (isa<EinsumOp, RoutedEinsumOp>(op))
      return !hadOwnType(op->getOperand(0)) &&
             getElementType(op->getResult(0)) == own;
    // Ops with several results are converted only if the others are statistics
    // or indices.
    if (op->getNumResults() > 1)
      return !isa<AttentionOp, CrossEntropyOp, DropoutOp, LayerNormOp,
                  RmsNormOp, TopKOp>(op);
    return isa<ElementwiseOpInterface>(op) &&
           llvm::any_of(op->getOperands(),
                        [&](Value value) { return losesPrecision(value); });
  }

  /// Whether the op's result may leave f16's range though its operands are in
  /// it, as a square, a sum or an additive mask does.
  bool widensRange(Operation *op) {
    if (auto reduction = dyn_cast<ReduceOp>(op))
      return reduction.getKind() == ReduceKind::Sum;
    return isa<ExpOp, PowOp>(op) ||
           (isa<MulOp>(op) && op->getOperand(0) == op->getOperand(1)) ||
           (isa<AddOp, SubOp, SelectOp>(op) && needsOwnType(op));
  }

  /// A reshape that simplification made has no mark, and follows its operand.
  bool isKept(Operation *op) const {
    return (op->hasAttr(kKeepsTypeAttr) && !compute.isF32()) ||
           (movesElements(op) &&
            llvm::any_of(op->getOperands(),
                         [&](Value value) { return kept.contains(value); }));
  }

  void convertOp(Operation *op) {
    auto isWide = [&](Value value) { return wide.contains(value); };
    bool widens = compute.isF16() && widensRange(op);
    bool takesWide = llvm::any_of(op->getOperands(), isWide) &&
                     isa<ElementwiseOpInterface, BroadcastOp, LogSoftmaxOp,
                         ReduceOp, ReshapeOp, SoftmaxOp>(op);
    if (widens || (takesWide && !isa<SoftmaxOp>(op) &&
                   llvm::all_of(op->getOperands(), [&](Value value) {
                     return isWide(value) || !activations.contains(value);
                   })))
      wide.insert(op->getResult(0));
    if (isKept(op))
      kept.insert_range(op->getResults());
    bool keepsType = widens || takesWide || isKept(op) || needsOwnType(op);
    castOperands(op, keepsType ? own : compute);
    if (isa<CrossEntropyOp, LinearCrossEntropyOp>(op))
      return;
    // The further results of a converted op are masks and statistics.
    for (Value result :
         op->getResults().take_front(keepsType ? op->getNumResults() : 1)) {
      if (!isFloatTensor(result) || (keepsType && getRank(result) == 0))
        continue;
      bool isActivation = getElementType(result) == own;
      (isActivation ? activations : upcasts).insert(result);
      if (isActivation && !keepsType)
        retype(result, compute);
    }
    if (auto pad = dyn_cast<PadOp>(op))
      retypeValue(pad);
    else if (auto windows = dyn_cast<WindowsOp>(op))
      retypeValue(windows);
  }

  /// Gives what an op pads with the type of its result.
  void retypeValue(auto op) {
    if (auto value = dyn_cast<FloatAttr>(op.getValue()))
      op.setValueAttr(
          builder.getFloatAttr(getElementType(op), value.getValueAsDouble()));
  }

  func::FuncOp function;
  OpBuilder builder;
  Type own;
  FloatType compute;
  /// If an activation does not have the compute type yet, each op that uses it
  /// casts it.
  DenseSet<Value> activations;
  /// Floats that derive from activations, in a type that the model chose.
  DenseSet<Value> upcasts;
  /// Activations that may be too large for f16, such as a sum of squares. They
  /// keep their type until an op combines them with an ordinary activation, as
  /// a norm does when it divides its vector.
  DenseSet<Value> wide;
  /// What the model computes in its type on purpose.
  DenseSet<Value> kept;
};

} // namespace

/// The float types of the parameters, or of the inputs if there are none.
static SetVector<Type> findOwnTypes(func::FuncOp function) {
  SetVector<Type> types;
  for (StringRef role : {spmd::kParameterRole, spmd::kInputRole}) {
    for (BlockArgument argument : function.getArguments())
      if (isFloatTensor(argument) &&
          getRole(function, argument.getArgNumber()) == role)
        types.insert(getElementType(argument));
    if (!types.empty())
      break;
  }
  return types;
}

namespace {

struct SetPrecisionPass : impl::SetPrecisionPassBase<SetPrecisionPass> {
  using SetPrecisionPassBase::SetPrecisionPassBase;

  FloatType parseType(StringRef name) {
    Builder builder(&getContext());
    return llvm::StringSwitch<FloatType>(name)
        .Case("f32", builder.getF32Type())
        .Case("f16", builder.getF16Type())
        .Case("bf16", builder.getBF16Type())
        .Default({});
  }

  LogicalResult convert(func::FuncOp function) {
    FloatType computeType = parseType(compute);
    FloatType reduceType = masterWeights ? parseType(reduce) : computeType;
    if (!computeType || !reduceType)
      return function.emitError("a precision must be f32, f16 or bf16");
    if (!reduceType.isF32() && reduceType != computeType)
      return function.emitError(
                 "gradients are reduced in f32 or in the compute type ")
             << computeType << ", not in " << reduceType;
    if (masterWeights && !computeType.isF32()) {
      applyAutocast(function, computeType, reduceType);
      return success();
    }
    for (Type own : findOwnTypes(function))
      if (own != computeType)
        Converter(function, own, computeType).run();
    return success();
  }

  void runOnModule() override {
    if (failed(transformPrograms(getOperation(), [&](func::FuncOp function) {
          return convert(function);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardwright
