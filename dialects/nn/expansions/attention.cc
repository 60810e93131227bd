// Attention and its gradient, a tile at a time: a tile's scores are used up
// before the next one's are made. The same code serves a whole op and a part.

#include "shardwright/dialects/nn/expansions/attention_parts.h"
#include "shardwright/dialects/nn/expansions/attention_ring.h"
#include "shardwright/dialects/nn/expansions/attention_tiles.h"
#include "shardwright/dialects/nn/expansions/random.h"
#include "shardwright/dialects/spmd/ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace shardwright::nn {
namespace {

struct Softmax {
  Value probabilities;
  Value logSumExp;
  /// As `nn.attention_part` gives them.
  Value largest;
  Value total;
};

template <typename OpT>
constexpr bool kIsPart =
    llvm::is_one_of<OpT, AttentionPartOp, AttentionPartGradOp>::value;
template <typename OpT>
constexpr bool kIsGradient =
    llvm::is_one_of<OpT, AttentionGradOp, AttentionPartGradOp>::value;

template <typename OpT>
std::optional<int64_t> getDiagonal(OpT op) {
  if constexpr (kIsPart<OpT>)
    return op.getDiagonal();
  // A shard of the queries learns where it lies only at run time.
  else if (spmd::Position(op).result(0).isSplit(getRank(op.getQ()) - 2))
    return std::nullopt;
  else
    return 0;
}

/// The steps that attention and its gradient have in common.
class Attention {
public:
  template <typename OpT>
  Attention(GraphBuilder &g, OpT op)
      : g(g), inputs(AttentionInputs::of(op)), rowDim(inputs.getRowDim()),
        tiles(g, inputs, getDiagonal(op),
              /*keepsScores=*/op->getNumResults() > 3),
        heads(getShape(inputs.q)[rowDim - 1]),
        groups(getShape(inputs.k)[rowDim - 1]), isGradient(kIsGradient<OpT>),
        all(g, spmd::Position(op).result(0), getShape(inputs.q)) {
    all.globalShape.back() = getShape(inputs.k)[rowDim];
    if constexpr (kIsPart<OpT>) {
      auto getPlace = [&](int64_t at) {
        return g.reshape(g.slice(op.getPlace(), 0, at, at + 1), {});
      };
      all.globalShape[rowDim] = op.getAllQueries();
      all.globalShape.back() = op.getAllKeys();
      all.origins[rowDim] = getPlace(0);
      all.origins.back() = getPlace(1);
      keyCount = getPlace(2);
    }
  }

  /// Joins the rows that `build` gives for each tile.
  Values buildRows(ValueRange results, function_ref<Values(Tile)> build) {
    SmallVector<Values, 3> rows(results.size());
    for (Tile block : tiles.getBlocks()) {
      Values none;
      Values some =
          tiles.forEachTile(block, Values(results), none,
                            [&](Tile tile, Values &) { return build(tile); });
      for (auto [blocks, own] : llvm::zip_equal(rows, some))
        blocks.push_back(own);
    }
    return llvm::map_to_vector(rows, [&](Values &x) { return joinRows(x); });
  }

  Value joinRows(ArrayRef<Value> blocks) {
    return g.make<ConcatOp>(ValueRange(blocks), rowDim);
  }
  Value spread(Value statistic, Value scores) {
    return g.spread(statistic, scores, rowDim + 1);
  }

  /// A product for each head. A term with `s` has the query heads; one without
  /// has the key heads.
  Value multiply(StringRef equation, Value lhs, Value rhs, Type type = {}) {
    EinsumTerms terms(equation);
    auto isGrouped = [&](StringRef term) {
      return heads != groups && term.contains('s');
    };
    auto extend = [&](StringRef term) {
      return (getBatchLetters(rowDim) + (isGrouped(term) ? "r" : "") + term)
          .str();
    };
    auto group = [&](StringRef term, Value x) {
      if (!isGrouped(term))
        return x;
      Shape shape(getShape(x));
      shape[rowDim - 1] = heads / groups;
      shape.insert(shape.begin() + rowDim - 1, groups);
      return g.reshape(x, shape);
    };
    auto product =
        g.create<EinsumOp>(extend(terms.lhs) + "," + extend(terms.rhs) + "->" +
                               extend(terms.result),
                           group(terms.lhs, lhs), group(terms.rhs, rhs), type);
    if (!isGrouped(terms.result))
      return product;
    Shape shape = dropDims(getShape(product), rowDim);
    shape[rowDim - 1] = heads;
    return g.reshape(product, shape);
  }

