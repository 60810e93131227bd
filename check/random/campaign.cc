#include "shardwright/check/random/campaign.h"

#include "shardwright/check/files.h"
#include "shardwright/check/random/random_program.h"
#include "shardwright/check/random/shrink.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace shardwright::check {
namespace {

/// What a smaller program must share with a failure to count as the same one:
/// the verdict, and how the error begins.
std::pair<Verdict, std::string> classify(const Outcome &outcome) {
  if (outcome.verdict == Verdict::Differs)
    return {outcome.verdict, ""};
  StringRef error = StringRef(outcome.diagnostics).split("error: ").second;
  return {outcome.verdict, error.take_until(isDigit).split('\n').first.str()};
}

/// A model file whose comments give the command and the failure.
void printReproducer(const Trial &trial, raw_ostream &os) {
  os << formatv("// spmd-check {0} --plan '{1}' --seed {2} --steps {3}{4}\n",
                trial.name, trial.plan, trial.seed, trial.steps,
                trial.engine == Engine::Interpreter
                    ? ""
                    : std::string(" --target ") + getName(trial.engine));
  std::string diagnostics = runTrialGuarded(trial).diagnostics;
  for (StringRef line : split(StringRef(diagnostics).rtrim(), '\n'))
    os << "// " << line << '\n';
  os << StringRef(trial.model).rtrim() << "\n\n";
  os.flush();
}

/// Runs `trial` on the most stages that its layers allow, and leaves it so.
Outcome runOnStages(Trial &trial, int64_t most, uint64_t &cut) {
  for (int64_t stages = most; stages > 1; --stages) {
    Trial staged = addStages(trial, stages);
    Outcome outcome = runTrialGuarded(staged);
    if (StringRef(outcome.diagnostics).contains("but the model has only"))
      continue;
    trial = staged;
    ++cut;
    return outcome;
  }
  return runTrialGuarded(trial);
}

} // namespace

LogicalResult runCampaign(const Campaign &campaign, raw_ostream &os) {
  uint64_t tried = 0, cut = 0;
  int64_t failures = 0;
  int64_t collectives = 0;
  for (; tried < campaign.count && failures < campaign.maxFailures; ++tried) {
    Trial trial =
        generateTrial(campaign.firstSeed + tried, campaign.maxDevices);
    trial.engine = campaign.engine;
    Outcome outcome = runOnStages(trial, campaign.maxStages, cut);
    collectives += std::ssize(outcome.collectives);
    if (outcome.verdict == Verdict::Agrees)
      continue;
    ++failures;
    auto failsAlike = [&](const Trial &candidate) {
      return classify(runTrialGuarded(candidate)) == classify(outcome);
    };
    printReproducer(shrink(trial, failsAlike), os);
  }
  os << formatv("{0} of {1} programs agree with one device; they ran {2} "
                "collectives\n",
                tried - failures, tried, collectives);
  if (campaign.maxStages > 1)
    os << formatv("{0} of them were cut into stages\n", cut);
  return success(failures == 0);
}

LogicalResult writeCampaign(const Campaign &campaign, StringRef folder) {
  for (uint64_t index = 0; index < campaign.count; ++index) {
    Trial trial =
        generateTrial(campaign.firstSeed + index, campaign.maxDevices);
    std::string stem = formatv("random_{0}", trial.seed);
    if (failed(writeFiles(folder, {{stem + ".mlir", trial.model},
                                   {stem + ".yaml", trial.plan + "\n"}})))
      return failure();
  }
  return success();
}

} // namespace shardwright::check
