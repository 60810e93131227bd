#ifndef SHARDWRIGHT_RUNTIME_TOOLS_OUTPUT_PATHS_H
#define SHARDWRIGHT_RUNTIME_TOOLS_OUTPUT_PATHS_H

#include "shardwright/runtime/tools/options.h"

namespace shardwright::runtime {

/// Finds out before the work that an output cannot be written, or would destroy
/// an input or another output.
Status checkOutputPaths(const RunOptions &options);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_OUTPUT_PATHS_H
