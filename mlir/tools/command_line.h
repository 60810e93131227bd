#ifndef SHARDWRIGHT_MLIR_TOOLS_COMMAND_LINE_H
#define SHARDWRIGHT_MLIR_TOOLS_COMMAND_LINE_H

#include "shardwright/runtime/support/version.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"

#include <csignal>

namespace shardwright {

/// Makes `--version` name the tool and its release, in place of LLVM's, and
/// keeps the options that LLVM's library has registered out of `--help`. Call
/// it after `InitLLVM`.
inline void setUpCommandLine(const char *tool) {
  // LLVM takes a file that outgrows `ulimit -f` for a crash; let the write
  // fail.
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::cl::SetVersionPrinter([tool](llvm::raw_ostream &os) {
    os << tool << " " << kVersion << " (MLIR " LLVM_VERSION_STRING ")\n";
  });
  // A tool's own options are in a category, or are registered later.
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (option->getOptionHiddenFlag() == llvm::cl::NotHidden &&
        llvm::is_contained(option->Categories, &llvm::cl::getGeneralCategory()))
      option->setHiddenFlag(llvm::cl::Hidden);
}

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_TOOLS_COMMAND_LINE_H
