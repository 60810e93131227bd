#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_SPELLING_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_SPELLING_H

// Header-only, so that the sharding core has it without the runtime.

#include <algorithm>
#include <cctype>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardwright {

/// The fewest edits after which `pattern`, in which `*` stands for any text,
/// matches `name`, whatever their case.
inline size_t countEdits(std::string_view pattern, std::string_view name) {
  // edits[i] is the answer for the pattern so far and the first i letters.
  std::vector<size_t> edits(name.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  for (unsigned char letter : pattern) {
    size_t cost = letter == '*' ? 0 : 1;
    size_t diagonal = std::exchange(edits[0], edits[0] + cost);
    for (size_t i = 1; i <= name.size(); ++i) {
      bool differs = std::tolower(letter) !=
                     std::tolower(static_cast<unsigned char>(name[i - 1]));
      size_t best = std::min(std::min(edits[i], edits[i - 1]) + cost,
                             diagonal + (differs ? 1 : 0));
      diagonal = std::exchange(edits[i], best);
    }
  }
  return edits.back();
}

/// The nearest of `names` to `pattern`, if at most half its letters are wrong.
template <typename Names>
std::optional<std::string> findNearest(std::string_view pattern,
                                       const Names &names) {
  constexpr size_t kMaxCompared = 256;
  pattern = pattern.substr(0, kMaxCompared);
  std::optional<std::string> nearest;
  size_t fewest = (pattern.size() - std::ranges::count(pattern, '*')) / 2 + 1;
  for (const auto &name : names) {
    std::string_view spelled(name.data(), name.size());
    if (size_t edits = countEdits(pattern, spelled); edits < fewest) {
      fewest = edits;
      nearest = spelled;
    }
  }
  return nearest;
}

/// The end of an error's message: "; did you mean 'x'?", or nothing.
template <typename Names>
std::string suggestSpelling(std::string_view word, const Names &names) {
  std::optional<std::string> nearest = findNearest(word, names);
  return nearest ? "; did you mean '" + *nearest + "'?" : "";
}

} // namespace shardwright

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_SPELLING_H
