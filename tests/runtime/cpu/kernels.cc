// The conformance suite's kernels, in the form of a CPU bundle's.

#include <cstdint>

extern "C" void scaleAdd(void *const *buffers, const int64_t *scalars,
                         int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float *>(buffers[1])[i] =
        2 * static_cast<float *>(buffers[0])[i] +
        static_cast<float>(scalars[0]);
}

extern "C" void checkSign(void *const *buffers, const int64_t *scalars,
                          int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    if (static_cast<float *>(buffers[0])[i] < 0)
      __atomic_store_n(static_cast<int32_t *>(buffers[1]),
                       static_cast<int32_t>(scalars[0]), __ATOMIC_RELAXED);
}
