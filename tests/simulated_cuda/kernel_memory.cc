#include "shardwright/tests/simulated_cuda/kernel_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace shardwright::simulator {

// An entry of a ByteHistory is a phase and, in its low bits, who made the
// access.
static constexpr int kThreadBits = 11;
static constexpr uint64_t kSeveralThreads = 1024;
static constexpr uint64_t kAtomicAccess = 1025;

static uint64_t phaseOf(uint64_t entry) { return entry >> kThreadBits; }
static uint64_t threadOf(uint64_t entry) { return entry % (1 << kThreadBits); }

KernelMemory::KernelMemory(const Function &function,
                           const std::vector<Word> &arguments, size_t threads,
                           size_t dynamicSharedBytes, Footprint &footprint)
    : banks(function.name, threads), module(*function.module),
      shared(module.sharedEnd - module.sharedBegin),
      dynamicSharedBytes(dynamicSharedBytes), copies(threads),
      hasUnfencedWrites(threads) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const KernelParameter &parameter = function.entry->parameters[i];
    const auto *pointer = std::bit_cast<const void *>(arguments[i]);
    if (parameter.kind == KernelParameter::Array)
      buffers.push_back(&footprint.open(pointer, parameter.extent));
    else if (parameter.kind == KernelParameter::Pointer && pointer)
      buffers.push_back(&footprint.openRest(pointer));
  }
  if (function.skipsRows)
    for (Span *buffer : buffers)
      buffer->allowGarbage();
  // A pointer's span covers those behind it, and must not get their accesses.
  std::ranges::sort(buffers, std::greater(), &Span::data);
}

void KernelMemory::beginBlock() {
  blockStart = ++phase;
  hasUnfencedWrites.assign(copies.size(), false);
}

void KernelMemory::passBarrier() {
  ++phase;
  wereWritesFenced = std::ranges::count(hasUnfencedWrites, true) == 0;
}

void KernelMemory::access(unsigned thread, const void *address, size_t size,
                          AccessKind kind) {
  auto offsetIn = [&](const void *start) {
    return std::bit_cast<uintptr_t>(address) - std::bit_cast<uintptr_t>(start);
  };
  auto fits = [&](size_t offset, size_t length) {
    return offset < length && size <= length - offset;
  };

  for (Span *buffer : buffers) {
    size_t offset = offsetIn(buffer->data());
    if (!fits(offset, buffer->size()))
      continue;
    if (kind != AccessKind::Write)
      buffer->read(offset, size);
    if (kind != AccessKind::Read)
      buffer->write(offset, size);
    return checkRaces(buffer->history() + offset, size, thread, kind,
                      launchStart);
  }

  size_t offset = offsetIn(module.sharedBegin);
  if (!fits(offset, shared.size())) {
    if (kind == AccessKind::Read &&
        fits(offsetIn(module.imageBegin), module.imageEnd - module.imageBegin))
      return;
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "out-of-bounds access: {} bytes outside every argument", size);
  }
  banks.note(thread, offset, size);
  accessShared(thread, offset, size, kind);
}

uint16_t KernelMemory::readForProduct(unsigned thread, size_t offset) {
  uint16_t element = 0;
  if (offset + sizeof(element) > shared.size())
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access in wgmma");
  if (!wereWritesFenced)
    fail(CUDA_ERROR_LAUNCH_FAILED, "wgmma after a write without a proxy fence");
  accessShared(thread, offset, sizeof(element), AccessKind::Read);
  std::memcpy(&element, module.sharedBegin + offset, sizeof(element));
  return element;
}

void KernelMemory::accessShared(unsigned thread, size_t offset, size_t size,
                                AccessKind kind) {
  if (size_t dynamic = std::bit_cast<uintptr_t>(module.sharedBegin + offset) -
                       std::bit_cast<uintptr_t>(module.dynamicShared);
      dynamic < kMaxDynamicSharedBytes && dynamic + size > dynamicSharedBytes)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "out-of-bounds access: beyond the launch's shared memory");
  if (kind != AccessKind::Read)
    hasUnfencedWrites[thread] = true;
  for (size_t i = 0; i < size && kind != AccessKind::Write; ++i)
    if (phaseOf(shared[offset + i].writer) < blockStart)
      fail(CUDA_ERROR_LAUNCH_FAILED, "read of unwritten shared memory");
  checkRaces(&shared[offset], size, thread, kind, blockStart);
}

void KernelMemory::startCopy(unsigned thread, unsigned to, const void *from,
                             size_t bytes) {
  Copy copy{to};
  if ((to | std::bit_cast<uintptr_t>(from)) % copy.data.size() != 0)
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address in cp.async");
  if (bytes > 0)
    access(thread, from, bytes, AccessKind::Read);
  access(thread, module.sharedBegin + to, copy.data.size(), AccessKind::Write);
  for (size_t i = 0; i < copy.data.size(); ++i)
    shared[to + i].writer = 0;
  std::memcpy(copy.data.data(), from, bytes);
  copies[thread].push_back(copy);
}

void KernelMemory::awaitCopies(unsigned thread) {
  for (const auto &[to, data] : std::exchange(copies[thread], {})) {
    checkRaces(&shared[to], data.size(), thread, AccessKind::Write, blockStart);
    std::ranges::copy(data, const_cast<char *>(module.sharedBegin) + to);
    hasUnfencedWrites[thread] = true;
  }
}

void KernelMemory::checkRaces(ByteHistory *bytes, size_t size, unsigned thread,
                              AccessKind kind, uint64_t start) const {
  uint64_t who = kind == AccessKind::Atomic ? kAtomicAccess : thread;
  uint64_t now = phase << kThreadBits | who;
  auto isUnordered = [&](uint64_t entry) {
    if (phaseOf(entry) < start ||
        (who == kAtomicAccess && threadOf(entry) == kAtomicAccess))
      return false;
    return phaseOf(entry) < blockStart ||
           (phaseOf(entry) == phase && entry != now);
  };
  for (ByteHistory *byte = bytes; byte != bytes + size; ++byte) {
    bool otherReader = isUnordered(byte->reader);
    if (isUnordered(byte->writer) || (otherReader && kind != AccessKind::Read))
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "race: two threads use the same memory with no barrier between");
    if (kind != AccessKind::Read)
      byte->writer = now;
    else if (!otherReader)
      byte->reader = now;
    else if (phaseOf(byte->reader) == phase)
      byte->reader = phase << kThreadBits | kSeveralThreads;
  }
}

} // namespace shardwright::simulator
