#ifndef SHARDWRIGHT_PASSES_CODEGEN_SELECT_DOCUMENT_SPANS_H
#define SHARDWRIGHT_PASSES_CODEGEN_SELECT_DOCUMENT_SPANS_H

#include "shardwright/dialects/nn/custom_ops.h"

namespace shardwright::nn {

/// If `op` calls a target's own attention with documents, gives it the inputs
/// by which the kernels skip tiles. For each 64 queries, the first has the
/// start and the end of a run of keys outside which none is in their documents,
/// as i32 `[..., 1, groups, 2]`. The second is the same for each 64 keys.
void addDocumentSpans(KernelCallOp op);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_CODEGEN_SELECT_DOCUMENT_SPANS_H
