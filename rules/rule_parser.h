// The parser behind `parseRule`, which only its own files include.

#ifndef SHARDWRIGHT_RULES_RULE_PARSER_H
#define SHARDWRIGHT_RULES_RULE_PARSER_H

#include "shardwright/rules/notation.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"

namespace shardwright::spmd {

/// Recursive descent. Each method returns false once it has recorded an error.
class RuleParser {
public:
  explicit RuleParser(llvm::StringRef text) : text(text), rest(text) {}

  llvm::Expected<RulePattern> parse();

private:
  // Words and symbols, in rule_parser.cc.

  bool fail(const llvm::Twine &message);
  void skipSpace();
  bool peek(llvm::StringRef symbol);
  bool take(llvm::StringRef symbol);
  bool expect(llvm::StringRef symbol);
  llvm::StringRef peekWord();
  llvm::StringRef takeWord();
  /// `k`, `rows...` or `...`; empty if none follows.
  std::string takeName();
  bool parseWord(std::string &word, llvm::StringRef what);
  bool parseNumber(int64_t &number, int64_t least);

  // The tensors, in rule_parser.cc.

  unsigned declare(const std::string &name);
  /// The rest of `[2 * s + k - pad]`. Which of its words are factors is known
  /// only at the rule's end, so for now all count as attributes.
  bool parseWindow(RulePattern::Tensor &tensor);
  bool resolveTerm(RulePattern::Term &term);
  bool resolveWindow(size_t at, RulePattern::Window &window);
  bool resolveWindows();
  bool parseDim(RulePattern::Tensor &tensor);
  bool parseTensor();
  /// The operands or the results. There are none unless `NAME(` follows.
  bool parseTensors();
  bool parseSignature();

  // The clauses, in rule_parser_clauses.cc.

  /// Calls `update` on each of one or more names that the signature has.
  bool parseNames(llvm::function_ref<bool(RulePattern::Name &)> update);
  bool parseFlag(bool Factor::*flag);
  bool parseKind(FactorKind kind);
  /// Parses the `NAMES =` of a clause such as `size g r = 4`.
  bool parseTargets(llvm::SmallVectorImpl<RulePattern::Name *> &targets);
  bool parseReduction(Reduction &reduction);
  /// The one reduction of all the `reduce` and `scan` clauses.
  bool parseOwnReduction();
  bool parseScan();
  /// The rest of `wraps x` or of `fill x = VALUE`.
  bool parseEnds(bool wraps);
  bool parseTensorNames(llvm::SmallVectorImpl<unsigned> &indices, bool operands,
                        llvm::StringRef separator);
  bool parseLinearity(bool deferred);
  /// The clauses of the form `KEYWORD NAMES = VALUE`.
  bool parseSetting(llvm::StringRef keyword);
  /// One factor of the signature, which is no group and is in no ring yet.
  bool parseRingFactor(unsigned &index, llvm::ArrayRef<unsigned> earlier = {});
  /// `ring t = s`, and then perhaps `or g`, and `within N` or `mirrored`.
  bool parseRing();
  /// The rest of `once x, y`, and then perhaps `in k`.
  bool parseOnce();
  /// Without `in`, a tensor counts once in all the sums that it lacks.
  bool resolveOnce();
  bool parseMerge();
  /// The rest of `route t k = e`.
  bool parseRoute();
  bool parseClause();
  bool parseClauses();

  // What follows from the whole rule, in rule_parser.cc.

  static bool mentions(const RulePattern::Tensor &tensor, unsigned name);
  bool hasDestination(const RulePattern::Tensor &tensor) const;
  bool isInTensor(unsigned name) const;
  /// Whether the rule uses numbers as labels, as `x(0 1) -> y(1 0)` and
  /// `x(1 2) -> y(2 1)` do: it has a 0, or its factors are just 1, 2 and so on.
  bool numbersItsDimensions() const;
  /// Whether `name` is a dimension by itself in an operand, and is in every
  /// result.
  bool passesThrough(unsigned name) const;
  /// A number is a factor of that size. The 3 of `x(r 3) -> y(r 3)` is split
  /// like any other factor. The 2 of `(p 2)` and the 1 of `x(r c) -> y(r 1)`
  /// only describe a shape, so they stay whole unless a clause names them.
  void turnNumbersIntoSizes();
  /// Splitting a factor that a result lacks would give each device another
  /// value of that result, so the rule must say what becomes of them.
  bool checkParallelFactors();

  llvm::StringRef text;
  llvm::StringRef rest;
  /// The offset of the latest word or symbol, which is where an error points.
  size_t token = 0;
  /// The offset of each tensor's name.
  llvm::SmallVector<size_t> tensorTokens;
  /// The offset of each window, and the names in them.
  llvm::SmallVector<size_t> windowTokens;
  llvm::StringSet<> windowWords;
  /// Indices into `rule.names`: the numbers that one tensor has twice, and the
  /// names that a clause mentions.
  llvm::SmallDenseSet<unsigned> repeated, inClauses;
  /// The tensors of the `once` clauses, each with the offset of its name.
  llvm::SmallVector<std::pair<RulePattern::Tensor *, size_t>> onceTensors;
  /// The name in the `merge` clause.
  std::optional<unsigned> merged;
  std::string error;
  RulePattern rule;
};

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_RULE_PARSER_H
