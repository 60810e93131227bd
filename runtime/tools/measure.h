#ifndef SHARDWRIGHT_RUNTIME_TOOLS_MEASURE_H
#define SHARDWRIGHT_RUNTIME_TOOLS_MEASURE_H

#include "shardwright/runtime/support/json.h"

namespace shardwright::runtime {

/// The rates of a core of this machine, "alone" and "together" with all others,
/// from which the compiler makes the hardware `cpu`. It takes under a second.
Result<Json> measureCpu();

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_MEASURE_H
