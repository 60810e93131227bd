#ifndef SHARDWRIGHT_MLIR_DIAGNOSTICS_H
#define SHARDWRIGHT_MLIR_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringSet.h"

namespace shardwright {

/// While it lives, collects a context's diagnostics as text for the user:
///
///   model.py:12: error: ... (in h.0.mlp)
///   note: ...
///
/// What several layers would repeat is said once.
class DiagnosticLog : private mlir::ScopedDiagnosticHandler {
public:
  explicit DiagnosticLog(mlir::MLIRContext *context);

  /// Each is one diagnostic with its notes, and ends with a line feed.
  llvm::ArrayRef<std::string> getErrors() const { return errors; }
  llvm::ArrayRef<std::string> getWarnings() const { return warnings; }

private:
  void record(const mlir::Diagnostic &diagnostic);

  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  llvm::StringSet<> seen;
};

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_DIAGNOSTICS_H
