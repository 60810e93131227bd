#include "shardwright/passes/graph/simplify/parts.h"

#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/spmd/signature.h"

#include <numeric>
#include <set>

using namespace mlir;

namespace shardwright::nn {

static bool slicesAlong(Operation *op, int64_t dim) {
  auto slice = dyn_cast<SliceOp>(op);
  return slice && slice.getDim() == dim && slice.getStep() == 1;
}

/// The dimension of the result that is `dim` of the operand, or its major
/// factor.
static std::optional<int64_t> findMajorFactor(ReshapeOp reshape, int64_t dim) {
  ArrayRef<int64_t> from = getShape(reshape.getInput());
  int64_t wanted = ShapedType::getNumElements(from.take_front(dim)), outer = 1;
  for (auto [index, size] : llvm::enumerate(getShape(reshape))) {
    if (outer == wanted && size > 1)
      return from[dim] % size == 0 ? std::optional<int64_t>(index)
                                   : std::nullopt;
    outer *= size;
  }
  return std::nullopt;
}

/// Whether `op` is elementwise, and each operand is a single element or a known
/// node that has the fused dimension just as `node` does.
bool Parts::isUniform(Operation *op, const Node &node) const {
  if (!isa<ElementwiseOpInterface>(op) || isa<RandomBitsOp>(op) ||
      getShape(op->getResult(0)) != getShape(node.value))
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    auto known = places.find(operand);
    if (known == places.end())
      return isa<RankedTensorType>(operand.getType()) &&
             getTensorType(operand).getNumElements() == 1;
    const Node &other = nodes[known->second];
    return !other.isPart && getShape(operand) == getShape(node.value) &&
           std::tie(other.dim, other.start, other.unit) ==
               std::tie(node.dim, node.start, node.unit);
  });
}

std::optional<Parts::Node> Parts::follow(const Node &node,
                                         Operation *user) const {
  if (user->getNumResults() != 1 || places.contains(user->getResult(0)))
    return std::nullopt;
  Node next = node;
  next.value = user->getResult(0);
  // An annotation describes the old shape, which only a part keeps.
  bool isAnnotated = user->hasAttr(spmd::kShardingAttr);
  if (slicesAlong(user, node.dim)) {
    next.start +=
        static_cast<int64_t>(cast<SliceOp>(user).getStart()) * node.unit;
    next.isPart = isAnnotated || user->use_empty() ||
                  !llvm::all_of(user->getUsers(), [&](Operation *further) {
                    return slicesAlong(further, node.dim);
                  });
    return next;
  }
  if (auto slice = dyn_cast<SliceOp>(user);
      slice && slice.getDim() == node.dim) {
    next.start = slice.getStart();
    next.step = slice.getStep();
    next.isPart = true;
    int64_t total = getShape(nodes.front().value).back();
    bool spansAll = getShape(node.value)[node.dim] == total &&
                    total % next.step == 0 && next.start < next.step &&
                    getShape(slice)[node.dim] == total / next.step;
    return spansAll ? std::optional(next) : std::nullopt;
  }
  if (isAnnotated)
    return std::nullopt;
  if (auto transpose = dyn_cast<TransposeOp>(user)) {
    ArrayRef<int64_t> order = transpose.getPermutation();
    next.dim = llvm::find(order, node.dim) - order.begin();
    return next;
  }
  if (auto reshape = dyn_cast<ReshapeOp>(user)) {
    std::optional<int64_t> dim = findMajorFactor(reshape, node.dim);
    if (!dim)
      return std::nullopt;
    next.dim = *dim;
    next.unit *= getShape(node.value)[node.dim] / getShape(reshape)[*dim];
    return next;
  }
  return isUniform(user, node) ? std::optional(next) : std::nullopt;
}

std::optional<Parts> Parts::find(Value whole, int64_t shards) {
  if (getTensorType(whole).getNumElements() <= 1)
    return std::nullopt;
  Parts parts;
  parts.nodes.push_back({.value = whole, .dim = getRank(whole) - 1});
  parts.places[whole] = 0;
  for (size_t index = 0; index < parts.nodes.size(); ++index) {
    Node node = parts.nodes[index];
    if (node.isPart)
      continue;
    // An op with several operands is reached again from the last of them.
    for (Operation *user : node.value.getUsers())
      if (std::optional<Node> next = parts.follow(node, user)) {
        next->source = index;
        parts.places[next->value] = parts.nodes.size();
        parts.nodes.push_back(*next);
      }
  }
  auto isFollowed = [&](Operation *user) {
    return user->getNumResults() == 1 &&
           parts.places.contains(user->getResult(0));
  };
  for (const Node &node : parts.nodes)
    if (!node.isPart && !llvm::all_of(node.value.getUsers(), isFollowed))
      return std::nullopt;
  return parts.chooseView(shards) ? std::optional(parts) : std::nullopt;
}

