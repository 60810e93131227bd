#include "shardwright/rules/notation.h"
#include "shardwright/rules/windows.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace shardwright::spmd {
namespace {

constexpr StringLiteral kClauses[] = {
    "reduce",   "masks",   "whole", "expand", "positional", "keeps",
    "defers",   "product", "inner", "tile",   "length",     "size",
    "multiple", "bind",    "scan",  "fill",   "wraps",      "copies",
    "ring",     "once",    "each",  "merge",  "pure",       "route"};

bool isNumber(StringRef name) {
  return !name.empty() && llvm::all_of(name, llvm::isDigit);
}

/// Recursive descent. Each method returns false once it has recorded an error.
class RuleParser {
public:
  explicit RuleParser(StringRef text) : text(text), rest(text) {}

  llvm::Expected<RulePattern> parse() {
    if (parseSignature() && parseClauses() && resolveWindows() &&
        resolveOnce()) {
      turnNumbersIntoSizes();
      if (checkParallelFactors())
        return std::move(rule);
    }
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

  /// The rest of `[2 * s + k - pad]`. Which of its words are factors is known
  /// only at the rule's end, so for now all count as attributes.
  bool parseWindow(RulePattern::Tensor &tensor) {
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

  bool resolveTerm(RulePattern::Term &term) {
    for (const std::string &word : std::exchange(term.attrs, {})) {
      auto found = llvm::find_if(
          rule.names, [&](const auto &name) { return name.text == word; });
      if (found == rule.names.end())
        term.attrs.push_back(word);
      else if (!found->hasSize && !isInTensor(found - rule.names.begin()))
        return fail("no tensor has the factor '" + word +
                    "'; give it a 'size'");
      else if (std::exchange(term.name, found - rule.names.begin()))
        return fail("a window cannot multiply two factors");
    }
    return true;
  }

  bool resolveWindow(size_t at, RulePattern::Window &window) {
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
    if (tensor.count == RulePattern::Count::Variadic &&
        tensor.windows.size() > 1)
      return fail("operands that lie end to end have only one window");
    tensor.dims[window.dim] = {*lead};
    // Every window needs all of its taps.
    for (const RulePattern::Term &tap : llvm::drop_begin(window.terms))
      if (tap.name)
        rule.names[*tap.name].factor.kind = FactorKind::Whole;
    return true;
  }

  bool resolveWindows() {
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

  bool parseDim(RulePattern::Tensor &tensor) {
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

  /// The operands or the results. There are none unless `NAME(` follows.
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
    // `update` may keep pointers to names while more are declared.
    rule.names.reserve(known + windowWords.size() + 1);
    do {
      std::string name = takeName();
      if (name.empty())
        return fail("expected a factor");
      unsigned index = declare(name);
      if (index >= known && !windowWords.contains(name))
        return fail(llvm::is_contained(kClauses, name)
                        ? "expected ';' before '" + name + "'"
                        : "no tensor has the factor '" + name + "'");
      if (repeated.contains(index))
        return fail("a tensor has " + name +
                    " twice, so a clause cannot refer to it; use names, and "
                    "give them a 'size'");
      inClauses.insert(index);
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

  /// Parses the `NAMES =` of a clause such as `size g r = 4`.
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

  /// The one reduction of all the `reduce` and `scan` clauses.
  bool parseOwnReduction() {
    Reduction earlier = rule.reduction;
    bool reducesAlready = llvm::any_of(rule.names, [](const auto &name) {
      return name.factor.kind == FactorKind::Reduced ||
             name.factor.scan != Scan::None;
    });
    return parseReduction(rule.reduction) &&
           (!reducesAlready || earlier == rule.reduction ||
            fail("different reductions do not commute; 'expand' one of them"));
  }

  bool parseScan() {
    Scan scan = take("reverse") ? Scan::Reverse : Scan::Forward;
    return parseOwnReduction() && parseNames([&](RulePattern::Name &name) {
             name.factor.scan = scan;
             return true;
           });
  }

  /// The rest of `wraps x` or of `fill x = VALUE`.
  bool parseEnds(bool wraps) {
    StringRef name = takeWord();
    auto tensor = llvm::find_if(rule.tensors, [&](const auto &known) {
      return known.name == name &&
             (!known.windows.empty() ||
              (merged && !wraps && mentions(known, *merged)));
    });
    if (tensor == rule.tensors.end())
      return fail(wraps ? "expected a tensor that has a window"
                        : "expected a tensor that has a window, or the factor "
                          "of a 'merge' before this");
    if (tensor->wraps || !tensor->fill.empty())
      return fail("'" + name + "' has a 'fill' or 'wraps' already");
    tensor->wraps = wraps;
    if (wraps)
      return true;
    if (!expect("="))
      return false;
    skipSpace();
    StringRef number = rest.split(';').first.rtrim();
    if (!isNumberText(number))
      return parseWord(tensor->fill, "a number or an attribute's name");
    tensor->fill = number;
    rest = rest.drop_front(number.size());
    return true;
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
    size_t clause = token;
    if (!parseTargets(targets))
      return false;
    bool namesAttr =
        keyword == "length" || keyword == "bind" ||
        (keyword == "size" && !peekWord().empty() && !llvm::isDigit(rest[0]));
    if (!(namesAttr ? parseWord(attr, "an attribute's name")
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
        name->sizeSource = attr;
        name->hasSize = true;
      } else {
        name->factor.tileable = true;
        rule.tiles = number;
      }
    }
    return true;
  }

  /// One factor of the signature, which is no group and is in no ring yet.
  bool parseRingFactor(unsigned &index, ArrayRef<unsigned> earlier = {}) {
    size_t known = rule.names.size();
    std::string name = takeName();
    if (name.empty())
      return fail("expected a factor");
    index = declare(name);
    if (index >= known)
      return fail("no tensor has the factor '" + name + "'");
    inClauses.insert(index);
    if (rule.names[index].isGroup || repeated.contains(index))
      return fail("'ring' does not apply to '" + name + "'");
    return !llvm::is_contained(earlier, index) ||
           fail("the ring has '" + name + "' twice");
  }

  /// `ring t = s`, and then perhaps `or g`, and `within N` or `mirrored`.
  bool parseRing() {
    auto takeKeyword = [&](StringRef word) {
      return peekWord() == word && take(word);
    };
    if (rule.ring)
      return fail("a rule has at most one ring");
    Ring &ring = rule.ring.emplace();
    if (!parseRingFactor(ring.traveller))
      return false;
    RulePattern::Name &traveller = rule.names[ring.traveller];
    if (std::exchange(traveller.factor.kind, FactorKind::Ring) !=
        FactorKind::Parallel)
      return fail("'" + traveller.text +
                  "' travels round a ring, so it cannot "
                  "be 'reduce', 'whole' or 'expand'");
    if (!expect("=") || !parseRingFactor(ring.leader, ring.traveller))
      return false;
    if (takeKeyword("or") &&
        !parseRingFactor(ring.relief.emplace(), {ring.traveller, ring.leader}))
      return false;
    // The op finds its ring in its position.
    rule.positional = true;
    ring.mirrored = takeKeyword("mirrored");
    return ring.mirrored || !takeKeyword("within") ||
           parseNumber(ring.reach.emplace(), 0);
  }

  /// The rest of `once x, y`, and then perhaps `in k`.
  bool parseOnce() {
    size_t first = onceTensors.size();
    do {
      StringRef name = takeWord();
      auto tensor = llvm::find_if(
          rule.tensors, [&](const auto &known) { return known.name == name; });
      if (tensor == rule.tensors.end())
        return fail("expected an operand or a result");
      onceTensors.emplace_back(&*tensor, token);
    } while (take(","));
    if (peekWord() != "in")
      return true;
    return take("in") && parseNames([&](RulePattern::Name &name) {
             for (auto [tensor, at] : llvm::drop_begin(onceTensors, first))
               tensor->once.push_back(&name - rule.names.data());
             return true;
           });
  }

  /// Without `in`, a tensor counts once in all the sums that it lacks.
  bool resolveOnce() {
    for (auto [tensor, at] : onceTensors) {
      token = at;
      auto isOpenSum = [&, tensor = tensor](unsigned name) {
        return rule.names[name].factor.kind == FactorKind::Reduced &&
               rule.reduction == Reduction::Sum && !mentions(*tensor, name);
      };
      if (tensor->once.empty())
        llvm::copy_if(llvm::seq<unsigned>(rule.names.size()),
                      std::back_inserter(tensor->once), isOpenSum);
      if (tensor->once.empty() || !llvm::all_of(tensor->once, isOpenSum))
        return fail("'" + tensor->name +
                    "' can count once only in a factor of 'reduce sum' that it "
                    "lacks");
    }
    return true;
  }

  bool parseMerge() {
    return parseNames([&](RulePattern::Name &name) {
      if (merged || name.isGroup || name.factor.kind != FactorKind::Parallel)
        return fail("'merge' takes one factor, which is no group, and is not "
                    "'reduce', 'whole' or 'expand'");
      merged = &name - rule.names.data();
      name.factor.kind = FactorKind::Expand;
      return name.factor.merges = true;
    });
  }

  /// The rest of `route t k = e`.
  bool parseRoute() {
    if (llvm::any_of(rule.names, [](auto &name) { return name.factor.routed; }))
      return fail("a rule has at most one route");
    bool isSecond = false;
    // The op finds the two ends in its position.
    rule.positional = true;
    return parseFlag(&Factor::routed) && expect("=") &&
           parseNames([&](RulePattern::Name &name) {
             if (std::exchange(isSecond, true) || name.isGroup ||
                 name.factor.routed || name.factor.kind != FactorKind::Parallel)
               return fail("a route leads to one other factor, which is no "
                           "group, and is not 'reduce', 'whole' or 'expand'");
             name.factor.kind = FactorKind::Destination;
             return true;
           });
  }

  bool parseClause() {
    StringRef keyword = takeWord();
    if (keyword == "route")
      return parseRoute();
    if (keyword == "once")
      return parseOnce();
    if (keyword == "each")
      return parseFlag(&Factor::isOwn);
    if (keyword == "merge")
      return parseMerge();
    if (keyword == "pure")
      return rule.pure = true;
    if (keyword == "ring")
      return parseRing();
    if (keyword == "reduce")
      return parseOwnReduction() && parseKind(FactorKind::Reduced);
    if (keyword == "scan")
      return parseScan();
    if (keyword == "fill" || keyword == "wraps")
      return parseEnds(keyword == "wraps");
    if (keyword == "copies")
      return rule.copies = true;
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

  bool hasDestination(const RulePattern::Tensor &tensor) const {
    return llvm::any_of(llvm::seq(rule.names.size()), [&](size_t name) {
      return rule.names[name].factor.kind == FactorKind::Destination &&
             mentions(tensor, name);
    });
  }

  bool isInTensor(unsigned name) const {
    return llvm::any_of(rule.tensors, [&](const auto &tensor) {
      return mentions(tensor, name);
    });
  }

  /// Whether the rule uses numbers as labels, as `x(0 1) -> y(1 0)` and
  /// `x(1 2) -> y(2 1)` do: it has a 0, or its factors are just 1, 2 and so on.
  bool numbersItsDimensions() const {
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

  /// Whether `name` is a dimension by itself in an operand, and is in every
  /// result.
  bool passesThrough(unsigned name) const {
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

  /// A number is a factor of that size. The 3 of `x(r 3) -> y(r 3)` is split
  /// like any other factor. The 2 of `(p 2)` and the 1 of `x(r c) -> y(r 1)`
  /// only describe a shape, so they stay whole unless a clause names them.
  void turnNumbersIntoSizes() {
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

  /// Splitting a factor that a result lacks would give each device another
  /// value of that result, so the rule must say what becomes of them.
  bool checkParallelFactors() {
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

  StringRef text;
  StringRef rest;
  /// The offset of the latest word or symbol, which is where an error points.
  size_t token = 0;
  /// The offset of each tensor's name.
  SmallVector<size_t> tensorTokens;
  /// The offset of each window, and the names in them.
  SmallVector<size_t> windowTokens;
  llvm::StringSet<> windowWords;
  /// Indices into `rule.names`: the numbers that one tensor has twice, and the
  /// names that a clause mentions.
  llvm::SmallDenseSet<unsigned> repeated, inClauses;
  /// The tensors of the `once` clauses, each with the offset of its name.
  SmallVector<std::pair<RulePattern::Tensor *, size_t>> onceTensors;
  /// The name in the `merge` clause.
  std::optional<unsigned> merged;
  std::string error;
  RulePattern rule;
};

} // namespace

llvm::Expected<RulePattern> parseRule(StringRef text) {
  return RuleParser(text).parse();
}

} // namespace shardwright::spmd
