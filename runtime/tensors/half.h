#ifndef SHARDWRIGHT_RUNTIME_TENSORS_HALF_H
#define SHARDWRIGHT_RUNTIME_TENSORS_HALF_H

#include <bit>
#include <cstdint>

namespace shardwright::runtime {

// The 16-bit floats, with conversions that round to nearest even, vectorize on
// any CPU, and need no support library.

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bool isNan = (wide & 0x7fffffff) > 0x7f800000;
    bits = (isNan ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }
};

struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    uint32_t magnitude = wide & 0x7fffffff;
    uint32_t normal = (magnitude - kRebias + 0xfff + (wide >> 13 & 1)) >> 13;
    // The last place of 0.5f is the subnormals' step, so the addition rounds.
    uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) -
        std::bit_cast<uint32_t>(0.5f);
    uint32_t narrow = magnitude < kSmallestNormal ? subnormal : normal;
    narrow = magnitude >= kRoundsToInfinity ? 0x7c00 : narrow;
    narrow = magnitude > 0x7f800000 ? 0x7e00 : narrow;
    bits = (wide >> 16 & 0x8000) | narrow;
  }
  explicit operator float() const {
    int32_t magnitude = bits & 0x7fff;
    auto subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    uint32_t wide = (magnitude << 13) + kRebias;
    wide = magnitude < 0x400 ? subnormal : wide;
    wide = magnitude >= 0x7c00 ? wide | 0x7f800000 : wide;
    return std::bit_cast<float>((bits & 0x8000U) << 16 | wide);
  }

private:
  // As bits of an f32.
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static constexpr auto kSmallestNormal = std::bit_cast<uint32_t>(0x1p-14f);
  static constexpr auto kRoundsToInfinity = std::bit_cast<uint32_t>(65520.0f);
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_TENSORS_HALF_H
