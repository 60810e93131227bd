#ifndef SHARDWRIGHT_RUNTIME_LOAD_H
#define SHARDWRIGHT_RUNTIME_LOAD_H

#include "shardwright/runtime/executor/program.h"

namespace shardwright::runtime {

/// Loads the bundle in `folder` on the back end that it was compiled for.
Result<std::unique_ptr<Program>> loadProgram(const std::string &folder,
                                             const ProgramOptions &options,
                                             Program *state = nullptr);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_LOAD_H
