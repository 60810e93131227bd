#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_TERMS_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_TERMS_H

#include "shardwright/passes/sharding/planner/digest.h"

namespace shardwright::spmd::planner {

/// Describes tensors and ops as terms, and gives equal terms one number.
class TermTable {
public:
  /// The last of `ways` is the microbatches'.
  TermTable(const Outline &outline, llvm::ArrayRef<const Way *> ways,
            std::vector<Term> &terms)
      : outline(outline), ways(ways), terms(terms) {}

  unsigned add(Term term);

  /// The tensor as `splits` has it. An argument or a result is there for all
  /// microbatches at once, if `whole` asks for that.
  Extent describe(unsigned tensor, Extent::Holder holder,
                  std::vector<Split> Way::*splits = &Way::planned,
                  bool whole = false) const;

  /// For an op that is a product.
  unsigned addProduct(unsigned op);

  /// For an op that works in tiles: the product that it cuts into them.
  std::optional<Extent> describeTiled(unsigned op) const;

  /// What the axes send for one of an op's tensors, if any sends anything.
  std::optional<Exchange> describeExchange(unsigned op, unsigned slot);

private:
  /// The op's factors that `accept`, with the others as 1.
  Shape describeFactors(unsigned op,
                        llvm::function_ref<bool(const Factor &)> accept) const;
  /// One factor, split as the first tensor that has it is.
  Shape describeFactor(const Outline::Op &op, unsigned factor) const;

  const Outline &outline;
  llvm::ArrayRef<const Way *> ways;
  std::vector<Term> &terms;
  std::map<Term, unsigned> numbers;
};

/// Adds `coefficient` times `term`, and keeps the terms in order.
void accumulate(Sum &sum, unsigned term, double coefficient);

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_TERMS_H
