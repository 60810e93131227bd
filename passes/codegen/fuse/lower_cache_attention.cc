// Attention to a cache, for a target that has its own kernel for it; see
// bundle/cache_attention.h. A token gives too few rows to keep a device busy,
// so the kernel takes the keys in parts, and an ordinary expression joins the
// parts' softmaxes:
//
//   result = sum(weighted[p] * factor[p]) / sum(total[p] * factor[p])
//   factor[p] = exp(peak[p] - max(peak))

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "shardwright/passes/codegen/fuse/builtins.h"

using namespace mlir;

namespace shardwright::fuse {

/// The queries that share one pass over the keys.
constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxParts = 16;
/// Of the capacity, for each part.
constexpr int64_t kMinKeys = 64;

/// `x` has each part's weighted sum, peak and total. A query that sees no key
/// has a total of 0, and gives 0 unless the softmax `isPlain`.
static Value joinParts(ImplicitLocOpBuilder &b, ValueRange x, bool isPlain) {
  auto number = [&](float value) -> Value {
    return b.create<arith::ConstantOp>(b.getF32FloatAttr(value));
  };
  auto replace = [&](Value value, float empty, float substitute) -> Value {
    return b.create<arith::SelectOp>(
        b.create<arith::CmpFOp>(arith::CmpFPredicate::OEQ, value,
                                number(empty)),
        number(substitute), value);
  };
  Value weighted = x[0], peak = x[1], total = x[2];
  if (x.size() > 3) {
    for (size_t part = 3; part < x.size(); part += 3)
      peak = b.create<arith::MaximumFOp>(peak, x[part + 1]);
    peak = replace(peak, -std::numeric_limits<float>::infinity(), 0);
    weighted = total = number(0);
    for (size_t part = 0; part < x.size(); part += 3) {
      Value factor =
          b.create<math::ExpOp>(b.create<arith::SubFOp>(x[part + 1], peak));
      weighted = b.create<arith::AddFOp>(
          weighted, b.create<arith::MulFOp>(x[part], factor));
      total = b.create<arith::AddFOp>(
          total, b.create<arith::MulFOp>(x[part + 2], factor));
    }
  }
  return b.create<arith::DivFOp>(weighted,
                                 isPlain ? total : replace(total, 0, 1));
}

LogicalResult Lowering::lowerCacheAttention(nn::KernelCallOp op) {
  static constexpr StringLiteral kNames[] = {"q", "k", "v", "length", "mask"};
  OperandRange inputs = op.getInputs();
  auto isMatrix = [](Value value) { return nn::getRank(value) == 4; };
  if (inputs.size() < 4 || inputs.size() > 5 || op.getNumResults() != 1 ||
      !llvm::all_of(inputs.take_front(3), isMatrix) ||
      !isMatrix(op.getResult(0)))
    return op.emitOpError("does not have the operands of its op");
  Value result = op.getResult(0);
  ArrayRef<int64_t> shape = nn::getShape(result), k = nn::getShape(inputs[1]);

  SmallVector<NamedView> read;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    RankedTensorType type = nn::getTensorType(input);
    if (!hasLinearOffset(get(input)) ||
        (index < 3 && !hasAdjacentColumns(get(input)->layout, input)))
      values[input] = copy(input, getRowMajorOrder(type.getRank()));
    if (kNames[index] == "mask")
      type = type.clone({shape[0], shape[1], shape[2], k[2]});
    const Expression *view = get(input, type.getShape());
    read.push_back({kNames[index], type, {view->buffer, view->layout}});
  }
  flush();

  int64_t groupRows = shape[1] / k[1] * shape[2];
  int64_t rows = std::min(groupRows, kMaxRows);
  int64_t tiles = k[0] * k[1] * llvm::divideCeilSigned(groupRows, rows);
  int64_t parts = std::max<int64_t>(
      1, std::min({options.minRows / tiles, k[2] / kMinKeys, kMaxParts}));
  // Each part of a row is its weighted sum, its peak and its total.
  auto type =
      RankedTensorType::get({shape[0], shape[1], shape[2], parts, shape[3] + 2},
                            builder.getF32Type());
  NamedView written = {"parts", type, allocate(type, getRowMajorOrder(5))};
  NamedAttrList given(op.getGiven());
  given.set("rows", builder.getI64IntegerAttr(rows));
  buildBuiltin(builder, op.getLoc(), "cache_attention",
               {{}, given.getDictionary(builder.getContext())}, read, written);

  SmallVector<const Expression *> operands;
  for (int64_t part = 0; part < parts; ++part) {
    Layout layout = written.place.layout.slice(3, part);
    layout.strides.erase(layout.strides.begin() + 3);
    operands.push_back(pool.load(written.place.buffer, layout));
    for (int64_t column : {shape[3], shape[3] + 1}) {
      Layout statistic = layout.slice(3, column);
      statistic.strides.back() = 0;
      operands.push_back(pool.load(written.place.buffer, statistic));
    }
  }
  bool isPlain = op.getGiven().contains("plain_softmax");
  define(result, pool.compute(
                     operands,
                     [isPlain](ImplicitLocOpBuilder &b, ValueRange x) {
                       return joinParts(b, x, isPlain);
                     },
                     20 * parts));
  return success();
}

} // namespace shardwright::fuse
