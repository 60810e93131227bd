#include "shardwright/dialects/nn/expansions/ring.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace shardwright::nn {

using arith::AddIOp;
using arith::MulIOp;
using arith::SubIOp;

constexpr StringLiteral kKeysCause =
    "attention passes its keys and values round a ring";
constexpr StringLiteral kWindowCause =
    "attention's window reaches the keys of an earlier shard";
constexpr StringLiteral kSharesCause =
    "attention returns the gradients of the keys and values to their owner";

/// Where the last of the shards starts.
static int64_t getLastOffset(int64_t size, ArrayRef<spmd::Axis> axes) {
  int64_t offset = 0;
  for (spmd::Axis axis : axes) {
    size = spmd::getChunkSize(size, axis);
    offset += (axis.size - 1) * size;
  }
  return offset;
}

Ring::Ring(GraphBuilder &g, const spmd::Mesh &mesh, ArrayRef<spmd::Axis> axes,
           RingSchedule schedule, int64_t queries, int64_t keys,
           std::optional<int64_t> window, int64_t dim)
    : g(g), mesh(mesh), axes(axes), schedule(schedule), queries(queries),
      keys(keys), window(window), dim(dim), devices(spmd::getGroupSize(axes)),
      chunk(spmd::getChunkSize(keys, axes)), half((chunk + 1) / 2),
      self(spmd::buildShardOffset(g.builder, g.loc, mesh, devices, axes)) {
  // With padding between the shards, neighbours are not equally far apart.
  if (schedule == RingSchedule::Window &&
      getLastOffset(keys, axes) != (devices - 1) * chunk)
    this->schedule = RingSchedule::Mirrored;
}

Value Ring::index(int64_t number) {
  return g.create<arith::ConstantIndexOp>(number);
}

Value Ring::clamp(Value x, int64_t most) {
  return apply<arith::MaxSIOp>(apply<arith::MinSIOp>(x, most), 0);
}

Value Ring::take(Value x, int64_t along, Value start, int64_t size) {
  if (std::optional<int64_t> first = getConstantIntValue(start))
    return g.slice(x, along, *first, *first + size);
  return g.make<DynamicSliceOp>(x, start, along, size);
}

Value Ring::put(Value x, int64_t along, Value start, Value part) {
  return g.make<DynamicUpdateOp>(x.getType(), x, part, start, along);
}

Value Ring::shift(Value x, int64_t offset, StringRef cause) {
  auto op = g.create<spmd::ShiftOp>(x, mesh.getSymbol(), mesh.getListAttr(axes),
                                    offset, schedule != RingSchedule::Window);
  op->setDiscardableAttr(spmd::kCauseAttr, g.builder.getStringAttr(cause));
  return op;
}

Value Ring::mirror(Value x) {
  Shape from = getDimRange(0, devices), to(llvm::reverse(from));
  auto op = g.create<spmd::PermutePairsOp>(x, mesh.getSymbol(),
                                           mesh.getListAttr(axes),
                                           ArrayRef(from), ArrayRef(to));
  op->setDiscardableAttr(
      spmd::kCauseAttr,
      g.builder.getStringAttr("attention balances its causal work"));
  return op;
}

std::pair<Value, Value> Ring::order(Value first, Value second) {
  Value isEarly = g.compare(Comparison::Lt, g.fromIndex(self),
                            g.integer((devices + 1) / 2));
  return {g.select(isEarly, first, second), g.select(isEarly, second, first)};
}

Value Ring::arrange(Value x, int64_t along) {
  if (schedule != RingSchedule::Mirrored)
    return x;
  Value second =
      g.make<PadOp>(g.slice(x, along, half, chunk), along, 0, 2 * half - chunk);
  second = mirror(second);
  auto [early, late] = order(g.slice(x, along, 0, half), second);
  return g.make<ConcatOp>(ValueRange{early, late}, along);
}

