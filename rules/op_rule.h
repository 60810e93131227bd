#ifndef SHARDWRIGHT_RULES_OP_RULE_H
#define SHARDWRIGHT_RULES_OP_RULE_H

// A sharding rule, applied to one op's types.
//
// Factors name the dimensions that correspond. For a product
//
//   a(m k), b(k n) -> c(m n)   reduce sum k
//
// splitting m splits a and c, whichever was split first, and splitting k splits
// a and b and leaves c partial. That is all that propagation and partitioning
// know of the op. notation.h gives the text from which rules are made.

#include "shardwright/dialects/spmd/attrs.h"

#include "llvm/ADT/SmallVector.h"

namespace shardwright::spmd {

enum class FactorKind : uint8_t {
  /// Each device computes its own part of the results.
  Parallel,
  /// Results that lack the factor are partial. Operands have their padding set
  /// to the reduction's identity first.
  Reduced,
  /// Never split.
  Whole,
  /// May be split once the op is expanded; see `ExpandOpInterface`.
  Expand,
  /// Whole, or split over just the axes of the factor that leads the ring. The
  /// op then passes the shards from device to device by itself, and no result
  /// is partial over those axes.
  Ring,
  /// The op sends each of its rows to the device that has the row's index of
  /// this factor, as a token goes to its expert. So its axes may also split the
  /// factors that are `routed`; see passes/sharding/search/routes.h.
  Destination,
};

/// What a `ring` clause says. Its numbers index `OpRule::factors`, or in a
/// pattern the names.
struct Ring {
  unsigned traveller = 0;
  unsigned leader = 0;
  /// A factor that may take the leader's minor axes, which shortens the ring.
  std::optional<unsigned> relief;
  /// A device needs only this many elements from before its own shard.
  std::optional<int64_t> reach;
  /// To balance the work, devices also swap half of each shard of the leader
  /// and of the traveller.
  bool mirrored = false;
};

/// The direction in which results are a running reduction along a factor.
enum class Scan : uint8_t { None, Forward, Reverse };

struct Factor {
  int64_t size = 1;
  FactorKind kind = FactorKind::Parallel;
  /// If not 0, shards are even and a multiple of this. Factors that share a
  /// dimension have it, since padding would land in the dimension's middle,
  /// unless the op only moves data.
  int64_t multipleOf = 0;
  /// The op skips this factor's padding by itself, so none is filled.
  bool masksPadding = false;
  /// Counts towards the op's matrix arithmetic.
  bool inProduct = false;
  /// Splitting it leaves a product inside the expanded op partial, which is as
  /// large as the other factors in the product together.
  bool inner = false;
  /// The expanded op may work through this factor in tiles.
  bool tileable = false;
  /// An integer attribute of the op that holds the factor's local size.
  mlir::StringAttr sizeAttr;
  /// Each shard's results lack the reduction of the shards before it.
  Scan scan = Scan::None;
  /// Numbers the rows that go to the rule's `Destination`.
  bool routed = false;
  /// It belongs to some results only, and the others do not depend on it.
  bool isOwn = false;
  /// Of an expanded factor: the op's parts are the op itself, once on each
  /// shard and once more on the shards' results.
  bool merges = false;
};

/// The factors whose product is one dimension, major first. A dimension with
/// none, such as one that is broadcast, is never split.
using DimFactors = llvm::SmallVector<unsigned, 2>;

/// A dimension that is split like its one factor, but has a size of its own.
/// Element i of the factor reads `span` elements from `start + i * stride` on.
struct Window {
  unsigned dim = 0;
  int64_t start = 0;
  int64_t stride = 1;
  int64_t span = 1;
  /// The dimension repeats beyond its ends. Otherwise `fill` lies there.
  bool cyclic = false;
  mlir::TypedAttr fill;
  /// The op's integer attributes that are terms of `start`.
  llvm::SmallVector<mlir::StringAttr, 1> startAttrs;

