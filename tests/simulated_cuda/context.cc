#include "shardwright/tests/simulated_cuda/context.h"

#include <chrono>
#include <cstdlib>
#include <map>
#include <thread>

namespace shardwright::simulator {

static int setting(const char *name, int fallback) {
  const char *value = std::getenv(name);
  return value ? std::stoi(value) : fallback;
}

int deviceCount() { return setting("SIMULATED_CUDA_DEVICES", 8); }
int computeCapability() { return setting("SIMULATED_CUDA_CAPABILITY", 80); }
int driverVersion() { return setting("SIMULATED_CUDA_VERSION", CUDA_VERSION); }

Context &primaryContext(int device) {
  static auto &contexts = *new std::map<int, Context>;
  if (device < 0 || device >= deviceCount())
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device {}", device);
  return contexts.try_emplace(device, Context{device}).first->second;
}

std::vector<Context *> &contextStack() {
  thread_local std::vector<Context *> stack;
  return stack;
}

Context &currentContext() {
  if (contextStack().empty() || contextStack().back()->retainCount == 0)
    fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  Context &context = *contextStack().back();
  if (context.stickyError != CUDA_SUCCESS)
    returnStatus(context.stickyError);
  return context;
}

void requireCurrent(const Context &owner, std::string_view what) {
  const Context &current = currentContext();
  if (&current != &owner)
    fail(CUDA_ERROR_INVALID_HANDLE,
         "{} belongs to device {}, but device {} is current", what,
         owner.device, current.device);
}

std::mutex &machineLock() {
  static std::mutex lock;
  return lock;
}

void yieldMachine() {
  machineLock().unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  machineLock().lock();
}

} // namespace shardwright::simulator
