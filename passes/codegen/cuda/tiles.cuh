
// Tiles of 16-bit floats in shared memory, and the registers that hold their
// products. tile_library.cc defines kWarps and kUsesWarpgroups before this
// file, and puts warp_products.cuh or warpgroup_products.cuh after it.

extern __shared__ __align__(1024) uint4 shared_memory[];

namespace tiles {

constexpr int kThreads = 32 * kWarps;

// A chunk is 8 elements, or 16 bytes. The same chunk of eight rows in turn must
// lie in eight different groups of banks.
//
// For warps, Width is a multiple of 16, so with its spare chunk a row has an
// odd number of them. For warpgroups the hardware sets the layout: panels of 64
// columns, aligned to 1024 bytes, in which each row has its own order of
// chunks.
template <int Rows, int Width>
struct Tile {
  static constexpr int kColumns = Width / 8;
  static constexpr int kChunks = Rows * (kColumns + !kUsesWarpgroups);

  __device__ __forceinline__ uint4 *at(u32 row, u32 chunk) const {
    return shared_memory + start +
           (kUsesWarpgroups ? (chunk / 8 * Rows + row) * 8 + (chunk ^ row) % 8
                            : row * (kColumns + 1) + chunk);
  }

  // Shares the chunks among the threads. Eight threads in turn take eight
  // chunks of a row if that never crosses its end, and else one of eight rows.
  template <typename Visit>
  static __device__ __forceinline__ void for_each_chunk(Visit visit) {
#pragma unroll
    for (u32 first = 0; first < Rows * kColumns; first += kThreads) {
      const u32 i = first + threadIdx.x;
      if (first + kThreads > Rows * kColumns && i >= Rows * kColumns)
        break;
      // The first form lets the compiler keep one address for all turns.
      if constexpr (kColumns % 8 == 0 && kThreads % kColumns == 0)
        visit(threadIdx.x / kColumns + first / kColumns,
              threadIdx.x % kColumns);
      else if constexpr (kColumns % 8 == 0)
        visit(i / kColumns, i % kColumns);
      else
        visit(i / (8 * kColumns) * 8 + i % 8, i / 8 % kColumns);
    }
  }

  int start;
};

// One warp's f32 matrix of 16 M rows and 8 N columns. A thread holds the
// elements [m][n][c] at `row_of(m, c / 2)` and `column_of(n, c % 2)`.
template <int M, int N>
using Fragments = float[M][N][4];

__device__ __forceinline__ int row_of(int m, int half) {
  return 16 * m + 8 * half + threadIdx.x % 32 / 4;
}

__device__ __forceinline__ int column_of(int n, int odd) {
  return 8 * n + 2 * (threadIdx.x % 4) + odd;
}

template <int M, int N, typename Visit>
__device__ __forceinline__ void for_each_element(Visit visit) {
#pragma unroll
  for (int m = 0; m < M; ++m)
#pragma unroll
    for (int n = 0; n < N; ++n)
#pragma unroll
      for (int c = 0; c < 4; ++c)
        visit(m, n, c);
}

template <int M, typename Visit>
__device__ __forceinline__ void for_each_row(Visit visit) {
#pragma unroll
  for (int i = 0; i < 2 * M; ++i)
    visit(i / 2, i % 2);
}

// The instructions.

__device__ __forceinline__ u32 shared_address(const uint4 *chunk) {
  return u32(__cvta_generic_to_shared(chunk));
}

// Copies `bytes`, which is 0 or 16, and fills the rest of the chunk with zeros.
__device__ __forceinline__ void copy_async(uint4 *to, const void *from,
                                           int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(from), "r"(bytes)
               : "memory");
}

// Afterwards all threads' copies have arrived, and all have left what they read
// before.
__device__ __forceinline__ void finish_copies() {
  asm volatile("cp.async.wait_all;" : : : "memory");
  // The tensor cores do not see a thread's writes without this.
  if constexpr (kUsesWarpgroups)
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
  __syncthreads();
}

