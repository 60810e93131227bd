#include "shardwright/check/rules/placements.h"

#include "shardwright/passes/sharding/search/routes.h"
#include "shardwright/passes/sharding/search/strategy.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::check {
namespace {

constexpr int32_t kMaxAxisSize = 32;

using Sizes = SmallVector<int32_t, 3>;

/// For each way of splitting the factor, the smallest axis that does so.
Sizes getAxisSizes(const Factor &factor, bool sharesDim) {
  Sizes sizes;
  auto addFirst = [&](function_ref<bool(int64_t)> fits) {
    for (int32_t size = 2; size <= kMaxAxisSize; ++size) {
      if (!fits(size))
        continue;
      if (!llvm::is_contained(sizes, size))
        sizes.push_back(size);
      return;
    }
  };
  int64_t count = factor.size;
  if (factor.kind == FactorKind::Whole)
    return sizes;
  if (int64_t unit = factor.multipleOf) {
    addFirst([&](int64_t size) { return count % (size * unit) == 0; });
    addFirst([&](int64_t size) { return count == size * unit; });
    return sizes;
  }
  auto leavesEmpty = [&](int64_t size) {
    return llvm::divideCeilSigned(count, size) * (size - 1) >= count;
  };
  addFirst([&](int64_t size) { return count % size && !leavesEmpty(size); });
  addFirst([&](int64_t size) { return count % size == 0; });
  addFirst(leavesEmpty);
  if (sharesDim) {
    // The axis that uses the factor up, and the one most likely to line up.
    addFirst([&](int64_t size) { return size == count; });
    addFirst([&](int64_t size) { return size > 2 && (count + 1) % size == 0; });
  }
  return sizes;
}

/// What an axis does: split a factor, carry a partial value, or neither.
struct Role {
  std::optional<unsigned> factor;
  const Linearity *linearity = nullptr;
  Sizes sizes = {2, 3};
};

class Enumerator {
public:
  explicit Enumerator(const OpRule &rule) : rule(rule) {}

  std::vector<Placement> run() {
    SmallVector<Role> roles;
    for (auto [index, factor] : llvm::enumerate(rule.factors))
      if (Sizes sizes = getAxisSizes(factor, sharesDim(index)); !sizes.empty())
        roles.push_back({index, nullptr, sizes});
    for (const Linearity &linearity : rule.linearities)
      roles.push_back({.linearity = &linearity});

    placements = {replicate(rule, {}), replicate(rule, {2})};
    for (auto [index, role] : llvm::enumerate(roles)) {
      for (int32_t size : role.sizes)
        add({size}, {{0, 1, size}}, {role});
      if (role.factor)
        addPairs(Role(), role);
      for (const Role &other : llvm::drop_begin(roles, index))
        addPairs(role, other);
    }
    llvm::stable_sort(placements, [](const Placement &a, const Placement &b) {
      return a.getNumDevices() < b.getNumDevices();
    });
    return std::move(placements);
  }

private:
  bool sharesDim(unsigned factor) const {
    return llvm::any_of(rule.tensors, [&](const TensorFactors &tensor) {
      return llvm::any_of(tensor.dims, [&](const DimFactors &dim) {
        return dim.size() > 1 && llvm::is_contained(dim, factor);
      });
    });
  }

  /// Whether the rule allows the role only for axes of certain sizes.
  bool dependsOnSize(const Role &role) const {
    return role.factor && (rule.factors[*role.factor].multipleOf != 0 ||
                           sharesDim(*role.factor));
  }

  void addPairs(const Role &first, const Role &second) {
    auto getSizes = [&](const Role &role, int32_t usual) {
      return dependsOnSize(role) ? role.sizes : Sizes{usual};
    };
    for (int32_t x : getSizes(first, 2)) {
      if (first.factor && second.factor &&
          !areInConflict(rule, *first.factor, {0, 1, x}, *second.factor,
                         {0, 1, x}))
        addShared(first, second);
      for (int32_t y : getSizes(second, 3)) {
        add({x, y}, {{0, 1, x}, {1, 1, y}}, {first, second});
        // Factors that share a dimension also share an axis.
        if (dependsOnSize(first) && dependsOnSize(second) &&
            first.factor != second.factor)
          add({x * y}, {{0, 1, x}, {0, x, y}}, {first, second});
      }
    }
  }