Value Ring::restore(Value x, int64_t along) {
  if (schedule != RingSchedule::Mirrored)
    return x;
  Value early = g.slice(x, along, 0, half);
  auto [first, second] = order(early, g.slice(x, along, half, 2 * half));
  second = g.slice(mirror(second), along, 0, chunk - half);
  return g.make<ConcatOp>(ValueRange{first, second}, along);
}

Value Ring::clearPadding(Value x) {
  if (spmd::splitsEvenly(keys, axes))
    return x;
  Value count = g.fromIndex(getShard(self, keys).count);
  return g.select(g.compare(Comparison::Lt, g.iota({chunk, 1}, 0), count), x,
                  0.0);
}

int64_t Ring::getEndOfKeys() const {
  return getLastOffset(keys, axes) +
         (schedule == RingSchedule::Mirrored ? 2 * half : chunk);
}

Run Ring::getShard(Value device, int64_t length) {
  Run run = {index(0), length, index(0), index(length)};
  int64_t stride = devices;
  for (spmd::Axis axis : axes) {
    stride /= axis.size;
    run.size = spmd::getChunkSize(run.size, axis);
    Value coordinate =
        apply<arith::RemUIOp>(apply<arith::DivUIOp>(device, stride), axis.size);
    Value skipped = apply<MulIOp>(coordinate, run.size);
    run.position = g.make<AddIOp>(run.position, skipped);
    run.count = clamp(g.make<SubIOp>(run.count, skipped), run.size);
  }
  if (spmd::splitsEvenly(length, axes))
    run.count = index(run.size);
  return run;
}

Value Ring::getEarlyNumber(Value device) {
  Value own = apply<MulIOp>(device, 2);
  return g.make<arith::MinSIOp>(own,
                                g.make<SubIOp>(index(2 * devices - 1), own));
}

Run Ring::getHalf(Value device, Value which) {
  Value early = getEarlyNumber(device);
  Value gap = g.make<SubIOp>(index(2 * devices - 1), apply<MulIOp>(early, 2));
  Value number = g.make<AddIOp>(early, g.make<MulIOp>(gap, which));
  Run shard = getShard(apply<arith::DivUIOp>(number, 2), keys);
  Value skipped = apply<MulIOp>(apply<arith::RemUIOp>(number, 2), half);
  return {apply<MulIOp>(which, half), half,
          g.make<AddIOp>(shard.position, skipped),
          clamp(g.make<SubIOp>(shard.count, skipped), half)};
}

SmallVector<Meeting> Ring::getOwnMeetings() {
  if (schedule != RingSchedule::Mirrored)
    return {{getShard(self, queries), getShard(self, keys),
             queries == keys ? std::optional<int64_t>(0) : std::nullopt}};
  Run early = getHalf(self, index(0)), late = getHalf(self, index(1));
  return {{late, early, std::nullopt, /*isPast=*/true},
          {early, early, 0},
          {late, late, 0}};
}

SmallVector<Meeting> Ring::getMeetings(Value turn) {
  Value source = apply<arith::RemUIOp>(
      g.make<SubIOp>(apply<AddIOp>(self, devices), turn), devices);
  if (schedule == RingSchedule::Full)
    return {{getShard(self, queries), getShard(source, keys)}};
  // If the visitor's early half comes after this device's, then its late half
  // comes before this device's.
  Value visitors = getEarlyNumber(source);
  Value which = clamp(g.make<SubIOp>(visitors, getEarlyNumber(self)), 1);
  return {{getHalf(self, index(1)), getHalf(source, index(0)), std::nullopt,
           /*isPast=*/true},
          {getHalf(self, which), getHalf(source, which), std::nullopt,
           /*isPast=*/true}};
}

Value Ring::addShare(Value sum, Value start, Value share) {
  Value own = take(sum, dim, start, getShape(share)[dim]);
  return put(sum, dim, start, g.add(own, g.toF32(share)));
}

Value Ring::run(Value travelling, Values &state, bool sumsShares, Visit visit) {
  Value sum;
  if (sumsShares)
    sum = g.fill(getTensorType(travelling).clone(g.builder.getF32Type()), 0);
  return schedule == RingSchedule::Window
             ? runWindow(travelling, state, sum, visit)
             : runAround(travelling, state, sum, visit);
}

