// Kernels written by Shardwright, for sm_80 and later. This file includes
// nothing and compiles alone.

// Integers are held unsigned, so that they wrap, and cast where a sign matters.
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

// The 16-bit floats only store; arithmetic is done in f32.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

__device__ __forceinline__ float widen(float x) { return x; }

__device__ __forceinline__ float widen(bf16 x) {
  return __uint_as_float(u32(x.bits) << 16);
}

__device__ __forceinline__ float widen(f16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
  return y;
}

__device__ __forceinline__ bf16 to_bf16(float x) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return {bits};
}

__device__ __forceinline__ f16 to_f16(float x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return {bits};
}

__device__ __forceinline__ float minus_infinity() {
  return __uint_as_float(0xFF800000);
}

// Unlike fmaxf and fminf, these keep a NaN.
__device__ __forceinline__ float maximum(float a, float b) {
  float y;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

__device__ __forceinline__ float minimum(float a, float b) {
  float y;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

template <typename T>
__device__ __forceinline__ T maximum(T a, T b) {
  return a > b ? a : b;
}

template <typename T>
__device__ __forceinline__ T minimum(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
__device__ __forceinline__ T sum(T a, T b) {
  return a + b;
}

// N adjacent elements, which move in accesses of up to 16 bytes.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packet {
  T lane[N];
};

template <int Bytes>
struct Word;
template <>
struct Word<2> {
  using Type = u16;
};
template <>
struct Word<4> {
  using Type = u32;
};
template <>
struct Word<8> {
  using Type = uint2;
};
template <>
struct Word<16> {
  using Type = uint4;
};

// Copying whole words keeps the compiler from splitting a packet of narrow
// elements into narrow accesses.
template <typename T, int N>
union Transfer {
  using Type = typename Word<alignof(Packet<T, N>)>::Type;
  static constexpr int kCount = sizeof(T) * N / sizeof(Type);
  Type words[kCount];
  Packet<T, N> packet;
};

template <int N, typename T>
__device__ __forceinline__ Packet<T, N> load(const T *from) {
  using Words = Transfer<T, N>;
  Words transfer;
#pragma unroll
  for (int i = 0; i < Words::kCount; ++i)
    transfer.words[i] = reinterpret_cast<const typename Words::Type *>(from)[i];
  return transfer.packet;
}

template <int N, typename T>
__device__ __forceinline__ void store(T *to, const Packet<T, N> &packet) {
  using Words = Transfer<T, N>;
  Words transfer;
  transfer.packet = packet;
#pragma unroll
  for (int i = 0; i < Words::kCount; ++i)
    reinterpret_cast<typename Words::Type *>(to)[i] = transfer.words[i];
}

// At the ends of a row, only the lanes [begin, end) of a packet exist.
template <int N, typename T>
__device__ __forceinline__ Packet<T, N> load(const T *from, int begin,
                                             int end) {
  if (begin == 0 && end == N)
    return load<N>(from);
  Packet<T, N> packet = {};
#pragma unroll
  for (int k = 0; k < N; ++k)
    if (begin <= k && k < end)
      packet.lane[k] = from[k];
  return packet;
}

template <int N, typename T>
__device__ __forceinline__ void store(T *to, const Packet<T, N> &packet,
                                      int begin, int end) {
  if (begin == 0 && end == N)
    return store<N>(to, packet);
#pragma unroll
  for (int k = 0; k < N; ++k)
    if (begin <= k && k < end)
      to[k] = packet.lane[k];
}

// Combines each of N values over a group of Size threads that lie Stride apart,
// and gives all of them the result. A group is part of a warp, or else the
// block is Size * Stride threads. The order is fixed, so the result is too.
template <int Size, int Stride, typename T, T (*combine)(T, T), int N>
__device__ __forceinline__ void reduce_group(T (&values)[N]) {
  constexpr int threads = Size * Stride;
#pragma unroll
  for (int k = 0; k < N; ++k)
#pragma unroll
    for (int d = Stride; d < (threads < 32 ? threads : 32); d *= 2)
      values[k] = combine(values[k], __shfl_xor_sync(~0U, values[k], d));

  if constexpr (threads > 32) {
    __shared__ T partial[N][threads / 32][Stride];
    if (threadIdx.x % 32 < Stride)
#pragma unroll
      for (int k = 0; k < N; ++k)
        partial[k][threadIdx.x / 32][threadIdx.x % 32] = values[k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < N; ++k) {
      values[k] = partial[k][0][threadIdx.x % Stride];
#pragma unroll
      for (int warp = 1; warp < threads / 32; ++warp)
        values[k] = combine(values[k], partial[k][warp][threadIdx.x % Stride]);
    }
    __syncthreads();
  }
}

// An inclusive scan over Size adjacent threads of a warp, which continues from
// `carry` and leaves the total there.
template <int Size, typename T, T (*combine)(T, T)>
__device__ __forceinline__ T scan_group(T value, T &carry) {
#pragma unroll
  for (int d = 1; d < Size; d *= 2) {
    T earlier = __shfl_up_sync(~0U, value, d, Size);
    if (threadIdx.x % Size >= d)
      value = combine(earlier, value);
  }
  value = combine(carry, value);
  carry = Size > 1 ? __shfl_sync(~0U, value, Size - 1, Size) : value;
  return value;
}

// Spreads addresses, which are often multiples of one another, over buckets.
__device__ __forceinline__ u32 bucket_of(u64 address, u32 buckets) {
  return __umulhi(address * 0x9E3779B97F4A7C15ULL >> 32, buckets);
}
