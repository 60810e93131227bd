#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_FAULT_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_FAULT_H

#include <cuda.h>
#include <fmt/format.h>

#include <string>

namespace shardwright::simulator {

/// A misuse of CUDA. It is thrown inside the simulator, and leaves it as the
/// status of an API call.
struct Fault {
  CUresult status;
  std::string message;
};

template <typename... Args>
[[noreturn]] void fail(CUresult status, fmt::format_string<Args...> format,
                       Args &&...args) {
  throw Fault{status, fmt::format(format, std::forward<Args>(args)...)};
}

/// Prints the fault, since a status code alone says little, and remembers it.
void report(const Fault &fault);

/// Returns and forgets the first fault reported since the last call, or "".
std::string takeFault();

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_FAULT_H
