#include "shardwright/runtime/storage/stored_weights.h"

#include "shardwright/runtime/support/error.h"

#include <array>

namespace shardwright::runtime {
namespace {

/// Parts of a name, and what checkpoints may have in their place.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4>
    kOldNames = {{
        {"LayerNorm.weight", "LayerNorm.gamma"},
        {"LayerNorm.bias", "LayerNorm.beta"},
        {".mlp.", ".block_sparse_moe."},
        {".gate.e_score_correction_bias", ".e_score_correction_bias"},
    }};

/// The names of one expert's layers, for a stack whose name ends in `stack`.
std::vector<std::vector<std::string>> listLayers(const std::string &stack) {
  if (stack == "gate_up_proj")
    return {{"gate_proj", "up_proj"}, {"w1", "w3"}, {stack}};
  if (stack == "down_proj")
    return {{stack}, {"w2"}};
  return {{stack}};
}

Result<Pieces> findExperts(const TensorFiles &files, const std::string &name,
                           const Shape &shape) {
  size_t last = name.rfind('.') + 1;
  auto getName = [&](int64_t expert, const std::string &layer) {
    return text("{}{}.{}.weight", name.substr(0, last), expert, layer);
  };
  for (const std::vector<std::string> &layers : listLayers(name.substr(last))) {
    SW_TRY_ASSIGN(const HostTensor *first, files.find(getName(0, layers[0])));
    if (!first)
      continue;
    int64_t count = std::ssize(layers), rows = shape[1] / count;
    Shape matrix = {rows, shape[2]}, box = {1, rows, shape[2]};
    Pieces pieces;
    for (int64_t index = 0; index < shape[0] * count; ++index) {
      std::string own = getName(index / count, layers[index % count]);
      SW_TRY_ASSIGN(const HostTensor *piece, files.find(own));
      if (!piece)
        return error("'{}', a part of '{}', is missing", own, name);
      if (piece->region.whole != matrix || rows * count != shape[1])
        return error("'{}' of the shape {} is no part of '{}' of the shape {}",
                     own, toString(piece->region.whole), name, toString(shape));
      Shape offset = {index / count, index % count * rows, 0};
      pieces.push_back({piece->type, {shape, offset, box, box}, piece->data});
    }
    SW_TRY_ASSIGN(const HostTensor *extra,
                  files.find(getName(shape[0], layers[0])));
    if (extra)
      return error("'{}' has {} experts, and the files have more", name,
                   shape[0]);
    return pieces;
  }
  return Pieces();
}

} // namespace

Result<Pieces> findPieces(const TensorFiles &files, const std::string &name,
                          const Shape &shape) {
  std::vector<std::string> names = {name};
  for (auto [part, old] : kOldNames)
    if (size_t place = name.rfind(part); place != std::string::npos)
      names.push_back(std::string(name).replace(place, part.size(), old));
  for (const std::string &each : names) {
    SW_TRY_ASSIGN(const HostTensor *whole, files.find(each));
    if (whole)
      return Pieces{*whole};
    if (shape.size() != 3)
      continue;
    SW_TRY_ASSIGN(Pieces pieces, findExperts(files, each, shape));
    if (!pieces.empty())
      return pieces;
  }
  return Pieces();
}

} // namespace shardwright::runtime
