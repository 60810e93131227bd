#ifndef SHARDWRIGHT_RUNTIME_TOOLS_OPTIONS_H
#define SHARDWRIGHT_RUNTIME_TOOLS_OPTIONS_H

#include "shardwright/runtime/executor/program.h"

namespace shardwright::runtime {

/// The command line of spmd-run; `usage` explains each field.
struct RunOptions {
  bool help = false, version = false, describe = false, join = false;
  bool measure = false;
  /// The bundle or, with `join`, the checkpoint.
  std::string path;
  std::string weights, inputs, output;
  std::vector<std::pair<std::string, std::variant<int64_t, double>>>
      assignments;

  /// 0 for a single call.
  int64_t steps = 0;
  std::string tokens;
  int64_t tokenBytes = 2;
  std::vector<std::string> tokenInputs, targetInputs;
  std::string checkpoint;
  int64_t saveEvery = 0;
  bool resume = false;
  std::string saveWeights, log;

  /// The most new tokens; 0 unless the path is a decoder's.
  int64_t generate = 0;
  std::vector<std::vector<int64_t>> prompts;
  std::vector<int64_t> stops;
  /// A temperature of 0 is greedy, and a `topK` of 0 takes all candidates.
  double temperature = 0, topP = 1;
  int64_t topK = 0, seed = 0;

  ProgramOptions program;
};

Result<RunOptions> parseRunOptions(std::span<const char *const> arguments);

std::string usage();

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_OPTIONS_H
