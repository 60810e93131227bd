#include "shardwright/passes/sharding/partition/agreement.h"

#include "shardwright/passes/sharding/search/rings.h"
#include "shardwright/passes/sharding/search/strategy.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::spmd {

/// Whether `layouts` are what `factors` give, with `kept` passing through the
/// tensors of `linearity`.
static bool matches(const OpRule &rule, ArrayRef<const Layout *> layouts,
                    const FactorAxes &factors, const Linearity &linearity,
                    ArrayRef<Axis> kept) {
  for (unsigned tensor = 0; tensor < layouts.size(); ++tensor) {
    if (!layouts[tensor])
      continue;
    std::optional<Layout> expected = getLayout(rule, tensor, factors);
    if (!expected)
      return false;
    if (!kept.empty() && (llvm::is_contained(linearity.operands, tensor) ||
                          llvm::is_contained(linearity.results, tensor))) {
      if (!expected->partial.empty() &&
          expected->reduction != linearity.reduction)
        return false;
      llvm::append_range(expected->partial, kept);
      expected->reduction = linearity.reduction;
    }
    // A device may also read its windows from the whole dimension.
    for (const Window &window : rule.tensors[tensor].windows)
      if (layouts[tensor]->dims[window.dim].empty())
        expected->dims[window.dim].clear();
    expected->normalize(rule.tensors[tensor].type.getShape());
    if (*expected != *layouts[tensor])
      return false;
  }
  return true;
}

std::optional<FactorAxes> findFactorAxes(const Mesh &mesh, const OpRule &rule,
                                         ArrayRef<const Layout *> layouts) {
  FactorAxes factors(rule.factors.size());
  for (auto [tensor, layout] : llvm::zip(rule.tensors, layouts))
    for (auto [index, dim] : llvm::enumerate(tensor.dims))
      for (auto [factor, share] :
           llvm::zip(dim, projectDim(mesh, rule, dim, layout->dims[index])))
        if (!tensor.findWindow(index))
          factors[factor] = share;

  Axes used;
  SmallVector<unsigned> takers;
  for (auto [index, factor, axes] : llvm::enumerate(rule.factors, factors)) {
    if (factor.kind == FactorKind::Ring) {
      if (!axes.empty() &&
          (axes != factors[rule.ring->leader] || !formsRing(mesh, axes)))
        return std::nullopt;
      continue;
    }
    for (Axis axis : axes) {
      if (factor.kind == FactorKind::Expand)
        return std::nullopt;
      for (auto [other, taker] : llvm::zip(used, takers))
        if (areInConflict(rule, index, axis, taker, other))
          return std::nullopt;
      used.push_back(axis);
      takers.push_back(index);
    }
  }
  if (matches(rule, layouts, factors, {}, {}))
    return factors;
  for (const Linearity &linearity : rule.linearities) {
    const Layout *first = layouts[linearity.operands.front()];
    if (first &&
        llvm::none_of(first->partial,
                      [&](Axis a) { return overlapsAny(a, used); }) &&
        matches(rule, layouts, factors, linearity, first->partial))
      return factors;
  }
  return std::nullopt;
}

/// The part of `split` that is major to `first`, which may be a piece of one of
/// its axes.
static Axes getAxesBefore(Axis first, ArrayRef<Axis> split) {
  Axes major;
  for (Axis axis : split) {
    if (axis.overlaps(first)) {
      if (axis.preSize < first.preSize)
        major.push_back(axis.split(first.preSize / axis.preSize).first);
      break;
    }
    major.push_back(axis);
  }
  return major;
}

/// Whether each dimension's shards move from their positions in one list to the
/// same positions in the other. The lists name the dimensions' minor axes in
/// order, and end with axes that only one of the layouts splits over.
static bool permutes(ArrayRef<Axis> from, ArrayRef<Axis> to,
                     ArrayRef<int64_t> shape, const Layout &input,
                     const Layout &result) {
  // Takes from `list` the axes with which `split` ends, and returns the
  // split's major axes and those.
  auto takeMinor = [](ArrayRef<Axis> &list, ArrayRef<Axis> split,
                      int64_t size) -> std::optional<std::pair<Axes, Axes>> {
    if (list.empty())
      return std::nullopt;
    Axes major = getAxesBefore(list.front(), split);
    for (size_t count = 1; count <= list.size(); ++count) {
      Axes minor(list.take_front(count)), joined = major;
      llvm::append_range(joined, minor);
      if (ArrayRef(normalizeSplit(size, joined)) != split)
        continue;
      list = list.drop_front(count);
      return std::pair(major, minor);
    }
    return std::nullopt;
  };
  for (auto [size, before, after] : llvm::zip(shape, input.dims, result.dims)) {
    if (before == after)
      continue;
    auto was = takeMinor(from, before, size), now = takeMinor(to, after, size);
    if (!was || !now || was->first != now->first ||
        !haveSameShards(getChunkSize(size, was->first), was->second,
                        now->second))
      return false;
  }
  auto isIdle = [](ArrayRef<Axis> rest, const Layout &layout) {
    return llvm::none_of(rest, [&](Axis axis) {
      return layout.splitsOver(axis) || overlapsAny(axis, layout.partial);
    });
  };
  return isIdle(from, input) && isIdle(to, result) &&
         input.partial == result.partial && input.reduction == result.reduction;
}

bool changesLayoutAsSaid(const Mesh &mesh, Operation *op, const Layout &input,
                         const Layout &result) {
  auto list = getAxisList(op);
  if (!list || isa<FillPaddingOp>(op))
    return false;
  Axes axes = mesh.resolve(list);
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op->getResult(0).getType()).getShape();
  if (auto permute = dyn_cast<PermuteOp>(op))
    return permutes(axes, mesh.resolve(permute.getTo()), shape, input, result);

  // Put the axes on the side that lacks them, where the other side has them.
  Layout before = input, after = result;
  bool possible = true;
  auto addPartial = [&](Layout &lacking, const Layout &having,
                        Reduction reduction) {
    possible = having.reduction == reduction &&
               (lacking.partial.empty() || lacking.reduction == reduction);
    llvm::append_range(lacking.partial, axes);
    lacking.reduction = reduction;
  };
  auto addSplit = [&](Layout &lacking, uint64_t dim) {
    llvm::append_range(lacking.dims[dim], axes);
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](AllSliceOp slice) { addSplit(before, slice.getDim()); })
      .Case([&](AllGatherOp gather) { addSplit(after, gather.getDim()); })
      .Case([&](AllReduceOp reduce) {
        addPartial(after, input, reduce.getReduction());
      })
      .Case([&](MakePartialOp make) {
        addPartial(before, result, make.getReduction());
      })
      .Case([&](ReduceScatterOp reduce) {
        addPartial(after, input, reduce.getReduction());
        addSplit(before, reduce.getDim());
      })
      .Case([&](AllToAllOp exchange) {
        possible = exchange.getSplitDim() != exchange.getConcatDim();
        addSplit(before, exchange.getSplitDim());
        addSplit(after, exchange.getConcatDim());
      });
  before.normalize(shape);
  after.normalize(shape);
  return possible && before == after;
}

} // namespace shardwright::spmd
