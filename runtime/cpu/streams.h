#ifndef SHARDWRIGHT_RUNTIME_CPU_STREAMS_H
#define SHARDWRIGHT_RUNTIME_CPU_STREAMS_H

// The inner loops of streamed_product.cc.

#include "shardwright/runtime/bundle/element_type.h"

#include <cstddef>

namespace shardwright::runtime::streams {

/// The adjacent elements of b that a loop takes at a time.
inline constexpr int64_t kStep = 32;

/// Whether this CPU can run the loops.
bool isSupported();

/// `sums = a * b`. Pitches are in elements. Those of `a` and `sums` are
/// multiples of `kStep`, and the rows of `a` are filled up with zeros.
struct Panel {
  /// Of b.
  ElementType type;
  const float *a;
  const std::byte *b;
  float *sums;
  int64_t rows, columns, depth;
  int64_t pitchOfA, pitchOfB, pitchOfSums;
};

void multiplyRowMajor(const Panel &panel);

/// Each row of `a` must have been through `arrangeForDots`.
void multiplyColumnMajor(const Panel &panel);

/// Puts a row of `a` in the order in which elements of `type` are widened.
void arrangeForDots(ElementType type, float *row, int64_t length);

} // namespace shardwright::runtime::streams

#endif // SHARDWRIGHT_RUNTIME_CPU_STREAMS_H
