#include "shardwright/rules/rule_parser.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace shardwright::spmd {

static bool isNumber(StringRef name) {
  return !name.empty() && llvm::all_of(name, llvm::isDigit);
}

llvm::Expected<RulePattern> RuleParser::parse() {
  if (parseSignature() && parseClauses() && resolveWindows() && resolveOnce()) {
    turnNumbersIntoSizes();
    if (checkParallelFactors())
      return std::move(rule);
  }
  return llvm::make_error<RuleSyntaxError>(token, error);
}

bool RuleParser::fail(const Twine &message) {
  error = message.str();
  return false;
}

void RuleParser::skipSpace() {
  rest = rest.ltrim();
  token = text.size() - rest.size();
}

bool RuleParser::peek(StringRef symbol) {
  skipSpace();
  return rest.starts_with(symbol);
}

bool RuleParser::take(StringRef symbol) {
  return peek(symbol) && rest.consume_front(symbol);
}

bool RuleParser::expect(StringRef symbol) {
  return take(symbol) || fail("expected '" + symbol + "'");
}

StringRef RuleParser::peekWord() {
  skipSpace();
  return rest.take_while(
      [](char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); });
}

StringRef RuleParser::takeWord() {
  StringRef word = peekWord();
  rest = rest.drop_front(word.size());
  return word;
}

std::string RuleParser::takeName() {
  std::string name = takeWord().str();
  return rest.consume_front("...") ? name + "..." : name;
}

bool RuleParser::parseWord(std::string &word, StringRef what) {
  word = takeWord();
  return !word.empty() || fail("expected " + what);
}

bool RuleParser::parseNumber(int64_t &number, int64_t least) {
  skipSpace();
  return (!rest.consumeInteger(10, number) && number >= least) ||
         fail("expected a number of at least " + Twine(least));
}

unsigned RuleParser::declare(const std::string &name) {
  auto found = llvm::find_if(
      rule.names, [&](const auto &known) { return known.text == name; });
  if (found != rule.names.end())
    return found - rule.names.begin();
  rule.names.push_back(
      {.text = name, .isGroup = StringRef(name).ends_with("...")});
  return rule.names.size() - 1;
}

bool RuleParser::parseWindow(RulePattern::Tensor &tensor) {
  windowTokens.push_back(token);
  RulePattern::Window window{static_cast<unsigned>(tensor.dims.size())};
  for (bool isNegative = take("-");; isNegative = take("-")) {
    if (!window.terms.empty() && !isNegative && !take("+"))
      break;
    RulePattern::Term &term = window.terms.emplace_back();
    term.number = isNegative ? -1 : 1;
    do {
      std::string word;
      if (!parseWord(word, "a factor, an attribute or a number"))
        return false;
      if (int64_t number = 0; !isNumber(word)) {
        if (rest.consume_front("."))
          word += "." + takeWord().str();
        term.attrs.push_back(word);
        windowWords.insert(word);
      } else if (StringRef(word).getAsInteger(10, number) ||
                 llvm::MulOverflow(term.number, number, term.number)) {
        return fail(word + " is too large for a window");
      }
    } while (take("*"));
  }
  tensor.dims.emplace_back();
  tensor.windows.push_back(std::move(window));
  return expect("]");
}

bool RuleParser::resolveTerm(RulePattern::Term &term) {
  for (const std::string &word : std::exchange(term.attrs, {})) {
    auto found = llvm::find_if(
        rule.names, [&](const auto &name) { return name.text == word; });
    if (found == rule.names.end())
      term.attrs.push_back(word);
    else if (!found->hasSize && !isInTensor(found - rule.names.begin()))
      return fail("no tensor has the factor '" + word + "'; give it a 'size'");
    else if (std::exchange(term.name, found - rule.names.begin()))
      return fail("a window cannot multiply two factors");
  }
  return true;
}

