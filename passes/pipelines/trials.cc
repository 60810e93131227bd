#include "shardwright/passes/pipelines/trials.h"

#include "shardwright/passes/plan/print.h"
#include "shardwright/passes/report/limits.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright {

/// The axes and sub-axes that the plan's mesh has, or that it names.
static int64_t countAxes(const Plan &plan, ArrayRef<report::MeshAxis> mesh) {
  llvm::StringSet<> named;
  for (const Plan::Annotation &annotation : plan.shard)
    for (const Plan::Dimension &dimension : annotation.dimensions)
      for (const Word &axis : dimension.axes)
        named.insert(axis.text);
  return std::max<int64_t>(
      named.size(), llvm::count_if(mesh, [&](const report::MeshAxis &axis) {
        return axis.size > 1 &&
               !(plan.stages && plan.stages->axis.text == axis.name);
      }));
}

const Trial &Trials::run(Plan plan, std::string summary, unsigned family,
                         double gain) {
  const Trial *&known = layouts[printLayout(plan)];
  if (known)
    return *known;
  Trial &trial = trials.emplace_back(plan, std::move(summary), family);
  known = &trial;
  ScopedDiagnosticHandler hold(context, [&](Diagnostic &diagnostic) {
    trial.diagnostics.push_back(std::move(diagnostic));
    return success();
  });
  plan.hardware = hardware;
  FailureOr<Compilation> compiled = compile(std::move(plan));
  if (succeeded(compiled))
    trial.mesh = compiled->getReport().mesh;
  constexpr int64_t kMostAxes = 8;
  int64_t axes =
      std::clamp<int64_t>(countAxes(trial.plan, trial.mesh), 2, kMostAxes);
  spentOps += ops + (kOverheadOps << 2 * (axes - 2));
  if (failed(compiled))
    return trial;
  const report::Report &report = compiled->getReport();
  trial.isCompiled = true;
  trial.keepsLimits = succeeded(report::enforceLimits(report, given));
  trial.seconds = report.estimate->stepSeconds;
  trial.bytes = static_cast<double>(compiled->getMostBytes());
  trial.temporaryBytes = static_cast<double>(report.temporaryBytes);
  trial.tensors = report.tensors;
  if (fits(trial) && (!best || trial.seconds < gain * best->seconds)) {
    best = &trial;
    compilation = std::move(*compiled);
  }
  return trial;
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
  Trial *closest = nullptr;
  for (Trial &trial : trials)
    if (!trial.keepsLimits &&
        (!closest || !closest->isCompiled ||
         (trial.isCompiled && trial.temporaryBytes < closest->temporaryBytes)))
      closest = &trial;
  if (!closest)
    return emitError(location)
           << "no mesh of these devices suits the keys that are given: stages "
              "must divide the devices, and each needs a layer";
  for (Diagnostic &diagnostic : closest->diagnostics)
    if (closest->isCompiled &&
        diagnostic.getSeverity() == DiagnosticSeverity::Error)
      diagnostic.attachNote()
          << "no plan that the search tried keeps the limits; this one has "
          << closest->summary;
  repeatDiagnostics(*closest);
  return failure();
}

std::string Trials::judge(const report::Candidate &candidate) const {
  if (static_cast<double>(candidate.totalBytes) > hardware.memoryBytes)
    return "does not fit";
  double loss = 100 * (candidate.stepSeconds / best->seconds - 1);
  return loss >= 0.05 ? llvm::formatv("{0:F1}% slower", loss).str()
                      : "about as fast";
}

std::vector<const Trial *> Trials::sort() const {
  std::vector<const Trial *> sorted;
  for (const Trial &trial : trials)
    if (trial.isCompiled)
      sorted.push_back(&trial);
  llvm::stable_sort(sorted, [&](const Trial *a, const Trial *b) {
    return std::pair(a != best, a->seconds) < std::pair(b != best, b->seconds);
  });
  return sorted;
}

std::vector<report::Candidate> Trials::list() const {
  std::vector<report::Candidate> candidates;
  llvm::StringSet<> listed;
  for (const Trial *trial : sort()) {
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
