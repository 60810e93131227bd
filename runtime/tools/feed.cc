#include "shardwright/runtime/tools/feed.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/tensors/convert.h"

#include <algorithm>
#include <cstring>

namespace shardwright::runtime {

Result<Feed> Feed::open(const Manifest &manifest, const RunOptions &options) {
  Feed feed;
  if (!options.inputs.empty()) {
    SW_TRY_ASSIGN(feed.inputFile, TensorFiles::open(options.inputs));
  }
  bool hasTokens = !options.tokens.empty();
  if (hasTokens)
    SW_TRY(feed.openTokens(options));

  std::vector<std::string> unused = options.tokenInputs;
  std::ranges::copy(options.targetInputs, std::back_inserter(unused));
  bool useDefaults = unused.empty();
  for (const Tensor &tensor : manifest.tensors) {
    if (tensor.role != Role::Input)
      continue;
    const std::string &name = tensor.name;
    SW_TRY_ASSIGN(const HostTensor *given, feed.inputFile.find(name));
    bool isNamed = std::erase(unused, name) > 0;
    bool isUsual =
        useDefaults && !given &&
        (feed.inputs.empty() || name == "labels" || name == "targets");
    if (hasTokens && (isNamed || isUsual))
      SW_TRY(feed.addTokenInput(
          tensor, isNamed ? std::ranges::count(options.targetInputs, name) > 0
                          : name == "targets"));
    else if (given)
      feed.inputs.push_back(*given);
    else
      return error("the input '{}' ({}{}) is missing; {}", name,
                   toString(tensor.type), toString(tensor.visibleShape()),
                   options.inputs.empty()
                       ? "give it with --inputs"
                       : text("'{}' does not have it", options.inputs));
  }
  if (!unused.empty())
    return error("the program has no input '{}'", unused.front());
  if (hasTokens && feed.rows == 0)
    return error("no input takes the tokens; name one with --token-input");
  return feed;
}

Status Feed::openTokens(const RunOptions &options) {
  const std::string &path = options.tokens;
  if (!path.ends_with(".safetensors")) {
    SW_TRY_ASSIGN(rawTokenFile, MappedFile::open(path));
    std::string_view bytes = rawTokenFile.contents();
    tokenBytes = options.tokenBytes;
    if (std::ssize(bytes) % tokenBytes != 0)
      return error("'{}' does not hold tokens of {} bytes; see --token-bytes",
                   path, tokenBytes);
    tokens = reinterpret_cast<const std::byte *>(bytes.data());
    tokenCount = std::ssize(bytes) / tokenBytes;
    return {};
  }

  SW_TRY_ASSIGN(tokenTensorFile, TensorFiles::open(path));
  std::vector<std::string> names = tokenTensorFile.names();
  const HostTensor *tensor = nullptr;
  if (names.size() == 1) {
    SW_TRY_ASSIGN(tensor, tokenTensorFile.find(names.front()));
  }
  if (!tensor || isFloat(tensor->type))
    return error("'{}' must hold one tensor, of integers", path);
  tokens = tensor->data;
  tokenType = tensor->type;
  tokenBytes = byteWidth(tensor->type);
  tokenCount = elementCount(tensor->region.whole);
  return {};
}

Status Feed::addTokenInput(const Tensor &tensor, bool isTarget) {
  const Shape &shape = tensor.visibleShape();
  if (isFloat(tensor.type) || shape.size() != 2 || elementCount(shape) == 0 ||
      (rows > 0 && shape != Shape{rows, length}))
    return error(
        "the input '{}' is {}{}, but the inputs that take tokens must "
        "be integers of one shape [batch, sequence]; see --token-input",
        tensor.name, toString(tensor.type), toString(shape));
  rows = shape[0];
  length = shape[1];
  if (tokenCount <= length)
    return error("the token file has {} tokens, and needs at least {}",
                 tokenCount, length + 1);
  std::vector<int64_t> &batch = batches[isTarget ? 1 : 0];
  batch.resize(rows * length);
  inputs.push_back(HostTensor::whole(ElementType::I64, shape, batch.data()));
  description +=
      text("{}{} in '{}'", description.empty() ? "" : ", ",
           isTarget ? "the following tokens" : "tokens", tensor.name);
  return {};
}

int64_t Feed::token(int64_t index) const {
  int64_t value = 0;
  if (tokenType)
    convert(*tokenType, tokens + index * tokenBytes, ElementType::I64, &value,
            1);
  else
    std::memcpy(&value, tokens + index * tokenBytes, tokenBytes);
  return value;
}

std::span<const HostTensor> Feed::inputsOf(int64_t step) {
  for (int64_t shift = 0; shift < std::ssize(batches); ++shift) {
    std::vector<int64_t> &batch = batches[shift];
    for (int64_t row = 0; !batch.empty() && row < rows; ++row) {
      int64_t sequences = (tokenCount - 1) / length;
      int64_t start =
          (step % sequences * rows + row) % sequences * length + shift;
      for (int64_t i = 0; i < length; ++i)
        batch[row * length + i] = token(start + i);
    }
  }
  return inputs;
}

} // namespace shardwright::runtime
