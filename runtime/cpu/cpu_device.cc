#include "shardwright/runtime/cpu/cpu_device.h"

#include "shardwright/runtime/cpu/host_memory.h"
#include "shardwright/runtime/cpu/kernels.h"
#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/cpu/product.h"

#include <chrono>
#include <cstring>

namespace shardwright::runtime {
namespace {

class CpuEvent final : public Event {
public:
  Status record(Stream) override {
    time = std::chrono::steady_clock::now();
    return {};
  }
  Status block(Stream) override { return {}; }

  Result<double> secondsSince(const Event &earlier) const override {
    return std::chrono::duration<double>(
               time - static_cast<const CpuEvent &>(earlier).time)
        .count();
  }

private:
  std::chrono::steady_clock::time_point time;
};

class CpuMatMul final : public MatMulPlan {
public:
  CpuMatMul(std::unique_ptr<Product> product, const HostScratch &scratch)
      : product(std::move(product)), scratch(scratch) {}

  Status run(const void *a, const void *b, const void *bias, void *c) override {
    return product->run(
        {static_cast<const std::byte *>(a), static_cast<const std::byte *>(b),
         static_cast<const std::byte *>(bias), static_cast<std::byte *>(c)},
        scratch.data());
  }

private:
  std::unique_ptr<Product> product;
  const HostScratch &scratch;
};

class CpuDevice final : public Device {
public:
  CpuDevice(int64_t rank, int64_t threads) : rank(rank), threads(threads) {}

  std::string name() const override { return "cpu:" + std::to_string(rank); }
  bool isHost() const override { return true; }

  Result<std::unique_ptr<Allocation>> allocate(int64_t bytes) override {
    return allocateHostMemory(bytes);
  }

  Status upload(void *target, const void *host, int64_t bytes) override {
    return copy(target, host, bytes);
  }

  Status download(void *host, const void *source, int64_t bytes) override {
    return copy(host, source, bytes);
  }

  Status copy(void *target, const void *source, int64_t bytes) override {
    auto body = [&](int64_t begin, int64_t end, int64_t) {
      std::memcpy(static_cast<char *>(target) + begin,
                  static_cast<const char *>(source) + begin, end - begin);
    };
    parallelFor(threads, bytes, kBytesPerThread, std::ref(body));
    return {};
  }

  Status fill(void *target, uint8_t value, int64_t bytes) override {
    auto body = [&](int64_t begin, int64_t end, int64_t) {
      std::memset(static_cast<char *>(target) + begin, value, end - begin);
    };
    parallelFor(threads, bytes, kBytesPerThread, std::ref(body));
    return {};
  }

  Result<std::unique_ptr<KernelSet>>
  loadKernels(const Bundle &bundle) override {
    return loadCpuKernels(bundle, threads);
  }

  Result<std::unique_ptr<MatMulPlan>>
  planMatMul(const MatMulProblem &problem) override {
    SW_TRY_ASSIGN(std::unique_ptr<Product> product,
                  planProduct(problem, threads));
    SW_TRY(scratch.reserve(product->scratchBytes()));
    return std::make_unique<CpuMatMul>(std::move(product), scratch);
  }

  Result<std::unique_ptr<Event>> createEvent(bool) override {
    return std::make_unique<CpuEvent>();
  }

  Status synchronize() override { return {}; }

private:
  static constexpr int64_t kBytesPerThread = int64_t{256} << 10;

  int64_t rank, threads;
  /// Shared by all products, which run one at a time.
  HostScratch scratch;
};

} // namespace

std::unique_ptr<Device> createCpuDevice(int64_t rank, int64_t threads) {
  return std::make_unique<CpuDevice>(rank, threads);
}

} // namespace shardwright::runtime