__device__ __forceinline__ u32 pack(bf16, float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ u32 pack(f16, float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Rounds two adjacent fragments to T, as the left operand of a product.
template <typename T>
__device__ __forceinline__ void pack_operand(u32 (&to)[4],
                                             const float (*from)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    to[i] = pack(T(), from[i / 2][i % 2 * 2], from[i / 2][i % 2 * 2 + 1]);
}

// Moving tiles. A Layout describes matrices in global memory: their `rows` and
// `columns`, their `row_stride`, and whether each chunk is whole and `aligned`.
// What lies outside a matrix reads as zero, and is not written.

template <typename Layout, typename T>
__device__ __forceinline__ uint4 load_chunk(const T *matrix, int row,
                                            int chunk) {
  u32 pairs[4] = {};
  if (row < Layout::rows && 8 * chunk < Layout::columns) {
    const T *from = matrix + row * Layout::row_stride + 8 * chunk;
    if constexpr (Layout::aligned)
      return *reinterpret_cast<const uint4 *>(from);
#pragma unroll
    for (int k = 0; k < 8; ++k)
      if (8 * chunk + k < Layout::columns)
        pairs[k / 2] |= u32(from[k].bits) << 16 * (k % 2);
  }
  return uint4{pairs[0], pairs[1], pairs[2], pairs[3]};
}

template <typename T>
__device__ __forceinline__ T element_of(uint4 chunk, int k) {
  const u32 pair = k < 4   ? (k < 2 ? chunk.x : chunk.y)
                   : k < 6 ? chunk.z
                           : chunk.w;
  return {u16(pair >> 16 * (k % 2))};
}

// Starts to fill `tile` with the rows from `first` on, a multiple of Rows.
template <typename Layout, int Rows, int Width, typename T>
__device__ __forceinline__ void fetch(Tile<Rows, Width> tile, const T *matrix,
                                      int first) {
  const T *top = matrix + first * Layout::row_stride;
  tile.for_each_chunk([&](int row, int chunk) {
    if constexpr (Layout::aligned) {
      const bool exists =
          (Layout::rows % Rows == 0 || first + row < Layout::rows) &&
          (Layout::columns == Width || 8 * chunk < Layout::columns);
      copy_async(tile.at(row, chunk),
                 top + (exists ? row * Layout::row_stride + 8 * chunk : 0),
                 exists ? 16 : 0);
    } else {
      *tile.at(row, chunk) = load_chunk<Layout>(matrix, first + row, chunk);
    }
  });
}

// Writes the warps' fragments, one below the other, at (`row`, `column`). They
// pass through `tile`, so that global memory is written in whole chunks.
template <typename Layout, int Rows, int Width, int M, int N, typename T>
__device__ __forceinline__ void write_out(T *matrix, int row, int column,
                                          const Fragments<M, N> &values,
                                          Tile<Rows, Width> tile) {
  static_assert(Rows == kWarps * 16 * M && Width == 8 * N);
  const int top = threadIdx.x / 32 * 16 * M;
  for_each_element<M, N>([&](int m, int n, int c) {
    if (c % 2 == 0)
      reinterpret_cast<u32 *>(
          tile.at(top + row_of(m, c / 2), n))[threadIdx.x % 4] =
          pack(T(), values[m][n][c], values[m][n][c + 1]);
  });
  __syncthreads();
  tile.for_each_chunk([&](int tile_row, int chunk) {
    const uint4 words = *tile.at(tile_row, chunk);
    const int first = column + 8 * chunk;
    if (row + tile_row >= Layout::rows || first >= Layout::columns)
      return;
    T *to = matrix + (row + tile_row) * Layout::row_stride + first;
    if constexpr (Layout::aligned) {
      *reinterpret_cast<uint4 *>(to) = words;
    } else {
#pragma unroll
      for (int k = 0; k < 8; ++k)
        if (first + k < Layout::columns)
          to[k] = element_of<T>(words, k);
    }
  });
}

// Over the four threads that share a row of a fragment.
template <float (*combine)(float, float)>
__device__ __forceinline__ float reduce_row(float value) {
  value = combine(value, __shfl_xor_sync(~0U, value, 1));
  return combine(value, __shfl_xor_sync(~0U, value, 2));
}

} // namespace tiles
