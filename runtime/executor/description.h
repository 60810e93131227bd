#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_DESCRIPTION_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_DESCRIPTION_H

#include "shardwright/runtime/executor/program.h"
#include "shardwright/runtime/support/json.h"

namespace shardwright::runtime {

/// The signature, and where this process's ranks hold each tensor. The form is
/// given at swProgramDescribe.
Json describe(const Program &program);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_DESCRIPTION_H
