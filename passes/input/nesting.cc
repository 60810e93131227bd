#include "shardwright/passes/input/nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using llvm::StringRef;

namespace shardwright {

/// `rest` follows the opening quote.
static StringRef skipString(StringRef rest) {
  while (!rest.empty() && rest.front() != '"' && rest.front() != '\n')
    rest = rest.substr(rest.front() == '\\' ? 2 : 1);
  return rest.substr(1);
}

static bool isInName(char letter) {
  return llvm::isAlnum(letter) || StringRef("_$.-").contains(letter);
}

std::optional<size_t> findDeepNesting(StringRef text, int64_t limit) {
  llvm::StringMap<int64_t> aliasDepths;
  int64_t depth = 0;
  int64_t *definition = nullptr;
  for (StringRef rest = text; !rest.empty();) {
    StringRef token = rest;
    rest = rest.drop_front();
    int64_t reached = 0;
    switch (token.front()) {
    case '"':
      rest = skipString(rest);
      break;
    case '/':
      if (rest.starts_with('/'))
        rest = rest.substr(rest.find('\n'));
      break;
    case '-':
      rest.consume_front(">");
      break;
    case '<':
      // An integer set has `<=`, which nothing closes.
      if (rest.starts_with('='))
        break;
      [[fallthrough]];
    case '(':
    case '[':
    case '{':
      reached = ++depth;
      break;
    case '>':
    case ')':
    case ']':
    case '}':
      depth = std::max<int64_t>(depth - 1, 0);
      break;
    case '\n':
      if (depth == 0)
        definition = nullptr;
      break;
    case '#':
    case '!':
      rest = rest.drop_while(isInName);
      token = token.drop_back(rest.size());
      if (depth == 0 && rest.ltrim().starts_with('='))
        definition = &(aliasDepths[token] = 0);
      else
        reached = depth + aliasDepths.lookup(token);
      break;
    default:
      break;
    }
    if (reached > limit)
      return token.data() - text.data();
    if (definition)
      *definition = std::max(*definition, reached);
  }
  return std::nullopt;
}

} // namespace shardwright
