#ifndef SHARDWRIGHT_RUNTIME_CPU_PARALLEL_H
#define SHARDWRIGHT_RUNTIME_CPU_PARALLEL_H

#include <cstdint>
#include <functional>

namespace shardwright::runtime {

// Kernels and oneDNN share the calling thread's OpenMP pool, so that the
// threads of one never spin against those of the other.

/// The threads that OpenMP would give the calling thread.
int64_t availableThreads();

/// Sets that number for a scope.
class ThreadCountScope {
public:
  explicit ThreadCountScope(int64_t threads);
  ThreadCountScope(const ThreadCountScope &) = delete;
  ThreadCountScope &operator=(const ThreadCountScope &) = delete;
  ~ThreadCountScope();

private:
  int64_t previous;
};

using RangeBody =
    std::function<void(int64_t begin, int64_t end, int64_t thread)>;

/// Covers [0, count) with ranges of at least `grain` items, on threads that are
/// numbered below `threads`.
void parallelFor(int64_t threads, int64_t count, int64_t grain,
                 const RangeBody &body);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_PARALLEL_H
