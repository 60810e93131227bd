#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_WARPGROUPS_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_WARPGROUPS_H

#include "shardwright/tests/simulated_cuda/kernel_memory.h"

#include <span>

namespace shardwright::simulator {

constexpr unsigned kWarpgroupSize = 128;

/// The `wgmma` instructions of one launch. A product reads its operands when it
/// is issued, but a thread's registers change only when it waits for them.
class Warpgroups {
public:
  Warpgroups(KernelMemory &memory, size_t threads)
      : memory(memory), pending(threads) {}

  /// Starts the product that the threads from `first` on have all come to.
  void issue(unsigned first, std::span<const GroupProduct *const> threads);
  void await(unsigned thread);
  /// Past a barrier, others could overwrite what a product still reads.
  void requireNoneInFlight() const;

private:
  struct Update {
    float *target;
    float product;
    bool adds;
  };

  /// `rows` rows of 16 elements, which the product sums over.
  std::vector<float> readMatrix(unsigned thread, Word descriptor, int rows,
                                bool isTransposed, bool isBF16);

  KernelMemory &memory;
  std::vector<std::vector<Update>> pending;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_WARPGROUPS_H
