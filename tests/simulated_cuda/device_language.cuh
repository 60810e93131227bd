// CUDA C++ for the host compiler: its keywords, built-in variables and
// intrinsics, as the CUDA C++ Programming Guide defines them. A kernel that
// uses anything else does not compile. Follows kernel_abi.h in each module.

namespace sim = shardwright::simulator;

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("simulator_shared")))

#define SIM_UNCHECKED __attribute__((disable_sanitizer_instrumentation))
#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

extern const char __start_simulator_shared[] __attribute__((weak));
extern const char __stop_simulator_shared[] __attribute__((weak));
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));
SIM_EXPORT sim::ModuleEntry simulatorModule;
sim::ModuleEntry simulatorModule = {nullptr, __start_simulator_shared,
                                    __stop_simulator_shared, __ehdr_start,
                                    _end};

// What `extern __shared__ type name[];` is compiled as. A GPU starts it at a
// multiple of 1024 bytes, if it is all that a kernel has.
#define SIM_DYNAMIC_SHARED(type, name)                                         \
  alignas(1024)                                                                \
      __shared__ type name[sim::kMaxDynamicSharedBytes / sizeof(type)];        \
  SIM_UNCHECKED __attribute__((constructor)) static void simFindShared() {     \
    simulatorModule.dynamicShared = reinterpret_cast<const char *>(name);      \
  }

// The host compiler's sanitizer passes put these calls before every memory
// access and undefined operation; no sanitizer library is linked.

#define SIM_CALLBACK extern "C" SIM_UNCHECKED __attribute__((used, noinline))
#define SIM_ACCESS(name, size, kind)                                           \
  SIM_CALLBACK void __tsan_##name##size(void *address) {                       \
    simulatorModule.hooks->access(address, size, sim::AccessKind::kind);       \
  }
#define SIM_ACCESSES(size)                                                     \
  SIM_ACCESS(read, size, Read)                                                 \
  SIM_ACCESS(write, size, Write)                                               \
  SIM_ACCESS(unaligned_read, size, Read)                                       \
  SIM_ACCESS(unaligned_write, size, Write)
SIM_ACCESSES(1)
SIM_ACCESSES(2)
SIM_ACCESSES(4)
SIM_ACCESSES(8)
SIM_ACCESSES(16)

SIM_CALLBACK void __tsan_init() {}
SIM_CALLBACK void *__tsan_memmove(void *to, const void *from, sim::Word size) {
  simulatorModule.hooks->access(from, size, sim::AccessKind::Read);
  simulatorModule.hooks->access(to, size, sim::AccessKind::Write);
  return __builtin_memmove(to, from, size);
}
SIM_CALLBACK void *__tsan_memcpy(void *to, const void *from, sim::Word size) {
  return __tsan_memmove(to, from, size);
}
SIM_CALLBACK void *__tsan_memset(void *to, int value, sim::Word size) {
  simulatorModule.hooks->access(to, size, sim::AccessKind::Write);
  return __builtin_memset(to, value, size);
}

struct SimSourceLocation {
  const char *file;
  unsigned line, column;
};
#define SIM_UNDEFINED(name, reason)                                            \
  SIM_CALLBACK void __ubsan_handle_##name(SimSourceLocation *where) {          \
    simulatorModule.hooks->trap(reason, where->line);                          \
  }
SIM_UNDEFINED(type_mismatch_v1, "misaligned address")
SIM_UNDEFINED(out_of_bounds, "out-of-bounds access: an index beyond its array")
SIM_UNDEFINED(add_overflow, "signed overflow")
SIM_UNDEFINED(sub_overflow, "signed overflow")
SIM_UNDEFINED(mul_overflow, "signed overflow")
SIM_UNDEFINED(negate_overflow, "signed overflow")
SIM_UNDEFINED(divrem_overflow, "undefined integer division")

// Calling a kernel with the driver's array of arguments.

