#include "shardwright/passes/annotate/names.h"

#include "shardwright/runtime/support/spelling.h"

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

void noteSpelling(InFlightDiagnostic &error, StringRef pattern,
                  ArrayRef<std::string> names, StringRef plural) {
  constexpr size_t kMaxListed = 20;
  // A name that lacks the prefix of its modules is a common slip.
  std::string suffix = "*." + pattern.str();
  const std::string *longer = llvm::find_if(
      names, [&](StringRef name) { return matches(suffix, name); });
  std::optional<std::string> nearest =
      longer == names.end() ? findNearest(pattern, names) : *longer;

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
