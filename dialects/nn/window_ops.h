#ifndef SHARDWRIGHT_DIALECTS_NN_WINDOW_OPS_H
#define SHARDWRIGHT_DIALECTS_NN_WINDOW_OPS_H

#include "shardwright/dialects/nn/dialect.h"

namespace shardwright::nn {

/// How `count` windows of `taps` elements slide along a dimension of `size`.
struct Slide {
  /// The number of elements from a window's first tap to its last.
  int64_t getSpan() const { return (taps - 1) * dilation + 1; }
  /// The padding after the last element; negative if no window gets so far.
  int64_t getTrailing() const {
    return (count - 1) * stride + getSpan() - padding - size;
  }

  int64_t size = 1, count = 1, taps = 1;
  int64_t stride = 1, dilation = 1, padding = 0;
};

} // namespace shardwright::nn

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/window_ops.h.inc"

namespace shardwright::nn {

/// The three ops of a convolution each compute one of these from the others.
struct ConvolutionTensors {
  /// Nothing if `op` is none of the three.
  static std::optional<ConvolutionTensors> of(mlir::Operation *op);

  int64_t getGroups() const { return getShape(image)[1] / getChannels(); }
  /// Of one group.
  int64_t getChannels() const { return getShape(weight)[1]; }
  int64_t getFilters() const { return getShape(weight)[0] / getGroups(); }

  /// The input, the weight and the result of `nn.convolution`.
  mlir::Value image, weight, features;
  llvm::SmallVector<Slide, 3> slides;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_WINDOW_OPS_H
