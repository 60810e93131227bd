#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_CONVOLUTION_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_CONVOLUTION_H

#include "shardwright/runtime/bundle/element_type.h"
#include "shardwright/runtime/support/status.h"

#include <array>
#include <vector>

namespace shardwright::runtime {

/// A convolution relates three dense tensors, and computes one from the others:
///
///   image     [batch, sizes..., groups * channels]
///   weight    [groups * filters, channels, taps...]
///   features  [batch, windows..., groups * filters]
///
/// A launch passes the two that it reads, in this order, and then the third.
struct Convolution {
  enum class Computes : uint8_t { Image, Weight, Features };

  /// Tap k of window i is element `stride * i + dilation * k - padding`. Less
  /// than one stride of elements follows the last window.
  struct Dimension {
    int64_t size = 1, windows = 1, taps = 1;
    int64_t stride = 1, dilation = 1, padding = 0;

    /// The padding after the last element; negative if no window gets so far.
    int64_t getTrailing() const;

    bool operator==(const Dimension &) const = default;
  };

  Computes computes = Computes::Features;
  /// F32, BF16 or F16. Sums are in f32.
  ElementType type = ElementType::F32;
  int64_t batch = 1, groups = 1, channels = 1, filters = 1;
  /// One to three.
  std::vector<Dimension> dimensions;

  bool operator==(const Convolution &) const = default;
};

/// "image", "weight" or "features".
std::string_view toString(Convolution::Computes computes);

/// The size of each buffer of a launch, or why there is no such convolution.
Result<std::array<int64_t, 3>> countBufferBytes(const Convolution &convolution);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_CONVOLUTION_H
