#include "shardwright/passes/device/custom/localize_body.h"

#include "shardwright/passes/common/rewrites.h"
#include "shardwright/passes/import/custom/body.h"
#include "shardwright/passes/sharding/partition/split_op.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::nn {
namespace {

/// Follows the splits at a body's boundary to each of its dimensions.
class SplitTracer {
public:
  SplitTracer(CustomOp op, LayoutTable &layouts)
      : op(op), body(*op.getBody()), layouts(layouts) {}

  LogicalResult trace(ArrayAttr position, RuleCache &rules) {
    for (Operation &inner : body.without_terminator()) {
      FailureOr<const OpRule *> rule = rules.lookup(&inner);
      if (failed(rule))
        return failure();
      if (*rule)
        sites.push_back({&inner, *rule, FactorAxes((*rule)->factors.size())});
      else
        opaque.push_back(&inner);
    }
    SmallVector<Value> boundary(body.getArguments());
    llvm::append_range(boundary, body.back().getOperands());
    for (auto [value, shard] :
         llvm::zip_equal(boundary, position.getAsRange<ShardAttr>())) {
      const Layout *layout =
          layouts.read(shard.getSharding(), getTensorType(value));
      if (splits.try_emplace(value, layout->dims).first->second != layout->dims)
        return refuse(&body.back());
      fixed.insert(value);
    }
    while (llvm::count_if(sites, [&](Site &site) { return spread(site); })) {
    }
    return success();
  }

  /// An op that can be split as it is asked to only in its expanded form.
  Operation *findOpToExpand() const {
    for (const Site &site : sites)
      for (auto [factor, axes] : llvm::zip(site.rule->factors, site.factors))
        if (factor.kind == FactorKind::Expand && !axes.empty())
          return site.op;
    return nullptr;
  }

  LogicalResult rewrite(bool getsCarries) {
    for (Operation *inner : opaque)
      if (touchesSplit(inner))
        return refuse(inner);
    SmallVector<SplitOp> splitOps;
    for (const Site &site : sites) {
      SplitOp split{site.op, site.rule, {}, &site.factors};
      if (!findLayouts(site, split.layouts) ||
          needsNeighbours(site, getsCarries))
        return refuse(site.op);
      if (touchesSplit(site.op))
        splitOps.push_back(std::move(split));
    }
    for (auto &[value, dims] : splits)
      Value(value).setType(getTensorType(value).clone(
          Layout{dims}.getLocalShape(getShape(value))));
    for (const SplitOp &split : splitOps)
      adaptToShards(layouts, split);
    return success();
  }

  LogicalResult refuse(Operation *inner) {
    InFlightDiagnostic error = emitError(op.getLoc());
    error << "the rule of '" << op.getOpName()
          << "' allows a split with which its body cannot run on one shard";
    error.attachNote(inner->getLoc())
        << "this " << inner->getName()
        << " needs a dimension whole, even, or split like another";
    return error;
  }

private:
  using Dims = SmallVector<Axes, 4>;

  struct Site {
    Operation *op;
    const OpRule *rule;
    FactorAxes factors;
  };

  /// Nothing in a body communicates. A scan there covers the shard, which is
  /// right only if the custom op's own rule has its results carried on.
  static bool needsNeighbours(const Site &site, bool getsCarries) {
    return llvm::any_of(llvm::seq(site.factors.size()), [&](size_t factor) {
      return !site.factors[factor].empty() &&
             (site.rule->hasWindow(factor) ||
              (site.rule->factors[factor].scan != Scan::None && !getsCarries));
    });
  }

  Dims &getDims(Value value) {
    return splits.try_emplace(value, getRank(value)).first->second;
  }

  bool touchesSplit(Operation *root) const {
    auto isSplit = [&](Value value) {
      return !Layout{splits.lookup(value)}.isReplicated();
    };
    bool touches = false;
    root->walk([&](Operation *inner) {
      touches |= llvm::any_of(inner->getOperands(), isSplit) ||
                 llvm::any_of(inner->getResults(), isSplit);
    });
    return touches;
  }

  /// Passes splits between the site's tensors, by its rule, and returns whether
  /// any changed. A split only gets finer, so repeating this ends.
  bool spread(Site &site) {
    bool grew = false;
    auto grow = [&](Axes &axes, ArrayRef<Axis> longer) {
      if (getGroupSize(longer) <= getGroupSize(axes))
        return;
      axes.assign(longer.begin(), longer.end());
      grew = true;
    };
    for (auto [index, tensor] : llvm::enumerate(site.rule->tensors)) {
      Value value = getTensor(site.op, index);
      for (auto [position, dim] : llvm::enumerate(tensor.dims)) {
        Axes &axes = getDims(value)[position];
        FactorAxes shares =
            projectDim(layouts.getMesh(), *site.rule, dim, axes);
        for (auto [factor, share] : llvm::zip(dim, shares))
          grow(site.factors[factor], share);
        if (std::optional<Axes> joined = join(site, dim);
            joined && !fixed.contains(value))
          grow(axes, *joined);
      }
    }
    return grew;
  }

  static std::optional<Axes> join(const Site &site, const DimFactors &dim) {
    FactorAxes shares;
    for (unsigned factor : dim)
      shares.push_back(site.factors[factor]);
    return joinDim(*site.rule, dim, shares);
  }

  /// Fails unless the site's tensors are split just as its factors are.
  bool findLayouts(const Site &site, SmallVectorImpl<const Layout *> &found) {
    for (auto [index, tensor] : llvm::enumerate(site.rule->tensors)) {
      found.push_back(nullptr);
      if (!tensor.type)
        continue;
      Layout expected;
      for (const DimFactors &dim : tensor.dims) {
        std::optional<Axes> axes = join(site, dim);
        if (!axes)
          return false;
        expected.dims.push_back(*axes);
      }
      ArrayRef<int64_t> shape = tensor.type.getShape();
      found.back() =
          layouts.intern({getDims(getTensor(site.op, index))}, shape);
      if (found.back() != layouts.intern(expected, shape))
        return false;
    }
    return true;
  }

  CustomOp op;
  Block &body;
  LayoutTable &layouts;
  std::vector<Site> sites;
  SmallVector<Operation *> opaque;
  DenseMap<Value, Dims> splits;
  /// Values at the body's boundary. The custom op's rule decides their splits,
  /// so `spread` leaves them alone.
  DenseSet<Value> fixed;
};

} // namespace

LogicalResult localizeBody(CustomOp op, ArrayAttr position, bool getsCarries,
                           LayoutTable &layouts, RuleCache &rules) {
  while (true) {
    separateConstants(*op.getBody());
    SplitTracer tracer(op, layouts);
    if (failed(tracer.trace(position, rules)))
      return failure();
    // Expand while the types are still whole, so that a mean divides by the
    // whole tensor's count and not by the shard's.
    Operation *inner = tracer.findOpToExpand();
    if (!inner)
      return tracer.rewrite(getsCarries);
    if (failed(expandOnce(inner)))
      return tracer.refuse(inner);
  }
}

} // namespace shardwright::nn
