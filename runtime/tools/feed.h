#ifndef SHARDWRIGHT_RUNTIME_TOOLS_FEED_H
#define SHARDWRIGHT_RUNTIME_TOOLS_FEED_H

#include "shardwright/runtime/tensors/safetensors.h"
#include "shardwright/runtime/tools/options.h"

namespace shardwright::runtime {

/// The inputs of each call: those of `--inputs`, and batches of `--tokens`.
///
/// The tokens are cut into sequences, which fill the batches in order and start
/// again at the end of the file. So a batch depends on the step alone, and is
/// the same on any mesh and after a resume.
class Feed {
public:
  static Result<Feed> open(const Manifest &manifest, const RunOptions &options);

  /// Valid until the next call.
  std::span<const HostTensor> inputsOf(int64_t step);

  /// 0 without a token file.
  int64_t tokensPerStep() const { return rows * length; }

  /// Says which inputs get the tokens.
  const std::string &summary() const { return description; }

private:
  Status openTokens(const RunOptions &options);
  Status addTokenInput(const Tensor &tensor, bool isTarget);
  int64_t token(int64_t index) const;

  TensorFiles inputFile, tokenTensorFile;
  MappedFile rawTokenFile;
  const std::byte *tokens = nullptr;
  int64_t tokenCount = 0, tokenBytes = 0;
  /// Not set for a raw file.
  std::optional<ElementType> tokenType;

  int64_t rows = 0, length = 0;
  /// A batch, and the tokens that follow its own; empty if no input takes it.
  std::array<std::vector<int64_t>, 2> batches;
  std::vector<HostTensor> inputs;
  std::string description;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TOOLS_FEED_H
