// The clauses of a rule, which follow its tensors.

#include "shardwright/rules/rule_parser.h"
#include "shardwright/rules/windows.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace shardwright::spmd {

static constexpr StringLiteral kClauses[] = {
    "reduce",   "masks",   "whole", "expand", "positional", "keeps",
    "defers",   "product", "inner", "tile",   "length",     "size",
    "multiple", "bind",    "scan",  "fill",   "wraps",      "copies",
    "ring",     "once",    "each",  "merge",  "pure",       "route"};

bool RuleParser::parseNames(function_ref<bool(RulePattern::Name &)> update) {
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

bool RuleParser::parseFlag(bool Factor::*flag) {
  return parseNames([&](auto &name) { return name.factor.*flag = true; });
}

bool RuleParser::parseKind(FactorKind kind) {
  return parseNames([&](RulePattern::Name &name) {
    FactorKind earlier = std::exchange(name.factor.kind, kind);
    return earlier == FactorKind::Parallel || earlier == kind ||
           fail("'" + name.text +
                "' can be only one of 'reduce', 'whole' and 'expand'");
  });
}

bool RuleParser::parseTargets(SmallVectorImpl<RulePattern::Name *> &targets) {
  auto add = [&](RulePattern::Name &name) {
    targets.push_back(&name);
    return true;
  };
  return parseNames(add) && expect("=");
}

bool RuleParser::parseReduction(Reduction &reduction) {
  std::optional<Reduction> parsed = symbolizeReduction(takeWord());
  reduction = parsed.value_or(reduction);
  return parsed || fail("expected 'sum', 'max' or 'min'");
}

bool RuleParser::parseOwnReduction() {
  Reduction earlier = rule.reduction;
  bool reducesAlready = llvm::any_of(rule.names, [](const auto &name) {
    return name.factor.kind == FactorKind::Reduced ||
           name.factor.scan != Scan::None;
  });
  return parseReduction(rule.reduction) &&
         (!reducesAlready || earlier == rule.reduction ||
          fail("different reductions do not commute; 'expand' one of them"));
}

bool RuleParser::parseScan() {
  Scan scan = take("reverse") ? Scan::Reverse : Scan::Forward;
  return parseOwnReduction() && parseNames([&](RulePattern::Name &name) {
           name.factor.scan = scan;
           return true;
         });
}

bool RuleParser::parseEnds(bool wraps) {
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

bool RuleParser::parseTensorNames(SmallVectorImpl<unsigned> &indices,
                                  bool operands, StringRef separator) {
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

bool RuleParser::parseLinearity(bool deferred) {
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

bool RuleParser::parseSetting(StringRef keyword) {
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

bool RuleParser::parseRingFactor(unsigned &index, ArrayRef<unsigned> earlier) {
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

bool RuleParser::parseRing() {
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

bool RuleParser::parseOnce() {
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

bool RuleParser::resolveOnce() {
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

bool RuleParser::parseMerge() {
  return parseNames([&](RulePattern::Name &name) {
    if (merged || name.isGroup || name.factor.kind != FactorKind::Parallel)
      return fail("'merge' takes one factor, which is no group, and is not "
                  "'reduce', 'whole' or 'expand'");
    merged = &name - rule.names.data();
    name.factor.kind = FactorKind::Expand;
    return name.factor.merges = true;
  });
}

bool RuleParser::parseRoute() {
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

bool RuleParser::parseClause() {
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

bool RuleParser::parseClauses() {
  take(";");
  while (!rest.trim().empty())
    if (!parseClause() || (!rest.trim().empty() && !expect(";")))
      return false;
  return true;
}

} // namespace shardwright::spmd