bool RuleParser::resolveWindow(size_t at, RulePattern::Window &window) {
  RulePattern::Tensor &tensor = rule.tensors[at];
  if (!llvm::all_of(window.terms, [&](auto &t) { return resolveTerm(t); }))
    return false;
  std::optional<unsigned> lead = window.terms.front().name;
  if (!lead || !isInTensor(*lead))
    return fail("a window begins with a factor that another tensor has");
  const RulePattern::Name &name = rule.names[*lead];
  if (mentions(tensor, *lead))
    return fail("'" + tensor.name + "' has '" + name.text + "' twice");
  if (name.factor.scan != Scan::None)
    return fail("'" + name.text + "' cannot have both a window and a scan");
  if (at >= rule.numOperands && name.factor.kind != FactorKind::Whole &&
      name.factor.kind != FactorKind::Expand)
    return fail("a result has a window only if its factor is 'whole' or "
                "'expand'");
  if (tensor.count == RulePattern::Count::Variadic && tensor.windows.size() > 1)
    return fail("operands that lie end to end have only one window");
  tensor.dims[window.dim] = {*lead};
  // Every window needs all of its taps.
  for (const RulePattern::Term &tap : llvm::drop_begin(window.terms))
    if (tap.name)
      rule.names[*tap.name].factor.kind = FactorKind::Whole;
  return true;
}

bool RuleParser::resolveWindows() {
  const size_t *next = windowTokens.begin();
  for (auto [at, tensor] : llvm::enumerate(rule.tensors)) {
    for (RulePattern::Window &window : tensor.windows) {
      token = *next++;
      if (!resolveWindow(at, window))
        return false;
    }
  }
  return true;
}

bool RuleParser::parseDim(RulePattern::Tensor &tensor) {
  if (take("["))
    return parseWindow(tensor);
  RulePattern::Dim dim;
  bool isProduct = take("(");
  do {
    std::string name = takeName();
    if (name.empty())
      return fail("expected a factor or ')'");
    if (name == "_" && !isProduct)
      break;
    unsigned index = declare(name);
    if (isProduct && (name == "_" || rule.names[index].isGroup))
      return fail("'" + name + "' cannot be part of a dimension");
    if (int64_t size = 0;
        isNumber(name) && StringRef(name).getAsInteger(10, size))
      return fail(name + " is too large for a size");
    if (mentions(tensor, index) || llvm::is_contained(dim, index)) {
      if (!isNumber(name))
        return fail("'" + tensor.name + "' has '" + name + "' twice");
      // In `x(3 3)`, nothing says which 3 another tensor's 3 stands for, so
      // they are separate factors and neither is split.
      repeated.insert(index);
      rule.names[index].factor.kind = FactorKind::Whole;
      rule.names.push_back(RulePattern::Name(rule.names[index]));
      index = rule.names.size() - 1;
    }
    dim.push_back(index);
  } while (isProduct && !take(")"));
  tensor.dims.push_back(dim);
  return true;
}

bool RuleParser::parseTensor() {
  RulePattern::Tensor tensor;
  if (!parseWord(tensor.name, "a tensor's name"))
    return false;
  for (const auto &other : llvm::drop_begin(rule.tensors, rule.numOperands))
    if (other.name == tensor.name)
      return fail("two tensors are named '" + tensor.name + "'");
  tensorTokens.push_back(token);
  if (!expect("("))
    return false;
  while (!take(")"))
    if (!parseDim(tensor))
      return false;
  if (take("?"))
    tensor.count = RulePattern::Count::Optional;
  else if (take("*"))
    tensor.count = RulePattern::Count::Variadic;
  rule.tensors.push_back(std::move(tensor));
  return true;
}

bool RuleParser::parseTensors() {
  StringRef word = peekWord();
  if (word.empty() || !rest.drop_front(word.size()).ltrim().starts_with("("))
    return true;
  do {
    if (!parseTensor())
      return false;
  } while (take(","));
  return true;
}

