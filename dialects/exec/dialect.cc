#include "shardwright/dialects/exec/dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "shardwright/dialects/spmd/attrs.h"
#include "llvm/Support/MathExtras.h"

#include "shardwright/dialects/exec/dialect.cc.inc"
#include "shardwright/dialects/exec/enums.cc.inc"

using namespace mlir;

namespace shardwright::exec {

void ExecDialect::initialize() {
  addKernelOps();
  addProgramOps();
}

int64_t getElementBytes(Type elementType) {
  return llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8);
}

int64_t getBytes(Type shapedType) {
  auto type = cast<ShapedType>(shapedType);
  return type.getNumElements() * getElementBytes(type.getElementType());
}

} // namespace shardwright::exec
