#include "shardwright/passes/pipelines/refine.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/sharding/annotate/shardings.h"

using namespace mlir;

namespace shardwright {
namespace {

using Dimensions = std::vector<Plan::Dimension>;

/// To annotate every argument lengthens the plan, and must be worth that.
constexpr double kGain = 0.995;

/// Walks downhill from one trial.
class Climber {
public:
  Climber(const SearchSpace &space, Trials &trials, const Trial &start,
          int64_t budget)
      : space(space), trials(trials), start(start), budget(budget),
        plan(start.plan), seconds(start.seconds) {
    for (const report::MeshAxis &axis : start.mesh)
      if (axis.size > 1 && !space.plan.replicas &&
          !(plan.stages && plan.stages->axis.text == axis.name))
        axes.push_back({axis.name, space.location});
    annotateAll();
  }

  void run() {
    for (double before = INFINITY; seconds < before;) {
      before = seconds;
      for (size_t index : llvm::seq(shapes.size()))
        moveAxes(index);
      for (auto [index, first] : llvm::enumerate(axes))
        for (const Word &second : llvm::drop_begin(axes, index + 1))
          swap(first.text, second.text);
    }
  }

private:
  MutableArrayRef<Plan::Annotation> getOwn(Plan &some) const {
    return MutableArrayRef(some.shard).drop_front(space.plan.shard.size());
  }

  /// Each open argument is annotated as it came out, so that it stays so.
  void annotateAll() {
    plan.shard = space.plan.shard;
    for (const NamedTensor &tensor : space.tensors) {
      auto found = llvm::find_if(start.tensors, [&](const report::Tensor &t) {
        return t.name == tensor.names.front() && t.role == tensor.role;
      });
      if (tensor.isResult() || !isAnnotatable(tensor) ||
          tensor.attributes.contains(spmd::kShardingAttr) ||
          found == start.tensors.end() || found->shape.empty())
        continue;
      Dimensions &own =
          plan.shard.emplace_back(Word{found->name, space.location}).dimensions;
      for (ArrayRef<std::string> names : found->sharding) {
        own.emplace_back();
        for (const std::string &name : names)
          own.back().axes.push_back({name, space.location});
      }
      shapes.push_back(found->shape);
    }
  }

  void consider(Plan other) {
    if (trials.size() >= budget)
      return;
    const Trial &trial =
        trials.run(other, start.summary + "; adjusted", start.family, kGain);
    if (trials.fits(trial) && trial.seconds < kGain * seconds) {
      plan = std::move(other);
      seconds = trial.seconds;
    }
  }

  /// Drops each axis from one argument, or puts it last on a dimension.
  void moveAxes(size_t index) {
    for (const Word &axis : axes) {
      Plan without = plan;
      for (Plan::Dimension &dimension : getOwn(without)[index].dimensions)
        llvm::erase_if(dimension.axes, [&](const Word &other) {
          return StringRef(other.text).rsplit(":(").first == axis.text;
        });
      consider(without);
      for (auto [dim, size] : llvm::enumerate(shapes[index])) {
        Plan moved = without;
        getOwn(moved)[index].dimensions[dim].axes.push_back(axis);
        if (size > 1)
          consider(std::move(moved));
      }
    }
  }

  void swap(const std::string &first, const std::string &second) {
    Plan swapped = plan;
    for (Plan::Annotation &annotation : getOwn(swapped))
      for (Plan::Dimension &dimension : annotation.dimensions)
        for (Word &axis : dimension.axes)
          if (axis.text == first || axis.text == second)
            axis.text = axis.text == first ? second : first;
    consider(std::move(swapped));
  }

  const SearchSpace &space;
  Trials &trials;
  const Trial &start;
  int64_t budget;
  Plan plan;
  double seconds;
  SmallVector<Word> axes;
  /// Of the arguments that have one of the plan's own annotations.
  std::vector<std::vector<int64_t>> shapes;
};

} // namespace

void refine(const SearchSpace &space, Trials &trials, int64_t budget) {
  // A plan's other keys stay on the way, so one without any starts apart.
  std::set<std::pair<std::multiset<int64_t>, bool>> seen;
  for (const Trial *start : trials.sort()) {
    const Plan &plan = start->plan;
    bool isPlain = plan.fsdp.empty() && plan.shardOptimizer.empty() &&
                   !plan.stages && !plan.microbatches;
    std::multiset<int64_t> sizes;
    for (const report::MeshAxis &axis : start->mesh)
      sizes.insert(axis.size);
    if (trials.fits(*start) && seen.emplace(std::move(sizes), isPlain).second)
      Climber(space, trials, *start, budget).run();
  }
}

} // namespace shardwright
