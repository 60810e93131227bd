#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_SATURATING_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_SATURATING_H

#include <cstdint>
#include <limits>
#include <span>

namespace shardwright::runtime {

// Arithmetic on sizes read from files, none of them negative. A result that
// overflows is the largest int64_t, which then fails any test of a bound.

inline int64_t saturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum)
             ? std::numeric_limits<int64_t>::max()
             : sum;
}

inline int64_t saturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product)
             ? std::numeric_limits<int64_t>::max()
             : product;
}

/// No buffer is larger, so sums of a few sizes cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 56;

/// Whether no size is negative, and those that are not 0 multiply to a number
/// of elements that a buffer can have.
inline bool isPlausibleShape(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      return false;
    count = saturatingMultiply(count, size == 0 ? 1 : size);
  }
  return count <= kMaxBytes / 8;
}

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_SATURATING_H