  /// The number of elements from the first of `count` windows to the last.
  int64_t getLength(int64_t count) const { return (count - 1) * stride + span; }
};

/// An operand or a result.
struct TensorFactors {
  /// Null if the value is not a ranked tensor.
  mlir::RankedTensorType type;
  llvm::SmallVector<DimFactors, 4> dims;
  /// What the rule's text calls it.
  mlir::StringAttr name;
  /// A result has windows only of factors that are whole or expanded.
  llvm::SmallVector<Window, 0> windows;
  /// Reduced factors over which the tensor is no term. Only the first device
  /// along them adds such an operand, and each computes all of such a result.
  llvm::SmallVector<unsigned, 0> once;
  /// What an operand is padded with along a factor that merges.
  mlir::TypedAttr fill;

  const Window *findWindow(size_t dim) const {
    const Window *found = llvm::find_if(
        windows, [&](const Window &window) { return window.dim == dim; });
    return found == windows.end() ? nullptr : found;
  }
  bool has(unsigned factor) const {
    return llvm::any_of(dims, [&](const DimFactors &dim) {
      return llvm::is_contained(dim, factor);
    });
  }
};

/// The op commutes with a reduction: if these operands are all partial and the
/// others are not, these results are partial.
struct Linearity {
  Reduction reduction = Reduction::Sum;
  /// Indices into `OpRule::tensors`.
  llvm::SmallVector<unsigned, 2> operands;
  llvm::SmallVector<unsigned, 2> results;
  /// The reduction waits until after the op, whatever that costs.
  bool deferred = false;
};

struct OpRule {
  llvm::SmallVector<Factor, 4> factors;
  /// The operands, then the results.
  llvm::SmallVector<TensorFactors, 3> tensors;
  unsigned numOperands = 0;
  /// How the results of splitting a reduced or a scanned factor combine.
  Reduction reduction = Reduction::Sum;
  llvm::SmallVector<Linearity, 2> linearities;
  /// The op must be told where its shards lie; see position.h.
  bool positional = false;
  /// The number of tiles for a tileable factor; 0 lets the compiler choose.
  int64_t tiles = 0;
  std::optional<Ring> ring;
  /// Each element of the one result is a copy from the first operand that has
  /// one for it, so the op is nothing but its windows.
  bool copies = false;
  /// The op has no side effects, whether or not MLIR knows that.
  bool pure = false;

  llvm::ArrayRef<TensorFactors> operands() const {
    return llvm::ArrayRef(tensors).take_front(numOperands);
  }
  llvm::ArrayRef<TensorFactors> results() const {
    return llvm::ArrayRef(tensors).drop_front(numOperands);
  }
  /// Whether some tensor has a window of `factor`.
  bool hasWindow(unsigned factor) const {
    return llvm::any_of(tensors, [&](const TensorFactors &tensor) {
      return llvm::any_of(tensor.windows, [&](const Window &window) {
        return tensor.dims[window.dim].front() == factor;
      });
    });
  }
  /// Whether one axis may split both factors, since no tensor depends on both.
  bool areApart(unsigned first, unsigned second) const {
    return factors[first].isOwn && factors[second].isOwn &&
           llvm::none_of(tensors, [&](const TensorFactors &tensor) {
             return tensor.has(first) && tensor.has(second);
           });
  }
  /// Whether one is the destination to which the other's rows go.
  bool areRouteEnds(unsigned first, unsigned second) const {
    auto leadsTo = [&](unsigned from, unsigned to) {
      return factors[from].routed &&
             factors[to].kind == FactorKind::Destination;
    };
    return leadsTo(first, second) || leadsTo(second, first);
  }
  std::optional<unsigned> findDestination() const {
    for (auto [index, factor] : llvm::enumerate(factors))
      if (factor.kind == FactorKind::Destination)
        return index;
    return std::nullopt;
  }
  /// Whether the op is a matrix product, which is never repeated to save bytes.
  bool isProduct() const {
    return llvm::any_of(factors,
                        [](const Factor &factor) { return factor.inProduct; });
  }
};

/// The operand or result that `OpRule::tensors[index]` describes.
inline mlir::Value getTensor(mlir::Operation *op, unsigned index) {
  return index < op->getNumOperands()
             ? op->getOperand(index)
             : op->getResult(index - op->getNumOperands());
}

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_OP_RULE_H