  /// In f32. Without a penalty, minus infinity where attention is not allowed.
  Value buildScores(Tile tile) {
    Value scores = multiply(
        "sd,td->st", anewInGradient(tiles.getQueryRows(inputs.q, tile)),
        tiles.getKeyRows(inputs.k, tile), g.builder.getF32Type());
    scores = g.mul(scores, inputs.scale);
    if (inputs.hasAdditiveMask())
      scores = g.add(scores, g.toF32(tiles.getScores(inputs.mask, tile)));
    GraphBuilder::Operand hidden = kMinusInfinity;
    if (inputs.penalty)
      hidden = g.add(scores, *inputs.penalty);
    if (inputs.mask && !inputs.hasAdditiveMask())
      scores = g.select(tiles.getScores(inputs.mask, tile), scores, hidden);
    if (inputs.keyDocuments) {
      Value own = anewInGradient(tiles.getScores(inputs.queryDocuments, tile));
      Value same = g.compare(Comparison::Eq, own,
                             tiles.getScores(inputs.keyDocuments, tile));
      scores = g.select(same, scores, hidden);
    }
    if (inputs.causal)
      scores = g.select(buildCausalMask(tile), scores, hidden);
    if (!keyCount)
      return scores;
    Value key = g.iota(tile.keys - tile.firstKey, 0, tiles.getFirstKey(tile));
    return g.select(g.compare(Comparison::Lt, key, keyCount), scores,
                    kMinusInfinity);
  }

  /// With `zeroesEmptyRows`, a row that sees no key takes 0 for its maximum and
  /// 1 for its sum.
  Softmax buildSoftmax(Value scores, bool zeroesEmptyRows) {
    auto replace = [&](Value statistic, double empty, double substitute) {
      return zeroesEmptyRows ? replaceEmpty(g, statistic, empty, substitute)
                             : statistic;
    };
    Value largest = g.max(scores, rowDim + 1);
    Value max = replace(largest, kMinusInfinity, 0);
    Value exp = g.make<ExpOp>(g.sub(scores, spread(max, scores)));
    Value total = g.sum(exp, rowDim + 1);
    Value sum = replace(total, 0, 1);
    return {g.mul(exp, spread(g.div(1.0, sum), scores)),
            g.add(max, g.make<LogOp>(sum)), largest, total};
  }

  /// The factor by which dropout multiplies each probability.
  Value buildDropout(Tile tile) {
    Type f32 = g.builder.getF32Type();
    double p = inputs.dropout;
    if (p == 0 || p == 1)
      return g.scalar(f32, 1 - p);
    Value key = anewInGradient(inputs.key ? inputs.key : g.integer(0));
    Value bits = buildRandomBits(g, getWindow(tile), key, 0, inputs.stream);
    return g.select(buildKeepMask(g, bits, p), g.scalar(f32, 1 / (1 - p)), 0.0);
  }

  Value buildOutput(Tile tile, const Softmax &softmax, Type type = {}) {
    Value weights = g.mul(softmax.probabilities, buildDropout(tile));
    Value v = tiles.getKeyRows(inputs.v, tile);
    return multiply("st,te->se", g.castLike(weights, v), v, type);
  }

  /// The attention to the tile's keys, as attention_parts.h describes it.
  Values buildPart(Tile tile) {
    auto attend = [&](Tile run, Type type) -> Values {
      Softmax softmax = buildSoftmax(buildScores(run), true);
      return {buildOutput(run, softmax, type), softmax.largest, softmax.total};
    };
    if (!tiles.skipsDocuments())
      return attend(tile, {});
    Shape shape(getShape(inputs.q));
    shape[rowDim] = tile.stop - tile.start;
    shape.back() = getShape(inputs.v).back();
    Values part = buildEmptyPart(g, shape);
    tiles.forEachRunOfKeys(tile, part, [&](Tile run, Values &carried) {
      tiles.ifDocumentsMeet(run, carried, [&](Values &sofar) {
        sofar = mergeParts(g, sofar, attend(run, g.builder.getF32Type()));
      });
    });
    return part;
  }

  GraphBuilder &g;
  const AttentionInputs inputs;
  const int64_t rowDim;
  AttentionTiles tiles;

private:
  Value buildCausalMask(Tile tile) {
    Window window = getWindow(tile);
    Value query = window.buildCoordinates(g, rowDim);
    Value key = window.buildCoordinates(g, rowDim + 1);
    Value visible = g.compare(Comparison::Ge, query, key);
    if (!inputs.window)
      return visible;
    return g.make<AndOp>(visible, g.compare(Comparison::Lt, g.sub(query, key),
                                            g.integer(*inputs.window)));
  }

