#include "shardwright/passes/graph/stages/layers.h"

#include "shardwright/passes/common/cost/work.h"
#include "shardwright/rules/rule_table.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace shardwright::stages {
namespace {

/// Layers that no cut may part, and the work from them up to the next ones.
struct Unit {
  SmallVector<StringRef> layers;
  double cost = 0;
};

/// `name` up to its `depth`-th number, or else its last; empty if it has none.
StringRef takeNumbered(StringRef name, int depth) {
  StringRef path;
  for (StringRef part : llvm::split(name, '.'))
    if (!part.empty() && llvm::all_of(part, llvm::isDigit) && depth-- > 0)
      path = name.take_front(part.end() - name.begin());
  return path;
}

/// Says which layer a parameter is in: an entry of a list of modules, such as
/// "h.3", or else its own module. Where lists are nested, it is an entry of the
/// outermost that has one for each stage.
class LayerNamer {
public:
  LayerNamer(ArrayRef<StringRef> names, int64_t stages) {
    auto count = [&](int depth) {
      StringSet<> layers;
      for (StringRef name : names)
        layers.insert(takeNumbered(name, depth));
      layers.erase("");
      return layers.size();
    };
    while (count(depth) < stages && count(depth + 1) > count(depth))
      ++depth;
    for (StringRef name : names)
      for (StringRef path = name.rsplit('.').first; path.contains('.');) {
        path = path.rsplit('.').first;
        containers.insert(path);
      }
  }

  StringRef getLayer(StringRef name) const {
    StringRef layer = takeNumbered(name, depth);
    if (!layer.empty() && (depth == 1 || !containsList(layer)))
      return layer;
    StringRef module = name.rsplit('.').first;
    return containers.contains(module) ? name : module;
  }

private:
  /// Whether it is an entry of an outer list, which the entries of an inner one
  /// may take to other stages.
  bool containsList(StringRef layer) const {
    return takeNumbered(layer, depth - 1) == layer &&
           containers.contains(layer);
  }

  int depth = 1;
  /// The modules that have parameters in other modules inside them.
  StringSet<> containers;
};

/// The products' arithmetic, and one for each element of a result.
FailureOr<double> estimateCost(Operation *root, spmd::RuleCache &rules) {
  double cost = 0;
  WalkResult walk = root->walk([&](Operation *op) -> WalkResult {
    FailureOr<const spmd::OpRule *> rule = rules.lookup(op);
    if (failed(rule) || !*rule)
      return LogicalResult(rule);
    cost += spmd::countFlops(**rule);
    for (const spmd::TensorFactors &result : (*rule)->results())
      if (result.type && result.type.hasStaticShape())
        cost += static_cast<double>(result.type.getNumElements());
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  return cost;
}

/// Calls `visit` for each op, with the layers that begin at it.
void forEachOp(func::FuncOp function, const ParameterUses &uses, int64_t stages,
               function_ref<void(Operation *, ArrayRef<StringRef>)> visit) {
  LayerNamer namer(uses.getNames(function), stages);
  StringSet<> seen;
  for (Operation &op : function.front().without_terminator()) {
    SmallVector<StringRef> layers;
    for (StringRef name : uses.getNames(&op))
      if (StringRef layer = namer.getLayer(name); seen.insert(layer).second)
        layers.push_back(layer);
    visit(&op, layers);
  }
}

FailureOr<std::vector<Unit>>
findUnits(func::FuncOp function, const ParameterUses &uses, int64_t stages) {
  spmd::RuleCache rules(function->getParentOp());
  std::vector<Unit> units;
  bool hasFailed = false;
  forEachOp(
      function, uses, stages, [&](Operation *op, ArrayRef<StringRef> own) {
        if (!own.empty())
          units.push_back({llvm::to_vector(own)});
        if (hasFailed || units.empty() ||
            (op->getNumResults() == 1 && uses.findParameter(op->getResult(0))))
          return;
        FailureOr<double> cost = estimateCost(op, rules);
        hasFailed = failed(cost);
        units.back().cost += cost.value_or(0);
      });
  if (hasFailed)
    return failure();
  return units;
}

/// The first unit of each stage. Of the cuts with the least largest stage, it
/// is the one with the least sum of squares.
std::vector<size_t> findStarts(ArrayRef<Unit> units, size_t stages) {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  std::vector<double> sums = {0};
  for (const Unit &unit : units)
    sums.push_back(sums.back() + unit.cost);

  // starts[s][n] begins the last of s + 1 stages that share the first n units.
  std::vector starts(stages, std::vector<size_t>(sums.size()));
  auto minimize = [&](function_ref<double(double, double)> addStage) {
    std::vector<double> best(sums.size(), kNever);
    best[0] = 0;
    for (std::vector<size_t> &start : starts) {
      std::vector<double> next(sums.size(), kNever);
      for (size_t end = 1; end < sums.size(); ++end)
        for (size_t begin = 0; begin < end; ++begin)
          if (double total = addStage(best[begin], sums[end] - sums[begin]);
              total < next[end])
            std::tie(next[end], start[end]) = std::pair(total, begin);
      best = std::move(next);
    }
    return best.back();
  };
  double limit = minimize([](double a, double b) { return std::max(a, b); });
  minimize([&](double squares, double cost) {
    return cost > limit ? kNever : squares + cost * cost;
  });

  std::vector<size_t> firsts(stages);
  for (size_t stage = stages, end = units.size(); stage-- > 0;)
    end = firsts[stage] = starts[stage][end];
  return firsts;
}

} // namespace

std::vector<std::vector<std::string>> listLayers(func::FuncOp function,
                                                 int64_t stages) {
  std::vector<std::vector<std::string>> layers;
  forEachOp(function, ParameterUses(function), stages,
            [&](Operation *, ArrayRef<StringRef> own) {
              if (!own.empty())
                layers.emplace_back(own.begin(), own.end());
            });
  return layers;
}

FailureOr<LayerPatterns> balance(func::FuncOp function,
                                 const ParameterUses &uses, int64_t count,
                                 Location location) {
  FailureOr<std::vector<Unit>> units = findUnits(function, uses, count);
  if (failed(units))
    return failure();
  if (std::ssize(*units) < count)
    return emitError(location)
           << "there are " << count << " stages, but the model has only "
           << units->size() << (units->size() == 1 ? " layer" : " layers");
  std::vector<size_t> starts = findStarts(*units, count);
  LayerPatterns patterns;
  for (auto [index, unit] : llvm::enumerate(*units))
    for (StringRef layer : unit.layers)
      patterns.emplace_back(Word{layer.str(), location},
                            llvm::upper_bound(starts, index) - starts.begin() -
                                1);
  return patterns;
}

} // namespace shardwright::stages
