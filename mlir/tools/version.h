#ifndef SHARDWRIGHT_MLIR_TOOLS_VERSION_H
#define SHARDWRIGHT_MLIR_TOOLS_VERSION_H

#include "shardwright/runtime/support/version.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"

namespace shardwright {

/// Makes `--version` name the tool and its release, in place of LLVM's.
inline void setVersionPrinter(const char *tool) {
  llvm::cl::SetVersionPrinter([tool](llvm::raw_ostream &os) {
    os << tool << " " << kVersion << " (MLIR " LLVM_VERSION_STRING ")\n";
  });
}

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_TOOLS_VERSION_H