  /// Where the tile lies in the whole score matrix.
  Window getWindow(Tile tile) {
    Window window = all;
    window.shape[rowDim] = tile.stop - tile.start;
    window.shape.back() = tile.keys - tile.firstKey;
    if (tile.firstKey > 0 || tile.keyShift)
      window.offsets.back() = tiles.getFirstKey(tile);
    if (tile.start > 0 || tile.shift) {
      Value start = tiles.getFirstQuery(tile);
      Value &offset = window.offsets[rowDim];
      offset = offset ? g.make<arith::AddIOp>(offset, start) : start;
    }
    return window;
  }

  /// The gradient computes the scores and the mask again, so that those of the
  /// forward pass need not stay in memory.
  Value anewInGradient(Value source) {
    return isGradient
               ? spmd::BarrierOp::createDistinct(g.builder, g.loc, source)
                     .getResult()
               : source;
  }

  int64_t heads;
  int64_t groups;
  bool isGradient;
  /// The op's own scores.
  Window all;
  /// How many of a part's keys count.
  Value keyCount;
};

class Gradient : Attention {
public:
  /// `largest` and `total` give the probabilities as in
  /// `nn.attention_part_grad`. A null `total` is 1, and with a null `largest`
  /// the softmax is done again.
  template <typename OpT>
  Gradient(GraphBuilder &g, OpT op, Value largest, Value total, Value expected)
      : Attention(g, op), grad(op.getGrad()), largest(largest), total(total),
        expected(expected), scoresGrad(op.getScoresGrad()) {}

  Values build() {
    SmallVector<Tile> blocks = tiles.getBlocks();
    if (blocks.size() > 1 || AttentionTiles::isLoop(blocks.front()) ||
        tiles.skipsDocuments())
      sumType = g.builder.getF32Type();
    Values rowsLike = {inputs.q};
    if (scoresGrad)
      rowsLike.push_back(scoresGrad);
    SmallVector<Values, 2> rows(rowsLike.size());
    Values sums(2);
    // From the widest block down, so that the sums start out whole.
    for (Tile block : llvm::reverse(blocks)) {
      Values some = buildBlock(block, rowsLike, sums);
      for (auto [joined, own] : llvm::zip_equal(rows, some))
        joined.insert(joined.begin(), own);
    }
    Values results = {joinRows(rows[0]), g.castLike(sums[1], inputs.k),
                      g.castLike(sums[0], inputs.v)};
    if (scoresGrad)
      results.push_back(joinRows(rows[1]));
    return results;
  }

private:
  /// `sums` are the gradients of all values and keys so far, or null for none.
  Values buildBlock(Tile block, ArrayRef<Value> rowsLike, Values &sums) {
    auto buildZeros = [&](int64_t keys) {
      return llvm::map_to_vector(Values{inputs.v, inputs.k}, [&](Value like) {
        return g.fill(
            resizeDim(getTensorType(like), rowDim, keys).clone(sumType), 0);
      });
    };
    if (block.slides || tiles.skipsDocuments()) {
      if (!sums.front())
        sums = buildZeros(getShape(inputs.k)[rowDim]);
      return tiles.forEachTile(
          block, rowsLike, sums,
          [&](Tile tile, Values &own) { return buildInPlace(tile, own); });
    }
    if (!AttentionTiles::isLoop(block))
      return buildTile(block, sums);
    Values shares = buildZeros(block.keys - block.firstKey);
    Values rows =
        tiles.forEachTile(block, rowsLike, shares, [&](Tile tile, Values &own) {
          return buildTile(tile, own);
        });
    for (auto [sum, share] : llvm::zip_equal(sums, shares))
      addShare(sum, share, block);
    return rows;
  }

  /// For a tile whose keys move: only their rows of the sums are touched.
  Values buildInPlace(Tile tile, Values &sums) {
    auto update = [&](Tile run, Values &whole,
                      function_ref<void(Values &)> add) {
      Values own = whole;
      for (Value &sum : MutableArrayRef(own).take_front(2))
        sum = tiles.getKeyRows(sum, run);
      add(own);
      for (auto [sum, rows] :
           llvm::zip(MutableArrayRef(own).take_front(2), whole))
        sum = g.make<DynamicUpdateOp>(rows.getType(), rows, sum,
                                      tiles.getFirstKey(run), rowDim);
      whole = own;
    };
    if (!tiles.skipsDocuments()) {
      Values rows;
      update(tile, sums, [&](Values &own) { rows = buildTile(tile, own); });
      return rows;
    }
    // The queries' gradient is a third sum.
    sums.push_back(g.fill(
        resizeDim(getTensorType(inputs.q), rowDim, tile.stop - tile.start)
            .clone(sumType),
        0));
    tiles.forEachRunOfKeys(tile, sums, [&](Tile run, Values &carried) {
      update(run, carried, [&](Values &own) {
        tiles.ifDocumentsMeet(run, own, [&](Values &sofar) {
          Value share = buildTile(run, sofar, sumType).front();
          sofar[2] = g.add(sofar[2], share);
        });
      });
    });
    return {g.castLike(sums.pop_back_val(), inputs.q)};
  }

