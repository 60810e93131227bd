// The fortified _longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "shardwright/tests/simulated_cuda/fiber.h"

#include "shardwright/tests/simulated_cuda/memory.h"

#include <ucontext.h>

#include <array>

namespace shardwright::simulator {

// The odd size spreads the tops of the stacks over the cache's sets.
static constexpr size_t kStackSize = (256 << 10) + 320;
[[clang::no_destroy]] static Pages stackPages(Fiber::kMaxCount *kStackSize);
static std::byte *const kStacks = stackPages.data();

static std::jmp_buf scheduler;
static Fiber *running = nullptr;

Fiber &Fiber::get(size_t index) {
  static std::array<Fiber *, kMaxCount> fibers;
  if (!fibers[index])
    fibers[index] = new Fiber(index);
  return *fibers[index];
}

bool Fiber::isOnAStack(const void *address) {
  return address >= kStacks && address < kStacks + kMaxCount * kStackSize;
}

Fiber::Fiber(size_t index) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = kStacks + index * kStackSize;
  context.uc_stack.ss_size = kStackSize;
  context.uc_link = nullptr;
  makecontext(&context, loop, 0);
  running = this;
  if (_setjmp(scheduler) == 0)
    setcontext(&context);
}

void Fiber::loop() {
  if (_setjmp(running->beginning) != 0)
    running->body();
  _longjmp(scheduler, 1);
}

void Fiber::enter(std::jmp_buf &point) {
  running = this;
  if (_setjmp(scheduler) == 0)
    _longjmp(point, 1);
}

void Fiber::start(void (*newBody)()) {
  body = newBody;
  enter(beginning);
}

void Fiber::resume() { enter(suspension); }

void Fiber::suspend() {
  if (_setjmp(running->suspension) == 0)
    _longjmp(scheduler, 1);
}

} // namespace shardwright::simulator