bool RuleParser::parseSignature() {
  if (!parseTensors() || !expect("->"))
    return false;
  rule.numOperands = rule.tensors.size();
  return parseTensors();
}

bool RuleParser::mentions(const RulePattern::Tensor &tensor, unsigned name) {
  return llvm::any_of(tensor.dims, [&](const RulePattern::Dim &dim) {
    return llvm::is_contained(dim, name);
  });
}

bool RuleParser::hasDestination(const RulePattern::Tensor &tensor) const {
  return llvm::any_of(llvm::seq(rule.names.size()), [&](size_t name) {
    return rule.names[name].factor.kind == FactorKind::Destination &&
           mentions(tensor, name);
  });
}

bool RuleParser::isInTensor(unsigned name) const {
  return llvm::any_of(
      rule.tensors, [&](const auto &tensor) { return mentions(tensor, name); });
}

bool RuleParser::numbersItsDimensions() const {
  SmallVector<StringRef> factors;
  for (const RulePattern::Name &name : rule.names)
    if (!name.isGroup)
      factors.push_back(name.text);
  bool countsFromOne =
      factors.size() > 1 &&
      llvm::all_of(llvm::seq(factors.size()), [&](size_t index) {
        return llvm::is_contained(factors, std::to_string(index + 1));
      });
  return countsFromOne || llvm::is_contained(factors, "0");
}

bool RuleParser::passesThrough(unsigned name) const {
  ArrayRef tensors(rule.tensors);
  return llvm::any_of(tensors.take_front(rule.numOperands),
                      [&](const RulePattern::Tensor &operand) {
                        return llvm::is_contained(operand.dims,
                                                  RulePattern::Dim{name});
                      }) &&
         llvm::all_of(tensors.drop_front(rule.numOperands),
                      [&](const RulePattern::Tensor &result) {
                        return mentions(result, name);
                      });
}

void RuleParser::turnNumbersIntoSizes() {
  if (numbersItsDimensions())
    return;
  for (auto [index, name] : llvm::enumerate(rule.names)) {
    if (!isNumber(name.text) || name.hasSize)
      continue;
    name.hasSize = !StringRef(name.text).getAsInteger(10, name.factor.size);
    if (!inClauses.contains(index) &&
        (name.factor.size == 1 || !passesThrough(index)))
      name.factor.kind = FactorKind::Whole;
  }
}

bool RuleParser::checkParallelFactors() {
  for (auto [index, name] : llvm::enumerate(rule.names)) {
    const Factor &factor = name.factor;
    if (factor.routed &&
        llvm::any_of(rule.tensors, [&, index = index](const auto &tensor) {
          return mentions(tensor, index) && hasDestination(tensor);
        }))
      return fail("a tensor cannot have both ends of a route, but one has '" +
                  name.text + "' too");
    if (factor.isOwn &&
        (factor.kind == FactorKind::Reduced ||
         factor.kind == FactorKind::Ring || factor.scan != Scan::None))
      return fail("'each' does not apply to '" + name.text +
                  "', which is in a reduction, a scan or a ring");
    if (factor.isOwn &&
        llvm::any_of(llvm::drop_begin(rule.tensors, rule.numOperands),
                     [&, index = index](const RulePattern::Tensor &result) {
                       return mentions(result, index);
                     }))
      continue;
    for (size_t at = rule.numOperands; at < rule.tensors.size(); ++at) {
      token = tensorTokens[at];
      if (name.factor.kind == FactorKind::Parallel &&
          !mentions(rule.tensors[at], index))
        return fail("'" + rule.tensors[at].name + "' lacks '" + name.text +
                    "', so declare it 'reduce', 'whole' or 'expand'");
    }
  }
  return true;
}

llvm::Expected<RulePattern> parseRule(StringRef text) {
  return RuleParser(text).parse();
}

} // namespace shardwright::spmd
