#ifndef SHARDWRIGHT_RUNTIME_TOOLS_GENERATION_H
#define SHARDWRIGHT_RUNTIME_TOOLS_GENERATION_H

#include "shardwright/runtime/tools/options.h"

namespace shardwright::runtime {

/// Does what `--generate` asks. The first process prints a line of new ids for
/// each prompt.
Status generate(const RunOptions &options);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_GENERATION_H
