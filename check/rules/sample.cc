#include "shardwright/check/rules/sample.h"

#include "shardwright/check/compare.h"
#include "shardwright/check/inputs.h"
#include "shardwright/check/rules/custom_ops.h"
#include "shardwright/check/rules/partial_operands.h"
#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/mlir/diagnostics.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/import/custom/passes.h"
#include "shardwright/passes/import/custom/rule_text.h"
#include "shardwright/passes/pipelines/flow.h"
#include "shardwright/passes/plan/plan.h"
#include "shardwright/rules/rule_file.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/CrashRecoveryContext.h"

using namespace mlir;
using namespace shardwright::interpreter;

namespace shardwright::check {
namespace {

void replaceRule(const IsolatedOp &op, StringRef text) {
  op.get()->removeDiscardableAttr(spmd::kRuleAttr);
  if (auto custom = dyn_cast<nn::CustomOp>(op.get()))
    return custom.setOpRule(text);
  ModuleOp module = *op.module;
  NamedAttrList rules(module->getAttrOfType<DictionaryAttr>(spmd::kRulesAttr));
  rules.set(spmd::getRuleName(op.get()),
            StringAttr::get(module.getContext(), text));
  module->setDiscardableAttr(spmd::kRulesAttr,
                             rules.getDictionary(module.getContext()));
}

/// Gives a user's op its body and kernels, and the body's draws a fixed key.
LogicalResult bindCustomOps(ModuleOp module) {
  PassManager passes(module->getName());
  passes.enableVerifier(false);
  passes.addPass(nn::createBindCustomOpsPass());
  if (failed(passes.run(module)))
    return failure();
  int64_t stream = 0;
  module.walk([&](nn::RandomOpInterface random) {
    OpBuilder builder(random);
    if (random.needsKey())
      random.setKey(nn::GraphBuilder(builder, random.getLoc()).integer(0),
                    ++stream);
  });
  return success();
}

/// Writes the placement into the module. A partial result is reduced before it
/// is returned.
void place(const IsolatedOp &isolated, const Placement &placement) {
  Operation *op = isolated.get();
  auto main = op->getParentOfType<func::FuncOp>();
  OpBuilder builder(main);
  main->setDiscardableAttr(spmd::kBucketBytesAttr,
                           builder.getI64IntegerAttr(0));
  spmd::LayoutTable layouts(
      spmd::MeshOp::create(builder, op->getLoc(), "mesh",
                           placement.getMeshAttr(op->getContext()), nullptr));
  builder.setInsertionPointAfter(op);
  for (auto [index, layout] : llvm::enumerate(placement.layouts)) {
    Value value = spmd::getTensor(op, index);
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      continue;
    auto getAttr = [&](const spmd::Layout &wanted) {
      return layouts.getAttr(layouts.intern(wanted, type.getShape()));
    };
    spmd::setSharding(value, getAttr(layout));
    if (index < op->getNumOperands())
      continue;
    spmd::ShardingAttr reduced = getAttr(layout.withoutPartial());
    main.setResultAttr(index - op->getNumOperands(), spmd::kShardingAttr,
                       reduced);
    if (layout.partial.empty())
      continue;
    auto reshard =
        spmd::ReshardOp::create(builder, op->getLoc(), value, reduced);
    value.replaceAllUsesExcept(reshard, reshard);
  }
}

} // namespace

Operation *IsolatedOp::get() const {
  return &*std::next(findMain(*module).front().begin(), position);
}

FailureOr<Sample> Sample::create(IsolatedOp op, Tensors inputs) {
  Sample sample(std::move(op));
  IsolatedOp bound = sample.op.clone();
  if (failed(verify(*bound.module)))
    return failure();
  spmd::RuleCache rules(*bound.module);
  const spmd::OpRule *rule = rules.lookup(bound.get()).value_or(nullptr);
  if (!rule)
    return failure();
  sample.rule = *rule;
  if (hasBody(bound.get()))
    nn::keepSinglesWhole(sample.rule);
  sample.reference = sample.compile(replicate(*rule, {}), "");
  if (!sample.reference || failed(sample.setInputs(std::move(inputs))))
    return failure();
  return sample;
}

LogicalResult Sample::setInputs(Tensors values) {
  FailureOr<Interpretation> run =
      interpretSteps(*reference, values, 1, Arithmetic::Wide);
  if (failed(run))
    return failure();
  inputs = std::move(values);
  expected = std::move(run->outputs);
  return success();
}

LogicalResult Sample::drawInputs(uint64_t seed) {
  FailureOr<Tensors> values = makeInputs(*op.module, {}, seed);
  return failed(values) ? failure() : setInputs(std::move(*values));
}

void Sample::magnifyInputs() {
  Tensors values = inputs;
  for (Tensor &tensor : llvm::make_second_range(values)) {
    if (tensor.isFloat())
      for (Scalar &element : tensor.elements)
        element = Scalar::ofFloat(8 * element.asFloat());
    tensor.narrow();
  }
  DiagnosticLog ignored(op.module.get().getContext());
  std::ignore = setInputs(std::move(values));
}

std::string Sample::getInputName(unsigned operand) const {
  auto argument = cast<BlockArgument>(op.get()->getOperand(operand));
  return getTensors(findMain(*op.module))[argument.getArgNumber()].names[0];
}

OwningOpRef<ModuleOp> Sample::compile(const Placement &placement,
                                      StringRef otherRule) const {
  IsolatedOp copy = op.clone();
  ModuleOp module = *copy.module;
  if (failed(bindCustomOps(module)))
    return nullptr;
  // Only now, since a body is fitted to its op's sizes by the op's own rule.
  if (!otherRule.empty()) {
    replaceRule(copy, otherRule);
    if (failed(bindCustomOps(module)))
      return nullptr;
  }
  place(copy, placement);
  if (failed(placement.expands ? shard(module, Plan())
                               : partitionAsSharded(module)))
    return nullptr;
  stackPartialArguments(findMain(module));
  if (failed(lowerToCore(module)))
    return nullptr;
  return std::move(copy.module);
}

FailureOr<bool> Sample::differs(ModuleOp program, Fault &fault) const {
  fault.outputs.clear();
  FailureOr<Outputs> outputs = runSteps(program, fault.inputs, 1, fault.engine);
  if (failed(outputs))
    return failure();
  fault.outputs = std::move(*outputs);
  double tolerance = getTolerance(program, fault.engine);
  for (auto [index, result] : llvm::enumerate(rule.results())) {
    const Tensor &actual = fault.outputs[index].second;
    if (!findDifference(actual, expected[index].second, tolerance))
      continue;
    FailureOr<Interpretation> rounded =
        interpretSteps(*reference, inputs, 1, Arithmetic::Rounded);
    if (auto difference = findDifference(
            actual, expected[index].second, tolerance,
            succeeded(rounded) ? &rounded->outputs[index].second : nullptr)) {
      fault.reason =
          llvm::formatv("'{0}' differs {1}: {2}", result.name.getValue(),
                        getPlace(fault.engine), *difference);
      return true;
    }
  }
  return false;
}

FailureOr<bool> Sample::gradientDiffers(Fault &fault) const {
  fault.inGradient = true;
  fault.outputs.clear();
  IsolatedOp copy = op.clone();
  place(copy, fault.placement);
  auto names = llvm::map_to_vector(rule.operands(), [](const auto &operand) {
    return operand.name.getValue();
  });
  FailureOr<std::optional<std::string>> difference =
      compareGradients(*copy.module, names, inputs, fault.engine);
  if (failed(difference))
    return failure();
  fault.reason = difference->value_or("");
  return difference->has_value();
}

Tensors Sample::drawTerms(const Placement &placement, uint64_t draw) const {
  Tensors values = inputs;
  for (auto [index, operand] : llvm::enumerate(rule.operands())) {
    const spmd::Layout &layout = placement.layouts[index];
    if (!operand.type || layout.partial.empty())
      continue;
    Tensor &value = values[getInputName(index)];
    value =
        makeTerms(value, layout.reduction, spmd::getGroupSize(layout.partial),
                  draw * rule.numOperands + index);
  }
  return values;
}

std::optional<Fault> Sample::run(const Placement &placement, Engine engine,
                                 StringRef otherRule) const {
  // Which device holds which term matters, and a small tensor shows few cases.
  constexpr uint64_t kTermDraws = 4;
  bool hasTerms = placement.hasPartialOperand(rule);
  uint64_t draws = hasTerms ? kTermDraws : 1;
  Fault fault{.placement = placement, .inputs = drawTerms(placement, 0)};
  DiagnosticLog log(op.module.get().getContext());
  FailureOr<bool> outcome;
  llvm::CrashRecoveryContext::Enable();
  bool survives = llvm::CrashRecoveryContext().RunSafely([&] {
    OwningOpRef<ModuleOp> program = compile(placement, otherRule);
    for (uint64_t draw = 0; program && draw < draws; ++draw) {
      fault.inputs = drawTerms(placement, draw);
      outcome = differs(*program, fault);
      if (outcome.value_or(true))
        return;
    }
    if (program && engine != Engine::Interpreter) {
      fault.engine = engine;
      outcome = differs(*program, fault);
      if (!outcome.value_or(true) && !hasTerms &&
          hasGradientKernel(op.get(), engine))
        outcome = gradientDiffers(fault);
    }
  });
  if (!survives)
    fault.reason = "the run crashes";
  else if (failed(outcome))
    fault.reason = log.getErrors().empty() ? "the run fails"
                                           : StringRef(log.getErrors().front())
                                                 .split("error: ")
                                                 .second.split('\n')
                                                 .first;
  else if (!*outcome)
    return std::nullopt;
  return fault;
}

} // namespace shardwright::check
