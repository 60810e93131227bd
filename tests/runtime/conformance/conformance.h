#ifndef SHARDWRIGHT_TESTS_RUNTIME_CONFORMANCE_CONFORMANCE_H
#define SHARDWRIGHT_TESTS_RUNTIME_CONFORMANCE_CONFORMANCE_H

// What a back end supplies to run the conformance suite. The suite uses up to
// four ranks. Started by a launcher with four processes, it runs one in each,
// and skips the tests that break the job on purpose.

#include "shardwright/runtime/device/backend.h"

namespace shardwright::runtime {

Backend conformanceBackend();

constexpr int64_t kKernelElements = 1000;

/// Each kernel covers i below kKernelElements.
enum ConformanceKernel : uint8_t {
  /// (const float *x, float *y, int64_t s): y[i] = 2 * x[i] + s. y may be x.
  kScaleAdd,
  /// (const float *x, int32_t *status, int64_t code): if any x[i] is negative,
  /// *status = code.
  kCheckSign
};

/// A bundle with only a target and those kernels, in that order.
Bundle conformanceKernels();

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_TESTS_RUNTIME_CONFORMANCE_CONFORMANCE_H
