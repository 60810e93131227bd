#include "shardwright/passes/report/limits.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright::report {
namespace {

constexpr size_t kMaxNotes = 3;

std::string describe(const Collective &collective) {
  std::string text =
      llvm::formatv("this {0} over \"{1}\" sends {2}", collective.kind,
                    llvm::join(collective.axes, "\", \""),
                    formatQuantity(collective.bytesSent, "B"));
  return collective.cause.empty() ? text : text + ": " + collective.cause;
}

void noteLargest(InFlightDiagnostic &error,
                 SmallVector<const Collective *> collectives) {
  llvm::stable_sort(collectives, [](const Collective *a, const Collective *b) {
    return a->bytesSent > b->bytesSent;
  });
  for (const Collective *collective :
       ArrayRef(collectives).take_front(kMaxNotes))
    error.attachNote(collective->location) << describe(*collective);
}

void noteLargestTensor(InFlightDiagnostic &error, const Report &report) {
  Diagnostic &note = error.attachNote();
  note << "temporaries take " << formatQuantity(report.temporaryBytes, "B");
  auto largest = llvm::max_element(report.tensors, [](auto &a, auto &b) {
    return a.localBytes < b.localBytes;
  });
  if (largest != report.tensors.end())
    note << ", and the largest argument or result, '" << largest->name << "', "
         << formatQuantity(largest->localBytes, "B");
}

LogicalResult enforce(const Plan::Budget &budget, const Report &report) {
  using Figure = Plan::Budget::Figure;
  int64_t bytes = budget.figure == Figure::BytesSent ? report.bytesSent
                  : budget.figure == Figure::TemporaryBytes
                      ? report.temporaryBytes
                      : report.getTotalBytes();
  if (bytes <= budget.bytes)
    return success();

  InFlightDiagnostic error = emitError(budget.location);
  error << "each device "
        << (budget.figure == Figure::BytesSent ? "sends " : "needs ")
        << formatQuantity(bytes, "B")
        << (budget.figure == Figure::TemporaryBytes ? " of temporaries" : "")
        << ", which is " << formatQuantity(bytes - budget.bytes, "B")
        << " over the budget";
  if (budget.figure == Figure::BytesSent)
    noteLargest(error,
                llvm::to_vector(llvm::make_pointer_range(report.collectives)));
  else if (budget.figure == Figure::TotalBytes)
    noteLargestTensor(error, report);
  return error;
}

bool covers(const Plan::Ban &ban, const Collective &collective) {
  return ban.kind.text == collective.kind &&
         (ban.axes.empty() || llvm::any_of(ban.axes, [&](const Word &axis) {
            return llvm::is_contained(collective.wholeAxes, axis.text);
          }));
}

LogicalResult enforce(const Plan::Ban &ban, const Report &report) {
  SmallVector<const Collective *> banned;
  for (const Collective &collective : report.collectives)
    if (covers(ban, collective))
      banned.push_back(&collective);
  if (banned.empty())
    return success();

  InFlightDiagnostic error = emitError(ban.kind.location);
  error << "the plan forbids " << ban.kind.text << ", but the program needs "
        << banned.size();
  noteLargest(error, banned);
  return error;
}

} // namespace

LogicalResult enforceLimits(const Report &report, const Plan &plan) {
  bool kept = true;
  for (const Plan::Ban &ban : plan.forbid)
    kept &= succeeded(enforce(ban, report));
  for (const Plan::Budget &budget : plan.budget)
    kept &= succeeded(enforce(budget, report));
  return success(kept);
}

} // namespace shardwright::report