template <typename T>
struct SimParameter {
  static constexpr sim::KernelParameter info = {info.Scalar, sizeof(T), 0};
  SIM_UNCHECKED static T get(void *slot) { return *static_cast<T *>(slot); }
};
template <typename T>
struct SimParameter<T *> {
  static constexpr sim::KernelParameter info = {info.Pointer, sizeof(T *), 0};
  SIM_UNCHECKED static T *get(void *slot) { return *static_cast<T **>(slot); }
};
template <typename T>
struct SimParameter<T &> {
  static constexpr sim::KernelParameter info = {info.Array, sizeof(T *),
                                                sizeof(T)};
  SIM_UNCHECKED static T &get(void *slot) { return **static_cast<T **>(slot); }
};

template <typename T, T...>
struct SimIndices {};
template <auto kernel, typename = decltype(kernel)>
struct SimKernel;
template <auto kernel, typename... Ts>
struct SimKernel<kernel, void (*)(Ts...)> {
  template <int... index>
  SIM_UNCHECKED static void call(void *const *slots,
                                 SimIndices<int, index...>) {
    kernel(SimParameter<Ts>::get(slots[index])...);
  }
  SIM_UNCHECKED static void invoke(void *const *slots) {
    call(slots, __make_integer_seq<SimIndices, int, sizeof...(Ts)>());
  }
  static constexpr sim::KernelParameter parameters[] = {
      SimParameter<Ts>::info..., {}};
  static constexpr sim::KernelEntry entry = {invoke, parameters, sizeof...(Ts)};
};
#define SIM_KERNEL(name)                                                       \
  SIM_EXPORT const sim::KernelEntry simulator_##name = SimKernel<name>::entry;

// Built-in vector types. Like the GPU, the host compiler moves each in one
// access, which must be aligned to its size.

using uint2 = unsigned __attribute__((ext_vector_type(2)));
using uint4 = unsigned __attribute__((ext_vector_type(4)));
using float2 = float __attribute__((ext_vector_type(2)));
using float4 = float __attribute__((ext_vector_type(4)));

// Built-in variables.

#define SIM_POSITION(field)                                                    \
  SIM_UNCHECKED __attribute__((const, noinline)) inline sim::Dim3              \
  sim_##field() {                                                              \
    return simulatorModule.hooks->position->field;                             \
  }
SIM_POSITION(thread)
SIM_POSITION(block)
SIM_POSITION(blockSize)
SIM_POSITION(gridSize)
#define threadIdx sim_thread()
#define blockIdx sim_block()
#define blockDim sim_blockSize()
#define gridDim sim_gridSize()

// Synchronization, warp and atomic functions.

SIM_UNCHECKED inline void __syncthreads() { simulatorModule.hooks->barrier(); }

SIM_UNCHECKED inline unsigned __ballot_sync(unsigned mask, int vote) {
  return simulatorModule.hooks->ballot(mask, vote != 0);
}

SIM_UNCHECKED inline unsigned simLane() {
  sim::ThreadPosition at = *simulatorModule.hooks->position;
  return (at.thread.x +
          at.blockSize.x * (at.thread.y + at.blockSize.y * at.thread.z)) %
         32;
}

template <typename T>
SIM_UNCHECKED T simShuffle(unsigned mask, T value, unsigned source) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  sim::Word word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));
  word = simulatorModule.hooks->shuffle(mask, word, source);
  __builtin_memcpy(&value, &word, sizeof(T));
  return value;
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return simShuffle(mask, value, simLane() / width * width + lane % width);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int laneMask) {
  return simShuffle(mask, value, simLane() ^ laneMask);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  unsigned lane = simLane();
  return simShuffle(mask, value, lane % width < delta ? lane : lane - delta);
}

#define SIM_ATOMIC(name, update)                                               \
  template <typename T>                                                        \
  SIM_UNCHECKED T name(T *address, T value) {                                  \
    simulatorModule.hooks->access(address, sizeof(T),                          \
                                  sim::AccessKind::Atomic);                    \
    T old = *address;                                                          \
    *address = update;                                                         \
    return old;                                                                \
  }
