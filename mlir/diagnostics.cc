#include "shardwright/mlir/diagnostics.h"

#include "shardwright/passes/report/source.h"

using namespace mlir;

namespace shardwright {

static std::string format(const report::Source &source, StringRef severity,
                          const Diagnostic &diagnostic) {
  std::string text = source.line.empty() ? "" : source.line + ": ";
  text += severity.str() + ": " + diagnostic.str();
  if (!source.module.empty())
    text += " (in " + source.module + ")";
  return text + "\n";
}

DiagnosticLog::DiagnosticLog(MLIRContext *context)
    : ScopedDiagnosticHandler(context) {
  setHandler([this](Diagnostic &diagnostic) { record(diagnostic); });
}

void DiagnosticLog::record(const Diagnostic &diagnostic) {
  report::Source source = report::findSource(diagnostic.getLocation());
  if (!seen.insert(source.line + "\n" + diagnostic.str()).second)
    return;
  bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
  std::string text = format(source, isError ? "error" : "warning", diagnostic);
  for (const Diagnostic &note : diagnostic.getNotes()) {
    bool isElsewhere = note.getLocation() != diagnostic.getLocation();
    text += format(isElsewhere ? report::findSource(note.getLocation())
                               : report::Source(),
                   "note", note);
  }
  (isError ? errors : warnings).push_back(std::move(text));
}

} // namespace shardwright
