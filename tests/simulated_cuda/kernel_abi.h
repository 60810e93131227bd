// What the simulator and a module that it compiled know of each other. This
// text is also compiled into every module, so it includes nothing.

#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_KERNEL_ABI_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_KERNEL_ABI_H

namespace shardwright::simulator {

using Word = unsigned long;

/// The least that any GPU from sm_80 on allows a block.
constexpr Word kMaxDynamicSharedBytes = 99 << 10;

struct Dim3 {
  unsigned x, y, z;
};

struct ThreadPosition {
  Dim3 thread, block, blockSize, gridSize;
};

enum class AccessKind : char { Read, Write, Atomic };

/// One lane's operands of an instruction that a whole warp runs.
struct MatrixCall {
  enum Kind : char { Load, LoadTransposed, MultiplyBF16, MultiplyF16 } kind;
  /// A load reads the lanes' rows at this offset in shared memory, into `a`.
  unsigned address;
  /// A product adds `a` times `b` to `c`.
  unsigned a[4], b[2];
  float c[4];
};

/// One thread's operands of a wgmma, which four warps run.
struct GroupProduct {
  bool isBF16;
  int columns;
  float *c[128];
  /// Without a descriptor, A is in the registers `a`.
  Word aDescriptor, bDescriptor;
  unsigned a[4];
  bool adds, transposesB;
};

/// The simulator's services to the thread that is running.
struct DeviceHooks {
  const ThreadPosition *position;
  void (*access)(const void *address, Word size, AccessKind kind);
  void (*barrier)();
  /// Meets the lanes of `mask`, and gives the value that lane `source` brought.
  Word (*shuffle)(unsigned mask, Word value, unsigned source);
  unsigned (*ballot)(unsigned mask, bool vote);
  void (*matrix)(MatrixCall *call);
  /// Starts to copy 16 bytes to an offset in shared memory: `bytes` of `from`,
  /// and then zeros. `awaitCopies` waits for all of this thread's.
  void (*startCopy)(unsigned to, const void *from, Word bytes);
  void (*awaitCopies)();
  /// Lets products see what this thread has written to shared memory.
  void (*fenceWrites)();
  /// `awaitProducts` waits for all that this thread has started.
  void (*startProduct)(const GroupProduct *call);
  void (*awaitProducts)();
  /// Ends the launch. `line` is in the kernel's source, or 0.
  void (*trap)(const char *reason, unsigned line);
};

struct KernelParameter {
  enum Kind : char { Scalar, Pointer, Array } kind;
  Word size;
  /// The bytes that a reference to an array covers.
  Word extent;
};

/// Exported for each kernel, as `simulator_<name>`.
struct KernelEntry {
  void (*invoke)(void *const *arguments);
  const KernelParameter *parameters;
  Word parameterCount;
};

/// Exported once, as `simulatorModule`.
struct ModuleEntry {
  const DeviceHooks *hooks;
  const char *sharedBegin;
  const char *sharedEnd;
  /// The whole module, which holds the constants that the host compiler makes.
  const char *imageBegin;
  const char *imageEnd;
  /// The `extern __shared__` array, if there is one. It lies within the rest of
  /// shared memory, and has `kMaxDynamicSharedBytes`.
  const char *dynamicShared;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_KERNEL_ABI_H
