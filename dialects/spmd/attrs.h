#ifndef SHARDWRIGHT_DIALECTS_SPMD_ATTRS_H
#define SHARDWRIGHT_DIALECTS_SPMD_ATTRS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "shardwright/dialects/spmd/dialect.h.inc"
#include "shardwright/dialects/spmd/enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "shardwright/dialects/spmd/attrs.h.inc"

namespace shardwright::spmd {

/// The sharding's dimensions and partial axes as a user writes them:
/// `[{"data"}, {}], partial = sum{"model"}`.
std::string toString(ShardingAttr sharding);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_DIALECTS_SPMD_ATTRS_H
