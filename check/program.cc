#include "shardwright/check/program.h"

#include <set>

#include "mlir/Pass/PassManager.h"
#include "shardwright/check/bundle_run.h"
#include "shardwright/check/capacity.h"
#include "shardwright/check/interpreter/collectives.h"
#include "shardwright/check/interpreter/interpreter.h"
#include "shardwright/check/interpreter/ranks.h"
#include "shardwright/dialects/spmd/manual_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/pipelines/flow.h"
#include "shardwright/passes/plan/plan.h"
#include "shardwright/passes/sharding/collectives/passes.h"
#include "shardwright/passes/sharding/partition/passes.h"
#include "shardwright/runtime/bundle/verifier.h"
#include "shardwright/runtime/tensors/region.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace shardwright::interpreter;

namespace shardwright::check {
namespace {

void eraseAnnotations(ModuleOp module, bool keepsMesh) {
  module.walk([&](Operation *op) {
    op->removeDiscardableAttr(spmd::kShardingAttr);
    if (isa<spmd::ConstraintOp, spmd::ReshardOp>(op))
      op->replaceAllUsesWith(op->getOperands());
    if (isa<spmd::ConstraintOp, spmd::ReshardOp>(op) ||
        (isa<spmd::MeshOp>(op) && !keepsMesh))
      op->erase();
  });
  auto sharding = StringAttr::get(module.getContext(), spmd::kShardingAttr);
  for (auto function : module.getOps<func::FuncOp>()) {
    for (StringRef name : {spmd::kFsdpAttr, spmd::kShardOptimizerAttr,
                           spmd::kRegatherAttr, spmd::kMicrobatchesAttr})
      function->removeDiscardableAttr(name);
    for (unsigned index : llvm::seq(function.getNumArguments()))
      function.removeArgAttr(index, sharding);
    for (unsigned index : llvm::seq(function.getNumResults()))
      function.removeResultAttr(index, sharding);
  }
}

enum class Order : uint8_t { Program, User };

/// Puts the elements of a fused weight with interleaved parts in that order.
void reorder(Tensor &value, const NamedTensor &tensor, Order order) {
  auto getArray = [&](StringRef name) {
    auto array = cast_if_present<DenseI64ArrayAttr>(getAttribute(tensor, name));
    return array ? array.asArrayRef().vec() : runtime::Shape();
  };
  runtime::Tensor described{.shape = ArrayRef(value.shape).vec(),
                            .userShape = getArray(spmd::kUserShapeAttr),
                            .userParts = getArray(spmd::kUserPartsAttr)};
  described.role = runtime::Role::Parameter;
  described.sharding.resize(described.shape.size());
  if (described.userParts.empty() || !runtime::verifyTensor(described, 1).ok())
    return;
  auto interleaving = runtime::Interleaving::of(described);
  std::vector<Scalar> old = value.elements;
  for (int64_t index = 0; index < std::ssize(old); ++index) {
    int64_t users = interleaving.locate(index).first;
    if (order == Order::User)
      value.elements[users] = old[index];
    else
      value.elements[index] = old[users];
  }
}

Tensor getInitialValue(const NamedTensor &argument, const Tensors &inputs) {
  // The compiler may have chosen another shape or float type for the argument.
  Tensor value(getGlobalType(argument.type, argument.attributes));
  if (auto given = inputs.find(argument.names[0]); given != inputs.end())
    value.elements = given->second.elements;
  else if (Attribute init = getAttribute(argument, spmd::kInitAttr))
    std::ranges::fill(value.elements, Scalar::of(init));
  value.narrow();
  reorder(value, argument, Order::Program);
  return value;
}

} // namespace

Attribute getAttribute(const NamedTensor &tensor, StringRef name) {
  return tensor.attributes ? tensor.attributes.get(name) : nullptr;
}

std::string getOutputName(StringRef result, int64_t step) {
  return step == 0 ? result.str()
                   : llvm::formatv("{0} (step {1})", result, step + 1).str();
}

OwningOpRef<ModuleOp> compileSharded(ModuleOp model, const Plan &plan) {
  OwningOpRef<ModuleOp> program = model.clone();
  if (failed(buildStep(*program, plan)) || failed(shard(*program, plan)) ||
      failed(lowerToCore(*program)))
    return nullptr;
  return program;
}

OwningOpRef<ModuleOp> compileForOneDevice(ModuleOp model, Plan plan) {
  OwningOpRef<ModuleOp> bare = model.clone();
  // Per-device code has no meaning without its axes.
  bool keepsMesh =
      bare->walk([](spmd::ManualOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  eraseAnnotations(*bare, keepsMesh);
  if (!keepsMesh)
    plan.mesh.reset();
  plan.fsdp.clear();
  plan.shardOptimizer.clear();
  plan.stages.reset();
  plan.devices.reset();
  plan.search = false;
  plan.microbatches.reset();
  plan.shard.clear();
  plan.links.clear();
  plan.budget.clear();
  plan.forbid.clear();
  return compileSharded(*bare, plan);
}

LogicalResult partitionAsSharded(ModuleOp module) {
  PassManager passes(module->getName());
  passes.enableVerifier(false);
  passes.addPass(spmd::createToCollectivesPass());
  passes.addPass(spmd::createLocalShapesPass());
  return passes.run(module);
}

void setResults(func::FuncOp function, ValueRange values) {
  function.front().getTerminator()->setOperands(values);
  function.removeResAttrsAttr();
  function.setType(FunctionType::get(
      function.getContext(), function.getArgumentTypes(), values.getTypes()));
}

double getTolerance(ModuleOp program, Engine engine) {
  // The interpreter computes in double precision, so two of its runs differ
  // only by constants that were rounded to f32.
  if (engine == Engine::Interpreter)
    return 1e-6;
  // Real kernels round each value, to the narrowest type at worst.
  double tolerance = 1e-4;
  program.walk([&](Operation *op) {
    for (Type type : op->getResultTypes()) {
      Type element = getElementTypeOrSelf(type);
      if (element.isF16() || element.isBF16())
        tolerance = std::max(tolerance, element.isF16() ? 0x1p-8 : 0x1p-5);
    }
  });
  return tolerance;
}

FailureOr<Interpretation> interpretSteps(ModuleOp program,
                                         const Tensors &inputs, int64_t steps,
                                         Arithmetic arithmetic) {
  if (failed(verifyCapacity(program, Ranks(program).size())))
    return failure();
  func::FuncOp main = findMain(program);
  std::vector<NamedTensor> signature = getTensors(main);
  std::vector<Tensor> arguments;
  for (const NamedTensor &tensor : signature)
    if (!tensor.isResult())
      arguments.push_back(getInitialValue(tensor, inputs));

  Interpretation run;
  std::set<size_t> updated;
  for (int64_t step = 0; step < steps; ++step) {
    FailureOr<Execution> execution = interpret(main, arguments, arithmetic);
    if (failed(execution))
      return failure();
    for (Operation *collective : execution->collectives)
      run.collectives.push_back(describeCollective(collective));
    for (const NamedTensor &result :
         ArrayRef(signature).drop_front(arguments.size())) {
      Tensor &value = execution->results[result.index];
      if (auto target = cast_if_present<IntegerAttr>(
              getAttribute(result, spmd::kUpdatesAttr))) {
        arguments[target.getInt()] = std::move(value);
        updated.insert(target.getInt());
      } else {
        reorder(value, result, Order::User);
        run.outputs.emplace_back(getOutputName(result.names[0], step),
                                 std::move(value));
      }
    }
  }
  for (size_t index : updated) {
    reorder(arguments[index], signature[index], Order::User);
    run.outputs.emplace_back(signature[index].names[0],
                             std::move(arguments[index]));
  }
  return run;
}

FailureOr<Outputs> runSteps(ModuleOp program, const Tensors &inputs,
                            int64_t steps, Engine engine) {
  if (engine != Engine::Interpreter)
    return runBundle(program, inputs, steps, engine);
  FailureOr<Interpretation> run =
      interpretSteps(program, inputs, steps, Arithmetic::Wide);
  if (failed(run))
    return failure();
  return std::move(run->outputs);
}

} // namespace shardwright::check
