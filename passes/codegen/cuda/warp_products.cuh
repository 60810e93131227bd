
// Products of tiles by `mma.sync`, which every GPU from sm_80 on has. Each warp
// makes its own 16 M rows of a result, and has them when a function returns.

namespace tiles {

// The warps that must all take part in a product, or all leave it out.
constexpr int kWarpsTogether = 1;

// Four matrices of 8 x 8. Each thread names one of their 32 rows.
template <bool Transposed>
__device__ __forceinline__ void load_matrices(u32 (&r)[4], const uint4 *row) {
  if constexpr (Transposed)
    asm volatile(
        "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
        : "r"(shared_address(row))
        : "memory");
  else
    asm volatile(
        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
        : "r"(shared_address(row))
        : "memory");
}

__device__ __forceinline__ void mma(bf16, float (&c)[4], const u32 (&a)[4],
                                    u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma(f16, float (&c)[4], const u32 (&a)[4],
                                    u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// c = a b^T, for the warp's rows of `a`.
template <typename T, int M, int N, int Width>
__device__ __forceinline__ void multiply_rows(Fragments<M, N> &c,
                                              Tile<kWarps * 16 * M, Width> a,
                                              Tile<8 * N, Width> b) {
  const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16 * M;
  for_each_element<M, N>([&](int m, int n, int i) { c[m][n][i] = 0; });
#pragma unroll
  for (int chunk = 0; chunk < Width / 8; chunk += 2) {
    u32 left[M][4];
#pragma unroll
    for (int m = 0; m < M; ++m)
      load_matrices<false>(left[m],
                           a.at(top + 16 * m + lane % 16, chunk + lane / 16));
#pragma unroll
    for (int n = 0; n < N; n += 2) {
      u32 right[4];
      load_matrices<false>(
          right, b.at(8 * (n + lane / 16) + lane % 8, chunk + lane / 8 % 2));
#pragma unroll
      for (int m = 0; m < M; ++m) {
        mma(T(), c[m][n], left[m], right[0], right[1]);
        mma(T(), c[m][n + 1], left[m], right[2], right[3]);
      }
    }
  }
}

// c += a b, for the columns of `b` from `column` on. `a` is rounded to T.
template <typename T, int M, int N, int K, int Width>
__device__ __forceinline__ void accumulate(Fragments<M, N> &c,
                                           const Fragments<M, K> &a,
                                           Tile<8 * K, Width> b, int column) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int k = 0; k < K; k += 2) {
    u32 left[M][4];
#pragma unroll
    for (int m = 0; m < M; ++m)
      pack_operand<T>(left[m], a[m] + k);
#pragma unroll
    for (int n = 0; n < N; n += 2) {
      u32 right[4];
      load_matrices<true>(right,
                          b.at(8 * k + lane % 16, column / 8 + n + lane / 16));
#pragma unroll
      for (int m = 0; m < M; ++m) {
        mma(T(), c[m][n], left[m], right[0], right[1]);
        mma(T(), c[m][n + 1], left[m], right[2], right[3]);
      }
    }
  }
}

template <typename... Results>
__device__ __forceinline__ void finish_products(Results &...) {}

// Calls `multiply`, and gives the result of `work`. That comes first, while the
// products' registers are still free.
template <typename Multiply, typename Work>
__device__ __forceinline__ auto multiply_beside(Multiply multiply, Work work) {
  const auto result = work();
  multiply();
  return result;
}

} // namespace tiles
