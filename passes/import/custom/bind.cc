#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/interfaces.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/origins.h"
#include "shardwright/passes/common/rewrites.h"
#include "shardwright/passes/import/custom/body.h"
#include "shardwright/passes/import/custom/passes.h"
#include "shardwright/passes/import/custom/rule_text.h"
#include "shardwright/passes/import/input/input.h"
#include "shardwright/rules/implementation.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_BINDCUSTOMOPSPASS
#include "shardwright/passes/import/custom/passes.h.inc"

namespace {

/// On a scalar argument of a body: it is the op's attribute of this name.
constexpr StringLiteral kAttributeAttr = "nn.attribute";

SmallVector<Type> getOperandTypes(func::FuncOp function) {
  SmallVector<Type> types;
  for (BlockArgument argument : function.getArguments())
    if (!function.getArgAttr(argument.getArgNumber(), kAttributeAttr))
      types.push_back(argument.getType());
  return types;
}

/// Whether the types differ at most in sizes, and in the widths of elements.
bool areAlike(TypeRange written, TypeRange wanted) {
  return llvm::equal(written, wanted, [](Type a, Type b) {
    auto own = dyn_cast<RankedTensorType>(a);
    auto other = cast<RankedTensorType>(b);
    return own && own.hasStaticShape() && own.getRank() == other.getRank() &&
           own.getElementType().isFloat() == other.getElementType().isFloat();
  });
}

/// The function with the op's own shapes, or else the first with its ranks.
func::FuncOp chooseFunction(ModuleOp file, CustomOp op) {
  func::FuncOp alike;
  for (auto function : file.getOps<func::FuncOp>()) {
    SmallVector<Type> operands = getOperandTypes(function);
    if (!function.getBody().hasOneBlock() ||
        !areAlike(operands, op.getOperandTypes()) ||
        !areAlike(function.getResultTypes(), op.getResultTypes()))
      continue;
    if (succeeded(verifyCompatibleShapes(operands, op.getOperandTypes())) &&
        succeeded(verifyCompatibleShapes(function.getResultTypes(),
                                         op.getResultTypes())))
      return function;
    alike = alike ? alike : function;
  }
  return alike;
}

FailureOr<Value> buildAttribute(GraphBuilder &g, CustomOp op, Attribute name,
                                BlockArgument argument) {
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (!isa<StringAttr>(name) || !type || type.getRank() != 0)
    return emitError(argument.getLoc())
           << "'" << kAttributeAttr << "' needs a name and a scalar tensor";
  Attribute value = op->getDiscardableAttr(cast<StringAttr>(name));
  if (auto real = dyn_cast_if_present<FloatAttr>(value);
      real && type.getElementType().isFloat())
    return g.scalar(type.getElementType(), real.getValueAsDouble());
  if (auto integer = dyn_cast_if_present<IntegerAttr>(value))
    return g.cast(g.integer(getInteger(integer)), type.getElementType());
  InFlightDiagnostic error = emitError(op.getLoc());
  error << "'" << op.getOpName() << "' needs an attribute " << name
        << " that converts to " << type.getElementType();
  error.attachNote(argument.getLoc()) << "its body takes it here";
  return error;
}

/// The body computes in the types that it was written with.
LogicalResult copyBody(func::FuncOp function, CustomOp op) {
  OpBuilder builder(op);
  Block *body = builder.createBlock(&op.getReference());
  GraphBuilder g(builder, op.getLoc());
  IRMapping copies;
  for (BlockArgument argument : function.getArguments()) {
    if (Attribute name =
            function.getArgAttr(argument.getArgNumber(), kAttributeAttr)) {
      FailureOr<Value> constant = buildAttribute(g, op, name, argument);
      if (failed(constant))
        return failure();
      copies.map(argument, *constant);
      continue;
    }
    Type given = getElementType(op.getInputs()[body->getNumArguments()]);
    Value input =
        body->addArgument(getTensorType(argument).clone(given), op.getLoc());
    copies.map(argument, g.castLike(input, argument));
  }
  for (Operation &inner : function.front().without_terminator())
    builder.clone(inner, copies);
  SmallVector<Value> results;
  for (auto [value, result] :
       llvm::zip(function.front().back().getOperands(), op.getResults()))
    results.push_back(g.castLike(copies.lookup(value), result));
  g.create<YieldOp>(results);
  return success();
}

LogicalResult checkBody(CustomOp op) {
  if (op.getReference().empty())
    return success();
  for (Operation &inner : *op.getBody()) {
    if (!isa_and_present<NNDialect>(inner.getDialect()) ||
        isa<CustomOp, KernelCallOp>(inner))
      return emitError(inner.getLoc())
             << "the body of '" << op.getOpName() << "' has a "
             << inner.getName() << ", but is made of built-in nn ops alone";
    auto random = dyn_cast<RandomOpInterface>(inner);
    if (random && random.needsKey() &&
        (op.getOpKernels() || op.getOpGradients()))
      return emitError(inner.getLoc())
             << "the body of '" << op.getOpName()
             << "' draws random numbers, which its kernel could not repeat; "
                "pass them as an operand";
  }
  return success();
}

class Binder {
public:
  explicit Binder(ModuleOp module) : rules(module) {}

