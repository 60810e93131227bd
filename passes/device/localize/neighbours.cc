#include "shardwright/passes/device/localize/neighbours.h"

#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/cost/halo_plan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace shardwright::nn {

/// This device's position in its group, as an index.
static Value buildPosition(ShardBuilder &b, const spmd::Mesh &mesh,
                           ArrayRef<spmd::Axis> axes) {
  return spmd::buildShardOffset(b.builder, b.loc, mesh,
                                spmd::getGroupSize(axes), axes);
}

static Value keepCause(Operation *from, Operation *collective) {
  if (Attribute cause = from->getDiscardableAttr(spmd::kCauseAttr))
    collective->setDiscardableAttr(spmd::kCauseAttr, cause);
  return collective->getResult(0);
}

namespace {

using Round = spmd::HaloPlan::Round;
using Run = spmd::HaloPlan::Run;

/// The result starts as the fill, and each round's runs are selected into it.
/// Where a run lies at the same place on all devices, it is a plain slice.
/// Otherwise each device looks its place up in a table.
class HaloLowering {
public:
  HaloLowering(ShardBuilder &b, const spmd::Mesh &mesh, spmd::HaloOp op)
      : b(b), mesh(mesh), op(op), halo(spmd::readHalo(mesh, op)),
        dim(op.getDim()), devices(spmd::getGroupSize(halo.axes)),
        step(op.getPicks() ? op.getStride() : 1),
        length(op.getType().getDimSize(dim)) {}

  Value run() {
    const spmd::Window &window = halo.window;
    bool reachesOut = window.start < 0 ||
                      window.start + window.getLength(halo.count) > halo.size;
    Value result = reachesOut ? op.getBase() : nullptr;
    if (reachesOut && window.fill)
      result = b.create<ConstantOp>(Type(op.getType()), window.fill);

    spmd::HaloPlan plan = spmd::planHalo(halo);
    for (const Round &round : plan.kept)
      result = merge(result, op.getInput(), round,
                     [](const Run &run) { return run.from - run.to; });
    for (const Round &round : plan.sent)
      result = merge(result, send(round), round,
                     [](const Run &run) { return -run.to; });
    return result ? result : b.fill(op.getType(), 0);
  }

private:
  /// A number for each position that needs one.
  using Table = SmallVector<std::optional<int64_t>>;

  static std::optional<int64_t> getCommon(const Table &table) {
    auto given = llvm::to_vector(llvm::make_filter_range(
        table, [](std::optional<int64_t> entry) { return entry.has_value(); }));
    return llvm::all_equal(given) ? given.front() : std::nullopt;
  }

  Value lookUp(const Table &table) {
    if (std::optional<int64_t> common = getCommon(table))
      return b.integer(*common);
    SmallVector<int64_t> entries = llvm::map_to_vector(
        table, [](std::optional<int64_t> entry) { return entry.value_or(0); });
    Value all = b.create<ConstantOp>(DenseElementsAttr::get(
        RankedTensorType::get(devices, b.builder.getI64Type()),
        ArrayRef(entries)));
    return b.reshape(
        b.make<DynamicSliceOp>(all, buildPosition(b, mesh, halo.axes), 0, 1),
        {});
  }

  /// 0, `stride` and so on along the dimension, in a shape that broadcasts.
  Value countUp(int64_t count, int64_t stride) {
    Shape shape(op.getType().getRank() - dim, 1);
    shape[0] = count;
    return b.mul(b.iota(shape, 0), b.integer(stride));
  }

  /// `count` elements of `x`, from each device's entry of `starts` on. Those
  /// that lie outside `x` are anything.
  Value take(Value x, const Table &starts, int64_t count, int64_t stride) {
    RankedTensorType type = resizeDim(getTensorType(x), dim, count);
    if (SplatElementsAttr splat; matchPattern(x, m_Constant(&splat)))
      return b.create<ConstantOp>(splat.resizeSplat(type));
    std::optional<int64_t> start = getCommon(starts);
    if (!start) {
      Value places = b.add(countUp(count, stride), lookUp(starts));
      return b.make<GatherOp>(x, b.make<BroadcastOp>(places, type.getShape()),
                              dim);
    }
    // Of the elements that are wanted, those from `low` to `high` exist.
    auto countBelow = [&](int64_t bound) {
      return std::clamp<int64_t>(llvm::divideCeilSigned(bound - *start, stride),
                                 0, count);
    };
    int64_t low = countBelow(0), high = countBelow(getShape(x)[dim]);
    if (low >= high)
      return b.fill(type, 0);
    x = b.make<SliceOp>(x, dim, *start + low * stride,
                        *start + (high - 1) * stride + 1, stride);
    return b.make<PadOp>(x, dim, low, count - high);
  }

