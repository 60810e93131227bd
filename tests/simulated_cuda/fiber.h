#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_FIBER_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_FIBER_H

#include <csetjmp>
#include <cstddef>

namespace shardwright::simulator {

/// A stack on which one CUDA thread runs until it has to wait for others.
/// Switches use _longjmp: swapcontext would make a system call each time.
class Fiber {
public:
  static constexpr size_t kMaxCount = 1024;

  /// Fibers are made on first use and kept.
  static Fiber &get(size_t index);
  static bool isOnAStack(const void *address);

  /// Runs `body` until it returns or suspends. Whatever the fiber was running
  /// before is abandoned.
  void start(void (*body)());
  void resume();

  /// Returns from the `start` or `resume` that entered the running fiber.
  static void suspend();

private:
  explicit Fiber(size_t index);
  static void loop();
  void enter(std::jmp_buf &point);

  void (*body)() = nullptr;
  std::jmp_buf beginning;
  std::jmp_buf suspension;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_FIBER_H
