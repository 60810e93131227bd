#include "shardwright/mlir/registration.h"
#include "shardwright/mlir/tools/version.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  shardwright::registerDialects(registry);
  shardwright::registerPasses();
  shardwright::setVersionPrinter("spmd-opt");
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "Runs Shardwright's passes on an MLIR file\n", registry));
}
