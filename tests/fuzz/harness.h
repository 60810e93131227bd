#ifndef SHARDWRIGHT_TESTS_FUZZ_HARNESS_H
#define SHARDWRIGHT_TESTS_FUZZ_HARNESS_H

// What the fuzzers of the compiler share.

#include "shardwright/mlir/diagnostics.h"

namespace shardwright::fuzz {

/// A context for one input. Making one takes longer than most inputs do, so it
/// serves many of them.
mlir::MLIRContext *getContext();

/// Unless `holds`, stops the fuzzer with `promise` and the log's errors.
void require(bool holds, const llvm::Twine &promise, const DiagnosticLog &log);

/// Whether `step` succeeds. It must report an error if, and only if, it fails.
bool attempt(mlir::MLIRContext *context,
             llvm::function_ref<mlir::LogicalResult()> step);

inline llvm::StringRef toText(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

} // namespace shardwright::fuzz

#endif // SHARDWRIGHT_TESTS_FUZZ_HARNESS_H