/// Whether all parts have the same step, and at least two differ.
bool Parts::doAlternate() const {
  std::set<int64_t> starts;
  for (const Node &node : nodes) {
    if (node.isPart && node.step != step)
      return false;
    if (node.isPart)
      starts.insert(node.start);
  }
  return starts.size() > 1 && getShape(nodes.front().value).back() > step;
}

bool Parts::chooseView(int64_t shards) {
  for (const Node &node : nodes)
    step = std::max(step, node.step);
  if (step > 1)
    return doAlternate();

  int64_t total = getShape(nodes.front().value).back();
  std::set<int64_t> cuts = {0, total};
  std::set<std::pair<int64_t, int64_t>> taken;
  // The greatest common divisor of the cuts, and a multiple of all units.
  int64_t common = total, units = 1;
  for (const Node &node : nodes) {
    int64_t stop = node.start + getShape(node.value)[node.dim] * node.unit;
    cuts.insert({node.start, stop});
    common = std::gcd(common, std::gcd(node.start, stop));
    units = std::lcm(units, node.unit);
    if (node.isPart)
      taken.emplace(node.start, stop);
  }
  if (taken.size() < 2 || common % units != 0)
    return false;
  if (llvm::all_of(taken, [&](auto part) {
        return part.second - part.first == common;
      })) {
    partSize = common;
    return partSize > 1;
  }

  // A slice that spans a cut would come out interleaved itself.
  for (auto [start, stop] : taken)
    if (start == stop || *cuts.upper_bound(start) != stop)
      return false;
  slices = std::gcd(shards, common / units);
  for (auto [start, stop] : llvm::zip(cuts, llvm::drop_begin(cuts)))
    sizes.push_back(stop - start);
  return areInterleaved();
}

Shape Parts::getViewedShape(ArrayRef<int64_t> shape, int64_t dim,
                            int64_t unit) const {
  Shape viewed(shape);
  int64_t inner = step > 1           ? step
                  : areInterleaved() ? shape[dim] / slices
                                     : partSize / unit;
  viewed[dim] /= inner;
  viewed.insert(viewed.begin() + dim + 1, inner);
  return viewed;
}

/// The node's value in its viewed shape, from those of the nodes before it.
Value Parts::rebuild(const Node &node, IRMapping &viewedValues,
                     RewriterBase &rewriter) const {
  const Node &source = nodes[node.source];
  Operation *op = node.value.getDefiningOp();
  int64_t dim = getPartDim(node.dim);
  if (node.step > 1)
    return rewriter.create<SliceOp>(op->getLoc(),
                                    viewedValues.lookup(source.value), dim,
                                    node.start, node.start + 1);
  Shape shape = getViewedShape(getShape(node.value), node.dim, node.unit);
  if (isa<SliceOp>(op)) {
    int64_t start = (node.start - source.start) /
                    (areInterleaved() ? slices * node.unit : partSize);
    return rewriter.create<SliceOp>(op->getLoc(),
                                    viewedValues.lookup(source.value), dim,
                                    start, start + shape[dim]);
  }

  Operation *viewed = rewriter.clone(*op, viewedValues);
  viewed->getResult(0).setType(getTensorType(node.value).clone(shape));
  if (auto transpose = dyn_cast<TransposeOp>(viewed)) {
    Shape order;
    for (int64_t from : transpose.getPermutation()) {
      if (from <= source.dim)
        order.push_back(from);
      if (from >= source.dim)
        order.push_back(from + 1);
    }
    transpose.setPermutation(order);
  }
  return viewed->getResult(0);
}

void Parts::takeFrom(Value viewed, RewriterBase &rewriter) const {
  IRMapping viewedValues;
  viewedValues.map(nodes.front().value, viewed);
  for (const Node &node : llvm::drop_begin(nodes)) {
    Operation *op = node.value.getDefiningOp();
    rewriter.setInsertionPoint(op);
    Value rebuilt = rebuild(node, viewedValues, rewriter);
    viewedValues.map(node.value, rebuilt);
    if (!node.isPart)
      continue;
    auto part =
        rewriter.create<ReshapeOp>(op->getLoc(), rebuilt, getShape(node.value));
    part->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    rewriter.replaceAllUsesWith(node.value, part);
  }
  for (const Node &node : llvm::reverse(llvm::drop_begin(nodes)))
    rewriter.eraseOp(node.value.getDefiningOp());
}

} // namespace shardwright::nn
