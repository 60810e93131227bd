#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_VERIFIER_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_VERIFIER_H

#include "shardwright/runtime/bundle/signature.h"
#include "shardwright/runtime/support/status.h"

namespace shardwright::runtime {

/// The most ranks that a mesh may have.
constexpr int64_t kMaxRanks = int64_t{1} << 24;

/// The ranges of strides that a group covers, in order and merged. Groups with
/// the same spans hold the same ranks.
Result<std::vector<std::pair<int64_t, int64_t>>> strideSpans(Group group,
                                                             int64_t ranks);

/// Checks a tensor's shapes, and its sharding on a mesh of `ranks` ranks.
Status verifyTensor(const Tensor &tensor, int64_t ranks);

/// Checks that `path` is relative and stays inside its folder.
Status verifyFileName(const std::string &path);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_VERIFIER_H
