#include "shardwright/check/trial.h"

#include "shardwright/check/bundle_run.h"
#include "shardwright/check/capacity.h"
#include "shardwright/check/compare.h"
#include "shardwright/check/first_difference.h"
#include "shardwright/check/inputs.h"
#include "shardwright/check/interpreter/interpreter.h"
#include "shardwright/check/interpreter/ranks.h"
#include "shardwright/mlir/diagnostics.h"
#include "shardwright/mlir/registration.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/import/input/input.h"
#include "shardwright/passes/pipelines/compilation.h"
#include "shardwright/passes/pipelines/flow.h"
#include "shardwright/passes/plan/plan.h"
#include "llvm/Support/CrashRecoveryContext.h"

using namespace mlir;
using namespace shardwright::interpreter;

namespace shardwright::check {
namespace {

int64_t getLargestTensor(ModuleOp program) {
  int64_t largest = 0;
  program.walk([&](Operation *op) {
    for (Type type : op->getOperandTypes())
      if (auto tensor = dyn_cast<RankedTensorType>(type))
        largest = std::max(largest, tensor.getNumElements());
  });
  return largest;
}

const Tensor *lookUp(const Outputs &outputs, StringRef name) {
  auto found = std::ranges::find(outputs, name, &Outputs::value_type::first);
  return found == outputs.end() ? nullptr : &found->second;
}

class Judge {
public:
  Judge(const Trial &trial, Outcome &outcome)
      : trial(trial), outcome(outcome) {}

  void run() {
    DiagnosticLog log(context.get());
    outcome.verdict = decide();
    if (trial.namesOp && (outcome.verdict == Verdict::Differs ||
                          outcome.verdict == Verdict::Fails))
      reportFirstDifference(*model, plan, inputs, engine);
    outcome.diagnostics =
        llvm::join(log.getWarnings(), "") + llvm::join(log.getErrors(), "");
  }

private:
  Verdict decide() {
    if (failed(runReference()))
      return Verdict::Invalid;
    if (failed(searchIfAsked()))
      return Verdict::Refused;
    // Only the runtime runs stages; the interpreter gets the program uncut.
    OwningOpRef<ModuleOp> staged;
    if (plan.stages)
      staged = compileSharded(*model, plan);
    if (plan.stages && !staged)
      return Verdict::Refused;
    plan.stages.reset();
    OwningOpRef<ModuleOp> program = trial.partitionedName.empty()
                                        ? compileSharded(*model, plan)
                                        : readPartitioned();
    if (!program)
      return Verdict::Refused;
    outcome.devices = Ranks(*program).size();
    if (failed(verifyCapacity(*program, outcome.devices)))
      return Verdict::Refused;
    outcome.largestTensor = getLargestTensor(*program);

    FailureOr<Interpretation> run =
        interpretSteps(*program, inputs, trial.steps, Arithmetic::Wide);
    if (failed(run))
      return Verdict::Fails;
    outcome.collectives = std::move(run->collectives);
    Verdict verdict = compare(run->outputs, getTolerance(*program, engine));
    if (verdict != Verdict::Agrees || (trial.engine == engine && !staged))
      return verdict;

    engine = trial.engine == engine ? Engine::Cpu : trial.engine;
    FailureOr<Outputs> outputs =
        runBundle(*program, inputs, trial.steps, engine, *staged);
    if (failed(outputs))
      return Verdict::Fails;
    return compare(*outputs, getTolerance(*program, engine));
  }

  LogicalResult searchIfAsked() {
    if (!plan.devices && plan.search != true)
      return success();
    FailureOr<Compilation> compiled = Compilation::create(
        std::make_shared<OwningOpRef<ModuleOp>>(model->clone()), plan,
        createTargetFor(trial.engine, context.get()));
    if (succeeded(compiled))
      plan = compiled->getPlan();
    return compiled;
  }

