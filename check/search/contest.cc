#include "shardwright/check/search/contest.h"

#include "shardwright/check/bundle_run.h"
#include "shardwright/check/files.h"
#include "shardwright/check/search/problem.h"
#include "shardwright/check/trial.h"
#include "shardwright/mlir/diagnostics.h"
#include "shardwright/mlir/registration.h"
#include "shardwright/passes/import/input/input.h"
#include "shardwright/passes/pipelines/compilation.h"
#include "shardwright/passes/plan/print.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Parallel.h"

using namespace llvm;

namespace shardwright::check {
namespace {

constexpr double kAllowedRatio = 1.02;
constexpr uint64_t kRequiredPercent = 95;

std::string print(json::Object plan) {
  return formatv("{0}", json::Value(std::move(plan)));
}

template <typename T>
T getMedian(std::vector<T> values) {
  auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.empty() ? T() : *middle;
}

struct Measured {
  /// It asks for no search.
  std::string plan;
  double seconds = 0;
  int64_t bytes = 0;
};

/// How the search fared on one program.
struct Round {
  bool isClose() const {
    return fault.empty() && found.seconds <= kAllowedRatio * best.seconds;
  }

  std::string model, openPlan;
  Measured found, best;
  /// What is wrong beyond the found plan's speed, if anything.
  std::string fault;
  int64_t plans = 0;
  /// The median of the plans that fit, and the plan that splits nothing.
  double medianSeconds = 0, wholeSeconds = 0;
};

class Referee {
public:
  Referee(uint64_t seed, Engine engine, Round &round)
      : problem(generateProblem(seed)), round(round),
        trial{.name = formatv("search_{0}.mlir", seed),
              .model = problem.model,
              .seed = seed,
              .steps = problem.step.get("optimizer") ? 2 : 1,
              .engine = engine} {}

  void run() {
    round.model = problem.model;
    *model = parseModel(trial.model, trial.name, context.get());
    if (!*model || failed(tryEveryPlan()) || failed(search())) {
      round.fault = log.getErrors().back();
    } else if (round.found.bytes > memory) {
      round.fault = formatv("the found plan takes {0} of {1} bytes",
                            round.found.bytes, memory);
    } else if (Outcome outcome = runTrial(trial);
               outcome.verdict != Verdict::Agrees) {
      round.fault = outcome.diagnostics;
    }
  }

private:
  FailureOr<Measured> measure(const std::string &text) {
    FailureOr<Plan> plan = parsePlan(text, "plan", context.get());
    if (failed(plan))
      return failure();
    FailureOr<Compilation> compiled =
        Compilation::create(model, std::move(*plan), target);
    if (failed(compiled))
      return failure();
    const report::Report &report = compiled->getReport();
    return Measured{printPlan(compiled->getPlan(), PlanFormat::Yaml, ""),
                    report.estimate->stepSeconds, report.getTotalBytes()};
  }

  LogicalResult tryEveryPlan() {
    std::vector<Measured> all;
    for (json::Object &plan : problem.listPlans()) {
      FailureOr<Measured> measured = measure(print(std::move(plan)));
      if (failed(measured))
        return failure();
      all.push_back(std::move(*measured));
    }
    round.plans = std::ssize(all);
    round.wholeSeconds = all.front().seconds;
    if (problem.isShortOfMemory) {
      memory = getMedian(collect(all, &Measured::bytes));
      (*problem.step.getObject("hardware"))["memory"] = memory;
      std::erase_if(all, [&](Measured &plan) { return plan.bytes > memory; });
    }
    round.best = std::ranges::min(all, {}, &Measured::seconds);
    round.medianSeconds = getMedian(collect(all, &Measured::seconds));
    return success();
  }

  LogicalResult search() {
    round.openPlan = print(problem.getOpenPlan()) + "\n";
    FailureOr<Measured> found = measure(round.openPlan);
    if (failed(found))
      return failure();
    round.found = std::move(*found);
    trial.plan = round.found.plan;
    return success();
  }

  template <typename T>
  static std::vector<T> collect(const std::vector<Measured> &plans,
                                T Measured::*field) {
    std::vector<T> values;
    values.reserve(plans.size());
    for (const Measured &plan : plans)
      values.push_back(plan.*field);
    return values;
  }

  Problem problem;
  Round &round;
  Trial trial;
  int64_t memory = INT64_MAX;
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  DiagnosticLog log{context.get()};
  std::shared_ptr<const Target> target =
      createTargetFor(Engine::Cuda, context.get());
  std::shared_ptr<mlir::OwningOpRef<mlir::ModuleOp>> model =
      std::make_shared<mlir::OwningOpRef<mlir::ModuleOp>>();
};

LogicalResult write(const Round &round, uint64_t seed, StringRef folder) {
  std::string stem = formatv("search_{0}", seed);
  return writeFiles(folder, {{stem + ".mlir", round.model},
                             {stem + ".open.yaml", round.openPlan},
                             {stem + ".found.yaml", round.found.plan},
                             {stem + ".best.yaml", round.best.plan}});
}

LogicalResult summarize(ArrayRef<Round> rounds, raw_ostream &os) {
  uint64_t close = 0, right = 0, faster = 0, wholeIsClose = 0;
  int64_t plans = 0;
  std::vector<double> medians;
  for (const Round &round : rounds) {
    if (!round.fault.empty())
      continue;
    ++right;
    close += round.isClose();
    faster += kAllowedRatio * round.found.seconds < round.best.seconds;
    wholeIsClose += round.wholeSeconds <= kAllowedRatio * round.best.seconds;
    plans += round.plans;
    medians.push_back(round.medianSeconds / round.best.seconds);
  }
  os << formatv("{0} of {1} found plans fit, and agree with one device\n"
                "{2} are within 2% of the best of all plans, and {3} of those "
                "beat it by more\n"
                "of {4} plans, a program's median takes {5:f2} times its best; "
                "splitting nothing is within 2% in {6} programs\n",
                right, rounds.size(), close, faster, plans, getMedian(medians),
                wholeIsClose);
  return success(right == rounds.size() &&
                 100 * close >= kRequiredPercent * rounds.size());
}

} // namespace

LogicalResult runContest(const Contest &contest, raw_ostream &os) {
  if (!contest.folder.empty() && failed(writeFiles(contest.folder, {})))
    return failure();
  CrashRecoveryContext::Enable();
  std::vector<Round> rounds;
  // A batch is played on all cores, and then printed in order.
  constexpr uint64_t kBatch = 50;
  for (uint64_t first = 0; first < contest.count; first += kBatch) {
    rounds.resize(first + std::min(kBatch, contest.count - first));
    parallelFor(first, rounds.size(), [&](size_t index) {
      if (!CrashRecoveryContext().RunSafely([&] {
            Referee(contest.firstSeed + index, contest.engine, rounds[index])
                .run();
          }))
        rounds[index].fault = "the compiler crashes";
    });
    for (size_t index = first; index < rounds.size(); ++index) {
      const Round &round = rounds[index];
      if (round.isClose())
        continue;
      uint64_t seed = contest.firstSeed + index;
      os << "seed " << seed << ": ";
      if (round.fault.empty())
        os << formatv("the found plan takes {0:f3} times the best of {1}\n",
                      round.found.seconds / round.best.seconds, round.plans);
      else
        os << StringRef(round.fault).rtrim() << '\n';
      os.flush();
      if (!contest.folder.empty() && failed(write(round, seed, contest.folder)))
        return failure();
    }
  }
  return summarize(rounds, os);
}

} // namespace shardwright::check
