#include "shardwright/check/interpreter/runs_of_rows.h"

#include <algorithm>

using namespace mlir;

namespace shardwright::interpreter {

using Operands = ArrayRef<const Tensor *>;

static Tensor garbage(RankedTensorType type) {
  return makeGarbage(type.getElementType(), type.getShape());
}

static int64_t getRowLength(const Tensor &tensor) {
  return ShapedType::getNumElements(ArrayRef(tensor.shape).drop_front());
}

/// The group of each row that is in a run.
static std::vector<int64_t> findGroups(const Tensor &sizes, int64_t rows) {
  std::vector<int64_t> groups;
  for (auto [group, size] : llvm::enumerate(sizes.elements))
    groups.insert(
        groups.end(),
        std::clamp(size.asInt(), int64_t{0}, rows - std::ssize(groups)),
        static_cast<int64_t>(group));
  return groups;
}

Tensor evaluate(nn::GroupedMatmulOp op, Operands x) {
  const Tensor &lhs = *x[0], &weights = *x[1];
  std::vector<int64_t> groups = findGroups(*x[2], lhs.shape[0]);
  Tensor result = garbage(op.getType());
  forEachIndex({std::ssize(groups), result.shape[1]}, [&](const Index &at) {
    double sum = 0;
    for (int64_t k = 0; k < lhs.shape[1]; ++k)
      sum += lhs[{at[0], k}].asFloat() *
             weights[{groups[at[0]], k, at[1]}].asFloat();
    result[at] = Scalar::ofFloat(sum);
  });
  return result;
}

Tensor evaluate(nn::GroupedOuterOp op, Operands x) {
  const Tensor &lhs = *x[0], &rhs = *x[1];
  std::vector<int64_t> groups = findGroups(*x[2], lhs.shape[0]);
  Tensor result(op.getType());
  forEachIndex(
      {std::ssize(groups), lhs.shape[1], rhs.shape[1]}, [&](const Index &at) {
        Scalar &sum = result[{groups[at[0]], at[1], at[2]}];
        sum =
            Scalar::ofFloat(sum.asFloat() + lhs[{at[0], at[1]}].asFloat() *
                                                rhs[{at[0], at[2]}].asFloat());
      });
  return result;
}

Tensor evaluate(nn::LeadingRowsOp op, Operands x) {
  Tensor result = garbage(op.getType());
  int64_t rows =
      std::clamp(x[1]->elements[0].asInt(), int64_t{0}, result.shape[0]);
  std::copy_n(x[0]->elements.begin(), rows * getRowLength(result),
              result.elements.begin());
  return result;
}

/// The first row of each run, laid out like `counts`. Fails unless all lie
/// within `rows`.
static FailureOr<Tensor> findStarts(Operation *op, const Tensor &counts,
                                    bool byPosition, int64_t rows,
                                    int64_t rank) {
  Tensor starts = counts;
  Index order = counts.shape;
  if (!byPosition)
    std::swap(order[0], order[1]);
  int64_t end = 0, least = 0;
  forEachIndex(order, [&](Index at) {
    if (!byPosition)
      std::swap(at[0], at[1]);
    starts[at] = Scalar::ofInt(end);
    end += counts[at].asInt();
    least = std::min(least, counts[at].asInt());
  });
  if (least < 0)
    return op->emitOpError("has a run of ")
           << least << " rows on rank " << rank;
  if (end > rows)
    return op->emitOpError("has ")
           << end << " rows on rank " << rank << ", but room for " << rows;
  return starts;
}

FailureOr<Shards> exchangeRuns(spmd::RaggedAllToAllOp op, const Shards &input,
                               const Shards &sent, const Shards &received,
                               const Ranks &ranks) {
  Shards results(ranks.size(), garbage(op.getType())), sources, targets;
  for (int64_t rank = 0; rank < ranks.size(); ++rank) {
    FailureOr<Tensor> from =
        findStarts(op, sent[rank], !op.getBack(), input[rank].shape[0], rank);
    if (failed(from))
      return failure();
    FailureOr<Tensor> to = findStarts(op, received[rank], op.getBack(),
                                      results[rank].shape[0], rank);
    if (failed(to))
      return failure();
    sources.push_back(std::move(*from));
    targets.push_back(std::move(*to));
  }

  ArrayRef<spmd::AxisAttr> axes = op.getAxes().getAxes();
  int64_t length = getRowLength(input[0]), runs = sent[0].shape[1];
  for (int64_t rank = 0; rank < ranks.size(); ++rank)
    for (int64_t run = 0; run < std::ssize(sent[0].elements); ++run) {
      Index here = {run / runs, run % runs};
      Index there = {ranks.position(rank, axes), here[1]};
      int64_t sender = ranks.peer(rank, axes, here[0]);
      int64_t rows = sent[sender][there].asInt();
      if (int64_t expected = received[rank][here].asInt(); rows != expected)
        return op.emitOpError("sends ")
               << rows << " rows from rank " << sender << " to rank " << rank
               << ", which expects " << expected;
      std::copy_n(input[sender].elements.begin() +
                      sources[sender][there].asInt() * length,
                  rows * length,
                  results[rank].elements.begin() +
                      targets[rank][here].asInt() * length);
    }
  return results;
}

} // namespace shardwright::interpreter