  LogicalResult visit(Operation *op) {
    auto custom = dyn_cast<CustomOp>(op);
    FailureOr<spmd::Implementation> implementation =
        implementations.contains(op->getName())
            ? implementations.at(op->getName())
            : spmd::findImplementation(op);
    if (failed(implementation))
      return failure();
    implementations.try_emplace(op->getName(), *implementation);
    // An op with an expansion has a meaning and a gradient already, and gets
    // its kernel from --nn-to-core.
    bool staysItself = isa<spmd::ExpandOpInterface>(op) &&
                       !implementation->body && !implementation->gradients;
    if (!custom && (implementation->empty() || staysItself))
      return success();

    FailureOr<const spmd::OpRule *> rule = rules.lookup(op);
    if (failed(rule))
      return failure();
    if (!*rule)
      return op->emitOpError("has a body or a kernel, but no sharding rule");
    spmd::OpRule own = **rule;
    if (custom ? !custom.getReference().empty()
               : implementation->body.has_value())
      keepSinglesWhole(own);
    op->removeDiscardableAttr(spmd::kRuleAttr);
    if (!custom)
      return bind(op, writeCustomRule(own), *implementation);
    custom.setOpRule(writeCustomRule(own));
    return checkBody(custom);
  }

private:
  LogicalResult bind(Operation *op, StringRef rule,
                     const spmd::Implementation &implementation) {
    auto isStatic = [](Type type) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      return tensor && tensor.hasStaticShape();
    };
    if (op->getNumRegions() != 0 ||
        !llvm::all_of(op->getOperandTypes(), isStatic) ||
        !llvm::all_of(op->getResultTypes(), isStatic))
      return op->emitOpError("can have a body or a kernel only if it has no "
                             "regions, and works on tensors of static shape");
    auto custom = OpBuilder(op).create<CustomOp>(
        op->getLoc(), op->getResultTypes(), op->getName().getStringRef(),
        op->getOperands(), rule, implementation.kernels,
        implementation.gradients);
    NamedAttrList attrs(op->getAttrDictionary());
    if (auto properties =
            dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
      for (NamedAttribute property : properties)
        attrs.set(property.getName(), property.getValue());
    // The new rule names each tensor.
    attrs.erase("operandSegmentSizes");
    attrs.erase("resultSegmentSizes");
    custom->setDiscardableAttrs(attrs.getDictionary(op->getContext()));
    op->replaceAllUsesWith(custom);
    op->erase();
    if (implementation.body && failed(addBody(custom, *implementation.body)))
      return failure();
    return verify(custom);
  }

  LogicalResult addBody(CustomOp op, const spmd::NamedRule &line) {
    OwningOpRef<ModuleOp> &file = files[line.text];
    if (!file) {
      file = readModel(line.text, "the body", line.location);
      if (!file || failed(inlineCalls(*file)))
        return failure();
      // Its ops take the scope of the op whose body they become.
      dropScopes(*file);
    }
    func::FuncOp function = chooseFunction(*file, op);
    if (!function) {
      InFlightDiagnostic error = emitError(op.getLoc());
      error << "'" << op.getOpName() << "' has no body with the ranks of "
            << FunctionType::get(op.getContext(), op.getOperandTypes(),
                                 op.getResultTypes());
      error.attachNote(line.location)
          << "add such a public function to this file";
      return error;
    }
    return success(succeeded(copyBody(function, op)) &&
                   succeeded(checkBody(op)) &&
                   succeeded(resizeBody(op, rules)));
  }

  spmd::RuleCache rules;
  DenseMap<OperationName, spmd::Implementation> implementations;
  llvm::StringMap<OwningOpRef<ModuleOp>> files;
};

struct BindCustomOpsPass : impl::BindCustomOpsPassBase<BindCustomOpsPass> {
  void runOnModule() override {
    Binder binder(getOperation());
    if (getOperation()
            .walk([&](Operation *op) -> WalkResult { return binder.visit(op); })
            .wasInterrupted())
      return signalPassFailure();
    // A rule for nn.custom itself is part of each such op by now.
    NamedAttrList attached(
        getOperation()->getAttrOfType<DictionaryAttr>(spmd::kRulesAttr));
    if (attached.erase(CustomOp::getOperationName()))
      getOperation()->setDiscardableAttr(spmd::kRulesAttr,
                                         attached.getDictionary(&getContext()));
  }
};

} // namespace
} // namespace shardwright::nn