  /// `sum` is null, or has the tile's keys or all.
  void addShare(Value &sum, Value share, Tile tile) {
    if (!sum || getShape(sum) != getShape(share))
      share = tiles.padKeys(share, rowDim, tile);
    sum = sum ? g.add(sum, share) : share;
  }

  Value buildProbabilities(Tile tile) {
    Value scores = buildScores(tile);
    if (!largest)
      return buildSoftmax(scores, inputs.zeroesEmptyRows()).probabilities;
    Value shift = tiles.getQueryRows(largest, tile);
    Value p = g.make<ExpOp>(g.sub(scores, spread(shift, scores)));
    if (!total)
      return p;
    return g.mul(p, spread(g.div(1.0, tiles.getQueryRows(total, tile)), p));
  }

  /// Adds to `sums`, and returns the tile's rows of the other results.
  Values buildTile(Tile tile, Values &sums, Type queryGradType = {}) {
    Value q = tiles.getQueryRows(inputs.q, tile);
    Value k = tiles.getKeyRows(inputs.k, tile);
    Value v = tiles.getKeyRows(inputs.v, tile);
    Value outputGrad = tiles.getQueryRows(grad, tile);
    Value weightsGrad =
        multiply("se,te->st", outputGrad, v, g.builder.getF32Type());

    Value p = buildProbabilities(tile);
    Value dropout = buildDropout(tile);
    Value weights = g.castLike(g.mul(p, dropout), q);
    Value excess = g.sub(g.mul(weightsGrad, dropout),
                         spread(tiles.getQueryRows(expected, tile), p));
    Value ownScoresGrad = g.mul(p, excess);
    Value productGrad = g.castLike(g.mul(ownScoresGrad, inputs.scale), q);

    addShare(sums[0], multiply("st,se->te", weights, outputGrad, sumType),
             tile);
    addShare(sums[1], multiply("st,sd->td", productGrad, q, sumType), tile);
    Values rows = {multiply("st,td->sd", productGrad, k, queryGradType)};
    if (scoresGrad)
      rows.push_back(tiles.padKeys(ownScoresGrad, rowDim + 1, tile));
    return rows;
  }

  Value grad, largest, total, expected, scoresGrad;
  /// Null if there is just one share, which then has the operands' type.
  Type sumType;
};

} // namespace

static Values buildExpansion(GraphBuilder &g, AttentionOp op) {
  if (hasSplitKeys(op))
    return buildRing(g, op);
  Attention attention(g, op);
  return attention.buildRows(op.getResults(), [&](Tile tile) -> Values {
    if (attention.tiles.skipsDocuments())
      return finishAttention(g, attention.inputs, attention.buildPart(tile));
    Softmax softmax = attention.buildSoftmax(
        attention.buildScores(tile), attention.inputs.zeroesEmptyRows());
    return {attention.buildOutput(tile, softmax), softmax.logSumExp};
  });
}

static Values buildExpansion(GraphBuilder &g, AttentionPartOp op) {
  Attention attention(g, op);
  return attention.buildRows(op.getResults(), [&](Tile tile) {
    Values part = attention.buildPart(tile);
    part[0] = g.castLike(part[0], op.getQ());
    return part;
  });
}

static Values buildExpansion(GraphBuilder &g, AttentionGradOp op) {
  if (hasSplitKeys(op))
    return buildRing(g, op);
  Value shift = op.getLogSumExp();
  if (AttentionInputs::of(op).mayLoseLogarithm())
    shift = nullptr;
  return Gradient(g, op, shift, nullptr, buildExpected(g, op)).build();
}

static Values buildExpansion(GraphBuilder &g, AttentionPartGradOp op) {
  return Gradient(g, op, op.getLargest(), op.getTotal(), op.getExpected())
      .build();
}

void attachAttentionExpansions(MLIRContext &context) {
  // For the conditions of branches.
  context.loadDialect<tensor::TensorDialect>();
  attachExpansions<AttentionGradOp, AttentionOp, AttentionPartGradOp,
                   AttentionPartOp>(context);
}

} // namespace shardwright::nn
