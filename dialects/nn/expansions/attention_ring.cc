// Attention whose keys are split like its queries, as `nn.attention_part` for
// each meeting of ring.h. Masks and documents have all keys on every device.

#include "shardwright/dialects/nn/expansions/attention_ring.h"

#include "shardwright/dialects/nn/expansions/attention_parts.h"
#include "shardwright/dialects/nn/expansions/ring.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"

using namespace mlir;

namespace shardwright::nn {
namespace {

spmd::ShardAttr getShard(Operation *op, unsigned tensor) {
  return cast<spmd::ShardAttr>(
      op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr)[tensor]);
}

class RingAttention {
public:
  template <typename OpT>
  RingAttention(GraphBuilder &g, OpT op)
      : g(g), inputs(AttentionInputs::of(op)), rowDim(inputs.getRowDim()),
        queries(getShard(op, op.getQMutable().getOperandNumber())),
        allKeys(getShard(op, op.getKMutable().getOperandNumber())
                    .getShape()[rowDim]),
        ring(createRing(op, chooseRingSchedule(op))) {
    // They travel as one message.
    keysAndValues =
        g.make<ConcatOp>(ValueRange{inputs.k, inputs.v}, rowDim + 1);
    keysAndValues = ring.arrange(ring.clearPadding(keysAndValues), rowDim);
    inputs.q = ring.arrange(inputs.q, rowDim);
    if (inputs.mask) {
      ArrayRef<int64_t> whole =
          getShard(op, op.getMaskMutable()[0].getOperandNumber()).getShape();
      maskHasQueries = whole.size() >= 2 && whole.end()[-2] != 1;
      maskHasKeys = !whole.empty() && whole.back() != 1;
      if (maskHasQueries)
        inputs.mask = ring.arrange(inputs.mask, std::ssize(whole) - 2);
      if (maskHasKeys)
        inputs.mask = padKeys(inputs.mask);
    }
    if (inputs.keyDocuments) {
      inputs.queryDocuments = ring.arrange(inputs.queryDocuments, rowDim);
      inputs.keyDocuments = padKeys(inputs.keyDocuments);
    }
  }

  Values buildForward() {
    Values results = finishAttention(g, inputs, attendToAll());
    for (Value &result : results)
      result = ring.restore(result, rowDim);
    return results;
  }

  Values buildBackward(AttentionGradOp op) {
    Value grad = ring.arrange(op.getGrad(), rowDim);
    Value expected = ring.arrange(buildExpected(g, op), rowDim);
    Value largest, total;
    if (inputs.mayLoseLogarithm()) {
      // These are the forward pass's own ops, with which CSE merges them.
      Values part = attendToAll();
      largest = replaceEmpty(g, part[1], kMinusInfinity, 0);
      total = replaceEmpty(g, part[2], 0, 1);
    } else {
      largest = ring.arrange(op.getLogSumExp(), rowDim);
      total = g.fill(largest.getType(), 1);
    }
    // The rest must not be merged, or all keys would stay in memory.
    for (Value *x : {&keysAndValues, &inputs.q, &inputs.mask})
      if (*x)
        *x = spmd::BarrierOp::createDistinct(g.builder, g.loc, *x);

    RankedTensorType rows = getTensorType(inputs.q).clone(f32());
    Values sums = {g.fill(rows, 0)};
    if (op.getScoresGrad())
      sums.push_back(
          g.fill(resizeDim(rows, rowDim + 1, ring.getEndOfKeys()), 0));
    auto visit = [&](const Meeting &meeting, Value held, Values &state) {
      auto own = [&](Value x) { return takeQueries(x, rowDim, meeting); };
      Value q = own(inputs.q);
      auto [k, v] = separate(held);
      SmallVector<Type> types = {q.getType(), k.getType(), v.getType()};
      if (op.getScoresGrad())
        types.push_back(
            resizeDim(getTensorType(q), rowDim + 1, meeting.keys.size)
                .clone(f32()));
      Values given = {own(grad), own(largest), own(total), own(expected)};
      Values grads = buildPart<AttentionPartGradOp>(
          meeting, types, given[0], q, k, v, given[1], given[2], given[3]);
      Value queryGrad = g.add(own(state[0]), g.toF32(grads[0]));
      state[0] = ring.put(state[0], rowDim, meeting.queries.start, queryGrad);
      if (op.getScoresGrad())
        state[1] = addScores(state[1], grads[3], meeting);
      return g.make<ConcatOp>(ValueRange{grads[1], grads[2]}, rowDim + 1);
    };
    bool sumsShares = !op.getKGrad().use_empty() || !op.getVGrad().use_empty();
    Value shares = ring.run(keysAndValues, sums, sumsShares, visit);
    if (!sumsShares)
      shares = g.fill(keysAndValues.getType(), 0);

    Value queryGrad = ring.restore(g.castLike(sums[0], inputs.q), rowDim);
    auto [keyGrad, valueGrad] = separate(ring.restore(shares, rowDim));
    Values results = {queryGrad, keyGrad, valueGrad};
    if (op.getScoresGrad())
      results.push_back(
          ring.restore(g.slice(sums[1], rowDim + 1, 0, allKeys), rowDim));
    return results;
  }

private:
  Ring createRing(Operation *op, RingSchedule schedule) {
    spmd::ShardingAttr sharding = queries.getSharding();
    spmd::Mesh mesh = *spmd::Mesh::lookup(op, sharding.getMesh());
    return {g,
            mesh,
            mesh.resolve(sharding.getDims()[rowDim].getAxes()),
            schedule,
            queries.getShape()[rowDim],
            allKeys,
            inputs.window,
            rowDim};
  }

