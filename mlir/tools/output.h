#ifndef SHARDWRIGHT_MLIR_TOOLS_OUTPUT_H
#define SHARDWRIGHT_MLIR_TOOLS_OUTPUT_H

#include "mlir/IR/Location.h"
#include "mlir/Support/LLVM.h"

namespace shardwright {

/// Whether `path` is a pipe, a device or "-", the standard output.
bool isStream(llvm::StringRef path);

/// Writes a file all or nothing, also through a symbolic link. A stream is
/// written to as it is. An error is at `origin`.
mlir::LogicalResult writeOutput(llvm::StringRef path, llvm::StringRef contents,
                                mlir::Location origin);

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_TOOLS_OUTPUT_H