SIM_ATOMIC(atomicAdd, old + value)
SIM_ATOMIC(atomicMax, old > value ? old : value)
SIM_ATOMIC(atomicMin, old < value ? old : value)
SIM_ATOMIC(atomicOr, old | value)
SIM_ATOMIC(atomicExch, value)

// Mathematical functions and intrinsics.

extern "C" {
float fabsf(float), ceilf(float), floorf(float), truncf(float), rintf(float);
float roundf(float), sqrtf(float), expf(float), exp2f(float), expm1f(float);
float logf(float), log2f(float), log10f(float), log1pf(float), erff(float);
float sinf(float), cosf(float), tanf(float), tanhf(float), erfcf(float);
float powf(float, float), fmodf(float, float), atan2f(float, float);
float fmaxf(float, float), fminf(float, float), copysignf(float, float);
float fmaf(float, float, float);
}
inline float __fmul_rn(float x, float y) { return x * y; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __uint_as_float(unsigned x) {
  return __builtin_bit_cast(float, x);
}
inline double __longlong_as_double(long long x) {
  return __builtin_bit_cast(double, x);
}
inline unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}
inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<sim::Word>(a) * b >> 32;
}
SIM_UNCHECKED inline sim::Word __cvta_generic_to_shared(const void *pointer) {
  return static_cast<const char *>(pointer) - __start_simulator_shared;
}
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }

// PTX instructions, after the PTX ISA. `asm("a.b %0, [%1], 16;" : "=h"(y) :
// "l"(x))` is compiled as `ptx_a_b(y, x, 16)`.

#define SIM_INSTRUCTION SIM_UNCHECKED inline void

SIM_INSTRUCTION ptx_cvt_rn_f16_f32(unsigned short &y, float x) {
  y = __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}
SIM_INSTRUCTION ptx_cvt_f32_f16(float &y, unsigned short x) {
  y = __builtin_bit_cast(_Float16, x);
}
SIM_INSTRUCTION ptx_cvt_rn_bf16_f32(unsigned short &y, float x) {
  unsigned bits = __builtin_bit_cast(unsigned, x);
  y = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
SIM_INSTRUCTION ptx_max_NaN_f32(float &y, float a, float b) {
  y = __builtin_elementwise_maximum(a, b);
}
SIM_INSTRUCTION ptx_min_NaN_f32(float &y, float a, float b) {
  y = __builtin_elementwise_minimum(a, b);
}
SIM_INSTRUCTION ptx_ex2_approx_ftz_f32(float &y, float x) {
  y = x < -126 ? 0 : exp2f(x);
}

#define SIM_CONVERT_PAIR(type)                                                 \
  SIM_INSTRUCTION ptx_cvt_rn_##type##x2_f32(unsigned &y, float upper,          \
                                            float lower) {                     \
    unsigned short high, low;                                                  \
    ptx_cvt_rn_##type##_f32(high, upper);                                      \
    ptx_cvt_rn_##type##_f32(low, lower);                                       \
    y = static_cast<unsigned>(high) << 16 | low;                               \
  }
SIM_CONVERT_PAIR(bf16)
SIM_CONVERT_PAIR(f16)

SIM_INSTRUCTION ptx_cp_async_cg_shared_global(unsigned to, const void *from,
                                              int size, int bytes) {
  if (size != 16 || bytes < 0 || bytes > size)
    simulatorModule.hooks->trap("cp.async.cg with other than 16 bytes", 0);
  simulatorModule.hooks->startCopy(to, from, bytes);
}
SIM_INSTRUCTION ptx_cp_async_wait_all() {
  simulatorModule.hooks->awaitCopies();
}

