#ifndef SHARDWRIGHT_RUNTIME_CPU_CPU_DEVICE_H
#define SHARDWRIGHT_RUNTIME_CPU_CPU_DEVICE_H

#include "shardwright/runtime/device/device.h"

namespace shardwright::runtime {

/// A share of the host's cores. Its work is done when the call returns, so both
/// streams are the calling thread.
std::unique_ptr<Device> createCpuDevice(int64_t rank, int64_t threads);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_CPU_DEVICE_H
