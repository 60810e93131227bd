// The meaning of the core ops whose numbers of rows come from data. Rows that
// may hold anything are filled with garbage, so that a use of them shows.

#ifndef SHARDWRIGHT_CHECK_INTERPRETER_RUNS_OF_ROWS_H
#define SHARDWRIGHT_CHECK_INTERPRETER_RUNS_OF_ROWS_H

#include "shardwright/check/interpreter/ranks.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/spmd/ops.h"

namespace shardwright::interpreter {

Tensor evaluate(nn::GroupedMatmulOp op, llvm::ArrayRef<const Tensor *> x);
Tensor evaluate(nn::GroupedOuterOp op, llvm::ArrayRef<const Tensor *> x);
Tensor evaluate(nn::LeadingRowsOp op, llvm::ArrayRef<const Tensor *> x);

/// Each rank's result. Reports an error if a count is negative, if the runs do
/// not fit their tensor, or if the two ends of a run differ on its length.
mlir::FailureOr<Shards> exchangeRuns(spmd::RaggedAllToAllOp op,
                                     const Shards &input, const Shards &sent,
                                     const Shards &received,
                                     const Ranks &ranks);

} // namespace shardwright::interpreter

#endif // SHARDWRIGHT_CHECK_INTERPRETER_RUNS_OF_ROWS_H
