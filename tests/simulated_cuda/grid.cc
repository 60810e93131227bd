#include "shardwright/tests/simulated_cuda/grid.h"

#include "shardwright/tests/simulated_cuda/fiber.h"
#include "shardwright/tests/simulated_cuda/kernel_memory.h"
#include "shardwright/tests/simulated_cuda/matrix_instructions.h"
#include "shardwright/tests/simulated_cuda/warpgroups.h"

#include <cstring>
#include <functional>
#include <optional>
#include <span>

namespace shardwright::simulator {
namespace {

constexpr unsigned kWarpSize = 32;

uint64_t volume(Dim3 size) { return uint64_t{size.x} * size.y * size.z; }

Dim3 coordinates(uint64_t index, Dim3 size) {
  return {static_cast<unsigned>(index % size.x),
          static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

struct Thread {
  enum State : char {
    New,
    Ready,
    AtBarrier,
    InWarpCall,
    InMatrixCall,
    InGroupProduct,
    Exited
  } state;
  Dim3 position;
  unsigned mask;
  /// The lane whose value it wants, or none for a ballot.
  std::optional<unsigned> source;
  Word value;
  Word result;
  MatrixCall *matrix;
  const GroupProduct *product;
};

/// Runs one launch. Each thread of a block runs until it needs others, and
/// the block goes on when all that it needs have arrived.
class Grid {
public:
  Grid(const Function &function, Dim3 grid, Dim3 block, unsigned sharedBytes,
       std::vector<Word> &values, Footprint &footprint)
      : function(function),
        memory(function, values, volume(block), sharedBytes, footprint),
        warpgroups(memory, volume(block)), threads(volume(block)) {
    position.gridSize = grid;
    position.blockSize = block;
    for (Word &value : values)
      arguments.push_back(&value);
    for (size_t index = 0; index < threads.size(); ++index)
      threads[index].position = coordinates(index, block);
  }

  void run() {
    DeviceHooks hooks = {&position,   access,       barrier,       shuffle,
                         ballot,      matrix,       startCopy,     awaitCopies,
                         fenceWrites, startProduct, awaitProducts, trap};
    function.module->hooks = &hooks;
    active = this;
    for (uint64_t block = 0; block < volume(position.gridSize); ++block) {
      position.block = coordinates(block, position.gridSize);
      memory.beginBlock();
      for (Thread &thread : threads)
        thread.state = Thread::New;
      do
        runReadyThreads();
      while (finishMatrixCalls() || issueGroupProducts() || finishWarpCalls() ||
             finishBarrier());
    }
  }

private:
  void runReadyThreads() {
    for (current = 0; current < threads.size(); ++current) {
      Thread &thread = threads[current];
      position.thread = thread.position;
      if (thread.state == Thread::New)
        Fiber::get(current).start(runThread);
      else if (thread.state == Thread::Ready)
        Fiber::get(current).resume();
      if (fault)
        fail(fault->status, "{} (block {}, thread {})", fault->message,
             position.block.x, current);
    }
    memory.banks.settle();
  }

  /// Gives the result of a warp call, if all the lanes it names have made it.
  std::optional<Word> warpResult(size_t index) const {
    const Thread &thread = threads[index];
    size_t first = index / kWarpSize * kWarpSize;
    unsigned arrived = 0;
    unsigned votes = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if ((thread.mask >> lane & 1) == 0 || first + lane >= threads.size())
        continue;
      const Thread &peer = threads[first + lane];
      if (peer.state == Thread::Exited)
        continue;
      if (peer.state != Thread::InWarpCall || peer.mask != thread.mask)
        return std::nullopt;
      arrived |= 1U << lane;
      votes |= static_cast<unsigned>(peer.value != 0) << lane;
    }
    if ((arrived >> index % kWarpSize & 1) == 0 ||
        (thread.source && (arrived >> *thread.source & 1) == 0))
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "thread {} shuffles with a lane that does not take part", index);
    return thread.source ? threads[first + *thread.source].value : votes;
  }

  bool finishMatrixCalls() {
    bool finished = false;
    for (size_t first = 0; first + kWarpSize <= threads.size();
         first += kWarpSize) {
      std::span warp(&threads[first], kWarpSize);
      if (!std::ranges::all_of(warp, [&](const Thread &thread) {
            return thread.state == Thread::InMatrixCall &&
                   thread.matrix->kind == warp.front().matrix->kind;
          }))
        continue;
      std::array<MatrixCall *, kWarpSize> lanes;
      std::ranges::transform(warp, lanes.begin(), &Thread::matrix);
      runMatrixInstruction(lanes, function.module->sharedBegin);
      for (Thread &thread : warp)
        thread.state = Thread::Ready;
      finished = true;
    }
    return finished;
  }

  bool issueGroupProducts() {
    bool issued = false;
    for (size_t first = 0; first + kWarpgroupSize <= threads.size();
         first += kWarpgroupSize) {
      std::span group(&threads[first], kWarpgroupSize);
      if (std::ranges::count(group, Thread::InGroupProduct, &Thread::state) <
          kWarpgroupSize)
        continue;
      std::array<const GroupProduct *, kWarpgroupSize> calls;
      std::ranges::transform(group, calls.begin(), &Thread::product);
      warpgroups.issue(first, calls);
      for (Thread &thread : group)
        thread.state = Thread::Ready;
      issued = true;
    }
    return issued;
  }

  bool finishWarpCalls() {
    std::vector<Thread *> finished;
    for (size_t index = 0; index < threads.size(); ++index) {
      if (threads[index].state != Thread::InWarpCall)
        continue;
      if (std::optional<Word> result = warpResult(index)) {
        threads[index].result = *result;
        finished.push_back(&threads[index]);
      }
    }
    for (Thread *thread : finished)
      thread->state = Thread::Ready;
    return !finished.empty();
  }

  /// Returns false when the block has ended.
  bool finishBarrier() {
    auto all = [&](Thread::State state) {
      return std::ranges::all_of(
          threads, [&](Thread &thread) { return thread.state == state; });
    };
    warpgroups.requireNoneInFlight();
    if (all(Thread::Exited))
      return false;
    if (!all(Thread::AtBarrier))
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "a barrier or warp call that not all of its threads reach");
    for (Thread &thread : threads)
      thread.state = Thread::Ready;
    memory.passBarrier();
    return true;
  }

