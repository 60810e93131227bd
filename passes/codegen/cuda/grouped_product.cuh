
// Grouped products, which read the runs' sizes on the device.
//
// The results are cut into tiles, which are numbered group by group, so only
// runs with rows have any, and only their weights are read. A block takes every
// `gridDim.x`-th tile until none is left. It goes along the tile's depth, and
// fetches the next part of both operands while it multiplies this one.
namespace grouped {

using namespace tiles;

__device__ __forceinline__ int count_tiles(int size, int tile) {
  return (size + tile - 1) / tile;
}

// The run that has a tile, and the tile's number among the run's.
struct Run {
  int group, first, size;
  i64 tile;
};

// The group is -1 after the last tile. Each warp looks at 32 runs at a time.
template <typename P>
__device__ __forceinline__ Run find_run(const u32 *sizes, i64 tile) {
  i64 rows_before = 0, tiles_before = 0;
  for (int base = 0; base < P::groups; base += 32) {
    const int group = base + threadIdx.x % 32;
    const i64 given = group < P::groups ? maximum<i32>(sizes[group], 0) : 0;
    const i64 end = scan_group<32, i64, sum>(given, rows_before);
    const int first = minimum<i64>(end - given, P::rows);
    const int size = minimum<i64>(end, P::rows) - first;
    const int height = !P::is_outer ? size : group < P::groups ? P::k : 0;
    const i64 own =
        i64(count_tiles(height, P::tile_m)) * count_tiles(P::n, P::tile_n);
    const i64 tiles_end = scan_group<32, i64, sum>(own, tiles_before);
    if (const u32 later = __ballot_sync(~0U, tile < tiles_end)) {
      const int lane = __ffs(later) - 1;
      return {base + lane, __shfl_sync(~0U, first, lane),
              __shfl_sync(~0U, size, lane),
              tile - __shfl_sync(~0U, tiles_end - own, lane)};
    }
  }
  return {-1, 0, 0, 0};
}

// A row-major matrix. Layout has its `stride`, and says whether all its chunks
// are whole and `aligned`.
template <typename Layout, typename T>
struct Matrix {
  T *data;
  int rows, columns;
};

// A tile of Rows x Columns elements of T.
template <typename T, int Rows, int Columns>
using TileOf = Tile<Rows, Columns * sizeof(T) / 2>;

__device__ __forceinline__ u32 bits_of(float x) { return __float_as_uint(x); }

template <typename T>
__device__ __forceinline__ u32 bits_of(T x) {
  return x.bits;
}

// Starts to fill `tile` from (`top`, `first`) on, with zeros beyond the matrix.
template <typename Layout, typename T, int Rows, int Width>
__device__ __forceinline__ void fetch_part(Tile<Rows, Width> tile,
                                           Matrix<Layout, const T> matrix,
                                           int top, int first) {
  constexpr int lanes = 16 / sizeof(T);
  tile.for_each_chunk([&](int row, int chunk) {
    const int column = first + lanes * chunk;
    const bool exists = top + row < matrix.rows && column < matrix.columns;
    const T *from =
        matrix.data + (exists ? (top + row) * Layout::stride + column : 0);
    if constexpr (Layout::aligned) {
      copy_async(tile.at(row, chunk), from, exists ? 16 : 0);
    } else {
      u32 words[4] = {};
#pragma unroll
      for (int k = 0; k < lanes; ++k)
        if (exists && column + k < matrix.columns)
          words[k * 4 / lanes] |= bits_of(from[k]) << k * 128 / lanes % 32;
      *tile.at(row, chunk) = uint4{words[0], words[1], words[2], words[3]};
    }
  });
}

// c += a b for the warp's part, which starts at (`top`, `first`). `a` lies as
// [depth][m] in an outer product, and `b` as [n][depth] if it is transposed.
template <typename P, int M, int N, typename A, typename B>
__device__ __forceinline__ void multiply_halves(Fragments<M, N> &c, A a, B b,
                                                int top, int first) {
  using T = typename P::Element;
  const int lane = threadIdx.x % 32;
  const int across = lane / 16 * 8 + lane % 8, half = lane / 8 % 2;
#pragma unroll
  for (int k = 0; k < P::tile_k; k += 16) {
    u32 left[M][4];
#pragma unroll
    for (int m = 0; m < M; ++m)
      load_matrices<P::is_outer>(
          left[m], P::is_outer
                       ? a.at(k + across, top / 8 + 2 * m + half)
                       : a.at(top + 16 * m + lane % 16, k / 8 + lane / 16));
#pragma unroll
    for (int n = 0; n < N; n += 2) {
      u32 right[4];
      load_matrices<!P::transposed>(
          right, P::transposed
                     ? b.at(first + 8 * n + across, k / 8 + half)
                     : b.at(k + lane % 16, first / 8 + n + lane / 16));
#pragma unroll
      for (int m = 0; m < M; ++m) {
        mma(T(), c[m][n], left[m], right[0], right[1]);
        mma(T(), c[m][n + 1], left[m], right[2], right[3]);
      }
    }
  }
}

template <bool DepthFirst, typename Floats>
__device__ __forceinline__ float read(Floats tile, int other, int k) {
  return reinterpret_cast<const float *>(
      tile.at(DepthFirst ? k : other, 0))[DepthFirst ? other : k];
}

// As multiply_halves in f32, without tensor cores.
template <typename P, int M, int N, typename A, typename B>
__device__ __forceinline__ void multiply_floats(Fragments<M, N> &c, A a, B b,
                                                int top, int first) {
#pragma unroll 2
  for (int k = 0; k < P::tile_k; ++k) {
    float left[M][2], right[N][2];
    for_each_row<M>([&](int m, int half) {
      left[m][half] = read<P::is_outer>(a, top + row_of(m, half), k);
    });
    for_each_row<N>([&](int n, int odd) {
      right[n][odd] = read<!P::transposed>(b, first + column_of(n, odd), k);
    });
    for_each_element<M, N>([&](int m, int n, int i) {
      c[m][n][i] += left[m][i / 2] * right[n][i % 2];
    });
  }
}

__device__ __forceinline__ void assign(float &to, float x) { to = x; }
__device__ __forceinline__ void assign(bf16 &to, float x) { to = to_bf16(x); }
__device__ __forceinline__ void assign(f16 &to, float x) { to = to_f16(x); }

// Writes the warp's part at (`top`, `first`), a pair of columns at a time.
template <typename P, int M, int N, typename Layout, typename T>
__device__ __forceinline__ void write_part(Matrix<Layout, T> matrix,
                                           const Fragments<M, N> &c, int top,
                                           int first) {
  for_each_element<M, N>([&](int m, int n, int i) {
    const int row = top + row_of(m, i / 2), column = first + column_of(n, 0);
    if (i % 2 != 0 || row >= matrix.rows || column >= matrix.columns)
      return;
    T *to = matrix.data + row * Layout::stride + column;
    const bool has_second = column + 1 < matrix.columns;
    Packet<T, 2> pair = {};
    if constexpr (P::accumulate && Layout::aligned)
      pair = load<2>(to);
    else if constexpr (P::accumulate)
      pair = {{to[0], to[has_second]}};
#pragma unroll
    for (int k = 0; k < 2; ++k)
      assign(pair.lane[k], P::accumulate ? c[m][n][i + k] + widen(pair.lane[k])
                                         : c[m][n][i + k]);
    if constexpr (Layout::aligned) {
      store<2>(to, pair);
    } else {
      to[0] = pair.lane[0];
      if (has_second)
        to[1] = pair.lane[1];
    }
  });
}

// Computes the tile of c = a b whose corner is (`top`, `first`).
template <typename P, typename A, typename B, typename C>
__device__ __forceinline__ void multiply_tile(A a, B b, C c, int depth, int top,
                                              int first) {
  using T = typename P::Element;
  using TileA = TileOf<T, P::is_outer ? P::tile_k : P::tile_m,
                       P::is_outer ? P::tile_m : P::tile_k>;
  using TileB = TileOf<T, P::transposed ? P::tile_n : P::tile_k,
                       P::transposed ? P::tile_k : P::tile_n>;
  constexpr int stage_chunks = TileA::kChunks + TileB::kChunks;
  static_assert(2 * 16 * stage_chunks == P::shared_bytes);
  constexpr int warps_across = kWarps / P::warps_down;
  constexpr int M = P::tile_m / P::warps_down / 16;
  constexpr int N = P::tile_n / warps_across / 8;
  const int own_top = threadIdx.x / 32 / warps_across * 16 * M;
  const int own_first = threadIdx.x / 32 % warps_across * 8 * N;
  const bool has_work = top + own_top < c.rows && first + own_first < c.columns;

  auto tile_a = [](int step) { return TileA{step % 2 * stage_chunks}; };
  auto tile_b = [](int step) {
    return TileB{step % 2 * stage_chunks + TileA::kChunks};
  };
  Fragments<M, N> sums = {};
  const int steps = count_tiles(depth, P::tile_k);
#pragma unroll 1
  for (int step = -1; step < steps; ++step) {
    // Before the first fetch, this waits for those who read the last tile.
    finish_copies();
    if (const int k = (step + 1) * P::tile_k; k < depth) {
      fetch_part(tile_a(step + 1), a, P::is_outer ? k : top,
                 P::is_outer ? top : k);
      fetch_part(tile_b(step + 1), b, P::transposed ? first : k,
                 P::transposed ? k : first);
    }
    if (step < 0 || !has_work)
      continue;
    if constexpr (sizeof(T) == 2)
      multiply_halves<P, M, N>(sums, tile_a(step), tile_b(step), own_top,
                               own_first);
    else
      multiply_floats<P, M, N>(sums, tile_a(step), tile_b(step), own_top,
                               own_first);
  }
  if (depth > 0 || !P::accumulate)
    write_part<P, M, N>(c, sums, top + own_top, first + own_first);
}

// `other` and `result` are the weights and the right rows, or in an outer
// product the reverse.
template <typename P>
__device__ __forceinline__ void
run(const typename P::Element *left, const typename P::Element *other,
    const u32 *sizes, typename P::Result *result) {
  using T = const typename P::Element;
  using Left = typename P::left;
  using Right = typename P::right;
  using Weights = typename P::weights;
  for (i64 tile = blockIdx.x;; tile += gridDim.x) {
    const Run run = find_run<P>(sizes, tile);
    if (run.group < 0)
      return;
    // Adjacent blocks share columns, so that each weight leaves memory once.
    const int down = count_tiles(P::is_outer ? P::k : run.size, P::tile_m);
    const int top = run.tile % down * P::tile_m;
    const int first = run.tile / down * P::tile_n;
    const Matrix<Left, T> a = {left + run.first * Left::stride, run.size, P::k};
    const i64 rows = run.first * Right::stride;
    const i64 weights = run.group * P::group_stride;
    if constexpr (P::is_outer)
      multiply_tile<P>(
          a, Matrix<Right, T>{other + rows, run.size, P::n},
          Matrix<Weights, typename P::Result>{result + weights, P::k, P::n},
          run.size, top, first);
    else
      multiply_tile<P>(
          a,
          Matrix<Weights, T>{other + weights, P::transposed ? P::n : P::k,
                             P::transposed ? P::k : P::n},
          Matrix<Right, typename P::Result>{result + rows, run.size, P::n},
          P::k, top, first);
  }
}

} // namespace grouped
