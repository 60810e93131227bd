#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_WINDOWS_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_WINDOWS_H

// What the expansions and gradients of sliding windows share.

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/window_ops.h"

namespace shardwright::nn {

/// One field of each slide.
inline Shape collect(llvm::ArrayRef<Slide> slides, int64_t Slide::*field) {
  return llvm::map_to_vector<6>(
      slides, [&](const Slide &slide) { return slide.*field; });
}

/// An op of `window_ops.td`. `own` are its operands and further attributes.
template <typename OpT, typename... Own>
mlir::Value buildSliding(GraphBuilder &g, mlir::Type type,
                         llvm::ArrayRef<Slide> slides, Own... own) {
  return g.create<OpT>(type, own..., collect(slides, &Slide::stride),
                       collect(slides, &Slide::dilation),
                       collect(slides, &Slide::padding));
}

/// `nn.windows`, with zeros in the padding. The slides' sizes are not read.
mlir::Value buildWindows(GraphBuilder &g, mlir::Value x, int64_t dim,
                         llvm::ArrayRef<Slide> slides);

/// Merges dimension `dim` of `x` with the next, and keeps `size` elements.
mlir::Value interleave(GraphBuilder &g, mlir::Value x, int64_t dim,
                       int64_t size);

/// Where a tap lands: that of window i is element `stride * (i + shift) +
/// phase`, with a phase from 0 up to the stride.
struct Landing {
  Landing(const Slide &slide, int64_t tap)
      : shift(llvm::divideFloorSigned(slide.dilation * tap - slide.padding,
                                      slide.stride)),
        phase(slide.dilation * tap - slide.padding - shift * slide.stride) {}

  int64_t shift, phase;
};

void attachTransposedConvolutionExpansion(mlir::MLIRContext &context);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_WINDOWS_H
