#include "shardwright/runtime/tools/measure.h"

#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <pthread.h>
#include <sched.h>
#include <thread>

namespace shardwright::runtime {
namespace {

constexpr double kSecondsPerRate = 0.06;
constexpr int64_t kMegabyte = int64_t{1} << 20;
constexpr std::array kNames = {"f32_flops", "bf16_flops", "memory_bandwidth",
                               "cache_bandwidth"};
using Rates = std::array<double, kNames.size()>;

/// It stands still while another process has the core.
double readThreadClock() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) +
         1e-9 * static_cast<double>(now.tv_nsec);
}

double getMedian(std::vector<double> values) {
  auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// How much of `work` the calling thread does in a second.
Result<double> measureRate(double work, const std::function<Status()> &run) {
  SW_TRY(run());
  int64_t runs = 0;
  double start = readThreadClock(), seconds = 0;
  for (; seconds < kSecondsPerRate; ++runs) {
    SW_TRY(run());
    seconds = readThreadClock() - start;
  }
  return work * static_cast<double>(runs) / seconds;
}

/// A layer's product, with operands in `memory`.
Result<double> measureProduct(Device &device, ElementType type,
                              std::byte *memory) {
  constexpr int64_t kRows = 384, kWidth = 768, kBytes = 4 * kWidth * kWidth;
  MatrixStrides dense{.row = kWidth};
  SW_TRY_ASSIGN(std::unique_ptr<MatMulPlan> plan,
                device.planMatMul({.operandType = type,
                                   .resultType = type,
                                   .m = kRows,
                                   .n = kWidth,
                                   .k = kWidth,
                                   .a = dense,
                                   .b = dense,
                                   .c = dense}));
  return measureRate(2.0 * kRows * kWidth * kWidth, [&] {
    return plan->run(memory, memory + kBytes, nullptr, memory + 2 * kBytes);
  });
}

/// Adds two thirds of `bytes` into the last.
Result<double> measureBandwidth(std::byte *memory, int64_t bytes) {
  int64_t count = bytes / 3 / 64 * 16;
  auto *words = reinterpret_cast<uint32_t *>(memory);
  return measureRate(static_cast<double>(12 * count), [&] {
    std::transform(words, words + count, words + count, words + 2 * count,
                   std::plus());
    return Status();
  });
}

/// The last level of the cache. Under a hypervisor, the C library may report
/// that of the whole socket.
int64_t countCacheBytes() {
  int64_t most = 1024;
  for (int level = 0; level < 5; ++level) {
    int64_t kilobytes = 0;
    std::ifstream(
        text("/sys/devices/system/cpu/cpu0/cache/index{}/size", level)) >>
        kilobytes;
    most = std::max(most, kilobytes);
  }
  return most * 1024;
}

/// Each of `threads` does the same at the same time, in its own `bytes` of
/// `pool`.
Result<Json> measureCores(int64_t threads, std::byte *pool, int64_t bytes,
                          int64_t cacheBytes) {
  std::vector<Rates> rates(threads);
  std::vector<Status> failures(threads);
  // `std::barrier` needs a newer C++ library than a release may.
  pthread_barrier_t start;
  pthread_barrier_init(&start, nullptr, threads);
  auto work = [&](int64_t thread) {
    std::unique_ptr<Device> own = createCpuDevice(thread, 1);
    Device &device = *own;
    std::byte *memory = pool + thread * bytes;
    // These bytes spell a small number in both types.
    std::fill_n(memory, bytes, std::byte{0x3c});
    std::function<Result<double>()> trials[] = {
        [&] { return measureProduct(device, ElementType::F32, memory); },
        [&] { return measureProduct(device, ElementType::BF16, memory); },
        [&] { return measureBandwidth(memory, bytes); },
        [&] {
          return measureBandwidth(
              memory, std::min(cacheBytes / 4 / threads, 4 * kMegabyte));
        }};
    for (size_t index = 0; index < kNames.size(); ++index) {
      pthread_barrier_wait(&start);
      if (Result<double> rate = trials[index](); rate.ok())
        rates[thread][index] = *rate;
      else
        failures[thread] = rate.status();
    }
  };
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (int64_t thread = 0; thread < threads; ++thread)
    workers.emplace_back(work, thread);
  for (std::thread &worker : workers)
    worker.join();
  pthread_barrier_destroy(&start);

  for (const Status &failure : failures)
    SW_TRY(failure);
  Json medians = Json::object();
  for (size_t index = 0; index < kNames.size(); ++index) {
    std::vector<double> values(threads);
    std::ranges::transform(rates, values.begin(),
                           [&](const Rates &own) { return own[index]; });
    medians.set(kNames[index], static_cast<int64_t>(getMedian(values)));
  }
  return medians;
}

} // namespace

Result<Json> measureCpu() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : std::max(std::thread::hardware_concurrency(), 1U);
  int64_t cacheBytes = countCacheBytes();
  int64_t uncached =
      std::clamp(4 * cacheBytes, 64 * kMegabyte, 512 * kMegabyte);
  int64_t share =
      std::max(uncached / cores / kMegabyte + 1, int64_t{12}) * kMegabyte;
  std::unique_ptr<Device> host = createCpuDevice(0, 1);
  SW_TRY_ASSIGN(std::unique_ptr<Allocation> pool,
                host->allocate(cores * share));
  SW_TRY_ASSIGN(Json together,
                measureCores(cores, pool->data(), share, cacheBytes));
  Json alone = together;
  if (cores > 1) {
    SW_TRY_ASSIGN(alone, measureCores(1, pool->data(), uncached, cacheBytes));
  }
  return Json::object({{"cores", cores},
                       {"cache_bytes", cacheBytes},
                       {"alone", alone},
                       {"together", together}});
}

} // namespace shardwright::runtime
