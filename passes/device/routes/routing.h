#ifndef SHARDWRIGHT_PASSES_DEVICE_ROUTES_ROUTING_H
#define SHARDWRIGHT_PASSES_DEVICE_ROUTES_ROUTING_H

// Turns a tensor with a row for each token or slot into *rows* at the experts,
// and back. Take two devices with two experts each, and two slots a token:
//
//                     device 0: experts 0, 1     device 1: experts 2, 3
//   ids               a: 0 3    b: 1 0           c: 3 2    d: 0 2
//   sorted slots      a b | b | | a              d | | c d | c
//   rows              a b d | b                  c d | a c
//
// The slots are sorted by counting, and keep their order within an expert, so
// every run gives the same rows. Their number depends on the data. A tensor of
// rows has room for the most that any routing can bring, and a count says how
// many are real.

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/spmd/mesh.h"

namespace shardwright::nn {

/// Which tokens and experts a partitioned op has. Ops that agree in this share
/// one `Routing`.
struct RouteKey {
  static RouteKey of(RoutedEinsumOp op, const spmd::Mesh &mesh);

  mlir::Value ids;
  /// The whole size of each of their dimensions, and its axes.
  llvm::SmallVector<std::pair<int64_t, spmd::Axes>, 3> dims;
  int64_t experts = 0;
  spmd::Axes expertAxes;

  friend bool operator==(const RouteKey &, const RouteKey &) = default;
};

class Routing {
public:
  /// Sorts the slots at the builder's place. With `isStatic`, no collective has
  /// a size that depends on the data.
  Routing(GraphBuilder &g, const spmd::Mesh &mesh, RouteKey key, bool isStatic);

  const RouteKey &getKey() const { return key; }
  /// Whether a token is the same as its one slot, so that any tensor of the
  /// tokens can be rows. A dimension for that slot then counts as a feature.
  bool hasSingleSlot() const {
    const auto &[size, axes] = key.dims.back();
    return key.dims.size() > 1 && size == 1 && axes.empty() && ownAxes.empty();
  }
  /// The dimensions of the tokens and the slots.
  llvm::ArrayRef<int64_t> getLeadingShape() const {
    return getShape(key.ids).drop_back(hasSingleSlot() ? 1 : 0);
  }
  int64_t getLeadingRank() const { return std::ssize(getLeadingShape()); }
  /// The experts' axes that split no tokens. Along them, each device computes
  /// only its own experts' rows of tokens that all have.
  llvm::ArrayRef<spmd::Axis> getOwnAxes() const { return ownAxes; }

  /// The number of rows for each of the device's experts.
  mlir::Value getSizes() const { return sizes; }
  /// Their total if all experts are chosen equally often.
  int64_t getBalancedRows() const { return balancedRows; }
  /// The type of the rows of a tensor `[tokens..., slots, features...]`. It
  /// keeps the rank, as `[rows, 1..., features...]`, so that an op's numbers of
  /// dimensions hold for both.
  mlir::RankedTensorType getRowsType(mlir::Type type) const;
  /// Says that only the real ones of `rows` matter.
  mlir::Value markReal(GraphBuilder &g, mlir::Value rows) const;

  /// The rows of `x`, whose dimension of the slots may have the size 1.
  mlir::Value send(GraphBuilder &g, mlir::Value x) const;
  /// The inverse, which with `sumsSlots` also sums over the slots and drops
  /// their dimension. The result is still partial over the own axes.
  mlir::Value bringBack(GraphBuilder &g, mlir::Value rows,
                        bool sumsSlots) const;
  /// Combines such a result over the own axes.
  mlir::Value complete(GraphBuilder &g, mlir::Value partial) const;

private:
  /// The slots' ids, flat, with -1 for padding and for those out of range.
  mlir::Value cleanIds(GraphBuilder &g) const;
  /// For each id, the number of the run of sorted slots that it belongs to, or
  /// -1 if it is another device's to send or to compute.
  mlir::Value findRuns(GraphBuilder &g, mlir::Value ids) const;
  /// Sets the members that describe the sorted slots, and returns the size of
  /// each of the `count` runs.
  mlir::Value sort(GraphBuilder &g, mlir::Value runs, int64_t count);
  mlir::Value gather(GraphBuilder &g, mlir::Value x,
                     llvm::StringRef cause) const;
  mlir::Value exchange(GraphBuilder &g, mlir::Value x, bool back) const;

  spmd::Mesh mesh;
  RouteKey key;
  /// The experts' axes that split the tokens too, and the others.
  spmd::Axes sharedAxes, ownAxes;
  /// Whether rows cross the shared axes one by one. Otherwise all are gathered.
  bool isRagged = false;
  /// Of one device.
  int64_t tokens = 0, slots = 0, experts = 0;
  /// The most sorted slots and rows, and their numbers in a balanced routing.
  int64_t mostSorted = 0, mostRows = 0, balancedSorted = 0, balancedRows = 0;
  /// Each slot's place among the sorted ones, or -1; and the inverse.
  mlir::Value placeOfSlot, slotOfPlace;
  mlir::Value sortedCount, rowCount, sizes;
  /// The counts of a ragged exchange towards the experts.
  mlir::Value sent, received;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_ROUTES_ROUTING_H
