#include "shardwright/check/random/campaign.h"
#include "shardwright/check/rules/rule_check.h"
#include "shardwright/check/search/contest.h"
#include "shardwright/check/trial.h"
#include "shardwright/mlir/diagnostics.h"
#include "shardwright/mlir/tools/command_line.h"
#include "shardwright/mlir/tools/extensions.h"
#include "shardwright/passes/import/input/input.h"
#include "shardwright/rules/text.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace shardwright::check;

namespace {

constexpr StringLiteral kOverview =
    R"(Compares sharded with unsharded execution.

  spmd-check model.mlir --plan plan.yaml --target cpu
  spmd-check rules --rules my.rules samples.mlir
  spmd-check random --count 1000
  spmd-check search --count 20

A subcommand lists its own options: spmd-check rules --help.
)";

enum class Detail : uint8_t { Collectives, Largest, Values };

struct Options {
  cl::OptionCategory category{"spmd-check options"};
  cl::SubCommand random{"random", "Check random programs on random meshes"};
  cl::SubCommand rules{"rules", "Check sharding rules against their ops"};
  cl::SubCommand search{"search", "Check found plans against all other plans"};
  cl::cat listed{category};
  cl::sub forModel{cl::SubCommand::getTopLevel()};
  cl::sub forRandom{random};
  cl::sub forRules{rules};
  cl::sub forSearch{search};
  shardwright::ExtensionOptions extensions{category};

  cl::opt<Engine> engine{
      "target",
      cl::desc("What runs the sharded program"),
      cl::values(
          clEnumValN(Engine::Interpreter, "interpreter",
                     "the reference interpreter (default)"),
          clEnumValN(Engine::Cpu, "cpu", "also the CPU back end and runtime"),
          clEnumValN(Engine::Cuda, "cuda",
                     "also the CUDA back end and runtime")),
      listed,
      forModel,
      forRandom,
      forRules,
      forSearch};
  cl::opt<uint64_t> seed{
      "seed",
      cl::desc("The seed of the data, or of the first random program"),
      listed,
      forModel,
      forRandom,
      forRules,
      forSearch};

  cl::opt<std::string> model{cl::Positional, cl::desc("MODEL.mlir"),
                             cl::Required, listed};
  cl::opt<std::string> plan{
      "plan", cl::desc("The plan: a file, or the plan itself in braces"),
      cl::value_desc("PLAN.yaml"), listed};
  cl::opt<std::string> partitioned{
      "partitioned",
      cl::desc("Run this program in place of sharding the model"),
      cl::value_desc("FILE.mlir"), listed};
  cl::list<std::string> inputs{
      "inputs", cl::desc("Values for arguments; may be repeated"),
      cl::value_desc("FILE.safetensors"), listed};
  cl::opt<unsigned> steps{"steps", cl::desc("The number of calls (1)"),
                          cl::init(1), listed};
  cl::bits<Detail> print{
      "print", cl::desc("What to print of the sharded run"), cl::CommaSeparated,
      cl::values(clEnumValN(Detail::Collectives, "collectives",
                            "the collectives, as they ran"),
                 clEnumValN(Detail::Largest, "largest",
                            "the size of the largest tensor on a device"),
                 clEnumValN(Detail::Values, "values",
                            "the results and the updated tensors")),
      listed};

  cl::opt<uint64_t> count{"count", cl::desc("The number of programs (500)"),
                          cl::init(500), listed, forRandom};
  cl::opt<unsigned> maxDevices{"max-devices", cl::desc("The largest mesh (64)"),
                               cl::init(64), listed, forRandom};
  cl::opt<unsigned> maxStages{
      "max-stages", cl::desc("Also cut into up to so many stages (1)"),
      cl::init(1), listed, forRandom};
  cl::opt<unsigned> maxFailures{"max-failures",
                                cl::desc("Stop after so many failures (1)"),
                                cl::init(1), listed, forRandom};
  cl::opt<std::string> folder{
      "write", cl::desc("Only write the programs and their plans"),
      cl::value_desc("FOLDER"), listed, forRandom};

  cl::opt<uint64_t> problems{"count", cl::desc("The number of programs (200)"),
                             cl::init(200), listed, forSearch};
  cl::opt<std::string> lostFolder{
      "write", cl::desc("Write each program that fails, with its plans"),
      cl::value_desc("FOLDER"), listed, forSearch};

  cl::list<std::string> samples{cl::Positional, cl::desc("[SAMPLES.mlir...]"),
                                listed, forRules};
  cl::list<std::string> ops{"op",
                            cl::desc("Check only these ops"),
                            cl::value_desc("name"),
                            cl::CommaSeparated,
                            listed,
                            forRules};
  cl::opt<bool> list{"list", cl::desc("Only print each sample's rule"), listed,
                     forRules};
};

