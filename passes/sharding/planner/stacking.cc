#include "shardwright/passes/sharding/planner/stacking.h"

using namespace mlir;

namespace shardwright::spmd::planner {
namespace {

/// The zero-bubble schedule defers no more than keeps each stage within this
/// multiple of the fullest stage's memory without it.
constexpr double kDeferralRoom = 1.1;

/// The sums over one stage's layers.
struct Stage {
  LayerCost sum;
  double live = 1;
  /// Of the layers that are recomputed, the most that one saves.
  double rebuilt = 0;
  /// What the others save.
  double kept = 0;

  void add(const LayerCost &layer) {
    for (double LayerCost::*figure :
         {&LayerCost::forward, &LayerCost::backward, &LayerCost::deferred,
          &LayerCost::once, &LayerCost::resident, &LayerCost::held,
          &LayerCost::weights, &LayerCost::saved, &LayerCost::deferredInputs,
          &LayerCost::gradients})
      sum.*figure += layer.*figure;
    sum.transient = std::max(sum.transient, layer.transient);
    kept += layer.saved;
  }

  void recompute(const LayerCost &layer) {
    sum.backward += layer.repeated;
    sum.saved += layer.entering - layer.saved;
    rebuilt = std::max(rebuilt, layer.saved);
    kept -= layer.saved;
  }

  /// What goes to a neighbour, or comes from one, has slots of its own.
  void addNeighbour(const LayerCost &last) {
    sum.transfer += last.transfer;
    sum.held += 3 * last.crossing;
  }

  double getSeconds() const { return sum.getLoopSeconds() + sum.transfer; }

  double getTemporaryBytes() const {
    // A lone microbatch rebuilds a layer where the later ones' values were.
    return sum.held + sum.transient +
           (live > 1 ? rebuilt : std::max(0.0, rebuilt - kept)) +
           std::max(sum.weights + live * sum.saved, sum.gradients);
  }
  double getBytes() const { return sum.resident + getTemporaryBytes(); }

  bool fits(const Limits &limits) const {
    return getBytes() <= limits.bytes &&
           getTemporaryBytes() <= limits.temporaryBytes;
  }
};

class Stacker {
public:
  Stacker(const Forecast &forecast, const Spread &spread,
          const Freedom &freedom, const Limits &limits)
      : forecast(forecast), spread(spread), freedom(freedom), limits(limits),
        stages(spread.countStages()) {
    stacking.starts.resize(stages.size());
  }

  std::optional<Stacking> run() {
    constexpr double kPrecision = 0.002;
    if (!fill(INFINITY))
      return std::nullopt;
    if (stages.size() > 1 && !freedom.starts) {
      double low = (forecast.addUp(&LayerCost::forward) +
                    forecast.addUp(&LayerCost::backward) +
                    forecast.addUp(&LayerCost::deferred)) /
                   static_cast<double>(stages.size());
      double high = getSlowest();
      while (high - low > kPrecision * high) {
        // The answer is usually near the average.
        double tried =
            std::min((low + high) / 2, 1.25 * low + kPrecision * high);
        if (fill(tried))
          high = getSlowest();
        else
          low = tried;
      }
      fill(high);
    }
    finish();
    return std::move(stacking);
  }

private:
  double getSlowest() const {
    double slowest = 0;
    for (const Stage &stage : stages)
      slowest = std::max(slowest, stage.getSeconds());
    return slowest;
  }

  /// Gives each stage, from the last, all the layers that it can run within
  /// `seconds` and the limits. So what is left over goes to the first, which
  /// holds most microbatches.
  bool fill(double seconds) {
    stacking.recomputed.assign(forecast.getNumLayers(), false);
    unsigned end = forecast.getNumLayers();
    for (size_t position = stages.size(); position-- > 0;) {
      unsigned first = freedom.starts ? (*freedom.starts)[position] : position;
      unsigned begin = fillStage(position, first, end, seconds);
      if (freedom.starts || position == 0 ? begin != first : begin == end)
        return false;
      end = stacking.starts[position] = begin;
    }
    return true;
  }

  /// Takes layers from `end` down to at most `first`, and returns the earliest.
  unsigned fillStage(size_t position, unsigned first, unsigned end,
                     double seconds) {
    Stage &stage = stages[position] = Stage();
    stage.live = static_cast<double>(
        std::min<int64_t>(spread.microbatches, std::ssize(stages) - position));
    if (position + 1 < stages.size() && end > 0)
      stage.addNeighbour(forecast.getLayer(end - 1));
    if (position > 0 && end > 1)
      stage.addNeighbour(forecast.getLayer(end - 2));
    SmallVector<unsigned, 32> saving;
    unsigned begin = end;
    for (; begin > first; --begin) {
      const LayerCost &layer = forecast.getLayer(begin - 1);
      Stage grown = stage;
      grown.add(layer);
      if (!freedom.recomputable.empty() && freedom.recomputable[begin - 1] &&
          layer.entering < layer.saved)
        saving.push_back(begin - 1);
      size_t kept = saving.size();
      while (kept > 0 && !grown.fits(limits))
        grown.recompute(forecast.getLayer(saving[--kept]));
      if (!grown.fits(limits) || grown.getSeconds() > seconds)
        break;
      for (; saving.size() > kept; saving.pop_back())
        stacking.recomputed[saving.back()] = true;
      stage = grown;
    }
    return begin;
  }