  /// What each device receives in the round.
  Value send(const Round &round) {
    Table starts(devices);
    SmallVector<int64_t> sources, targets;
    for (const Run &run : round.runs) {
      starts[run.source] = run.from;
      sources.push_back(run.source);
      targets.push_back(run.target);
    }
    Value edge = take(op.getInput(), starts, round.length, 1);

    int64_t offset = targets.front() - sources.front();
    bool cyclic = std::ssize(round.runs) == devices;
    bool isShift =
        (cyclic || std::ssize(round.runs) == devices - std::abs(offset)) &&
        llvm::all_of(round.runs, [&](const Run &run) {
          int64_t miss = run.target - run.source - offset;
          return (cyclic ? miss % devices : miss) == 0;
        });
    if (!isShift)
      return keepCause(
          op, b.create<spmd::PermutePairsOp>(edge, op.getMeshAttr(),
                                             op.getAxes(), sources, targets));
    if (cyclic && 2 * std::abs(offset) > devices)
      offset += offset < 0 ? devices : -devices;
    return keepCause(op, b.create<spmd::ShiftOp>(edge, op.getMeshAttr(),
                                                 op.getAxes(), offset, cyclic));
  }

  /// Puts the round's runs into `result`. The target's covered elements begin
  /// at `getStart(run)` of `piece`.
  Value merge(Value result, Value piece, const Round &round,
              function_ref<int64_t(const Run &)> getStart) {
    Table starts(devices), begins(devices), ends(devices, 0);
    for (const Run &run : round.runs) {
      starts[run.target] = getStart(run);
      begins[run.target] = run.to;
      ends[run.target] = run.to + run.length;
    }
    piece = take(piece, starts, length, step);
    if (!result)
      return piece;
    Value places = countUp(length, step);
    Value inside =
        b.make<AndOp>(b.compare(Comparison::Ge, places, lookUp(begins)),
                      b.compare(Comparison::Lt, places, lookUp(ends)));
    return b.select(inside, piece, result);
  }

  ShardBuilder &b;
  const spmd::Mesh &mesh;
  spmd::HaloOp op;
  spmd::Halo halo;
  int64_t dim, devices;
  /// The result has `length` of the covered elements, `step` apart.
  int64_t step, length;
};

} // namespace

Value lowerHalo(ShardBuilder &b, const spmd::Mesh &mesh, spmd::HaloOp op) {
  return HaloLowering(b, mesh, op).run();
}

Value lowerCarry(ShardBuilder &b, const spmd::Mesh &mesh, spmd::CarryOp op) {
  Value x = op.getInput();
  if (getTensorType(x).getNumElements() == 0)
    return x;
  spmd::Axes axes = mesh.resolve(op.getAxes());
  spmd::Reduction reduction = op.getReduction();
  auto index = [&](int64_t value) -> Value {
    return b.create<arith::ConstantIndexOp>(value);
  };
  Value extent =
      spmd::buildShardExtent(b.builder, b.loc, mesh, op.getSize(), axes);
  Value last = op.getReverse()
                   ? index(0)
                   : b.make<arith::MaxSIOp>(
                         b.make<arith::SubIOp>(extent, index(1)), index(0));
  Value total = b.make<DynamicSliceOp>(x, last, op.getDim(), 1);
  Value nothing =
      b.identity(getTensorType(x).clone(ArrayRef<int64_t>()), reduction);
  if (!spmd::splitsEvenly(op.getSize(), axes))
    total = b.select(b.compare(Comparison::Gt, b.fromIndex(extent), 0.0), total,
                     nothing);

  total = b.stackShards(total, 0, {});
  Shape places(getRank(total), 1);
  places[0] = spmd::getGroupSize(axes);
  Value totals = keepCause(
      op,
      b.create<spmd::AllGatherOp>(resizeDim(getTensorType(total), 0, places[0]),
                                  total, op.getMesh(), op.getAxes(), 0));
  totals = b.select(b.compare(op.getReverse() ? Comparison::Gt : Comparison::Lt,
                              b.iota(places, 0),
                              b.fromIndex(buildPosition(b, mesh, axes))),
                    totals, nothing);
  if (Type type = getElementType(x); type.isF16() || type.isBF16())
    totals = b.toF32(totals);
  Value carry = b.make<ReduceOp>(
      *symbolizeReduceKind(spmd::stringifyReduction(reduction)), totals,
      ArrayRef<int64_t>{0});
  return b.castLike(b.combine(reduction, b.castLike(x, carry), carry), x);
}

} // namespace shardwright::nn
