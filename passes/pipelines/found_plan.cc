// Writes the planner's choice as a plan that is short enough to read.

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/source.h"
#include "shardwright/passes/pipelines/search_space.h"
#include "shardwright/passes/sharding/annotate/shardings.h"
#include "shardwright/passes/sharding/planner/seeds.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace shardwright::spmd::planner;

namespace shardwright {
namespace {

/// Patterns for `names`, with a range for each run such as "h.0" to "h.7".
std::vector<std::string> joinRuns(ArrayRef<std::string> names) {
  std::vector<std::string> patterns;
  for (size_t begin = 0, end = 0; begin < names.size(); begin = end) {
    auto [list, last] = StringRef(names[begin]).rsplit('.');
    uint64_t first = 0;
    bool isNumbered = !last.getAsInteger(10, first);
    for (end = begin + 1;
         isNumbered && end < names.size() &&
         names[end] == (list + "." + Twine(first + end - begin)).str();)
      ++end;
    patterns.push_back(end == begin + 1
                           ? names[begin]
                           : llvm::formatv("{0}.[{1}-{2}]", list, first,
                                           first + end - begin - 1));
  }
  return patterns;
}

/// The shortest pattern that matches just the arguments `members`, whose names
/// differ only in their numbers, or else their names.
std::vector<std::string> findPatterns(ArrayRef<NamedTensor> tensors,
                                      ArrayRef<unsigned> members) {
  const std::string &first = tensors[members.front()].names.front();
  std::string folded = foldLayers(first);
  std::vector<std::string> candidates;
  if (size_t star = folded.rfind('*'); star != std::string::npos)
    for (size_t dot = folded.size();
         (dot = folded.rfind('.', dot - 1)) != std::string::npos && dot > star;)
      candidates.push_back("*" + folded.substr(dot));
  candidates.push_back(folded);
  for (const std::string &pattern : candidates) {
    auto isMatched = [&](const NamedTensor &tensor) {
      return isAnnotatable(tensor) && tensor.matches(pattern);
    };
    if (members.size() > 1 &&
        llvm::count_if(tensors, isMatched) == std::ssize(members))
      return {pattern};
  }
  std::vector<std::string> names;
  for (unsigned member : members)
    names.push_back(tensors[member].names.front());
  return names;
}

void addAnnotations(Plan &plan, const SearchSpace &space,
                    ArrayRef<ArgumentSplit> splits, ArrayRef<Word> axes) {
  std::vector<std::pair<const ArgumentSplit *, SmallVector<unsigned>>> groups;
  std::map<std::tuple<std::string, decltype(ArgumentSplit::dims), int64_t>,
           size_t>
      known;
  for (const ArgumentSplit &split : splits) {
    auto [group, isNew] = known.try_emplace(
        {foldLayers(space.tensors[split.argument].names.front()), split.dims,
         split.priority},
        groups.size());
    if (isNew)
      groups.push_back({&split, {}});
    groups[group->second].second.push_back(split.argument);
  }
  for (auto &[split, members] : groups) {
    auto seen =
        space.tensors[split->argument].attributes.getAs<DenseI64ArrayAttr>(
            spmd::kUserDimsAttr);
    std::vector<Plan::Dimension> dimensions;
    for (auto [dim, pieces] : llvm::enumerate(split->dims)) {
      if (seen && !llvm::is_contained(seen.asArrayRef(), dim))
        continue;
      dimensions.emplace_back();
      for (unsigned piece : pieces)
        dimensions.back().axes.push_back(axes[piece]);
    }
    for (std::string &pattern : findPatterns(space.tensors, members))
      plan.shard.push_back(
          {{std::move(pattern), space.location}, dimensions, split->priority});
  }
}

void addLayers(Plan &plan, const SearchSpace &space, const Stacking &stacking) {
  std::vector<std::string> recomputed;
  std::vector<std::vector<std::string>> stages(stacking.starts.size());
  for (auto [index, layer] : llvm::enumerate(space.layers)) {
    llvm::append_range(stages[llvm::upper_bound(stacking.starts, index) -
                              stacking.starts.begin() - 1],
                       layer);
    if (index < stacking.recomputed.size() && stacking.recomputed[index])
      llvm::append_range(recomputed, layer);
  }
  for (std::string &pattern : joinRuns(recomputed))
    plan.recompute.push_back({std::move(pattern), space.location});
  if (!plan.stages || !plan.stages->layers.empty() || stages.size() == 1)
    return;
  for (auto [stage, names] : llvm::enumerate(stages))
    for (std::string &pattern : joinRuns(names))
      plan.stages->layers.emplace_back(Word{std::move(pattern), space.location},
                                       stage);
}

} // namespace

Plan SearchSpace::complete(ArrayRef<Way> ways, const Freedom &given,
                           const Choice &choice) const {
  const Spread &spread = choice.spread;
  Plan found = plan;
  found.search = false;
  if (std::exchange(found.devices, std::nullopt))
    found.mesh.emplace();
  SmallVector<Word> axes;
  for (auto [name, piece] :
       llvm::zip(nameAxes(outline, ways, given, spread), spread.pieces)) {
    Word axis{name, location};
    auto addTo = [&](std::vector<Word> &list) {
      if (llvm::none_of(list, [&](Word &w) { return w.text == axis.text; }))
        list.push_back(axis);
    };
    if (!given.isMeshGiven)
      found.mesh->push_back({axis, piece.size});
    if (piece.isFsdp)
      addTo(found.fsdp);
    if (piece.shardsOptimizer)
      addTo(found.shardOptimizer);
    if (piece.isStages && !found.stages)
      found.stages = {axis};
    if (isSubAxis(given, piece))
      axis.text += llvm::formatv(":({0}){1}", piece.preSize, piece.size);
    axes.push_back(axis);
  }
  addAnnotations(found, *this, findSplits(outline, ways, spread), axes);
  addLayers(found, *this, choice.stacking);
  if (spread.has(&Piece::isFsdp))
    found.regather = spread.regather;
  if (spread.microbatches > 1)
    found.microbatches = spread.microbatches;
  if (spread.zeroBubble)
    found.stages->schedule = Plan::Stages::Schedule::ZeroBubble;
  return found;
}

std::string SearchSpace::summarize(ArrayRef<Way> ways,
                                   const Choice &choice) const {
  const Spread &spread = choice.spread;
  SmallVector<std::string> axes, parts;
  for (auto [name, piece] :
       llvm::zip(nameAxes(outline, ways, freedom, spread), spread.pieces)) {
    if (piece.size == 1)
      continue;
    const Way &way = ways[piece.way];
    std::string use = getUse(outline, ways, piece).str();
    if (use == "model" && !way.getFillers().empty())
      use += " and sequence";
    axes.push_back(llvm::formatv("{0}={1}", name, piece.size));
    if (use != name && !way.given && (piece.axis != kNone || use != "data"))
      axes.back() += " (" + use + ")";
  }
  parts.push_back(axes.empty() ? "one device" : llvm::join(axes, ", "));
  if (spread.has(&Piece::isFsdp))
    parts.push_back(spread.regather ? "fsdp" : "fsdp, gathered once");
  if (spread.has(&Piece::shardsOptimizer))
    parts.push_back("shard_optimizer");
  if (spread.microbatches > 1)
    parts.push_back(llvm::formatv("{0} microbatches", spread.microbatches));
  if (spread.zeroBubble)
    parts.push_back("zero_bubble");
  if (int64_t count = llvm::count(choice.stacking.recomputed, true))
    parts.push_back(
        llvm::formatv("{0} layer{1} recomputed", count, count == 1 ? "" : "s"));
  return llvm::join(parts, "; ");
}

} // namespace shardwright