  /// One axis splits both factors, and a second perhaps one of them again.
  void addShared(const Role &first, const Role &second) {
    for (int32_t x : llvm::concat<const int32_t>(first.sizes, second.sizes))
      add({x}, {{0, 1, x}, {0, 1, x}}, {first, second});
    for (const Role &again : {first, second})
      add({2, 2}, {{1, 1, 2}, {0, 1, 2}, {0, 1, 2}}, {again, first, second});
    // A route's destination may also take just a part of the axis.
    for (Axis part : {Axis{0, 1, 2}, Axis{0, 2, 2}})
      for (auto [whole, other] : {std::pair(first, second), {second, first}})
        if (formsRoute(rule, *whole.factor, {0, 1, 4}, *other.factor, part))
          add({4}, {{0, 1, 4}, part}, {whole, other});
  }

  /// Adds the placement in which each axis has its role, if the rule allows it.
  void add(ArrayRef<int32_t> mesh, ArrayRef<Axis> axes, ArrayRef<Role> roles) {
    Placement placement{llvm::to_vector<2>(mesh)};
    FactorAxes factors(rule.factors.size());
    const Linearity *linearity = nullptr;
    Axes passed;
    for (auto [axis, role] : llvm::zip_equal(axes, roles)) {
      if (role.factor) {
        const Factor &factor = rule.factors[*role.factor];
        factors[*role.factor].push_back(axis);
        if (factor.kind == FactorKind::Ring)
          factors[rule.ring->leader].push_back(axis);
        placement.expands |= factor.kind == FactorKind::Expand;
        if (int64_t unit =
                factor.multipleOf * getGroupSize(factors[*role.factor]);
            unit != 0 && factor.size % unit != 0)
          return;
      } else if (role.linearity) {
        if (linearity && linearity != role.linearity)
          return;
        linearity = role.linearity;
        passed.push_back(axis);
      }
    }
    if (rule.ring && !factors[rule.ring->traveller].empty())
      factors[rule.ring->traveller] = factors[rule.ring->leader];
    if (placement.getNumDevices() > kMaxAxisSize)
      return;
    for (unsigned tensor = 0; tensor < rule.tensors.size(); ++tensor) {
      std::optional<Layout> layout = getLayout(rule, tensor, factors);
      if (!layout)
        return;
      placement.layouts.push_back(placement.expands ? layout->withoutPartial()
                                                    : *layout);
    }
    if (linearity && !pass(*linearity, passed, placement))
      return;
    placements.push_back(placement);
    // A device may also read its windows from a whole dimension.
    for (auto [tensor, layout] : llvm::zip(rule.operands(), placement.layouts))
      for (const Window &window : tensor.windows)
        layout.dims[window.dim].clear();
    if (axes.size() == 1 && !placement.expands &&
        placement.layouts != placements.back().layouts)
      placements.push_back(std::move(placement));
  }

  /// Makes the linearity's tensors partial, unless their reductions would mix.
  static bool pass(const Linearity &linearity, ArrayRef<Axis> axes,
                   Placement &placement) {
    for (unsigned tensor :
         llvm::concat<const unsigned>(linearity.operands, linearity.results)) {
      Layout &layout = placement.layouts[tensor];
      if (!layout.partial.empty() && layout.reduction != linearity.reduction)
        return false;
      llvm::append_range(layout.partial, axes);
      layout.reduction = linearity.reduction;
    }
    // What an expanded op keeps partial is up to the rules of its parts.
    return !placement.expands;
  }

  const OpRule &rule;
  std::vector<Placement> placements;
};

} // namespace

int64_t Placement::getNumDevices() const {
  int64_t devices = 1;
  for (int32_t size : mesh)
    devices *= size;
  return devices;
}

bool Placement::hasPartialOperand(const OpRule &rule) const {
  return llvm::any_of(
      ArrayRef(layouts).take_front(rule.numOperands),
      [](const Layout &layout) { return !layout.partial.empty(); });
}

MeshAttr Placement::getMeshAttr(MLIRContext *context) const {
  SmallVector<MeshAxisAttr> axes;
  for (auto [name, size] : llvm::zip(std::array{"x", "y"}, mesh))
    axes.push_back(MeshAxisAttr::get(context, StringAttr::get(context, name),
                                     size, AxisRole::Devices));
  return MeshAttr::get(context, axes);
}

Placement replicate(const OpRule &rule, ArrayRef<int32_t> mesh) {
  Placement placement{llvm::to_vector<2>(mesh)};
  for (const TensorFactors &tensor : rule.tensors)
    placement.layouts.emplace_back().dims.resize(tensor.dims.size());
  return placement;
}

std::vector<Placement> getPlacements(const OpRule &rule) {
  return Enumerator(rule).run();
}

} // namespace shardwright::check
