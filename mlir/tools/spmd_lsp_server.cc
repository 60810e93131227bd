#include "shardwright/mlir/registration.h"
#include "shardwright/mlir/tools/version.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  shardwright::registerDialects(registry);
  shardwright::setVersionPrinter("spmd-lsp-server");
  return llvm::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
