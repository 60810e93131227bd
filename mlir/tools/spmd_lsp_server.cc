#include "shardwright/mlir/registration.h"
#include "shardwright/mlir/tools/command_line.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  shardwright::registerDialects(registry);
  shardwright::setUpCommandLine("spmd-lsp-server");
  return llvm::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
