#include "shardwright/dialects/nn/expansions/attention_tiles.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "shardwright/dialects/nn/expansions/loop.h"

using namespace mlir;

namespace shardwright::nn {

constexpr int64_t kMinBlockSize = 64;
/// Each block has kernels of its own, so their number bounds the compile time.
constexpr int64_t kMaxBlocks = 8;
/// The most queries whose scores exist at once.
constexpr int64_t kMaxTileSize = 256;
/// From this many queries on, blocks are loops.
constexpr int64_t kLoopedRows = kMaxBlocks * kMaxTileSize + 1;
/// The keys that documents skip at a time.
constexpr int64_t kKeysPerBranch = 512;
/// A sliding tile has whole vectors of keys.
constexpr int64_t kKeyAlignment = 16;

AttentionTiles::AttentionTiles(GraphBuilder &g, const AttentionInputs &inputs,
                               std::optional<int64_t> diagonal,
                               bool keepsScores)
    : g(g), inputs(inputs), rowDim(inputs.getRowDim()),
      rows(getShape(inputs.q)[rowDim]), keys(getShape(inputs.k)[rowDim]),
      diagonal(inputs.causal && !inputs.penalty ? diagonal : std::nullopt),
      maySlide(this->diagonal && inputs.window && *inputs.window < keys &&
               !keepsScores && rows >= kLoopedRows),
      byDocuments(inputs.keyDocuments && keys > kKeysPerBranch &&
                  getTensorType(inputs.q).getNumElements() > 0 &&
                  !inputs.mayLoseLogarithm() && !keepsScores) {}

/// A block that is larger than `kMaxTileSize` is a multiple of that.
void AttentionTiles::addBlocks(int64_t begin, int64_t end,
                               SmallVectorImpl<Tile> &blocks) const {
  bool isLong = end - begin >= kLoopedRows;
  int64_t unit = isLong ? kMaxTileSize : kMinBlockSize;
  int64_t count = isLong && !diagonal ? 1 : kMaxBlocks;
  int64_t size = unit * llvm::divideCeilSigned(end - begin, unit * count);
  int64_t start = begin;
  do {
    int64_t stop = std::min(start + size, end);
    if (stop - start > kMaxTileSize)
      stop -= (stop - start) % kMaxTileSize;
    Tile block = {start, stop, 0,
                  diagonal ? std::min(stop + *diagonal, keys) : keys};
    if (diagonal && inputs.window && block.keys > 0)
      block.firstKey = std::clamp<int64_t>(
          start + *diagonal - *inputs.window + 1, 0, block.keys - 1);
    blocks.push_back(block);
    start = stop;
  } while (start < end);
}

SmallVector<Tile> AttentionTiles::getBlocks() const {
  SmallVector<Tile> blocks;
  int64_t done = 0;
  if (maySlide) {
    // The tiles whose keys all exist.
    int64_t back = llvm::divideCeilSigned(*inputs.window - 1, kKeyAlignment) *
                   kKeyAlignment;
    int64_t start = std::max<int64_t>(back - *diagonal, 0);
    int64_t tiles = (std::min(rows, keys - *diagonal) - start) / kMaxTileSize;
    if (tiles > 1) {
      if (start > 0)
        addBlocks(0, start, blocks);
      done = start + tiles * kMaxTileSize;
      blocks.push_back({start, done, start + *diagonal - back,
                        start + *diagonal + kMaxTileSize, /*slides=*/true});
    }
  }
  if (done < rows || blocks.empty())
    addBlocks(done, rows, blocks);
  return blocks;
}

bool AttentionTiles::isLoop(const Tile &block) {
  return block.stop - block.start > kMaxTileSize;
}

Value AttentionTiles::index(int64_t number) {
  return g.create<arith::ConstantIndexOp>(number);
}

Values AttentionTiles::forEachTile(Tile block, ArrayRef<Value> rowsLike,
                                   Values &carried,
                                   function_ref<Values(Tile, Values &)> build) {
  if (!isLoop(block))
    return build(block, carried);
  int64_t size = block.stop - block.start;
  size_t count = rowsLike.size();
  Values all;
  for (Value like : rowsLike)
    all.push_back(g.fill(resizeDim(getTensorType(like), rowDim, size), 0));
  llvm::append_range(all, carried);
  buildLoop(g, size, kMaxTileSize, all, [&](Value shift, Values &values) {
    Tile tile = block;
    tile.stop = tile.start + kMaxTileSize;
    tile.shift = shift;
    tile.keyShift = block.slides ? shift : Value();
    Values own(llvm::drop_begin(values, count));
    Values parts = build(tile, own);
    for (auto [part, whole] : llvm::zip(parts, values))
      whole =
          g.make<DynamicUpdateOp>(whole.getType(), whole, part, shift, rowDim);
    llvm::copy(own, values.begin() + count);
  });
  carried = Values(llvm::drop_begin(all, count));
  all.truncate(count);
  return all;
}

void AttentionTiles::forEachRunOfKeys(
    Tile tile, Values &carried, function_ref<void(Tile, Values &)> build) {
  int64_t runs = (tile.keys - tile.firstKey) / kKeysPerBranch;
  if (runs > 0)
    buildLoop(g, runs * kKeysPerBranch, kKeysPerBranch, carried,
              [&](Value shift, Values &values) {
                Tile run = tile;
                run.keys = run.firstKey + kKeysPerBranch;
                run.keyShift = tile.keyShift
                                   ? g.make<arith::AddIOp>(tile.keyShift, shift)
                                   : shift;
                build(run, values);
              });
  tile.firstKey += runs * kKeysPerBranch;
  if (tile.firstKey < tile.keys)
    build(tile, carried);
}

void AttentionTiles::ifDocumentsMeet(Tile tile, Values &carried,
                                     function_ref<void(Values &)> build) {
  Value ofQueries = getScores(inputs.queryDocuments, tile);
  Value ofKeys = getScores(inputs.keyDocuments, tile);
  auto startsInTime = [&](Value first, Value second) {
    Shape dims = {rowDim, rowDim + 1};
    Value least = g.make<ReduceOp>(ReduceKind::Min, first, dims);
    return g.compare(Comparison::Le, least, g.max(second, dims));
  };
  Value meet = startsInTime(ofQueries, ofKeys);
  meet = g.make<AndOp>(meet, startsInTime(ofKeys, ofQueries));
  Value condition = g.create<tensor::ExtractOp>(
      g.max(meet, getDimRange(0, rowDim)), ValueRange());

  auto branch = g.create<scf::IfOp>(ValueRange(carried).getTypes(), condition,
                                    /*withElseRegion=*/true);
  g.builder.setInsertionPointToStart(branch.elseBlock());
  g.create<scf::YieldOp>(carried);
  g.builder.setInsertionPointToStart(branch.thenBlock());
  build(carried);
  g.create<scf::YieldOp>(carried);
  g.builder.setInsertionPointAfter(branch);
  carried = Values(branch.getResults());
}

Value AttentionTiles::getFirstQuery(Tile tile) {
  Value start = index(tile.start);
  return tile.shift ? g.make<arith::AddIOp>(tile.shift, start) : start;
}

Value AttentionTiles::getFirstKey(Tile tile) {
  Value start = index(tile.firstKey);
  return tile.keyShift ? g.make<arith::AddIOp>(tile.keyShift, start) : start;
}

Value AttentionTiles::getQueries(Value x, int64_t dim, Tile tile) {
  if (!tile.shift)
    return g.slice(x, dim, tile.start, tile.stop);
  return g.make<DynamicSliceOp>(x, getFirstQuery(tile), dim,
                                tile.stop - tile.start);
}

Value AttentionTiles::getKeys(Value x, int64_t dim, Tile tile) {
  if (!tile.keyShift)
    return g.slice(x, dim, tile.firstKey, tile.keys);
  return g.make<DynamicSliceOp>(x, getFirstKey(tile), dim,
                                tile.keys - tile.firstKey);
}

Value AttentionTiles::getQueryRows(Value x, Tile tile) {
  return getQueries(x, rowDim, tile);
}

Value AttentionTiles::getKeyRows(Value x, Tile tile) {
  return getKeys(x, rowDim, tile);
}

Value AttentionTiles::getScores(Value x, Tile tile) {
  int64_t rank = getRank(x);
  if (rank >= 2 && getShape(x)[rank - 2] != 1)
    x = getQueries(x, rank - 2, tile);
  if (rank >= 1 && getShape(x).back() != 1)
    x = getKeys(x, rank - 1, tile);
  return x;
}

Value AttentionTiles::padKeys(Value x, int64_t dim, Tile tile) {
  return g.make<PadOp>(x, dim, tile.firstKey, keys - tile.keys);
}

} // namespace shardwright::nn
