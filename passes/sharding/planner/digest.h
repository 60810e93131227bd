// A step's costs as sums of a few distinct terms.
//
// Most tensors have one of some dozens of shapes, which the ways split alike,
// and most layers are the same sums of those. To price a mesh is then to price
// each term once, however deep the model is.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_DIGEST_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_DIGEST_H

#include "shardwright/passes/common/cost/hardware.h"
#include "shardwright/passes/sharding/planner/ways.h"

#include <map>
#include <variant>

namespace shardwright::spmd::planner {

/// Terms by their numbers, each times a coefficient.
using Sum = std::vector<std::pair<unsigned, double>>;

/// Sizes, and which of them each way splits. The last way is the microbatches'.
struct Shape {
  std::vector<int64_t> sizes;
  std::vector<Split> splits;

  auto operator<=>(const Shape &) const = default;
};

/// Its value is the number of elements that a device has.
struct Extent {
  /// FSDP splits parameters and state further, and `shard_optimizer` state.
  enum class Holder : uint8_t { Activation, Parameter, State };

  Shape shape;
  Holder holder = Holder::Activation;
  /// If not 0, it has room for the worst routing, in which each row has so many
  /// `choices` among so many `destinations`.
  int64_t choices = 0, destinations = 0;

  auto operator<=>(const Extent &) const = default;
};

// The value of each of the others is in seconds.

struct Kernel {
  Sum bytes, operations;

  auto operator<=>(const Kernel &) const = default;
};

struct Product {
  enum class Part : uint8_t {
    None,
    Batch,
    Rows,
    Columns,
    Depth,
    Routed,
    Destination
  };

  /// Of the rule's factors.
  Shape shape;
  std::vector<Part> parts;
  /// The destinations among which a device shares its routed rows, if any.
  Shape groups;
  ProductWork::Operands operands = ProductWork::Operands::F32;
  double count = 1;
  bool isAttention = false;
  /// It works through its result in tiles, and reduces each.
  bool isTiled = false;

  auto operator<=>(const Product &) const = default;
};

struct Exchange {
  enum class Purpose : uint8_t {
    Activation,
    /// A sum over the batch, which ends where the optimizer's state lies.
    Gradient,
    /// A parameter that FSDP gathers for its use.
    Weight,
    /// One that is gathered after its update.
    Update,
  };

  Purpose purpose = Purpose::Activation;
  /// Of the largest form that the tensor has on its way.
  unsigned extent = 0;
  double elementBytes = 0;
  /// By way.
  std::vector<Change> changes;
  /// On a route: how many rows each element goes into.
  double copies = 1;
  /// In a ring: the extent of the factor that may take over the axes, such as
  /// the heads, if there is one.
  unsigned relief = kNone;
  bool travels = false, isMirrored = false;

  auto operator<=>(const Exchange &) const = default;
};

using Term = std::variant<Extent, Kernel, Product, Exchange>;

/// What is known of each layer.
enum class Figure : uint8_t {
  // Computation for each microbatch. `Deferred` makes the weights' gradients,
  // and `Repeated` is the part of `Forward` that recomputation needs.
  Forward,
  Backward,
  Deferred,
  Repeated,
  // The activations' collectives in those.
  ForwardSent,
  BackwardSent,
  RepeatedSent,
  // What a step does once.
  Once,
  OnceSent,
  WeightsForward,
  WeightsBackward,
  WeightsRepeated,
  Gradients,
  Updates,
  // Bytes. `Resident` are the arguments and results.
  Resident,
  /// For each microbatch: kept for the backward pass, or for recomputation.
  Saved,
  Entering,
  /// Read by the `Deferred` products, and passed to the next layer.
  DeferredInputs,
  Crossing,
  /// Parameters: their casts, and whole, as each pass uses them.
  Casts,
  UsedForward,
  UsedBackward,
  /// Those that an earlier layer has too.
  Borrowed,
  /// Gradients, before and after they are reduced.
  Unreduced,
  Reduced,
  /// At the layer's fullest moment, beside all the above.
  Transient,
  LargestWeight,
  LargestGradient,
  Tiles,
};

inline constexpr size_t kNumFigures = static_cast<size_t>(Figure::Tiles) + 1;

struct Digest {
  using Layer = std::array<Sum, kNumFigures>;

  Digest(const Outline &outline, llvm::ArrayRef<Way> ways);

  /// Each comes after those that it names.
  std::vector<Term> terms;
  /// The distinct layers, and which of them each is.
  std::vector<Layer> kinds;
  std::vector<unsigned> layers;
  /// By way.
  std::vector<bool> routes;
  /// Whether any op has the batch, and whether the forward pass must run twice
  /// for microbatches, since it needs a sum over all of them.
  bool hasBatch = false, repeatsForward = false;
  bool trains = false, keepsGradients = false;
  double tileElements = 0;
};

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_DIGEST_H
