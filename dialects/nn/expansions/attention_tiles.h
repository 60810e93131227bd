#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_TILES_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_TILES_H

// Cuts attention's scores into tiles, and leaves out those that are hidden.
//
// A block is a run of queries with the keys that they may see. A long block is
// a loop over a fixed number of queries, so memory grows with the length, and
// not with its square. Under a window the keys move along with the loop:
//
//            causal      window
//   block 0  xx....      xx....
//   block 1  xxxx..      .xxx..   these two rows are
//   block 2  xxxxxx      ...xxx   turns of one loop
//
// Documents are known only at run time. With them, a tile's keys are cut up as
// well, and a branch passes over those that share no document with its queries.

#include "shardwright/dialects/nn/expansions/attention_inputs.h"

namespace shardwright::nn {

/// The queries `[start, stop)` and the keys `[firstKey, keys)`. In a loop they
/// lie further on by `shift` and `keyShift`.
struct Tile {
  int64_t start;
  int64_t stop;
  int64_t firstKey;
  int64_t keys;
  /// A block whose keys are those of its first tile, and move with the queries.
  bool slides = false;
  mlir::Value shift;
  mlir::Value keyShift;
};

class AttentionTiles {
public:
  /// `diagonal` is the first query's position less the first key's, if that is
  /// known. With `keepsScores`, some result has an element for every score.
  AttentionTiles(GraphBuilder &g, const AttentionInputs &inputs,
                 std::optional<int64_t> diagonal, bool keepsScores);

  /// In the order of their queries, of which they have all.
  llvm::SmallVector<Tile> getBlocks() const;
  static bool isLoop(const Tile &block);
  bool skipsDocuments() const { return byDocuments; }

  /// The next three call `build`, which updates the `carried` values, within
  /// any loop or branch that they need.

  /// `build` gives its tile's rows of some results, which are like `rowsLike`.
  /// Returns the block's rows of those.
  Values forEachTile(Tile block, llvm::ArrayRef<mlir::Value> rowsLike,
                     Values &carried,
                     llvm::function_ref<Values(Tile, Values &)> build);
  void forEachRunOfKeys(Tile tile, Values &carried,
                        llvm::function_ref<void(Tile, Values &)> build);
  /// Skips `build` unless a query and a key may be in the same document.
  void ifDocumentsMeet(Tile tile, Values &carried,
                       llvm::function_ref<void(Values &)> build);

  /// `index` values.
  mlir::Value getFirstQuery(Tile tile);
  mlir::Value getFirstKey(Tile tile);

  mlir::Value getQueryRows(mlir::Value x, Tile tile);
  mlir::Value getKeyRows(mlir::Value x, Tile tile);
  /// The tile's part of `x`, which broadcasts to the scores.
  mlir::Value getScores(mlir::Value x, Tile tile);
  /// Extends `x`, which has a fixed tile's keys in `dim`, with zeros to all.
  mlir::Value padKeys(mlir::Value x, int64_t dim, Tile tile);

private:
  /// Adds the blocks of the queries `[begin, end)`, which do not slide.
  void addBlocks(int64_t begin, int64_t end,
                 llvm::SmallVectorImpl<Tile> &blocks) const;
  mlir::Value index(int64_t number);
  mlir::Value getQueries(mlir::Value x, int64_t dim, Tile tile);
  mlir::Value getKeys(mlir::Value x, int64_t dim, Tile tile);

  GraphBuilder &g;
  const AttentionInputs &inputs;
  int64_t rowDim, rows, keys;
  /// Set if the causal mask hides tiles that are known at compile time.
  std::optional<int64_t> diagonal;
  bool maySlide, byDocuments;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_ATTENTION_TILES_H
