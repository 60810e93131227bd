#include "shardwright/check/rules/custom_ops.h"

#include "shardwright/check/compare.h"
#include "shardwright/check/inputs.h"
#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/import/input/input.h"
#include "shardwright/passes/pipelines/flow.h"
#include "shardwright/passes/plan/plan.h"
#include "shardwright/rules/implementation.h"
#include "shardwright/rules/rule_table.h"

using namespace mlir;
using namespace shardwright::interpreter;

namespace shardwright::check {
namespace {

/// Makes `function` apply the op to its arguments. Those that stand for an
/// attribute give it their `check.value`, or else an ordinary number.
void replaceBody(func::FuncOp function, StringRef opName) {
  Block &body = function.front();
  body.clear();
  auto builder = OpBuilder::atBlockEnd(&body);
  OperationState op(function.getLoc(), opName);
  for (auto [index, argument] : llvm::enumerate(body.getArguments())) {
    auto name = function.getArgAttrOfType<StringAttr>(index, "nn.attribute");
    Attribute value = function.getArgAttr(index, kValueAttr);
    if (!name)
      op.addOperands(argument);
    else if (value)
      op.addAttribute(name, value);
    else if (getElementTypeOrSelf(argument).isFloat())
      op.addAttribute(name, builder.getF64FloatAttr(0.75));
    else
      op.addAttribute(name, builder.getI64IntegerAttr(2));
  }
  op.addTypes(function.getResultTypes());
  func::ReturnOp::create(builder, op.location,
                         builder.create(op)->getResults());
}

spmd::Implementation getKernels(Operation *op) {
  if (auto custom = dyn_cast<nn::CustomOp>(op))
    return {.kernels = custom.getOpKernelsAttr(),
            .gradients = custom.getOpGradientsAttr()};
  return spmd::findImplementation(op).value_or(spmd::Implementation());
}

/// Gives each element of each float result a weight of its own.
void returnLoss(func::FuncOp main) {
  Operation *end = main.front().getTerminator();
  OpBuilder builder(end);
  nn::GraphBuilder g(builder, end->getLoc());
  Value loss = g.scalar(builder.getF32Type(), 0);
  double phase = 0;
  for (Value result : end->getOperands()) {
    auto type = cast<RankedTensorType>(result.getType());
    if (!type.getElementType().isFloat())
      continue;
    Value index =
        g.reshape(g.iota({type.getNumElements()}, 0), type.getShape());
    Value weights = g.create<nn::SinOp>(g.add(g.toF32(index), ++phase));
    loss = g.add(loss, g.sumAll(g.mul(g.toF32(result), weights)));
  }
  setResults(main, loss);
}

} // namespace

OwningOpRef<ModuleOp> writeBodySamples(StringRef opName,
                                       const spmd::NamedRule &body) {
  OwningOpRef<ModuleOp> module =
      readModel(body.text, "the body", body.location);
  if (module)
    for (auto function : module->getOps<func::FuncOp>())
      if (function.isPublic() && function.getBody().hasOneBlock())
        replaceBody(function, opName);
  return module;
}

StringRef getUserName(Operation *op) {
  auto custom = dyn_cast<nn::CustomOp>(op);
  return custom ? custom.getOpName() : spmd::getRuleName(op);
}

bool hasBody(Operation *op) {
  auto custom = dyn_cast<nn::CustomOp>(op);
  return custom ? !custom.getReference().empty()
                : getKernels(op).body.has_value();
}

bool hasKernels(Operation *op) {
  spmd::Implementation implementation = getKernels(op);
  return implementation.kernels || implementation.gradients;
}

bool hasGradientKernel(Operation *op, Engine engine) {
  DictionaryAttr kernels = getKernels(op).gradients;
  return kernels && kernels.contains(getName(engine));
}

FailureOr<std::optional<std::string>>
compareGradients(ModuleOp model, ArrayRef<StringRef> names,
                 const Tensors &inputs, Engine engine) {
  func::FuncOp main = findMain(model);
  SmallVector<StringRef> trained;
  for (auto [index, type, name] :
       llvm::enumerate(main.getArgumentTypes(), names)) {
    if (!getElementTypeOrSelf(type).isFloat())
      continue;
    trained.push_back(name);
    main.setArgAttr(index, spmd::kRoleAttr,
                    StringAttr::get(main.getContext(), spmd::kParameterRole));
  }
  returnLoss(main);

  Plan plan;
  plan.step.grad = true;
  OwningOpRef<ModuleOp> reference = compileForOneDevice(model, plan);
  OwningOpRef<ModuleOp> program = compileSharded(model, plan);
  if (!reference || !program)
    return failure();
  FailureOr<Outputs> expected =
      runSteps(*reference, inputs, 1, Engine::Interpreter);
  FailureOr<Interpretation> rounded =
      interpretSteps(*reference, inputs, 1, Arithmetic::Rounded);
  FailureOr<Outputs> actual = runSteps(*program, inputs, 1, engine);
  if (failed(expected) || failed(rounded) || failed(actual))
    return failure();
  // The loss comes first.
  for (auto [index, name] : llvm::enumerate(trained))
    if (auto difference = findDifference((*actual)[index + 1].second,
                                         (*expected)[index + 1].second,
                                         getTolerance(*program, engine),
                                         &rounded->outputs[index + 1].second))
      return std::optional(
          llvm::formatv("the gradient of '{0}' differs {1}: {2}", name,
                        getPlace(engine), *difference)
              .str());
  return std::optional<std::string>();
}

} // namespace shardwright::check