  Type f32() const { return g.builder.getF32Type(); }

  Values attendToAll() {
    Shape shape(getShape(inputs.q));
    shape.back() = getShape(inputs.v).back();
    Values all = buildEmptyPart(g, shape);
    auto visit = [&](const Meeting &meeting, Value held, Values &state) {
      Value q = takeQueries(inputs.q, rowDim, meeting);
      auto [k, v] = separate(held);
      RankedTensorType type = getTensorType(q);
      Type statistic = type.clone(type.getShape().drop_back(), f32());
      SmallVector<Type> types = {resizeDim(type, rowDim + 1, shape.back()),
                                 statistic, statistic};
      Values part = buildPart<AttentionPartOp>(meeting, types, q, k, v);
      Values sofar = llvm::map_to_vector(
          state, [&](Value x) { return takeQueries(x, rowDim, meeting); });
      part = mergeParts(g, sofar, part);
      for (auto [whole, rows] : llvm::zip_equal(state, part))
        whole = ring.put(whole, rowDim, meeting.queries.start, rows);
      return Value();
    };
    ring.run(keysAndValues, all, /*sumsShares=*/false, visit);
    return all;
  }

  std::pair<Value, Value> separate(Value joined) {
    int64_t width = getShape(inputs.k).back();
    return {g.slice(joined, rowDim + 1, 0, width),
            g.slice(joined, rowDim + 1, width, getShape(joined).back())};
  }

  /// `x` has all keys in its last dimension.
  Value padKeys(Value x) {
    return g.make<PadOp>(x, getRank(x) - 1, 0, ring.getEndOfKeys() - allKeys);
  }

  Value takeQueries(Value x, int64_t dim, const Meeting &meeting) {
    return ring.take(x, dim, meeting.queries.start, meeting.queries.size);
  }

  Value takeKeys(Value x, const Meeting &meeting) {
    return ring.take(x, getRank(x) - 1, meeting.keys.position,
                     meeting.keys.size);
  }

  /// Adds, since one run's padding may lie on another's keys.
  Value addScores(Value sum, Value share, const Meeting &meeting) {
    Value rows = takeQueries(sum, rowDim, meeting);
    rows = ring.put(rows, rowDim + 1, meeting.keys.position,
                    g.add(takeKeys(rows, meeting), share));
    return ring.put(sum, rowDim, meeting.queries.start, rows);
  }

  template <typename OpT, typename... Operands>
  Values buildPart(const Meeting &meeting, TypeRange types,
                   Operands... operands) {
    Values numbers;
    for (Value number :
         {meeting.queries.position, meeting.keys.position, meeting.keys.count})
      numbers.push_back(g.iota(1, 0, number));
    Value place = g.make<ConcatOp>(ValueRange(numbers), 0);
    Value mask = inputs.mask, queryDocuments, keyDocuments;
    if (maskHasQueries)
      mask = takeQueries(mask, getRank(mask) - 2, meeting);
    if (maskHasKeys)
      mask = takeKeys(mask, meeting);
    if (inputs.keyDocuments) {
      queryDocuments = takeQueries(inputs.queryDocuments, rowDim, meeting);
      keyDocuments = takeKeys(inputs.keyDocuments, meeting);
    }
    OpBuilder &b = g.builder;
    auto getInteger = [&](std::optional<int64_t> number) {
      return number ? b.getI64IntegerAttr(*number) : IntegerAttr();
    };
    Operation *part = g.create<OpT>(
        types, operands..., place, mask, inputs.key, queryDocuments,
        keyDocuments, inputs.causal && (inputs.window || !meeting.isPast),
        b.getF64FloatAttr(inputs.scale), inputs.dropout, inputs.stream,
        inputs.penalty ? b.getF64FloatAttr(*inputs.penalty) : FloatAttr(),
        /*plain_softmax=*/false, getInteger(inputs.window),
        queries.getShape()[rowDim], allKeys, getInteger(meeting.diagonal));
    setPosition(part);
    return Values(part->getResults());
  }

  /// Says where the part's batch and heads lie, for dropout.
  void setPosition(Operation *part) {
    MLIRContext *context = part->getContext();
    Shape shape(getShape(part->getResult(0)));
    llvm::copy(queries.getShape().take_front(rowDim), shape.begin());
    SmallVector<spmd::DimShardingAttr> dims(queries.getSharding().getDims());
    dims[rowDim] = dims.back();
    SmallVector<Attribute> shards(
        part->getNumOperands() + part->getNumResults(), UnitAttr::get(context));
    shards[part->getNumOperands()] = spmd::ShardAttr::get(
        context, shape,
        spmd::ShardingAttr::get(queries.getSharding().getMesh(), dims));
    part->setDiscardableAttr(spmd::kPositionAttr,
                             ArrayAttr::get(context, shards));
  }

  GraphBuilder &g;
  /// Those that have the queries are arranged for the ring.
  AttentionInputs inputs;
  int64_t rowDim;
  spmd::ShardAttr queries;
  int64_t allKeys;
  Ring ring;
  Value keysAndValues;
  bool maskHasQueries = false, maskHasKeys = false;
};

} // namespace

Values buildRing(GraphBuilder &g, AttentionOp op) {
  return RingAttention(g, op).buildForward();
}

Values buildRing(GraphBuilder &g, AttentionGradOp op) {
  return RingAttention(g, op).buildBackward(op);
}

} // namespace shardwright::nn
