// Attention, for a target that has its own kernels for it. They read and write
// through strides, so q, k and v stay in the product that made them, and their
// gradients go straight into its gradient.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/fuse/builtins.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace shardwright::fuse {

/// The stream and the shard's coordinates are scalars of the launch. `given`
/// has each scalar's factor in `stream`, `first_query` and `first_score`.
static Place describePlace(nn::KernelCallOp op, int64_t keys,
                           OpBuilder &builder) {
  auto position = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr);
  auto shard = position
                   ? dyn_cast<spmd::ShardAttr>(position[op.getInputs().size()])
                   : nullptr;
  Shape scores(shard ? shard.getShape() : nn::getShape(op.getResult(0)));
  scores.back() = keys;
  // A part finds its first query and key in the tensor `place`.
  if (auto all = op.getGiven().getAs<IntegerAttr>("all_keys")) {
    scores.back() = all.getInt();
    scores.end()[-2] = op.getGiven().getAs<IntegerAttr>("all_queries").getInt();
  }
  SmallVector<int64_t> strides = computeSuffixProduct(scores);

  auto number = op.getGiven().getAs<IntegerAttr>("stream");
  SmallVector<Value> scalars = {builder.create<arith::ConstantIndexOp>(
      op.getLoc(), number ? number.getInt() : 0)};
  Shape firstQuery = {0}, firstScore = {0};
  for (size_t dim = 0; shard && dim < scores.size(); ++dim) {
    spmd::Mesh mesh = *spmd::Mesh::lookup(op, shard.getSharding().getMesh());
    int64_t chunk = scores[dim];
    for (spmd::Axis axis :
         mesh.resolve(shard.getSharding().getDims()[dim].getAxes())) {
      chunk = llvm::divideCeilSigned(chunk, axis.size);
      scalars.push_back(spmd::buildAxisIndex(builder, op.getLoc(), mesh, axis));
      firstQuery.push_back(dim + 2 == scores.size() ? chunk : 0);
      firstScore.push_back(chunk * strides[dim]);
    }
  }

  NamedAttrList given(op.getGiven());
  given.set("stream", builder.getDenseI64ArrayAttr({1}));
  given.set("first_query", builder.getDenseI64ArrayAttr(firstQuery));
  given.set("first_score", builder.getDenseI64ArrayAttr(firstScore));
  given.set("score_strides", builder.getDenseI64ArrayAttr(strides));
  return {scalars, given.getDictionary(builder.getContext())};
}

Order Lowering::getOrderWithAdjacentColumns(Value value) const {
  Order order = uses.getOrder(value);
  std::ranges::stable_partition(
      order, [&](int64_t dim) { return dim + 1 < std::ssize(order); });
  return order;
}

LogicalResult Lowering::lowerAttention(nn::KernelCallOp op) {
  using Names = SmallVector<StringRef>;
  auto names = llvm::StringSwitch<Names>(op.getOpName())
                   .Case(nn::AttentionOp::getOperationName(), {"q", "k", "v"})
                   .Case(nn::AttentionPartOp::getOperationName(),
                         {"q", "k", "v", "place"})
                   .Case(nn::AttentionGradOp::getOperationName(),
                         {"grad", "q", "k", "v", "output", "log_sum_exp"})
                   .Case(nn::AttentionPartGradOp::getOperationName(),
                         {"grad", "q", "k", "v", "largest", "total", "expected",
                          "place"})
                   .Default({});
  bool isForward = !llvm::is_contained(names, "grad");
  bool isPart = llvm::is_contained(names, "place");
  size_t matrices = isForward ? 3 : isPart ? 4 : 5;
  if (names.empty() || op.getInputs().size() < names.size() ||
      op.getNumResults() < (isForward && !isPart ? 2 : 3))
    return op.emitOpError("names no library, and no target has such a kernel");
  RankedTensorType q = nn::getTensorType(op.getInputs()[isForward ? 0 : 1]);
  int64_t keys = nn::getShape(op.getInputs()[isForward ? 1 : 2]).end()[-2];

  // The last two are from `--nn-select-kernels`.
  static constexpr StringLiteral kNumberings[] = {
      "query_documents", "key_documents", "key_spans", "query_spans"};
  ArrayRef<StringLiteral> numberings = kNumberings;
  SmallVector<NamedView> read;
  for (auto [index, input] : llvm::enumerate(op.getInputs())) {
    RankedTensorType type = nn::getTensorType(input);
    if (!hasLinearOffset(get(input)) ||
        (index < matrices && !hasAdjacentColumns(get(input)->layout, input)))
      values[input] = copy(input, getOrderWithAdjacentColumns(input));
    if (index >= names.size()) {
      Type element = type.getElementType();
      Shape shape(q.getShape());
      shape.back() = keys;
      if (isa<FloatType>(element) || element.isInteger(1)) {
        names.push_back("mask");
      } else if (type.getRank() < 2 || numberings.empty()) {
        names.push_back("key");
        shape = Shape(type.getShape());
      } else {
        names.push_back(numberings.consume_front());
        llvm::copy(type.getShape().take_back(2), shape.end() - 2);
      }
      type = type.clone(shape);
    }
    const Expression *view = get(input, type.getShape());
    read.push_back({names[index], type, {view->buffer, view->layout}});
  }
  flush();

  auto write = [&](StringRef name, Value result) -> NamedView {
    RankedTensorType type = nn::getTensorType(result);
    std::optional<Piece> piece = findPiece(result);
    Destination place =
        piece && hasAdjacentColumns(piece->layout, result)
            ? claim(*piece)
            : allocate(type, getOrderWithAdjacentColumns(result));
    values[result] = pool.load(place.buffer, place.layout);
    return {name, type, place};
  };
  Place place = describePlace(op, keys, builder);
  auto launch = [&](StringRef kind, ArrayRef<NamedView> written) {
    buildBuiltin(builder, op.getLoc(), kind, place, read, written);
  };
  if (isForward) {
    SmallVector<NamedView> written = {
        write("output", op.getResult(0)),
        write(isPart ? "largest" : "log_sum_exp", op.getResult(1))};
    if (isPart)
      written.push_back(write("total", op.getResult(2)));
    launch("attention.forward", written);
    return success();
  }

  auto type = nn::resizeDim(q, q.getRank() - 1, 4).clone(builder.getF32Type());
  NamedView statistics = {"statistics", type,
                          allocate(type, getRowMajorOrder(q.getRank()))};
  launch("attention.query_gradient",
         {write("q_grad", op.getResult(0)), statistics});
  llvm::erase_if(read, [](const NamedView &view) {
    return llvm::is_contained(
        {"output", "log_sum_exp", "largest", "total", "expected"}, view.name);
  });
  read.push_back(statistics);
  SmallVector<NamedView> written = {write("k_grad", op.getResult(1)),
                                    write("v_grad", op.getResult(2))};
  if (op.getNumResults() > 3)
    written.push_back(write("scores_grad", op.getResult(3)));
  launch("attention.key_gradients", written);
  return success();
}

} // namespace shardwright::fuse
