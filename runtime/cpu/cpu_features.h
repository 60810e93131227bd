#ifndef SHARDWRIGHT_RUNTIME_CPU_CPU_FEATURES_H
#define SHARDWRIGHT_RUNTIME_CPU_CPU_FEATURES_H

#include "shardwright/runtime/support/status.h"

#include <string_view>
#include <vector>

namespace shardwright::runtime {

/// "x86_64" or "aarch64".
std::string_view hostArchitecture();

/// Fails if this CPU lacks one of the features, which have LLVM's names. Those
/// that kernels have no use for, such as "sha", are not checked.
Status checkCpuFeatures(const std::vector<std::string> &features);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_CPU_FEATURES_H
