#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_RING_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_RING_H

// Brings each device's queries together with the keys that they may see, while
// it holds only its own keys, one other shard and the one that is arriving.
//
// In turn t of a full ring, device p has the keys of device p - t. Under a
// causal mask the last device would then do almost twice the mean work. So a
// mirrored ring first swaps second halves between p and c - 1 - p, which leaves
// each device an early half and a late one:
//
//   device   0     1     2
//   before   0 1   2 3   4 5
//   after    0 5   2 3   1 4
//
// Of the four pairs of its own halves and a visitor's, exactly two are visible,
// and wholly: its late queries see the early keys, and either its early queries
// see them too, or its late queries see the late keys. Every device thus runs
// the same ops in every turn.
//
// Under a short window a device fetches just the end of the shards before its
// own. Who sends what is settled here, at compile time, for both ends alike.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/ring_schedule.h"

namespace shardwright::nn {

/// Adjacent queries or keys. The values are of type `index`.
struct Run {
  /// Where they start in the tensor that holds them.
  mlir::Value start;
  int64_t size;
  /// The first one's position in the whole sequence.
  mlir::Value position;
  /// How many are not padding.
  mlir::Value count;
};

/// Queries and keys that meet.
struct Meeting {
  Run queries;
  Run keys;
  /// The difference of their positions, if it is the same on all devices.
  std::optional<int64_t> diagonal;
  /// Every key comes before every query.
  bool isPast = false;
};

class Ring {
public:
  /// `queries` and `keys` are the whole lengths, and `dim` is where the tensors
  /// that travel have the keys.
  Ring(GraphBuilder &g, const spmd::Mesh &mesh, llvm::ArrayRef<spmd::Axis> axes,
       RingSchedule schedule, int64_t queries, int64_t keys,
       std::optional<int64_t> window, int64_t dim);

  /// Turns a shard, of the queries or of the keys, into what `run` works on.
  mlir::Value arrange(mlir::Value x, int64_t along);
  /// The inverse.
  mlir::Value restore(mlir::Value x, int64_t along);

  /// Sets the padding of a shard of the keys to zero.
  mlir::Value clearPadding(mlir::Value keys);
  /// No run of keys ends after this position.
  int64_t getEndOfKeys() const;

  /// Gets a meeting's rows of the travelling tensor, and updates `state`. It
  /// may return a share of the same shape.
  using Visit = llvm::function_ref<mlir::Value(const Meeting &, mlir::Value,
                                               Values &state)>;
  /// Visits every meeting of this device. With `sumsShares`, returns the sum of
  /// all devices' shares for this device's keys.
  mlir::Value run(mlir::Value travelling, Values &state, bool sumsShares,
                  Visit visit);

  /// `size` elements of `x` from the `index` value `start` on.
  mlir::Value take(mlir::Value x, int64_t along, mlir::Value start,
                   int64_t size);
  mlir::Value put(mlir::Value x, int64_t along, mlir::Value start,
                  mlir::Value part);

private:
  mlir::Value runAround(mlir::Value travelling, Values &state, mlir::Value sum,
                        Visit visit);
  mlir::Value runWindow(mlir::Value travelling, Values &state, mlir::Value sum,
                        Visit visit);
  llvm::SmallVector<Meeting> getOwnMeetings();
  /// For a turn after the first.
  llvm::SmallVector<Meeting> getMeetings(mlir::Value turn);
  Run getShard(mlir::Value device, int64_t length);
  /// The early half of a device for a `which` of 0, and the late one for 1.
  Run getHalf(mlir::Value device, mlir::Value which);
  /// The number of a device's early half among all halves.
  mlir::Value getEarlyNumber(mlir::Value device);
  /// Exchanges the two unless the device's own first half is its early one.
  std::pair<mlir::Value, mlir::Value> order(mlir::Value first,
                                            mlir::Value second);
  mlir::Value addShare(mlir::Value sum, mlir::Value start, mlir::Value share);
  mlir::Value shift(mlir::Value x, int64_t offset, llvm::StringRef cause);
  mlir::Value mirror(mlir::Value x);

  mlir::Value index(int64_t number);
  template <typename OpT>
  mlir::Value apply(mlir::Value lhs, int64_t rhs) {
    return g.make<OpT>(lhs, index(rhs));
  }
  mlir::Value clamp(mlir::Value x, int64_t most);

  GraphBuilder &g;
  spmd::Mesh mesh;
  spmd::Axes axes;
  RingSchedule schedule;
  int64_t queries, keys;
  std::optional<int64_t> window;
  int64_t dim;
  int64_t devices, chunk, half;
  /// This device's position in the ring.
  mlir::Value self;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_RING_H
