#include "shardwright/tests/simulated_cuda/warpgroups.h"

#include "shardwright/tests/simulated_cuda/fragments.h"
#include "shardwright/tests/simulated_cuda/numbers.h"

#include <algorithm>
#include <utility>

namespace shardwright::simulator {

static constexpr int kRows = 64, kDepth = 16;

static float toFloat(uint16_t bits, bool isBF16) {
  return isBF16 ? static_cast<float>(std::bit_cast<BFloat16>(bits))
                : static_cast<float>(std::bit_cast<Half>(bits));
}

std::vector<float> Warpgroups::readMatrix(unsigned thread, Word descriptor,
                                          int rows, bool isTransposed,
                                          bool isBF16) {
  constexpr Word kFields = 0x3FFF'3FFF'3FFF, kSwizzleOf128Bytes = 1UL << 62;
  if ((descriptor & ~kFields) != kSwizzleOf128Bytes)
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "only descriptors with a swizzle of 128 bytes are simulated");
  auto bytesIn = [&](int field) {
    return static_cast<int>(descriptor >> 16 * field & 0x3FFF) * 16;
  };
  SwizzledMatrix matrix{bytesIn(0), bytesIn(1), bytesIn(2), isTransposed};
  std::vector<float> values;
  for (int row = 0; row < rows; ++row)
    for (int k = 0; k < kDepth; ++k)
      values.push_back(toFloat(
          memory.readForProduct(thread, matrix.offsetOf(row, k)), isBF16));
  return values;
}

void Warpgroups::issue(unsigned first,
                       std::span<const GroupProduct *const> threads) {
  const GroupProduct &call = *threads.front();
  for (const GroupProduct *other : threads)
    if (other->aDescriptor != call.aDescriptor ||
        other->bDescriptor != call.bDescriptor)
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "the threads of a warpgroup give different descriptors");
  std::vector<float> b = readMatrix(first, call.bDescriptor, call.columns,
                                    call.transposesB, call.isBF16);
  std::vector<float> a(size_t{kRows} * kDepth);
  if (call.aDescriptor)
    a = readMatrix(first, call.aDescriptor, kRows, false, call.isBF16);
  // Each warp has 16 rows, in the fragments of mma.sync.
  for (int thread = 0; thread < std::ssize(threads) && !call.aDescriptor;
       ++thread)
    for (int index = 0; index < 8; ++index) {
      auto [row, k] = elementOfA(thread % 32, index);
      a[(thread / 32 * 16 + row) * kDepth + k] = toFloat(
          threads[thread]->a[index / 2] >> 16 * (index % 2), call.isBF16);
    }
  for (int thread = 0; thread < std::ssize(threads); ++thread)
    for (int index = 0; index < call.columns / 2; ++index) {
      auto [row, column] = elementOfC(thread % 32, index % 4);
      float sum = 0;
      for (int k = 0; k < kDepth; ++k)
        sum += a[(thread / 32 * 16 + row) * kDepth + k] *
               b[(index / 4 * 8 + column) * kDepth + k];
      pending[first + thread].push_back(
          {threads[thread]->c[index], sum, call.adds});
    }
}

void Warpgroups::await(unsigned thread) {
  for (auto [target, product, adds] : std::exchange(pending[thread], {}))
    *target = adds ? *target + product : product;
}

void Warpgroups::requireNoneInFlight() const {
  if (!std::ranges::all_of(pending, &std::vector<Update>::empty))
    fail(CUDA_ERROR_LAUNCH_FAILED, "a wgmma that was not waited for");
}

} // namespace shardwright::simulator
