#ifndef SHARDWRIGHT_RUNTIME_TOOLS_TRAINING_H
#define SHARDWRIGHT_RUNTIME_TOOLS_TRAINING_H

#include "shardwright/runtime/tools/feed.h"
#include "shardwright/runtime/tools/results.h"

namespace shardwright::runtime {

/// Loads the checkpoint to resume from, if there is one, and gives the number
/// of steps that it has done.
Result<std::optional<int64_t>> resume(Program &program,
                                      const RunOptions &options);

/// Calls the program from `firstStep` until `options.steps` are done. On SIGINT
/// or SIGTERM in any process it finishes the step, saves, and gives that
/// signal; otherwise it gives 0.
Result<int> train(Program &program, const RunOptions &options,
                  int64_t firstStep, Feed &feed, const Results &results);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_TRAINING_H
