#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_CONTEXT_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_CONTEXT_H

#include "shardwright/tests/simulated_cuda/fault.h"

#include <mutex>
#include <string_view>
#include <vector>

namespace shardwright::simulator {

/// The primary context of a device.
struct Context {
  int device = 0;
  int retainCount = 0;
  /// The first failure of asynchronous work. As on a GPU, every later call in
  /// the context returns it.
  CUresult stickyError = CUDA_SUCCESS;
};

/// The simulated machine, which environment variables can change:
/// SIMULATED_CUDA_DEVICES, SIMULATED_CUDA_CAPABILITY, SIMULATED_CUDA_VERSION.
int deviceCount();
int computeCapability();
int driverVersion();

Context &primaryContext(int device);

/// The calling thread's contexts; the last is current.
std::vector<Context *> &contextStack();

/// Fails if no context is current, or if the current one has a sticky error.
Context &currentContext();

/// Fails unless `owner`, the context that `what` belongs to, is current.
void requireCurrent(const Context &owner, std::string_view what);

/// Guards all of the simulator's state, so one operation runs at a time.
std::mutex &machineLock();

/// Lets other threads into the simulator for a moment. The caller holds the
/// lock.
void yieldMachine();

/// Runs the body of an API function under the lock, and gives its status.
template <typename Body>
CUresult apiCall(Body &&body) {
  std::scoped_lock lock(machineLock());
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Fault &fault) {
    if (!fault.message.empty())
      report(fault);
    return fault.status;
  }
}

/// Leaves an API call with a status that needs no report.
[[noreturn]] inline void returnStatus(CUresult status) {
  throw Fault{status, {}};
}

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_CONTEXT_H
