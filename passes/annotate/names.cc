#include "shardwright/passes/annotate/names.h"

#include <numeric>

using namespace mlir;

namespace shardwright {

bool matches(StringRef pattern, StringRef name) {
  if (!pattern.contains('*'))
    return pattern == name;
  SmallVector<StringRef> parts;
  pattern.split(parts, '*');
  if (!name.consume_front(parts.front()) || !name.consume_back(parts.back()))
    return false;
  for (StringRef part : ArrayRef(parts).drop_front().drop_back()) {
    size_t position = name.find(part);
    if (position == StringRef::npos)
      return false;
    name = name.drop_front(position + part.size());
  }
  return true;
}

/// The fewest edits after which `pattern` matches `name`, whatever their case.
static size_t countEdits(StringRef pattern, StringRef name) {
  // edits[i] is the answer for the pattern so far and the first i letters.
  SmallVector<size_t> edits(name.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  for (char letter : pattern) {
    size_t cost = letter == '*' ? 0 : 1;
    size_t diagonal = std::exchange(edits[0], edits[0] + cost);
    for (size_t i = 1; i <= name.size(); ++i) {
      bool differs = llvm::toLower(letter) != llvm::toLower(name[i - 1]);
      size_t best = std::min(std::min(edits[i], edits[i - 1]) + cost,
                             diagonal + (differs ? 1 : 0));
      diagonal = std::exchange(edits[i], best);
    }
  }
  return edits.back();
}

void noteSpelling(InFlightDiagnostic &error, StringRef pattern,
                  ArrayRef<std::string> names, StringRef plural) {
  constexpr size_t kMaxCompared = 256, kMaxListed = 20;
  pattern = pattern.take_front(kMaxCompared);

  // A name that lacks the prefix of its modules is a common slip.
  std::string suffix = "*." + pattern.str();
  const std::string *nearest = nullptr;
  size_t fewest = (pattern.size() - pattern.count('*')) / 2 + 1;
  for (const std::string &name : names) {
    size_t edits = matches(suffix, name) ? 0 : countEdits(pattern, name);
    if (edits < fewest) {
      fewest = edits;
      nearest = &name;
    }
  }

  Diagnostic &note = error.attachNote();
  if (nearest) {
    note << "did you mean '" << *nearest << "'?";
  } else if (names.empty()) {
    note << "there are no " << plural;
  } else {
    note << "the " << plural << " are '"
         << llvm::join(names.take_front(kMaxListed), "', '") << "'";
    if (names.size() > kMaxListed)
      note << " and " << names.size() - kMaxListed << " more";
  }
}

} // namespace shardwright
