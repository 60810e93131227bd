#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_MEMORY_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_MEMORY_H

#include "shardwright/tests/simulated_cuda/clock.h"

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace shardwright::simulator {

/// Zero pages that take memory only once touched.
class Pages {
public:
  explicit Pages(size_t size);
  Pages(const Pages &) = delete;
  ~Pages();

  template <typename T = std::byte>
  T *data() const {
    return static_cast<T *>(start);
  }

private:
  void *start;
  size_t size;
};

/// Which threads of a kernel last wrote and read a byte; see grid.cc.
struct ByteHistory {
  uint64_t writer;
  uint64_t reader;
};

/// The result of one cuMemAlloc. Its device address is its host address.
struct Allocation {
  Allocation(int device, size_t size);

  /// The last use of a range by a stream.
  struct Use {
    uint64_t tick;
    std::string operation;
  };
  using UseKey = std::tuple<size_t /*begin*/, size_t /*end*/, bool /*writes*/>;

  int device;
  size_t size;
  Pages bytes;
  Pages writtenBits;
  Pages history;
  bool hasGarbage = false;
  std::map<int, std::map<UseKey, Use>> usesByStream;
};

constexpr size_t kDeviceMemory = size_t{16} << 30;

size_t freeBytes(int device);
void *allocate(int device, size_t size);
void deallocate(void *pointer);

/// The device that has `pointer` in one of its allocations.
std::optional<int> findOwner(const void *pointer);

/// Frees what is left when a context is destroyed.
void deallocateAll(int device);

/// A range of device memory that an operation may touch. Offsets are relative
/// to the range, and the accessors only record and check: they move no data.
class Span {
public:
  Span(Allocation &allocation, size_t begin, size_t size)
      : allocation(allocation), begin(begin), length(size) {}

  std::byte *data() const { return allocation.bytes.data() + begin; }
  size_t size() const { return length; }
  ByteHistory *history() const {
    return allocation.history.data<ByteHistory>() + begin;
  }

  /// Fails if one of the bytes was never written.
  void read(size_t offset, size_t size);
  void write(size_t offset, size_t size);

  /// Gives all of the allocation's unwritten bytes a value that is a NaN in
  /// every float type, and lets them be read.
  void allowGarbage();

  /// A plain copy may carry unwritten bytes along, and they stay unwritten:
  /// `save` gives the bytes and their state, `restore` takes them.
  std::string save(size_t offset, size_t size);
  void restore(size_t offset, size_t size, const std::string &saved);

private:
  friend class Footprint;

  struct Hull {
    size_t begin = SIZE_MAX;
    size_t end = 0;
  };
  size_t touch(Hull &hull, size_t offset, size_t size);

  Allocation &allocation;
  size_t begin;
  size_t length;
  Hull reads;
  Hull writes;
};

/// All the device memory that one operation touches.
class Footprint {
public:
  explicit Footprint(int device) : device(device) {}

  /// Fails unless the range lies within one allocation of this device.
  Span &open(const void *pointer, size_t size);
  /// The same, from `pointer` to the end of its allocation.
  Span &openRest(const void *pointer);

  /// Fails if another stream used the same memory, one of the two uses writes,
  /// and `clock` does not put the other first.
  void commit(int stream, const Clock &clock, const std::string &operation);

private:
  int device;
  std::deque<Span> spans;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_MEMORY_H
