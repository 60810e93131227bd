#include "shardwright/runtime/tools/decoder.h"

#include "shardwright/runtime/load.h"
#include "shardwright/runtime/storage/weights.h"
#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <filesystem>

namespace shardwright::runtime {
namespace {

/// Null if the program lacks it.
const Tensor *find(const Program &program, Role role, std::string_view name) {
  for (const Tensor &tensor : program.manifest().tensors)
    if (tensor.role == role && tensor.name == name)
      return &tensor;
  return nullptr;
}

Result<Shape> findMatrix(const Program &program, std::string_view name) {
  const Tensor *tensor = find(program, Role::Input, name);
  if (!tensor || tensor->visibleShape().size() != 2 ||
      elementCount(tensor->shape) == 0)
    return error("the decoder has no matrix '{}' among its inputs", name);
  return tensor->visibleShape();
}

Status setInteger(Program &program, const std::string &name, int64_t value) {
  if (!program.hasPersistent(name))
    return {};
  return program.setTensor(name,
                           HostTensor::whole(ElementType::I64, {}, &value));
}

size_t findLongest(const std::vector<std::vector<int64_t>> &prompts) {
  return std::ranges::max_element(prompts, {}, std::ranges::size)->size();
}

} // namespace

bool Decoder::isAt(const std::string &path) {
  std::error_code code;
  return std::filesystem::is_directory(path + "/prefill", code) &&
         std::filesystem::is_directory(path + "/decode", code);
}

Result<std::unique_ptr<Decoder>> Decoder::open(const RunOptions &options) {
  if (!isAt(options.path))
    return error("--generate needs the folder that sw.save_decoder wrote, but "
                 "'{}' lacks the bundles 'prefill' and 'decode'",
                 options.path);
  std::unique_ptr<Decoder> decoder(new Decoder(options));
  Phase &prefill = decoder->prefill, &decode = decoder->decode;
  ProgramOptions untraced = options.program;
  untraced.tracePath = untraced.collectiveLogPath = "";
  SW_TRY_ASSIGN(prefill.program,
                loadProgram(options.path + "/prefill", untraced));
  SW_TRY_ASSIGN(decode.program,
                loadProgram(options.path + "/decode", options.program,
                            prefill.program.get()));
  SW_TRY(decoder->readSizes());
  SW_TRY(decoder->checkRequest());
  SW_TRY(decoder->connect(prefill));
  SW_TRY(decoder->connect(decode));
  SW_TRY(loadWeights(*prefill.program, options.weights));
  return decoder;
}

Status Decoder::readSizes() {
  SW_TRY_ASSIGN(Shape slots, findMatrix(*decode.program, "attention_mask"));
  rows = slots[0];
  capacity = slots[1];
  for (Phase *phase : {&prefill, &decode}) {
    SW_TRY_ASSIGN(Shape shape, findMatrix(*phase->program, "input_ids"));
    phase->width = shape[1];
    if (!find(*phase->program, Role::Result, "token"))
      return error("the decoder does not choose a token; save it without "
                   "candidates=0");
  }
  ids.resize(rows * std::max(prefill.width, decode.width));
  positions.resize(ids.size());
  mask.resize(rows * capacity);
  tokens.resize(rows);
  return {};
}

Status Decoder::checkRequest() const {
  if (std::ssize(options.prompts) > rows)
    return error("there are {} prompts, but the decoder was saved with "
                 "batch={}",
                 options.prompts.size(), rows);
  // The last token is never fed.
  auto longest = static_cast<int64_t>(findLongest(options.prompts));
  if (options.generate - 1 > capacity - longest)
    return error("a prompt of {} tokens and {} new ones do not fit the "
                 "decoder, which was saved with capacity={}",
                 longest, options.generate, capacity);
  if ((options.topK > 0 || options.topP < 1) &&
      !find(*decode.program, Role::Input, "top_k"))
    return error("--top-k and --top-p need a decoder that was saved with a "
                 "number of candidates=");
  return {};
}

Status Decoder::connect(Phase &phase) {
  auto integers = [](const Shape &shape, int64_t *data) {
    return HostTensor::whole(ElementType::I64, shape, data);
  };
  const std::map<std::string, HostTensor> known = {
      {"input_ids", integers({rows, phase.width}, ids.data())},
      {"position_ids", integers({rows, phase.width}, positions.data())},
      {"attention_mask", integers({rows, capacity}, mask.data())},
      {"cache_length", integers({}, &cacheLength)},
      {"token_count", integers({}, &tokenCount)},
      {"top_k", integers({}, &topK)},
      {"top_p", HostTensor::whole(ElementType::F32, {}, &topP)},
      {"temperature", HostTensor::whole(ElementType::F32, {}, &temperature)}};
  for (size_t index : phase.program->indicesOf(Role::Input)) {
    const std::string &name = phase.program->manifest().tensors[index].name;
    if (!known.contains(name))
      return error("--generate has no value for the decoder's input '{}'",
                   name);
    phase.inputs.push_back(known.at(name));
  }
  return {};
}

Status Decoder::feed(Phase &phase, int64_t count) {
  std::ranges::fill(ids, 0);
  std::ranges::fill(positions, 0);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < count; ++column) {
      int64_t slot = cacheLength + column, position = slot - paddings[row];
      ids[row * phase.width + column] = sequences[row][slot];
      positions[row * phase.width + column] = std::max<int64_t>(position, 0);
      mask[row * capacity + slot] = position >= 0 ? 1 : 0;
    }
  }
  tokenCount = count;
  HostTensor result =
      HostTensor::whole(ElementType::I64, {rows}, tokens.data());
  SW_TRY(phase.program->run(phase.inputs, {&result, 1}));
  cacheLength += count;
  return {};
}

std::span<const int64_t> Decoder::appendTokens() {
  for (int64_t row = 0; row < rows; ++row)
    sequences[row].push_back(tokens[row]);
  return std::span(tokens).first(options.prompts.size());
}

Result<std::span<const int64_t>> Decoder::start() {
  auto length = static_cast<int64_t>(findLongest(options.prompts));
  for (int64_t row = 0; row < rows; ++row) {
    // Spare rows repeat the prompts.
    const auto &prompt = options.prompts[row % options.prompts.size()];
    paddings.push_back(length - std::ssize(prompt));
    sequences.emplace_back(paddings.back());
    std::ranges::copy(prompt, std::back_inserter(sequences.back()));
  }
  temperature = static_cast<float>(options.temperature);
  topP = static_cast<float>(options.topP);
  topK = options.topK;
  SW_TRY(setInteger(*prefill.program, "rng.seed", options.seed));

  while (cacheLength < length) {
    // A model's table of positions may end at the capacity, which the padding
    // of a call must then not pass.
    Phase &phase = cacheLength + prefill.width <= capacity ? prefill : decode;
    // The draws do not depend on how many calls the prompts take.
    SW_TRY(setInteger(*phase.program, "rng.step", 0));
    SW_TRY(feed(phase, std::min(phase.width, length - cacheLength)));
  }
  return appendTokens();
}

Result<std::span<const int64_t>> Decoder::advance() {
  SW_TRY(feed(decode, 1));
  return appendTokens();
}

} // namespace shardwright::runtime
