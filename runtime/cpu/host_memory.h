#ifndef SHARDWRIGHT_RUNTIME_CPU_HOST_MEMORY_H
#define SHARDWRIGHT_RUNTIME_CPU_HOST_MEMORY_H

#include "shardwright/runtime/device/device.h"

namespace shardwright::runtime {

/// The bytes that the machine, or its container, has.
int64_t hostMemoryLimit();

/// Maps zeroed pages. The system would promise any amount and kill the process
/// later, so this refuses to map more in all than the machine or container has.
Result<std::unique_ptr<Allocation>> allocateHostMemory(int64_t bytes);

/// Host memory that grows on demand, and loses its contents then.
class HostScratch {
public:
  Status reserve(int64_t bytes);
  std::byte *data() const { return memory ? memory->data() : nullptr; }

private:
  std::unique_ptr<Allocation> memory;
  int64_t size = 0;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_HOST_MEMORY_H
