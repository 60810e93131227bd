// The meaning of the plain collectives, on all ranks at once.

#ifndef SHARDWRIGHT_CHECK_INTERPRETER_COLLECTIVES_H
#define SHARDWRIGHT_CHECK_INTERPRETER_COLLECTIVES_H

#include "shardwright/check/interpreter/ranks.h"

namespace shardwright::interpreter {

/// Each rank's result, not narrowed. Reports an error unless the collective is
/// one call on contiguous buffers: on dimension 0, with even sizes.
mlir::FailureOr<Shards> evaluateCollective(mlir::Operation *op,
                                           const Shards &input,
                                           const Ranks &ranks);

/// The collective with its operand's type:
/// `all_reduce sum{"x", "y"} tensor<4xf32>`.
std::string describeCollective(mlir::Operation *op);

} // namespace shardwright::interpreter

#endif // SHARDWRIGHT_CHECK_INTERPRETER_COLLECTIVES_H
