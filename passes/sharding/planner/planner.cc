#include "shardwright/passes/sharding/planner/planner.h"

#include "shardwright/passes/sharding/planner/stacking.h"

#include <numeric>

using namespace mlir;

namespace shardwright::spmd::planner {
namespace {

/// Once a plan fits, no more meshes are opened than this.
constexpr size_t kMaxExpanded = 1500;
/// So many of the best plans are tried with their axes in every order.
constexpr size_t kReordered = 8;
constexpr int64_t kMaxPipelineWork = 1 << 20;

/// Of two plans that are about as fast, the simpler wins.
double getScore(const Choice &choice) {
  const Spread &spread = choice.spread;
  size_t features = spread.pieces.size() + (spread.microbatches > 1) +
                    spread.has(&Piece::isFsdp) * 2 +
                    spread.has(&Piece::shardsOptimizer) + spread.zeroBubble +
                    (spread.countStages() > 1);
  return choice.stacking.seconds * (1 + 5e-4 * static_cast<double>(features));
}

void sortByScore(std::vector<Choice> &choices) {
  llvm::stable_sort(choices, [](const Choice &a, const Choice &b) {
    return getScore(a) < getScore(b);
  });
}

/// Both values, unless the user has chosen one, or only `otherwise` makes
/// sense.
SmallVector<bool, 2> getOptions(std::optional<bool> given, bool matters,
                                bool otherwise) {
  if (given || !matters)
    return {given.value_or(otherwise)};
  return {false, true};
}

/// Whether the devices along an axis hold the same parameters, apart from those
/// that rows are routed to.
bool sharesParameters(const Outline &outline, const Way &way) {
  if (way.given)
    return outline.batch != kNone && way.planned[outline.batch] != kWhole;
  return way.classes.empty() || outline.classes[way.classes.front()].isOfInputs;
}

} // namespace

Planner::Planner(const Outline &outline, const Freedom &freedom,
                 const Hardware &hardware)
    : outline(outline), freedom(freedom), hardware(hardware),
      meshes(outline, freedom), digest(outline, meshes.getWays()),
      forecast(digest, hardware, freedom.bans) {
  for (Pieces &pieces : meshes.enumerate(digest.hasBatch)) {
    // Work is at its most efficient in one piece, and stages wait least with
    // most microbatches.
    Spread spread{pieces, freedom.microbatches.value_or(1), false};
    for (Piece &piece : spread.pieces)
      piece.shardsOptimizer |= freedom.shardOptimizer && !piece.isStages &&
                               sharesParameters(outline, getWays()[piece.way]);
    forecast.run(spread);
    auto stages = static_cast<double>(spread.countStages());
    double loop = forecast.addUp(&LayerCost::forward) +
                  forecast.addUp(&LayerCost::backward) +
                  forecast.addUp(&LayerCost::deferred);
    double turns =
        stages == 1 ? 1 : static_cast<double>(listMicrobatches(pieces).back());
    bounded.push_back({static_cast<double>(spread.microbatches) * loop /
                               stages * (1 + (stages - 1) / (3 * turns)) +
                           forecast.addUp(&LayerCost::once) / stages,
                       std::move(pieces)});
  }
  llvm::stable_sort(bounded, [](const Bounded &a, const Bounded &b) {
    return a.seconds < b.seconds;
  });
}

SmallVector<int64_t> Planner::listMicrobatches(const Pieces &pieces) const {
  if (freedom.microbatches || !digest.hasBatch)
    return {freedom.microbatches.value_or(1)};
  int64_t rows = outline.tensors[outline.batch].shape.front();
  for (const Piece &piece : pieces)
    if (getWays()[piece.way].planned[outline.batch] == 0)
      rows = llvm::divideCeilSigned(rows, piece.size);
  int64_t most = kMaxPipelineWork / Spread{pieces}.countStages();
  // An even count for about each doubling, or else an uneven one.
  SmallVector<int64_t> divisors = getDivisors(std::max<int64_t>(rows, 1));
  SmallVector<int64_t> counts = {1};
  for (int64_t divisor : llvm::drop_begin(divisors)) {
    while (3 * counts.back() < divisor && 2 * counts.back() <= most)
      counts.push_back(2 * counts.back());
    if (divisor <= most && 4 * divisor > 5 * counts.back())
      counts.push_back(divisor);
  }
  return counts;
}

SmallVector<Spread, 0> Planner::listStorage(const Pieces &pieces) const {
  // A plan can store apart only over whole axes.
  auto isEligible = [&](const Piece &piece) {
    return llvm::all_of(pieces, [&](const Piece &other) {
      return (piece.axis == kNone
                  ? other.way != piece.way || other.isStages != piece.isStages
                  : other.axis != piece.axis) ||
             (!other.isStages && other.size > 1 && !other.isFsdp &&
              !other.shardsOptimizer &&
              (other.axis == kNone || !freedom.axes[other.axis].isReserved) &&
              sharesParameters(outline, getWays()[other.way]));
    });
  };
  SmallVector<Spread, 0> all;
  auto add = [&](const Spread &spread) {
    for (bool regather :
         getOptions(freedom.regather, spread.has(&Piece::isFsdp), true))
      all.emplace_back(spread).regather = regather;
  };
  add({pieces});
  if (llvm::none_of(pieces, isEligible))
    return all;

  auto mark = [&](bool Piece::*role) {
    Spread spread{pieces};
    for (Piece &piece : spread.pieces)
      piece.*role |= isEligible(piece);
    return spread;
  };
  if (freedom.shardOptimizer)
    add(mark(&Piece::shardsOptimizer));
  if (!freedom.fsdp)
    return all;

  // Parameters may be gathered within a node, and only reduced across nodes.
  Spread hybrid;
  for (Piece piece : pieces) {
    int64_t inner = std::gcd(
        piece.size, std::max<int64_t>(hardware.nodeSize / piece.stride, 1));
    if (!isEligible(piece)) {
      hybrid.pieces.push_back(piece);
      continue;
    }
    if (piece.axis != kNone) {
      int64_t size = freedom.axes[piece.axis].size;
      int64_t span = size == 0 ? piece.stride * piece.size
                               : piece.stride * piece.size * piece.preSize;
      inner = span <= hardware.nodeSize ? piece.size : 1;
    }
    Piece outer = piece;
    outer.size /= inner;
    outer.stride *= inner;
    outer.shardsOptimizer = freedom.shardOptimizer;
    piece.size = inner;
    piece.isFsdp = true;
    for (const Piece &part : {outer, piece})
      if (part.size > 1)
        hybrid.pieces.push_back(part);
  }
  Spread full = mark(&Piece::isFsdp);
  if (hybrid.has(&Piece::isFsdp) && hybrid.pieces != full.pieces)
    add(hybrid);
  add(full);
  return all;
}

void Planner::expand(const Pieces &pieces, const Limits &limits, double slack,
                     Ranking &ranking) {
  SmallVector<int64_t> counts = listMicrobatches(pieces);
  for (Spread &spread : listStorage(pieces)) {
    bool hasStages = spread.countStages() > 1;
    for (int64_t count : counts) {
      spread.microbatches = count;
      forecast.run(spread);
      bool isBanned = forecast.breaksBan() ||
                      (std::isfinite(limits.bytesSent) &&
                       forecast.countBytesSent() > limits.bytesSent);
      bool isLarge = getLeastBytes(forecast, spread, freedom) > limits.bytes;
      for (bool zeroBubble :
           getOptions(freedom.zeroBubble,
                      hasStages && count > 1 && outline.traits.trains, false)) {
        spread.zeroBubble = zeroBubble;
        if (isBanned || isLarge) {
          ++(isBanned ? ranking.banned : ranking.large);
        } else if (getLeastSeconds(forecast, spread) > slack * fastest) {
          ++ranking.slow;
        } else if (auto stacking =
                       stackLayers(forecast, spread, freedom, limits)) {
          fastest = std::min(fastest, stacking->seconds);
          ranking.choices.push_back({spread, std::move(*stacking)});
        } else {
          ++ranking.large;
        }
      }
    }
  }
}

void Planner::reorder(Choice &choice, const Limits &limits) {
  Pieces pieces = choice.spread.pieces;
  SmallVector<unsigned> order =
      llvm::to_vector(llvm::seq<unsigned>(pieces.size()));
  constexpr size_t kMaxAxes = 5;
  while (pieces.size() <= kMaxAxes &&
         std::next_permutation(order.begin(), order.end())) {
    Spread spread = choice.spread;
    for (auto [piece, index] : llvm::zip(spread.pieces, order))
      piece = pieces[index];
    setStrides(spread.pieces);
    forecast.run(spread);
    constexpr double kGain = 0.999;
    if (getLeastSeconds(forecast, spread) >= kGain * choice.stacking.seconds)
      continue;
    auto stacking = stackLayers(forecast, spread, freedom, limits);
    if (stacking && stacking->seconds < kGain * choice.stacking.seconds)
      choice = {std::move(spread), std::move(*stacking)};
  }
}

Ranking Planner::rank(const Limits &limits, double slack) {
  Ranking ranking;
  fastest = INFINITY;
  size_t expanded = 0;
  for (const Bounded &mesh : bounded) {
    if (mesh.seconds > slack * fastest || expanded == kMaxExpanded) {
      ++ranking.slow;
      continue;
    }
    Spread leanest = listStorage(mesh.pieces).back();
    leanest.microbatches = freedom.microbatches.value_or(1);
    forecast.run(leanest);
    if (forecast.addUp(&LayerCost::resident) >
        limits.bytes * static_cast<double>(leanest.countStages())) {
      ++ranking.large;
      continue;
    }
    expand(mesh.pieces, limits, slack, ranking);
    expanded += std::isfinite(fastest);
  }
  size_t count = ranking.choices.size();
  llvm::erase_if(ranking.choices, [&](const Choice &choice) {
    return choice.stacking.seconds > slack * fastest;
  });
  ranking.slow += static_cast<int64_t>(count - ranking.choices.size());
  sortByScore(ranking.choices);
  if (!freedom.isMeshGiven) {
    for (Choice &choice :
         MutableArrayRef(ranking.choices).take_front(kReordered))
      reorder(choice, limits);
    sortByScore(ranking.choices);
  }
  return ranking;
}

std::optional<Choice> Planner::findLeanest() {
  constexpr double kStep = 0.98;
  std::optional<Choice> leanest;
  Limits limits;
  for (const Bounded &mesh : bounded) {
    Spread spread = listStorage(mesh.pieces).back();
    spread.zeroBubble = freedom.zeroBubble.value_or(false);
    SmallVector<int64_t> counts = listMicrobatches(mesh.pieces);
    for (int64_t count : {counts.front(), counts.back()}) {
      spread.microbatches = count;
      forecast.run(spread);
      while (!forecast.breaksBan() &&
             getLeastBytes(forecast, spread, freedom) <= limits.bytes) {
        auto stacking = stackLayers(forecast, spread, freedom, limits);
        if (!stacking || stacking->bytes > limits.bytes)
          break;
        limits.bytes = kStep * stacking->bytes - 1;
        leanest = {spread, std::move(*stacking)};
      }
    }
  }
  return leanest;
}

std::optional<int64_t>
findEnoughDevices(Freedom freedom, function_ref<bool(const Freedom &)> fits) {
  constexpr int kMaxDoublings = 12;
  constexpr int64_t kMaxDevices = 1 << 17;
  freedom.isMeshGiven = false;
  for (Freedom::NamedAxis &axis : freedom.axes)
    axis.size =
        axis.isReserved || (axis.isStages && freedom.starts) ? axis.size : 0;
  for (int doubling = 0; doubling < kMaxDoublings; ++doubling) {
    freedom.devices *= 2;
    if (freedom.devices > kMaxDevices)
      break;
    if (fits(freedom))
      return freedom.devices;
  }
  return std::nullopt;
}

} // namespace shardwright::spmd::planner