LogicalResult verifyPositive(const cl::opt<unsigned> &option) {
  if (option == 0)
    WithColor::error() << "--" << option.ArgStr << " must be at least 1\n";
  return success(option > 0);
}

/// Fills in what the files that `trial` names hold.
LogicalResult readFiles(Trial &trial, mlir::Location nowhere) {
  using namespace shardwright;
  auto read = [&](StringRef path, StringRef what, size_t limit,
                  std::string &contents) {
    FailureOr<std::string> result = readInput(path, what, nowhere, limit);
    if (succeeded(result))
      contents = std::move(*result);
    return succeeded(result);
  };
  bool hasPlanFile = !trial.plan.empty() && !trial.plan.starts_with('{');
  if (hasPlanFile)
    trial.planName = trial.plan;
  return success(read(trial.name, "the model", kMaxIrBytes, trial.model) &&
                 (trial.partitionedName.empty() ||
                  read(trial.partitionedName, "the program", kMaxIrBytes,
                       trial.partitioned)) &&
                 (!hasPlanFile ||
                  read(trial.planName, "the plan", kMaxTextBytes, trial.plan)));
}

void printDetails(const Outcome &outcome, Options &options) {
  if (options.print.isSet(Detail::Collectives)) {
    outs() << "collectives: " << outcome.collectives.size() << '\n';
    for (const std::string &collective : outcome.collectives)
      outs() << "  " << collective << '\n';
  }
  if (options.print.isSet(Detail::Largest))
    outs() << "largest tensor: " << outcome.largestTensor << " elements\n";
  for (const std::string &value : outcome.values)
    outs() << value << '\n';
}

LogicalResult checkModel(Options &options) {
  mlir::DialectRegistry plugins;
  if (failed(options.extensions.loadPlugins(plugins)))
    return failure();
  Trial trial{.name = options.model,
              .plan = options.plan,
              .ruleFiles = options.extensions.ruleFiles,
              .plugins = &plugins,
              .partitionedName = options.partitioned,
              .inputFiles = options.inputs,
              .seed = options.seed,
              .steps = options.steps,
              .engine = options.engine,
              .keepsValues = options.print.isSet(Detail::Values),
              .namesOp = true};
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  shardwright::DiagnosticLog log(&context);
  if (failed(verifyPositive(options.steps)) ||
      failed(
          shardwright::verifyNotEmpty({&options.plan, &options.partitioned})) ||
      failed(readFiles(trial, mlir::UnknownLoc::get(&context)))) {
    errs() << join(log.getErrors(), "");
    return failure();
  }

  Outcome outcome = runTrial(trial);
  if (outcome.verdict == Verdict::Agrees || outcome.verdict == Verdict::Differs)
    printDetails(outcome, options);
  outs().flush();
  errs() << outcome.diagnostics;
  if (outcome.verdict != Verdict::Agrees)
    return failure();
  outs() << "ok: the one-device result on " << outcome.devices
         << (outcome.devices == 1 ? " device\n" : " devices\n");
  return success();
}

LogicalResult checkSamples(Options &options) {
  mlir::DialectRegistry plugins;
  if (failed(options.extensions.loadPlugins(plugins)))
    return failure();
  return checkRules({.sampleFiles = options.samples,
                     .ruleFiles = options.extensions.ruleFiles,
                     .plugins = &plugins,
                     .opNames = options.ops,
                     .seed = options.seed,
                     .engine = options.engine,
                     .onlyLists = options.list},
                    outs(), errs());
}

LogicalResult verifyNoExtensions(const Options &options) {
  if (options.extensions.ruleFiles.empty() &&
      options.extensions.plugins.empty())
    return success();
  WithColor::error() << "random programs use only the built-in ops and rules\n";
  return failure();
}

LogicalResult checkSearch(const Options &options) {
  if (failed(verifyNoExtensions(options)))
    return failure();
  return runContest({.firstSeed = options.seed,
                     .count = options.problems,
                     .engine = options.engine,
                     .folder = options.lostFolder},
                    outs());
}

LogicalResult checkRandomPrograms(const Options &options) {
  if (failed(verifyNoExtensions(options)) ||
      failed(verifyPositive(options.maxDevices)) ||
      failed(verifyPositive(options.maxFailures)))
    return failure();
  Campaign campaign{.firstSeed = options.seed,
                    .count = options.count,
                    .maxDevices = options.maxDevices,
                    .maxFailures = options.maxFailures,
                    .engine = options.engine,
                    .maxStages = options.maxStages};
  return options.folder.empty() ? runCampaign(campaign, outs())
                                : writeCampaign(campaign, options.folder);
}

} // namespace

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  Options options;
  shardwright::setUpCommandLine("spmd-check");
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv, kOverview);
  return shardwright::getExitStatus(options.rules    ? checkSamples(options)
                                    : options.search ? checkSearch(options)
                                    : options.random
                                        ? checkRandomPrograms(options)
                                        : checkModel(options));
}
