#include "shardwright/runtime/cpu/host_memory.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <sys/mman.h>
#include <sys/sysinfo.h>

namespace shardwright::runtime {
namespace {

std::atomic<int64_t> mappedBytes = 0;

int64_t readMemoryLimit() {
  struct sysinfo info = {};
  sysinfo(&info);
  auto limit =
      static_cast<int64_t>((info.totalram + info.totalswap) * info.mem_unit);
  for (const char *path : {"/sys/fs/cgroup/memory.max",
                           "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (int64_t bytes = 0; std::ifstream(path) >> bytes)
      limit = std::min(limit, bytes);
  return limit;
}

class Mapping final : public Allocation {
public:
  Mapping(void *start, int64_t bytes) : start(start), bytes(bytes) {}
  Mapping(const Mapping &) = delete;
  Mapping &operator=(const Mapping &) = delete;
  ~Mapping() override {
    munmap(start, bytes);
    mappedBytes -= bytes;
  }

  std::byte *data() const override { return static_cast<std::byte *>(start); }

private:
  void *start;
  int64_t bytes;
};

} // namespace

int64_t hostMemoryLimit() {
  static const int64_t limit = readMemoryLimit();
  return limit;
}

Result<std::unique_ptr<Allocation>> allocateHostMemory(int64_t bytes) {
  int64_t limit = hostMemoryLimit();
  bytes = std::max<int64_t>(bytes, 1);
  int64_t taken = mappedBytes;
  do {
    if (bytes > limit - taken)
      return error("out of memory: {} MiB are needed, and {} of the machine's "
                   "{} MiB are left",
                   bytes >> 20, (limit - taken) >> 20, limit >> 20);
  } while (!mappedBytes.compare_exchange_weak(taken, taken + bytes));

  void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    mappedBytes -= bytes;
    return systemError(text("cannot allocate {} MiB", bytes >> 20));
  }
  madvise(start, bytes, MADV_HUGEPAGE);
  return std::make_unique<Mapping>(start, bytes);
}

Status HostScratch::reserve(int64_t bytes) {
  if (bytes <= size)
    return {};
  SW_TRY_ASSIGN(memory, allocateHostMemory(bytes));
  size = bytes;
  return {};
}

} // namespace shardwright::runtime