  /// How many microbatches each stage's deferred work lags by, and of how much
  /// of that work it is so. Adds what that holds to `stacking.bytes`.
  SmallVector<double> defer() {
    SmallVector<double> lags(stages.size());
    double room = kDeferralRoom * stacking.bytes;
    for (auto [position, stage] : llvm::enumerate(stages)) {
      double each = stage.sum.deferredInputs;
      if (!spread.zeroBubble || each == 0) {
        stage.sum.backward += std::exchange(stage.sum.deferred, 0);
        continue;
      }
      if (position == 0)
        continue;
      double least = stage.rebuilt > 0 ? each : each / 4;
      double spare = room - stage.getBytes();
      if (double share = spare / least; share < 1) {
        stage.sum.backward += (1 - share) * stage.sum.deferred;
        stage.sum.deferred *= share;
        least = spare;
      }
      lags[position] = std::min((spare - least) / each,
                                static_cast<double>(std::min<int64_t>(
                                    position, spread.microbatches - 1)));
      stacking.bytes = std::max(stacking.bytes, stage.getBytes() + least +
                                                    lags[position] * each);
    }
    return lags;
  }

  /// The step ends with the stage for which the sum is largest of: the wait for
  /// its first microbatch, for that one's gradient, its own work, and the last
  /// gradient's way to the first stage.
  void finish() {
    for (const Stage &stage : stages) {
      stacking.bytes = std::max(stacking.bytes, stage.getBytes());
      stacking.temporaryBytes =
          std::max(stacking.temporaryBytes, stage.getTemporaryBytes());
    }
    SmallVector<double> lags = defer();
    auto microbatches = static_cast<double>(spread.microbatches);
    auto getRoundTrip = [&](size_t position) {
      const LayerCost &sum = stages[position].sum;
      return sum.forward + sum.backward + sum.transfer +
             std::max(0.0, 1 - lags[position]) * sum.deferred;
    };
    double later = 0, arrival = 0, departure = 0, once = 0;
    for (size_t position : llvm::seq(stages.size()))
      later += getRoundTrip(position);
    for (auto [position, stage] : llvm::enumerate(stages)) {
      const LayerCost &sum = stage.sum;
      later -= getRoundTrip(position);
      double wait = std::max(0.0, later - (stage.live - 1) * sum.forward);
      double tail =
          std::max(0.0, departure - std::min(lags[position] + 1, microbatches) *
                                        sum.deferred);
      stacking.seconds =
          std::max(stacking.seconds,
                   arrival + wait + microbatches * stage.getSeconds() + tail);
      arrival += sum.forward + sum.transfer / 2;
      departure +=
          sum.backward + sum.transfer / 2 + (position == 0 ? sum.deferred : 0);
      once = std::max(once, sum.once);
    }
    stacking.seconds += once;
  }

  const Forecast &forecast;
  const Spread &spread;
  const Freedom &freedom;
  const Limits &limits;
  SmallVector<Stage, 1> stages;
  Stacking stacking;
};

} // namespace

std::optional<Stacking> stackLayers(const Forecast &forecast,
                                    const Spread &spread,
                                    const Freedom &freedom,
                                    const Limits &limits) {
  std::optional<Stacking> stacking =
      Stacker(forecast, spread, freedom, limits).run();
  if (!stacking || stacking->bytes <= limits.bytes)
    return stacking;
  Limits tighter = limits;
  tighter.bytes /= kDeferralRoom;
  return Stacker(forecast, spread, freedom, tighter).run();
}

double getLeastSeconds(const Forecast &forecast, const Spread &spread) {
  auto stages = static_cast<double>(spread.countStages());
  double deferred = forecast.addUp(&LayerCost::deferred);
  double loop = forecast.addUp(&LayerCost::forward) +
                forecast.addUp(&LayerCost::backward) + deferred;
  double idle = std::max(0.0, spread.zeroBubble ? loop - 2 * deferred : loop);
  return (static_cast<double>(spread.microbatches) * loop +
          (stages - 1) * idle + forecast.addUp(&LayerCost::once)) /
         stages;
}

double getLeastBytes(const Forecast &forecast, const Spread &spread,
                     const Freedom &freedom) {
  double saved = forecast.addUp(
      freedom.recomputable.empty() ? &LayerCost::saved : &LayerCost::entering);
  return (forecast.addUp(&LayerCost::resident) +
          forecast.addUp(&LayerCost::held) +
          forecast.addUp(&LayerCost::weights) + saved) /
         static_cast<double>(spread.countStages());
}

} // namespace shardwright::spmd::planner