  OwningOpRef<ModuleOp> readPartitioned() {
    OwningOpRef<ModuleOp> program =
        parseModel(trial.partitioned, trial.partitionedName, context.get());
    func::FuncOp main = program ? findMain(*program) : nullptr;
    if (!main || failed(lowerToCore(*program)))
      return nullptr;
    if (!llvm::equal(getTensors(main), getTensors(findMain(*reference)),
                     [](const NamedTensor &a, const NamedTensor &b) {
                       return a.names == b.names &&
                              isa<RankedTensorType>(a.type) &&
                              getGlobalType(a.type, a.attributes) ==
                                  getGlobalType(b.type, b.attributes);
                     })) {
      main.emitError("its arguments and results are not shards of the model's");
      return nullptr;
    }
    return program;
  }

  LogicalResult runReference() {
    model = parseModel(trial.model, trial.name, context.get());
    FailureOr<Plan> parsed =
        parsePlan(trial.plan, trial.planName, context.get());
    if (!model || failed(parsed))
      return failure();
    plan = std::move(*parsed);
    for (StringRef path : trial.ruleFiles)
      if (failed(spmd::readRuleFile(path, UnknownLoc::get(context.get()),
                                    plan.rules)))
        return failure();

    reference = compileForOneDevice(*model, plan);
    if (!reference)
      return failure();
    FailureOr<Tensors> made = makeInputs(*model, trial.inputFiles, trial.seed);
    if (failed(made))
      return failure();
    inputs = std::move(*made);
    return interpretReference(Arithmetic::Wide, expected);
  }

  LogicalResult interpretReference(Arithmetic arithmetic, Outputs &outputs) {
    FailureOr<Interpretation> run =
        interpretSteps(*reference, inputs, trial.steps, arithmetic);
    if (failed(run))
      return failure();
    outputs = std::move(run->outputs);
    return success();
  }

  std::optional<std::string> explain(const Tensor *actual, StringRef name,
                                     double tolerance) {
    const Tensor &right = *lookUp(expected, name);
    if (!actual)
      return "it is missing";
    if (!findDifference(*actual, right, tolerance))
      return std::nullopt;
    if (rounded.empty() &&
        failed(interpretReference(Arithmetic::Rounded, rounded)))
      return "and one device fails once it rounds";
    return findDifference(*actual, right, tolerance, lookUp(rounded, name));
  }

  Verdict compare(const Outputs &outputs, double tolerance) {
    Verdict verdict = Verdict::Agrees;
    outcome.values.clear();
    for (const std::string &name : llvm::make_first_range(expected)) {
      const Tensor *actual = lookUp(outputs, name);
      if (actual && trial.keepsValues)
        llvm::raw_string_ostream(outcome.values.emplace_back())
            << name << " = " << *actual;
      if (auto difference = explain(actual, name, tolerance)) {
        emitError(UnknownLoc::get(context.get()))
            << "'" << name << "' differs " << getPlace(engine) << ": "
            << *difference;
        verdict = Verdict::Differs;
      }
    }
    return verdict;
  }

  const Trial &trial;
  Outcome &outcome;
  std::unique_ptr<MLIRContext> context = createContext(trial.plugins);

  OwningOpRef<ModuleOp> model;
  OwningOpRef<ModuleOp> reference;
  Plan plan;
  /// The engine of the latest run.
  Engine engine = Engine::Interpreter;
  Tensors inputs;
  Outputs expected;
  /// The one-device results with every op rounded to its type. They are
  /// computed only if a comparison fails without them.
  Outputs rounded;
};

} // namespace

Outcome runTrial(const Trial &trial) {
  Outcome outcome;
  Judge(trial, outcome).run();
  return outcome;
}

Outcome runTrialGuarded(const Trial &trial) {
  llvm::CrashRecoveryContext::Enable();
  Outcome outcome{.verdict = Verdict::Crashes,
                  .diagnostics = "error: the compiler crashes\n"};
  llvm::CrashRecoveryContext().RunSafely([&] { outcome = runTrial(trial); });
  return outcome;
}

} // namespace shardwright::check
