#ifndef SHARDWRIGHT_MLIR_TOOLS_COMMAND_LINE_H
#define SHARDWRIGHT_MLIR_TOOLS_COMMAND_LINE_H

#include "shardwright/runtime/support/version.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/LogicalResult.h"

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

/// An unset shell variable must not pass for an option that was left out.
inline llvm::LogicalResult verifyNotEmpty(
    std::initializer_list<const llvm::cl::opt<std::string> *> paths) {
  for (const llvm::cl::opt<std::string> *path : paths)
    if (path->getNumOccurrences() > 0 && path->empty()) {
      llvm::errs() << "error: the option '" << path->ArgStr
                   << "' has an empty path\n";
      return llvm::failure();
    }
  return llvm::success();
}

/// What `main` returns. It fails too if the standard output was not written.
inline int getExitStatus(llvm::LogicalResult outcome) {
  llvm::outs().flush();
  if (std::error_code error = llvm::outs().error()) {
    llvm::errs() << "error: cannot write to the standard output: "
                 << error.message() << '\n';
    llvm::outs().clear_error();
    return EXIT_FAILURE;
  }
  return succeeded(outcome) ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_TOOLS_COMMAND_LINE_H
