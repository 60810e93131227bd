#include "shardwright/tests/simulated_cuda/memory.h"

#include "shardwright/tests/simulated_cuda/fault.h"

#include <sys/mman.h>

#include <cstring>
#include <memory>
#include <utility>

namespace shardwright::simulator {
namespace {

auto &allocations() {
  static auto &all =
      *new std::map<const std::byte *, std::unique_ptr<Allocation>>;
  return all;
}

Allocation &allocationOn(int device, const void *pointer) {
  const auto *address = static_cast<const std::byte *>(pointer);
  auto next = allocations().upper_bound(address);
  if (next != allocations().begin()) {
    auto &[start, allocation] = *std::prev(next);
    if (address <= start + allocation->size) {
      if (allocation->device != device)
        fail(CUDA_ERROR_ILLEGAL_ADDRESS,
             "a pointer from another device: memory of device {} is used on "
             "device {}",
             allocation->device, device);
      return *allocation;
    }
  }
  fail(CUDA_ERROR_ILLEGAL_ADDRESS,
       "out-of-bounds access: {} is in no allocation", pointer);
}

bool testBit(const uint8_t *bits, size_t index) {
  return (bits[index / 8] >> (index % 8) & 1) != 0;
}

void assignBit(uint8_t *bits, size_t index, bool value) {
  bits[index / 8] &= ~(1 << (index % 8));
  bits[index / 8] |= static_cast<int>(value) << (index % 8);
}

} // namespace

Pages::Pages(size_t size)
    // The extra byte keeps the end of one mapping from being another's start.
    : start(mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      size(size + 1) {
  if (start == MAP_FAILED)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map {} bytes", size);
}

Pages::~Pages() { munmap(start, size); }

Allocation::Allocation(int device, size_t size)
    : device(device), size(size), bytes(size), writtenBits(size / 8 + 1),
      history(size * sizeof(ByteHistory)) {}

size_t freeBytes(int device) {
  size_t free = kDeviceMemory;
  for (auto &[start, allocation] : allocations())
    free -= allocation->device == device ? allocation->size : 0;
  return free;
}

void *allocate(int device, size_t size) {
  if (size == 0)
    fail(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
  if (size > freeBytes(device))
    fail(CUDA_ERROR_OUT_OF_MEMORY, "device {} has no {} bytes free", device,
         size);
  auto allocation = std::make_unique<Allocation>(device, size);
  std::byte *start = allocation->bytes.data();
  allocations()[start] = std::move(allocation);
  return start;
}

void deallocate(void *pointer) {
  if (allocations().erase(static_cast<std::byte *>(pointer)) == 0)
    fail(CUDA_ERROR_INVALID_VALUE, "{} is freed but not allocated", pointer);
}

std::optional<int> findOwner(const void *pointer) {
  const auto *address = static_cast<const std::byte *>(pointer);
  auto next = allocations().upper_bound(address);
  if (next == allocations().begin())
    return {};
  auto &[start, allocation] = *std::prev(next);
  return address < start + allocation->size ? std::optional(allocation->device)
                                            : std::nullopt;
}

void deallocateAll(int device) {
  std::erase_if(allocations(),
                [&](auto &entry) { return entry.second->device == device; });
}

size_t Span::touch(Hull &hull, size_t offset, size_t size) {
  if (offset > length || size > length - offset)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "out-of-bounds access: {} bytes at offset {} of {}", size, offset,
         length);
  size_t first = begin + offset;
  hull = {std::min(hull.begin, first), std::max(hull.end, first + size)};
  return first;
}

void Span::read(size_t offset, size_t size) {
  const auto *bits = allocation.writtenBits.data<uint8_t>();
  size_t first = touch(reads, offset, size);
  for (size_t byte = first; byte < first + size; ++byte) {
    if (bits[byte / 8] == 0xff)
      byte |= 7;
    else if (!testBit(bits, byte))
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "read of unwritten memory at byte {} of a buffer of {}",
           byte - begin, length);
  }
}

void Span::write(size_t offset, size_t size) {
  auto *bits = allocation.writtenBits.data<uint8_t>();
  size_t byte = touch(writes, offset, size);
  size_t end = byte + size;
  for (; byte < end && byte % 8 != 0; ++byte)
    assignBit(bits, byte, true);
  size_t whole = (end - byte) / 8;
  std::memset(bits + byte / 8, 0xff, whole);
  for (byte += whole * 8; byte < end; ++byte)
    assignBit(bits, byte, true);
}

void Span::allowGarbage() {
  if (std::exchange(allocation.hasGarbage, true))
    return;
  auto *bits = allocation.writtenBits.data<uint8_t>();
  for (size_t byte = 0; byte < allocation.size; ++byte)
    if (!testBit(bits, byte))
      allocation.bytes.data()[byte] = std::byte{0xff};
  std::memset(bits, 0xff, allocation.size / 8 + 1);
}

std::string Span::save(size_t offset, size_t size) {
  size_t first = touch(reads, offset, size);
  std::string saved(2 * size, 0);
  std::memcpy(saved.data(), data() + offset, size);
  for (size_t i = 0; i < size; ++i)
    saved[size + i] = static_cast<char>(
        testBit(allocation.writtenBits.data<uint8_t>(), first + i));
  return saved;
}

void Span::restore(size_t offset, size_t size, const std::string &saved) {
  size_t first = touch(writes, offset, size);
  std::memcpy(data() + offset, saved.data(), size);
  for (size_t i = 0; i < size; ++i)
    assignBit(allocation.writtenBits.data<uint8_t>(), first + i,
              saved[size + i] != 0);
}

Span &Footprint::open(const void *pointer, size_t size) {
  Allocation &allocation = allocationOn(device, pointer);
  size_t begin =
      static_cast<const std::byte *>(pointer) - allocation.bytes.data();
  if (size > allocation.size - begin)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "out-of-bounds access: {} bytes at offset {} of an allocation of {}",
         size, begin, allocation.size);
  return spans.emplace_back(allocation, begin, size);
}

Span &Footprint::openRest(const void *pointer) {
  Allocation &allocation = allocationOn(device, pointer);
  return open(pointer, allocation.bytes.data() + allocation.size -
                           static_cast<const std::byte *>(pointer));
}

void Footprint::commit(int stream, const Clock &clock,
                       const std::string &operation) {
  auto record = [&](Allocation &allocation, Span::Hull hull, bool writes) {
    if (hull.begin >= hull.end)
      return;
    for (auto &[otherStream, uses] : allocation.usesByStream) {
      uint64_t finished = clock.at(otherStream);
      if (otherStream == stream)
        continue;
      for (auto &[key, use] : uses) {
        auto [begin, end, otherWrites] = key;
        if (use.tick > finished && (writes || otherWrites) &&
            begin < hull.end && hull.begin < end)
          fail(CUDA_ERROR_LAUNCH_FAILED,
               "missing event between streams: this {} memory that {} {} on "
               "another stream",
               writes ? "writes" : "reads", use.operation,
               otherWrites ? "writes" : "reads");
      }
    }
    allocation.usesByStream[stream][{hull.begin, hull.end, writes}] = {
        clock.at(stream), operation};
  };
  for (Span &span : spans) {
    record(span.allocation, span.reads, false);
    record(span.allocation, span.writes, true);
  }
}

} // namespace shardwright::simulator