#define SIM_LDMATRIX(suffix, kind)                                             \
  SIM_INSTRUCTION ptx_ldmatrix_sync_aligned_m8n8_x4_##suffix(                  \
      unsigned &r0, unsigned &r1, unsigned &r2, unsigned &r3, unsigned row) {  \
    sim::MatrixCall call = {sim::MatrixCall::kind, row};                       \
    simulatorModule.hooks->matrix(&call);                                      \
    r0 = call.a[0], r1 = call.a[1], r2 = call.a[2], r3 = call.a[3];            \
  }
SIM_LDMATRIX(shared_b16, Load)
SIM_LDMATRIX(trans_shared_b16, LoadTransposed)

#define SIM_MMA(type, kind)                                                    \
  SIM_INSTRUCTION                                                              \
  ptx_mma_sync_aligned_m16n8k16_row_col_f32_##type##_##type##_f32(             \
      float &d0, float &d1, float &d2, float &d3, unsigned a0, unsigned a1,    \
      unsigned a2, unsigned a3, unsigned b0, unsigned b1, float c0, float c1,  \
      float c2, float c3) {                                                    \
    sim::MatrixCall call = {sim::MatrixCall::kind,                             \
                            0,                                                 \
                            {a0, a1, a2, a3},                                  \
                            {b0, b1},                                          \
                            {c0, c1, c2, c3}};                                 \
    simulatorModule.hooks->matrix(&call);                                      \
    d0 = call.c[0], d1 = call.c[1], d2 = call.c[2], d3 = call.c[3];            \
  }
SIM_MMA(bf16, MultiplyBF16)
SIM_MMA(f16, MultiplyF16)

SIM_INSTRUCTION ptx_fence_proxy_async_shared() {
  simulatorModule.hooks->fenceWrites();
}
SIM_INSTRUCTION ptx_wgmma_fence_sync_aligned() {}
SIM_INSTRUCTION ptx_wgmma_commit_group_sync_aligned() {}
SIM_INSTRUCTION ptx_wgmma_wait_group_sync_aligned(int left) {
  if (left != 0)
    simulatorModule.hooks->trap("only a wait for all groups is simulated", 0);
  simulatorModule.hooks->awaitProducts();
}

// The operands are the registers of c, then A as a descriptor or as four
// registers, B's descriptor, and the flags.
struct SimGroupOperands {
  SIM_UNCHECKED void take(float &c) { call.c[registers++] = &c; }
  SIM_UNCHECKED void take(sim::Word other) { others[count++] = other; }

  SIM_UNCHECKED void start() {
    const bool isInRegisters = count == 9;
    const sim::Word *rest = others + (isInRegisters ? 4 : 1);
    for (int i = 0; i < 4; ++i)
      call.a[i] = others[i];
    call.aDescriptor = isInRegisters ? 0 : others[0];
    call.bDescriptor = rest[0];
    call.adds = rest[1];
    call.transposesB = others[count - 1];
    if (2 * registers != call.columns || rest[2] != 1 || rest[3] != 1 ||
        (!isInRegisters && rest[4] != 0))
      simulatorModule.hooks->trap("this form of wgmma is not simulated", 0);
    simulatorModule.hooks->startProduct(&call);
  }

  sim::GroupProduct call;
  sim::Word others[9];
  int registers, count;
};

#define SIM_WGMMA(columns, type, isBF16)                                       \
  template <typename... Ts>                                                    \
  SIM_INSTRUCTION                                                              \
  ptx_wgmma_mma_async_sync_aligned_m64n##columns##k16_f32_##type##_##type(     \
      Ts &&...each) {                                                          \
    SimGroupOperands operands = {{isBF16, columns}};                           \
    (operands.take(each), ...);                                                \
    operands.start();                                                          \
  }
#define SIM_WGMMAS(columns)                                                    \
  SIM_WGMMA(columns, bf16, true)                                               \
  SIM_WGMMA(columns, f16, false)
SIM_WGMMAS(32)
SIM_WGMMAS(64)
SIM_WGMMAS(128)