  // These run on a thread's fiber, which no exception may leave.

  static Thread &self() { return active->threads[active->current]; }

  static void runThread() {
    active->function.entry->invoke(active->arguments.data());
    self().state = Thread::Exited;
  }

  template <typename Body>
  static void stopAtFault(Body body) {
    try {
      return body(active->memory, active->current);
    } catch (const Fault &fault) {
      active->fault = fault;
    }
    Fiber::suspend();
  }

  static void access(const void *address, Word size, AccessKind kind) {
    if (!Fiber::isOnAStack(address))
      stopAtFault([&](KernelMemory &memory, unsigned thread) {
        memory.access(thread, address, size, kind);
      });
  }

  static void startCopy(unsigned to, const void *from, Word bytes) {
    stopAtFault([&](KernelMemory &memory, unsigned thread) {
      memory.startCopy(thread, to, from, bytes);
    });
  }

  static void awaitCopies() {
    stopAtFault(std::mem_fn(&KernelMemory::awaitCopies));
  }

  static void matrix(MatrixCall *call) {
    if (call->kind == MatrixCall::Load ||
        call->kind == MatrixCall::LoadTransposed) {
      constexpr Word kRowBytes = 16;
      if (call->address % kRowBytes != 0)
        trap("misaligned address in ldmatrix", 0);
      access(active->function.module->sharedBegin + call->address, kRowBytes,
             AccessKind::Read);
    }
    self().state = Thread::InMatrixCall;
    self().matrix = call;
    Fiber::suspend();
  }

  static void fenceWrites() { active->memory.fenceWrites(active->current); }

  static void startProduct(const GroupProduct *call) {
    self().state = Thread::InGroupProduct;
    self().product = call;
    Fiber::suspend();
  }

  static void awaitProducts() { active->warpgroups.await(active->current); }

  static void barrier() {
    self().state = Thread::AtBarrier;
    Fiber::suspend();
  }

  static Word warpCall(unsigned mask, Word value,
                       std::optional<unsigned> source) {
    self() = {Thread::InWarpCall, self().position, mask, source, value};
    Fiber::suspend();
    return self().result;
  }

  static Word shuffle(unsigned mask, Word value, unsigned source) {
    return warpCall(mask, value, source % kWarpSize);
  }

  static unsigned ballot(unsigned mask, bool vote) {
    return warpCall(mask, static_cast<Word>(vote), std::nullopt);
  }

  static void trap(const char *reason, unsigned line) {
    active->fault = {CUDA_ERROR_LAUNCH_FAILED,
                     fmt::format("{} at line {}", reason, line)};
    Fiber::suspend();
  }

  static inline Grid *active = nullptr;

  const Function &function;
  KernelMemory memory;
  Warpgroups warpgroups;
  std::vector<Thread> threads;
  std::vector<void *> arguments;
  ThreadPosition position{};
  unsigned current = 0;
  std::optional<Fault> fault;
};

/// The limits of compute capabilities 8.0 to 12.x.
void checkLimits(const Function &function, Dim3 grid, Dim3 block,
                 unsigned dynamicSharedBytes) {
  auto check = [&](std::string_view what, uint64_t value, uint64_t least,
                   uint64_t most) {
    if (value < least || value > most)
      fail(CUDA_ERROR_INVALID_VALUE,
           "launch of {} beyond the hardware's limits: {} is {}, not {} to {}",
           function.name, what, value, least, most);
  };
  check("gridDim.x", grid.x, 1, INT32_MAX);
  check("gridDim.y", grid.y, 1, 65535);
  check("gridDim.z", grid.z, 1, 65535);
  check("blockDim.z", block.z, 1, 64);
  check("the block's size", volume(block), 1,
        std::min<uint64_t>(function.maxThreads, Fiber::kMaxCount));
  check("dynamic shared memory", dynamicSharedBytes, 0,
        function.maxDynamicSharedBytes);
  check("the size of the parameters",
        function.entry->parameterCount * sizeof(Word), 0, 32764);
}

} // namespace

Operation makeLaunch(const Function &function, Dim3 grid, Dim3 block,
                     unsigned dynamicSharedBytes, void *const *arguments) {
  checkLimits(function, grid, block, dynamicSharedBytes);
  std::vector<Word> values(function.entry->parameterCount);
  for (size_t i = 0; i < values.size(); ++i) {
    Word size = function.entry->parameters[i].size;
    if (size > sizeof(Word))
      fail(CUDA_ERROR_NOT_SUPPORTED, "structure parameters are not simulated");
    std::memcpy(&values[i], arguments[i], size);
  }
  return {"kernel " + function.name, [=](Footprint &footprint) mutable {
            Grid(function, grid, block, dynamicSharedBytes, values, footprint)
                .run();
            return true;
          }};
}

} // namespace shardwright::simulator
