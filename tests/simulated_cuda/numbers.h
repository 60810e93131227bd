#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_NUMBERS_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_NUMBERS_H

#include <bit>
#include <cmath>
#include <cstdint>

namespace shardwright::simulator {

using Half = _Float16;

/// The upper half of a float, rounded to nearest even.
class BFloat16 {
public:
  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits =
        std::isnan(value) ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }

  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

private:
  uint16_t bits = 0;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_NUMBERS_H
