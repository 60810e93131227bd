#include "shardwright/passes/pipelines/trials.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/pipelines/search_space.h"
#include "shardwright/passes/plan/print.h"
#include "shardwright/passes/report/limits.h"
#include "shardwright/passes/sharding/annotate/shardings.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright {

/// To annotate every argument lengthens the plan, and must be worth that.
constexpr double kRefinedGain = 0.995;

const Trial *Trials::run(Plan plan, std::string summary, unsigned family) {
  if (!layouts.insert(printLayout(plan)).second)
    return nullptr;
  Trial &trial = trials.emplace_back(std::move(summary), family);
  ScopedDiagnosticHandler hold(context, [&](Diagnostic &diagnostic) {
    trial.diagnostics.push_back(std::move(diagnostic));
    return success();
  });
  plan.hardware = hardware;
  FailureOr<Compilation> compiled = compile(std::move(plan));
  if (failed(compiled))
    return &trial;
  const report::Report &report = compiled->getReport();
  trial.isCompiled = true;
  trial.keepsLimits = succeeded(report::enforceLimits(report, given));
  trial.seconds = report.estimate->stepSeconds;
  trial.bytes = static_cast<double>(report.getTotalBytes());
  trial.temporaryBytes = static_cast<double>(report.temporaryBytes);
  if (trial.keepsLimits && trial.bytes <= hardware.memoryBytes &&
      (!best || trial.seconds < gain * best->seconds)) {
    best = &trial;
    compilation = std::move(*compiled);
  }
  return &trial;
}

/// The annotations that are one step from `sharding`: with an axis dropped, or
/// moved to the minor end of a dimension.
static std::vector<std::vector<Plan::Dimension>>
listNeighbours(ArrayRef<Plan::Dimension> sharding, ArrayRef<int64_t> shape,
               ArrayRef<Word> axes) {
  std::vector<std::vector<Plan::Dimension>> all;
  for (const Word &axis : axes) {
    std::vector<Plan::Dimension> without = sharding;
    for (Plan::Dimension &dimension : without)
      llvm::erase_if(dimension.axes, [&](const Word &other) {
        return StringRef(other.text).rsplit(":(").first == axis.text;
      });
    all.push_back(without);
    for (auto [dim, size] : llvm::enumerate(shape))
      if (size > 1)
        all.emplace_back(without)[dim].axes.push_back(axis);
  }
  return all;
}

void Trials::refine(const SearchSpace &space, int64_t budget) {
  Plan plan = getPlan();
  const report::Report &report = compilation->getReport();
  SmallVector<Word> axes;
  for (const report::MeshAxis &axis : report.mesh)
    if (axis.size > 1 && axis.name != report.stageAxis && !given.replicas)
      axes.push_back({axis.name, space.location});

  // Each open argument is annotated as it came out, so that it stays so.
  plan.shard = given.shard;
  std::vector<std::vector<int64_t>> shapes;
  for (const NamedTensor &tensor : space.tensors) {
    auto described = llvm::find_if(report.tensors, [&](const auto &other) {
      return other.name == tensor.names.front() && other.role == tensor.role;
    });
    if (tensor.isResult() || !isAnnotatable(tensor) ||
        tensor.attributes.contains(spmd::kShardingAttr) ||
        described == report.tensors.end() || described->shape.empty())
      continue;
    Plan::Annotation &own =
        plan.shard.emplace_back(Word{described->name, space.location});
    for (ArrayRef<std::string> names : described->sharding) {
      own.dimensions.emplace_back();
      for (const std::string &name : names)
        own.dimensions.back().axes.push_back({name, space.location});
    }
    shapes.push_back(described->shape);
  }

  gain = kRefinedGain;
  std::string summary = best->summary + "; adjusted";
  unsigned family = best->family;
  for (bool hasGained = true; std::exchange(hasGained, false);) {
    for (auto [annotation, shape] :
         llvm::zip(llvm::drop_begin(plan.shard, given.shard.size()), shapes)) {
      std::vector<Plan::Dimension> kept = annotation.dimensions;
      for (std::vector<Plan::Dimension> &other :
           listNeighbours(kept, shape, axes)) {
        if (size() >= budget)
          return;
        annotation.dimensions = other;
        if (const Trial *trial = run(plan, summary, family); trial == best) {
          kept = other;
          hasGained = true;
        }
      }
      annotation.dimensions = kept;
    }
  }
}

void Trials::repeatDiagnostics(Trial &trial) {
  for (Diagnostic &diagnostic : std::exchange(trial.diagnostics, {}))
    context->getDiagEngine().emit(std::move(diagnostic));
}

Compilation Trials::takeBest() {
  repeatDiagnostics(*best);
  return std::move(*compilation);
}

const Trial *Trials::getLeanest() const {
  const Trial *leanest = nullptr;
  for (const Trial &trial : trials)
    if (trial.isCompiled && (!leanest || trial.bytes < leanest->bytes))
      leanest = &trial;
  return leanest;
}

bool Trials::hasRefusals(const spmd::planner::Limits &limits) const {
  return llvm::any_of(trials, [&](const Trial &trial) {
    return !trial.keepsLimits && trial.bytes <= limits.bytes &&
           trial.temporaryBytes <= limits.temporaryBytes;
  });
}

LogicalResult Trials::repeatRefusal(Location location) {
  for (Trial &trial : llvm::reverse(trials))
    if (!trial.keepsLimits) {
      repeatDiagnostics(trial);
      return failure();
    }
  return emitError(location, "no plan agrees with the keys that are given; "
                             "leave more of them to the search");
}

std::string Trials::judge(const report::Candidate &candidate) const {
  if (static_cast<double>(candidate.totalBytes) > hardware.memoryBytes)
    return "does not fit";
  double loss = 100 * (candidate.stepSeconds / best->seconds - 1);
  return loss >= 0.05 ? llvm::formatv("{0:F1}% slower", loss).str()
                      : "about as fast";
}

std::vector<report::Candidate> Trials::list() const {
  std::vector<const Trial *> sorted;
  for (const Trial &trial : trials)
    if (trial.isCompiled)
      sorted.push_back(&trial);
  llvm::stable_sort(sorted, [&](const Trial *a, const Trial *b) {
    return std::pair(a != best, a->seconds) < std::pair(b != best, b->seconds);
  });
  std::vector<report::Candidate> candidates;
  llvm::StringSet<> listed;
  for (const Trial *trial : sorted) {
    if (!listed.insert(trial->summary).second)
      continue;
    report::Candidate &candidate =
        candidates.emplace_back(trial->summary, trial->seconds,
                                static_cast<int64_t>(trial->bytes), true);
    if (trial != best)
      candidate.verdict =
          trial->keepsLimits ? judge(candidate) : "breaks the plan's limits";
  }
  return candidates;
}

} // namespace shardwright
