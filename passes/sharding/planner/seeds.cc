#include "shardwright/passes/sharding/planner/seeds.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace shardwright::spmd::planner {

namespace {
/// The order of axes on one dimension. The user's spread first, and one that
/// some tensors lack must be the minor.
enum class Place : uint8_t { Given, Leading, Filling };
} // namespace

/// Whether the class only gets the axis where the way's others leave it free.
static bool isFiller(const Outline &outline, const Way &way, unsigned id) {
  return llvm::is_contained(way.getFillers(), id) &&
         !outline.classes[id].isDestination;
}

static int64_t getFirstFreePriority(const Outline &outline) {
  int64_t priority = 0;
  for (const Node &node : outline.graph->nodes)
    if (node.annotation)
      for (DimShardingAttr dim : node.annotation.getDims())
        priority = std::max(priority, dim.getPriority() + 1);
  return priority;
}

std::vector<ArgumentSplit>
findSplits(const Outline &outline, ArrayRef<Way> ways, const Spread &spread) {
  std::set<unsigned> arguments;
  for (const Piece &piece : spread.pieces)
    for (unsigned id : ways[piece.way].classes)
      for (Outline::Seed seed : outline.classes[id].seeds)
        if (piece.size > 1)
          arguments.insert(seed.argument);

  int64_t first = getFirstFreePriority(outline);
  std::vector<ArgumentSplit> splits;
  for (unsigned argument : arguments) {
    unsigned tensor = outline.arguments[argument];
    ArrayRef<unsigned> classes = outline.tensors[tensor].classes;
    ArgumentSplit &split = splits.emplace_back(argument);
    split.dims.resize(classes.size());
    split.priority = first;
    for (Place place : {Place::Given, Place::Leading, Place::Filling}) {
      for (auto [index, piece] : llvm::enumerate(spread.pieces)) {
        const Way &way = ways[piece.way];
        Split dim = way.planned[tensor];
        if (dim == kWhole || piece.size == 1)
          continue;
        bool fills = isFiller(outline, way, classes[dim]);
        if (place != (fills       ? Place::Filling
                      : way.given ? Place::Given
                                  : Place::Leading))
          continue;
        split.dims[dim].push_back(index);
        if (fills)
          split.priority = first + 1;
      }
    }
  }
  return splits;
}

StringRef getUse(const Outline &outline, ArrayRef<Way> ways,
                 const Piece &piece) {
  const Way &way = ways[piece.way];
  if (piece.isStages)
    return "stage";
  if (piece.way == 0)
    return "spare";
  if (way.routes || (way.numLeading > 0 &&
                     outline.classes[way.classes.front()].isDestination))
    return "expert";
  Split dim = outline.batch == kNone ? kWhole : way.planned[outline.batch];
  if (dim == kWhole ||
      isFiller(outline, way, outline.tensors[outline.batch].classes[dim]))
    return "model";
  return dim == 0 ? "data" : "sequence";
}

SmallVector<std::string> nameAxes(const Outline &outline, ArrayRef<Way> ways,
                                  const Freedom &freedom,
                                  const Spread &spread) {
  llvm::StringSet<> taken;
  for (const Freedom::NamedAxis &axis : freedom.axes)
    taken.insert(axis.name);
  SmallVector<std::string> names(spread.pieces.size());
  for (auto [name, piece] : llvm::reverse(llvm::zip(names, spread.pieces))) {
    if (piece.axis != kNone) {
      name = freedom.axes[piece.axis].name;
      continue;
    }
    StringRef use = getUse(outline, ways, piece);
    if (use == "data" && taken.contains(use))
      use = "replica";
    name = use;
    for (int number = 2; !taken.insert(name).second; ++number)
      name = (use + Twine(number)).str();
  }
  return names;
}

bool isSubAxis(const Freedom &freedom, const Piece &piece) {
  return freedom.isMeshGiven && piece.size != freedom.axes[piece.axis].size;
}

} // namespace shardwright::spmd::planner
