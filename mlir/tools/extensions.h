#ifndef SHARDWRIGHT_MLIR_TOOLS_EXTENSIONS_H
#define SHARDWRIGHT_MLIR_TOOLS_EXTENSIONS_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/CommandLine.h"

namespace shardwright {

/// The options by which every tool takes a user's ops and rules.
struct ExtensionOptions {
  explicit ExtensionOptions(llvm::cl::OptionCategory &category);

  /// Lets each plugin add to `registry`. Prints an error if one does not load.
  mlir::LogicalResult loadPlugins(mlir::DialectRegistry &registry) const;

  llvm::cl::list<std::string> ruleFiles;
  llvm::cl::list<std::string> plugins;
};

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_TOOLS_EXTENSIONS_H
