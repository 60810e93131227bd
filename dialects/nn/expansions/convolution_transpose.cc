// A transposed convolution as ordinary ones of stride 1, which have halos.
//
// Take 3 taps with the stride 2. Element 2q of the result gets tap 0 of window
// q and tap 2 of window q - 1, and element 2q + 1 only tap 1 of window q. So
// each *phase*, the even or the odd elements, is a convolution with some of the
// taps in reverse. No product is spent on zeros.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/expansions/windows.h"

#include <numeric>

using namespace mlir;

namespace shardwright::nn {
namespace {

/// Adjacent phases that read the same windows. They are one convolution, with
/// filters for each.
struct Phases {
  int64_t count = 0;
  /// Has no taps if nothing lands in these phases.
  Slide slide;
  /// For each phase, the taps of the weight that the slide's stand for.
  SmallVector<int64_t> taps;
};

SmallVector<Phases> findPhases(const Slide &slide) {
  std::vector<SmallVector<int64_t>> landed(slide.stride);
  for (int64_t tap : llvm::reverse(llvm::seq(slide.taps)))
    landed[Landing(slide, tap).phase].push_back(tap);
  SmallVector<Phases> found;
  for (ArrayRef<int64_t> taps : landed) {
    Slide own{.count = llvm::divideCeilSigned(slide.size, slide.stride),
              .taps = std::ssize(taps),
              .dilation =
                  slide.dilation / std::gcd(slide.dilation, slide.stride),
              .padding = taps.empty() ? 0 : Landing(slide, taps[0]).shift};
    if (found.empty() || found.back().slide.taps != own.taps ||
        found.back().slide.padding != own.padding)
      found.push_back({.slide = own});
    ++found.back().count;
    llvm::append_range(found.back().taps, taps);
  }
  return found;
}

class PhaseWriter {
public:
  PhaseWriter(GraphBuilder &g, ConvolutionTransposeOp op)
      : g(g), tensors(*ConvolutionTensors::of(op)),
        rank(std::ssize(tensors.slides)) {}

  Value run() {
    Value phases = write({});
    Shape order = {0, 1};
    for (int64_t i : llvm::seq(rank))
      order.append({2 + rank + i, 2 + i});
    Value image = g.make<TransposeOp>(phases, order);
    for (int64_t i : llvm::seq(rank))
      image = interleave(g, image, 2 + i, tensors.slides[i].size);
    return image;
  }

private:
  /// `[batch, channels, phases..., rows...]`, with the `chosen` phases of the
  /// first dimensions, and all of the others.
  Value write(SmallVector<Phases, 3> chosen) {
    int64_t next = std::ssize(chosen);
    if (next == rank)
      return convolve(chosen);
    Values parts;
    chosen.emplace_back();
    for (const Phases &phases : findPhases(tensors.slides[next])) {
      chosen.back() = phases;
      parts.push_back(write(chosen));
    }
    return g.make<ConcatOp>(parts, 2 + next);
  }

  Value convolve(ArrayRef<Phases> chosen) {
    auto slides = llvm::map_to_vector(
        chosen, [](const Phases &phases) { return phases.slide; });
    Shape apart(getShape(tensors.image).take_front(2)), merged = apart;
    for (const Phases &phases : chosen) {
      apart.push_back(phases.count);
      merged[1] *= phases.count;
    }
    apart.append(collect(slides, &Slide::count));
    merged.append(collect(slides, &Slide::count));
    RankedTensorType type = getTensorType(tensors.image);
    if (llvm::is_contained(collect(slides, &Slide::taps), 0))
      return g.fill(type.clone(apart), 0);
    return g.reshape(buildSliding<ConvolutionOp>(g, type.clone(merged), slides,
                                                 tensors.features,
                                                 arrangeWeight(chosen)),
                     apart);
  }

  /// `[groups * channels * phases, filters, taps...]`.
  Value arrangeWeight(ArrayRef<Phases> chosen) {
    Value weight = tensors.weight;
    Shape apart = {tensors.getGroups(), tensors.getFilters(),
                   tensors.getChannels()};
    Shape merged = {getShape(tensors.image)[1], tensors.getFilters()};
    for (auto [i, phases] : llvm::enumerate(chosen)) {
      weight = pick(weight, static_cast<int64_t>(2 + i), phases.taps);
      apart.append({phases.count, phases.slide.taps});
      merged[0] *= phases.count;
      merged.push_back(phases.slide.taps);
    }
    Shape order = {0, 2};
    for (int64_t i : llvm::seq(rank))
      order.push_back(3 + 2 * i);
    order.push_back(1);
    for (int64_t i : llvm::seq(rank))
      order.push_back(4 + 2 * i);
    return g.reshape(g.make<TransposeOp>(g.reshape(weight, apart), order),
                     merged);
  }

  Value pick(Value x, int64_t dim, ArrayRef<int64_t> indices) {
    int64_t count = std::ssize(indices);
    if (llvm::equal(indices, llvm::seq(indices[0], indices[0] + count)))
      return g.slice(x, dim, indices[0], indices[0] + count);
    Value list = g.create<ConstantOp>(DenseElementsAttr::get(
        RankedTensorType::get(count, g.builder.getI64Type()), indices));
    Type type =
        resizeDim(getTensorType(x), dim, count).clone(getElementType(list));
    return g.make<GatherOp>(x, g.make<BroadcastOp>(type, list, Shape{dim}),
                            dim);
  }

  GraphBuilder &g;
  ConvolutionTensors tensors;
  int64_t rank;
};

} // namespace

static Values buildExpansion(GraphBuilder &g, ConvolutionTransposeOp op) {
  return {PhaseWriter(g, op).run()};
}

void attachTransposedConvolutionExpansion(MLIRContext &context) {
  attachExpansions<ConvolutionTransposeOp>(context);
}

} // namespace shardwright::nn
