#ifndef SHARDWRIGHT_RUNTIME_TOOLS_DECODER_H
#define SHARDWRIGHT_RUNTIME_TOOLS_DECODER_H

#include "shardwright/runtime/tools/options.h"

namespace shardwright::runtime {

/// The two programs that `sw.save_decoder` wrote, on one set of weights and one
/// cache. docs/generation.md has their signature.
class Decoder {
public:
  /// Loads them and the weights, once `options` are known to fit them.
  static Result<std::unique_ptr<Decoder>> open(const RunOptions &options);

  /// Whether `path` is such a folder, and not a single bundle.
  static bool isAt(const std::string &path);

  /// Feeds the prompts, and gives the token that follows each.
  Result<std::span<const int64_t>> start();
  /// Feeds the last tokens, and gives the next ones.
  Result<std::span<const int64_t>> advance();

  /// The program for one token, which alone is traced.
  const Program &program() const { return *decode.program; }

private:
  struct Phase {
    std::unique_ptr<Program> program;
    /// The tokens of a row that a call takes.
    int64_t width = 0;
    std::vector<HostTensor> inputs;
  };

  explicit Decoder(const RunOptions &options) : options(options) {}

  Status readSizes();
  Status checkRequest() const;
  Status connect(Phase &phase);
  /// Runs `phase` on the next `count` columns of `sequences`.
  Status feed(Phase &phase, int64_t count);
  std::span<const int64_t> appendTokens();

  const RunOptions &options;
  Phase prefill, decode;
  int64_t rows = 0, capacity = 0;
  /// Each row's tokens so far, after as much padding as makes them one length.
  std::vector<std::vector<int64_t>> sequences;
  std::vector<int64_t> paddings;

  // The programs' inputs and result.
  std::vector<int64_t> ids, positions, mask, tokens;
  int64_t cacheLength = 0, tokenCount = 0, topK = 0;
  float temperature = 0, topP = 1;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_DECODER_H
