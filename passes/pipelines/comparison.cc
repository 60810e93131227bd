#include "shardwright/passes/pipelines/compilation.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/pipelines/flow.h"
#include "shardwright/passes/pipelines/hardware.h"
#include "shardwright/passes/plan/print.h"
#include "shardwright/passes/report/search.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace shardwright {

static report::Candidate summarize(StringRef name,
                                   const report::Report &report) {
  return {.summary = name.str(),
          .stepSeconds = report.estimate->stepSeconds,
          .totalBytes = report.getTotalBytes(),
          .compiled = true};
}

static std::string describe(report::Candidate own, report::Candidate found,
                            const report::Search &search, StringRef changes) {
  // Less than this is lost in the estimate's error, and not worth an edit.
  constexpr double kLeastGain = 0.01;
  double gain =
      own.stepSeconds > 0 ? 1 - found.stepSeconds / own.stepSeconds : 0;
  bool fits = own.totalBytes <= search.memoryLimit;
  if (!fits)
    own.verdict = "does not fit";
  if (std::abs(gain) >= kLeastGain)
    found.verdict = formatv("{0:F1}% {1} time", 100 * std::abs(gain),
                            gain > 0 ? "less" : "more");
  std::string text;
  llvm::raw_string_ostream os(text);
  os << formatv("On {0}, with {1} per device\n",
                report::sanitize(search.hardware),
                report::formatQuantity(search.memoryLimit, "B"));
  report::printCandidates({own, found}, os);
  if (fits && gain < kLeastGain)
    os << "\nNothing to change: the search found no faster plan\n";
  else
    os << "\nThe lines to change\n" << changes;
  return text;
}

FailureOr<std::string> Compilation::compare() const {
  ModuleOp module = model->get();
  if (plan.replicas)
    return emitError(UnknownLoc::get(module.getContext()))
           << "a plan with 'replicas' cannot be compared, since its batch "
              "depends on its mesh; compare the plan for the whole batch";
  ScopedDiagnosticHandler quiet(module.getContext(), dropWarning);

  Plan own = plan;
  own.search = false;
  FailureOr<spmd::Hardware> hardware = resolveHardware(
      plan, *target, report.getDeviceCount(), module.getContext());
  if (failed(hardware))
    return failure();
  own.hardware = *hardware;
  Plan open = dropLayout(own);
  // The model's own shardings name the axes of its mesh.
  if (module.getOps<spmd::MeshOp>().empty()) {
    open.devices = report.getDeviceCount();
  } else {
    open.mesh = plan.mesh;
    open.search = true;
  }

  FailureOr<Compilation> found = create(model, std::move(open), target);
  if (failed(found))
    return failure();
  auto describeBeside = [&](const report::Report &timed) {
    return describe(summarize("this one", timed),
                    summarize("the search's", found->report),
                    *found->report.search, printChanges(plan, found->plan));
  };
  if (report.estimate)
    return describeBeside(report);
  FailureOr<Compilation> timed = create(model, std::move(own), target);
  if (failed(timed))
    return failure();
  return describeBeside(timed->report);
}

} // namespace shardwright
