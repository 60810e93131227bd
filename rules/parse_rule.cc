#include "shardwright/rules/notation.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

constexpr StringLiteral kClauses[] = {
    "reduce",  "masks", "whole", "expand", "positional", "keeps",    "defers",
    "product", "inner", "tile",  "length", "size",       "multiple", "bind"};

/// Recursive descent. Each method returns false once it has recorded an error.
class RuleParser {
public:
  explicit RuleParser(StringRef text) : text(text), rest(text) {}

  llvm::Expected<RulePattern> parse() {
    if (parseSignature() && parseClauses() && checkParallelFactors())
      return std::move(rule);
    return llvm::make_error<RuleSyntaxError>(token, error);
  }

private:
  bool fail(const Twine &message) {
    error = message.str();
    return false;
  }

  void skipSpace() {
    rest = rest.ltrim();
    token = text.size() - rest.size();
  }
  bool peek(StringRef symbol) {
    skipSpace();
    return rest.starts_with(symbol);
  }
  bool take(StringRef symbol) {
    return peek(symbol) && rest.consume_front(symbol);
  }
  bool expect(StringRef symbol) {
    return take(symbol) || fail("expected '" + symbol + "'");
  }

  StringRef peekWord() {
    skipSpace();
    return rest.take_while([](char c) {
      return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c);
    });
  }
  StringRef takeWord() {
    StringRef word = peekWord();
    rest = rest.drop_front(word.size());
    return word;
  }
  /// `k`, `rows...` or `...`; empty if none follows.
  std::string takeName() {
    std::string name = takeWord().str();
    return rest.consume_front("...") ? name + "..." : name;
  }

  bool parseWord(std::string &word, StringRef what) {
    word = takeWord();
    return !word.empty() || fail("expected " + what);
  }
  bool parseNumber(int64_t &number, int64_t least) {
    skipSpace();
    return (!rest.consumeInteger(10, number) && number >= least) ||
           fail("expected a number of at least " + Twine(least));
  }

  unsigned declare(const std::string &name) {
    auto found = llvm::find_if(
        rule.names, [&](const auto &known) { return known.text == name; });
    if (found != rule.names.end())
      return found - rule.names.begin();
    rule.names.push_back(
        {.text = name, .isGroup = StringRef(name).ends_with("...")});
    return rule.names.size() - 1;
  }

  bool parseDim(RulePattern::Tensor &tensor) {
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
      if (mentions(tensor, index) || llvm::is_contained(dim, index))
        return fail("'" + tensor.name + "' has '" + name + "' twice");
      dim.push_back(index);
    } while (isProduct && !take(")"));
    tensor.dims.push_back(dim);
    return true;
  }

  bool parseTensor() {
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

  /// A list, which is empty unless a name and a parenthesis follow.
  bool parseTensors() {
    StringRef word = peekWord();
    if (word.empty() || !rest.drop_front(word.size()).ltrim().starts_with("("))
      return true;
    do {
      if (!parseTensor())
        return false;
    } while (take(","));
    return true;
  }

  bool parseSignature() {
    if (!parseTensors() || !expect("->"))
      return false;
    rule.numOperands = rule.tensors.size();
    return parseTensors();
  }

  /// Calls `update` on each of one or more names that the signature has.
  bool parseNames(function_ref<bool(RulePattern::Name &)> update) {
    size_t known = rule.names.size();
    do {
      std::string name = takeName();
      if (name.empty())
        return fail("expected a factor");
      unsigned index = declare(name);
      if (index >= known)
        return fail(llvm::is_contained(kClauses, name)
                        ? "expected ';' before '" + name + "'"
                        : "no tensor has the factor '" + name + "'");
      if (!update(rule.names[index]))
        return false;
    } while (!peekWord().empty() || peek("..."));
    return true;
  }

  bool parseFlag(bool Factor::*flag) {
    return parseNames([&](auto &name) { return name.factor.*flag = true; });
  }

  bool parseKind(FactorKind kind) {
    return parseNames([&](RulePattern::Name &name) {
      FactorKind earlier = std::exchange(name.factor.kind, kind);
      return earlier == FactorKind::Parallel || earlier == kind ||
             fail("'" + name.text +
                  "' can be only one of 'reduce', 'whole' and 'expand'");
    });
  }

  /// `NAMES =`, giving the names for the value that follows.
  bool parseTargets(SmallVectorImpl<RulePattern::Name *> &targets) {
    auto add = [&](RulePattern::Name &name) {
      targets.push_back(&name);
      return true;
    };
    return parseNames(add) && expect("=");
  }

  bool parseReduction(Reduction &reduction) {
    std::optional<Reduction> parsed = symbolizeReduction(takeWord());
    reduction = parsed.value_or(reduction);
    return parsed || fail("expected 'sum', 'max' or 'min'");
  }

  bool parseReduce() {
    Reduction earlier = rule.reduction;
    bool reducesAlready = llvm::any_of(rule.names, [](const auto &name) {
      return name.factor.kind == FactorKind::Reduced;
    });
    if (!parseReduction(rule.reduction))
      return false;
    if (reducesAlready && earlier != rule.reduction)
      return fail("different reductions do not commute; 'expand' one of them");
    return parseKind(FactorKind::Reduced);
  }

  bool parseTensorNames(SmallVectorImpl<unsigned> &indices, bool operands,
                        StringRef separator) {
    do {
      StringRef name = takeWord();
      unsigned index = operands ? 0 : rule.numOperands;
      unsigned end = operands ? rule.numOperands : rule.tensors.size();
      while (index < end && rule.tensors[index].name != name)
        ++index;
      if (index == end)
        return fail(operands ? "expected an operand" : "expected a result");
      indices.push_back(index);
    } while (take(separator));
    return true;
  }

  bool parseLinearity(bool deferred) {
    SmallVector<Reduction> reductions;
    do {
      if (!parseReduction(reductions.emplace_back()))
        return false;
    } while (!take(":"));
    SmallVector<SmallVector<unsigned, 2>> alternatives;
    do {
      if (!parseTensorNames(alternatives.emplace_back(), true, "&"))
        return false;
    } while (take("|"));
    SmallVector<unsigned, 2> results;
    if (!expect("->") || !parseTensorNames(results, false, ","))
      return false;
    for (Reduction reduction : reductions)
      for (const auto &operands : alternatives)
        rule.linearities.push_back({reduction, operands, results, deferred});
    return true;
  }

  /// The clauses of the form `KEYWORD NAMES = VALUE`.
  bool parseSetting(StringRef keyword) {
    SmallVector<RulePattern::Name *> targets;
    int64_t number = 0;
    std::string attr;
    bool namesAttr = keyword == "length" || keyword == "bind";
    size_t clause = token;
    if (!parseTargets(targets) ||
        !(namesAttr ? parseWord(attr, "an attribute's name")
                    : parseNumber(number, keyword == "multiple" ? 1 : 0)))
      return false;
    token = clause;
    for (RulePattern::Name *name : targets) {
      if (keyword != "tile" && name->isGroup != (keyword == "length"))
        return fail("'" + keyword + "' does not apply to '" + name->text + "'");
      if (keyword == "length") {
        name->lengthAttr = attr;
      } else if (keyword == "bind") {
        name->sizeAttr = attr;
      } else if (keyword == "multiple") {
        name->factor.multipleOf = number;
      } else if (keyword == "size") {
        name->factor.size = number;
        name->hasSize = true;
      } else {
        name->factor.tileable = true;
        rule.tiles = number;
      }
    }
    return true;
  }

  bool parseClause() {
    StringRef keyword = takeWord();
    if (keyword == "reduce")
      return parseReduce();
    if (keyword == "whole")
      return parseKind(FactorKind::Whole);
    if (keyword == "expand")
      return parseKind(FactorKind::Expand);
    if (keyword == "masks")
      return parseFlag(&Factor::masksPadding);
    if (keyword == "inner")
      return parseFlag(&Factor::inner);
    if (keyword == "product")
      return parseFlag(&Factor::inProduct);
    if (keyword == "keeps" || keyword == "defers")
      return parseLinearity(keyword == "defers");
    if (llvm::is_contained({"length", "size", "multiple", "bind", "tile"},
                           keyword))
      return parseSetting(keyword);
    if (keyword != "positional")
      return fail(keyword.empty() ? "expected a clause"
                                  : "'" + keyword.str() +
                                        "' begins no clause; the clauses are " +
                                        llvm::join(ArrayRef(kClauses), ", "));
    rule.positional = true;
    return true;
  }

  bool parseClauses() {
    take(";");
    while (!rest.trim().empty())
      if (!parseClause() || (!rest.trim().empty() && !expect(";")))
        return false;
    return true;
  }

  static bool mentions(const RulePattern::Tensor &tensor, unsigned name) {
    return llvm::any_of(tensor.dims, [&](const RulePattern::Dim &dim) {
      return llvm::is_contained(dim, name);
    });
  }

  /// Splitting a factor that a result lacks would give each device another
  /// value of that result, so the rule must say what becomes of them.
  bool checkParallelFactors() {
    for (auto [index, name] : llvm::enumerate(rule.names)) {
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

  StringRef text;
  StringRef rest;
  /// Where the latest word or symbol begins, and each tensor.
  size_t token = 0;
  SmallVector<size_t> tensorTokens;
  std::string error;
  RulePattern rule;
};

} // namespace

llvm::Expected<RulePattern> parseRule(StringRef text) {
  return RuleParser(text).parse();
}

} // namespace shardwright::spmd
