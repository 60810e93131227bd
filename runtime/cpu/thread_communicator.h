#ifndef SHARDWRIGHT_RUNTIME_CPU_THREAD_COMMUNICATOR_H
#define SHARDWRIGHT_RUNTIME_CPU_THREAD_COMMUNICATOR_H

#include "shardwright/runtime/device/backend.h"

namespace shardwright::runtime {

/// Communicators for ranks that are threads of this process, and that read and
/// write each other's buffers. Each moves data with `threads` threads. If
/// `spin`, they wait busily for a moment before they sleep.
std::vector<std::unique_ptr<Communicator>>
createThreadCommunicators(const BackendOptions &options, int64_t threads,
                          bool spin);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_THREAD_COMMUNICATOR_H
