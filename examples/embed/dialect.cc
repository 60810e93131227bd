#include "dialect.h"

#include "tiny_dialect_defs.inc"

#define GET_OP_CLASSES
#include "tiny_op_defs.inc"

void tiny::TinyDialect::initialize() {
  addOperations<DenseOp, ReluOp, SumOp>();
}