/// A turn starts its shifts first and needs their results last, so they overlap
/// its work. The sum of the shares follows the keys, one turn behind.
Value Ring::runAround(Value travelling, Values &state, Value sum, Visit visit) {
  auto takeTurn = [&](ArrayRef<Meeting> meetings, bool isFirst, bool isLast) {
    Value held = travelling;
    if (!isLast)
      travelling = shift(held, 1, kKeysCause);
    if (sum && !isFirst)
      sum = shift(sum, 1, kSharesCause);
    Values shares;
    for (const Meeting &meeting : meetings)
      shares.push_back(
          visit(meeting, take(held, dim, meeting.keys.start, meeting.keys.size),
                state));
    for (auto [meeting, share] : llvm::zip_equal(meetings, shares))
      if (sum)
        sum = addShare(sum, meeting.keys.start, share);
  };
  auto pack = [&] {
    Values carried = state;
    carried.push_back(travelling);
    if (sum)
      carried.push_back(sum);
    return carried;
  };
  auto unpack = [&](ValueRange carried) {
    llvm::copy(carried.take_front(state.size()), state.begin());
    travelling = carried[state.size()];
    if (sum)
      sum = carried.back();
  };

  takeTurn(getOwnMeetings(), /*isFirst=*/true, /*isLast=*/devices == 1);
  if (devices > 2) {
    Value one = index(1), last = index(devices - 1);
    auto loop =
        g.create<scf::ForOp>(one, last, one, pack(),
                             [](OpBuilder &, Location, Value, ValueRange) {});
    g.builder.setInsertionPointToStart(loop.getBody());
    unpack(loop.getRegionIterArgs());
    takeTurn(getMeetings(loop.getInductionVar()), false, false);
    g.create<scf::YieldOp>(pack());
    g.builder.setInsertionPointAfter(loop);
    unpack(loop.getResults());
  }
  if (devices > 1)
    takeTurn(getMeetings(index(devices - 1)), false, /*isLast=*/true);
  return sum ? shift(g.castLike(sum, travelling), 1, kSharesCause) : sum;
}

/// The first devices have no shard that far back. They receive nothing, and no
/// key of theirs counts.
Value Ring::runWindow(Value travelling, Values &state, Value sum, Visit visit) {
  int64_t reach = *window - 1;
  int64_t turns = std::min(llvm::divideCeilSigned(reach, chunk), devices - 1);
  // As many of the last keys are seen as there are first queries that see them.
  auto countSeen = [&](int64_t turn) {
    return std::min(chunk, reach - (turn - 1) * chunk);
  };
  auto fetch = [&](int64_t turn) {
    return turn > turns
               ? Value()
               : shift(g.slice(travelling, dim, chunk - countSeen(turn), chunk),
                       turn, kWindowCause);
  };

  Value arriving = fetch(1);
  Value share = visit(getOwnMeetings().front(), travelling, state);
  Value shareStart = index(0);
  for (int64_t turn = 1; turn <= turns; ++turn) {
    int64_t size = countSeen(turn), skipped = chunk - size;
    Value held = std::exchange(arriving, fetch(turn + 1));
    Value source = apply<SubIOp>(self, turn);
    Meeting meeting = {getShard(self, queries),
                       getShard(clamp(source, devices), keys),
                       turn * chunk - skipped};
    Run &run = meeting.keys;
    meeting.queries.size = run.size = size;
    run.position = apply<AddIOp>(run.position, skipped);
    run.count = clamp(apply<SubIOp>(run.count, skipped), size);
    run.count = g.make<MulIOp>(run.count, clamp(apply<AddIOp>(source, 1), 1));
    Value next = visit(meeting, held, state);
    if (!sum)
      continue;
    // The share of the turn before has had this one's time to come back.
    sum = addShare(sum, shareStart, share);
    share = shift(next, -turn, kSharesCause);
    shareStart = index(skipped);
  }
  return sum ? g.castLike(addShare(sum, shareStart, share), travelling) : sum;
}

} // namespace shardwright::nn
