#include "shardwright/runtime/cpu/parallel.h"

#include <algorithm>
#include <atomic>

#if __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#endif

// oneDNN is built against GNU's OpenMP interface, which LLVM's library has too,
// but for which clang's pragmas cannot generate calls.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads,
                   unsigned flags);
int omp_get_max_threads();
int omp_get_thread_num();
void omp_set_num_threads(int threads);
}
// NOLINTEND(readability-identifier-naming)

namespace shardwright::runtime {

namespace {

/// Shows TSan an order that OpenMP's library, which it cannot see, ensures.
struct Handover {
#if __has_feature(thread_sanitizer)
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

/// Always the whole pool: GNU's library ends the threads that a team leaves
/// out.
template <typename Work>
void runOnPool(int64_t threads, const Work &work) {
  struct Job {
    const Work &work;
    Handover start, end;
  } job{work};
  auto run = [](void *data) {
    Job &job = *static_cast<Job *>(data);
    job.start.take();
    job.work();
    job.end.give();
  };
  job.start.give();
  GOMP_parallel(run, &job, static_cast<unsigned>(threads), 0);
  job.end.take();
}

} // namespace

int64_t availableThreads() { return omp_get_max_threads(); }

ThreadCountScope::ThreadCountScope(int64_t threads)
    : previous(availableThreads()) {
  omp_set_num_threads(static_cast<int>(threads));
}

ThreadCountScope::~ThreadCountScope() {
  omp_set_num_threads(static_cast<int>(previous));
}

void parallelFor(int64_t threads, int64_t count, int64_t grain,
                 const RangeBody &body) {
  // A few ranges per thread even out items of unequal cost.
  constexpr int64_t kRangesPerThread = 4;
  int64_t ranges = std::min(count / grain, threads * kRangesPerThread);
  if (threads == 1 || ranges <= 1) {
    if (count > 0)
      body(0, count, 0);
    return;
  }
  if (ranges > threads)
    ranges -= ranges % threads;

  std::atomic<int64_t> next = 0;
  auto start = [&](int64_t range) {
    return count / ranges * range + std::min(range, count % ranges);
  };
  runOnPool(threads, [&] {
    for (int64_t range = next++; range < ranges; range = next++)
      body(start(range), start(range + 1), omp_get_thread_num());
  });
}

} // namespace shardwright::runtime
