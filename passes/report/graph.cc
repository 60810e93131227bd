#include "shardwright/passes/report/graph.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/annotate/tensors.h"
#include "shardwright/passes/report/report.h"
#include "shardwright/passes/sharding/annotations.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::report {
namespace {

std::string join(ArrayRef<AxisAttr> axes) {
  return llvm::join(llvm::map_range(axes, formatAxis), "·");
}

GraphNode describe(StringRef kind, std::string name, Value value,
                   Source source) {
  auto type = cast<RankedTensorType>(value.getType());
  ShardingAttr sharding = getSharding(value);
  std::vector<std::string> dims;
  std::set<std::string> splits;
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    std::string axes = sharding ? join(sharding.getDims()[dim].getAxes()) : "";
    dims.push_back(llvm::itostr(size) + (axes.empty() ? "" : "@" + axes));
    if (!axes.empty())
      splits.insert(axes);
  }
  std::string partial;
  if (sharding && !sharding.getPartial().empty())
    partial = "partial over " + join(sharding.getPartial());

  std::string layout = llvm::join(splits, " + ");
  layout += (layout.empty() || partial.empty() ? "" : ", ") + partial;
  return {kind, std::move(name),
          llvm::formatv("{0}[{1}]{2}", type.getElementType(),
                        llvm::join(dims, ", "),
                        partial.empty() ? "" : " " + partial),
          layout.empty() ? "replicated" : layout, std::move(source)};
}

/// Makes a node of every value, with its own layer as its block.
class GraphBuilder {
public:
  explicit GraphBuilder(func::FuncOp function)
      : function(function), tensors(getTensors(function)) {}

  std::vector<GraphNode> build() && {
    function.getBody().walk([&](Operation *op) { addOp(op); });
    for (const NamedTensor &tensor : tensors)
      if (tensor.isResult() && !tensor.attributes.contains(kUpdatesAttr))
        addResult(tensor);
    for (GraphNode &node : nodes)
      node.block = getLayer(node.source.module);
    return std::move(nodes);
  }

private:
  void addOp(Operation *op) {
    if (op->getNumResults() == 0 || !isTensor(op->getResult(0)) ||
        op->hasTrait<OpTrait::ConstantLike>())
      return;
    GraphNode node = describe(isCollective(op) ? "collective" : "op",
                              op->getName().stripDialect().str(),
                              op->getResult(0), findSource(op->getLoc()));
    if (auto axes = op->getAttrOfType<AxisListAttr>("axes"))
      node.name += " over " + join(axes.getAxes());
    connect(node, op->getOperands());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        connect(node, block.back().getOperands());
    for (Value result : op->getResults())
      positions[result] = nodes.size();
    nodes.push_back(std::move(node));
  }

  void addResult(const NamedTensor &tensor) {
    Value value = function.getBody().back().back().getOperand(tensor.index);
    GraphNode node = describe("result", tensor.names.front(), value,
                              findSource(value.getLoc()));
    connect(node, value);
    nodes.push_back(std::move(node));
  }

  /// An argument joins the graph just before its first user, in its layer.
  void connect(GraphNode &user, ValueRange inputs) {
    for (Value input : inputs) {
      auto argument = dyn_cast<BlockArgument>(input);
      if (argument && argument.getOwner()->getParentOp() == function &&
          positions.try_emplace(input, nodes.size()).second)
        nodes.push_back(describe("argument",
                                 tensors[argument.getArgNumber()].names.front(),
                                 input, {.module = user.source.module}));
      if (auto found = positions.find(input); found != positions.end())
        user.inputs.insert(found->second);
    }
  }

  func::FuncOp function;
  std::vector<NamedTensor> tensors;
  std::vector<GraphNode> nodes;
  DenseMap<Value, size_t> positions;
};

std::string describeBlock(ArrayRef<StringRef> layers) {
  if (layers.size() == 1)
    return layers.front().str();
  return llvm::formatv("{0} to {1} ({2} layers)", layers.front(), layers.back(),
                       layers.size());
}

std::vector<GraphNode> fold(ArrayRef<GraphNode> nodes) {
  llvm::MapVector<StringRef, std::vector<size_t>> members;
  for (auto [position, node] : llvm::enumerate(nodes))
    members[node.block].push_back(position);

  llvm::StringMap<SmallVector<StringRef>> equalLayers;
  for (const auto &[layer, positions] : members) {
    std::string contents = foldLayers(layer);
    for (size_t position : positions)
      contents +=
          "\n" + foldLayers(nodes[position].name) + nodes[position].type;
    equalLayers[contents].push_back(layer);
  }

  // For each node, the one in the first equal layer that stands for it.
  std::vector<size_t> standIns(nodes.size());
  DenseMap<StringRef, std::string> blocks;
  for (const auto &entry : equalLayers) {
    ArrayRef<StringRef> layers = entry.getValue();
    blocks[layers.front()] = describeBlock(layers);
    for (StringRef layer : layers)
      for (auto [own, first] :
           llvm::zip(members[layer], members[layers.front()]))
        standIns[own] = first;
  }

  std::vector<GraphNode> folded;
  std::vector<size_t> newPositions(nodes.size());
  for (auto [position, node] : llvm::enumerate(nodes)) {
    if (standIns[position] != position)
      continue;
    newPositions[position] = folded.size();
    folded.push_back(node);
    folded.back().block = blocks[node.block];
    folded.back().inputs.clear();
  }
  for (auto [position, node] : llvm::enumerate(nodes))
    for (size_t input : node.inputs)
      folded[newPositions[standIns[position]]].inputs.insert(
          newPositions[standIns[input]]);
  return folded;
}

} // namespace

std::vector<GraphNode> buildGraph(func::FuncOp function) {
  return fold(GraphBuilder(function).build());
}

} // namespace shardwright::report
