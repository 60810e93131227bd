#include "shardwright/tests/simulated_cuda/fault.h"

#include <utility>

namespace shardwright::simulator {

static std::string firstFault;

void report(const Fault &fault) {
  fmt::print(stderr, "simulated CUDA: {}\n", fault.message);
  if (firstFault.empty())
    firstFault = fault.message;
}

std::string takeFault() { return std::exchange(firstFault, {}); }

} // namespace shardwright::simulator
