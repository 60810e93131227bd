
// Products of tiles by `wgmma`, which only sm_90a has. Four warps make 64 rows
// of a result together, and the tensor cores read shared memory by themselves.
// A function only starts its product: the result may be touched, and the tiles
// written, after `finish_products`.
//
// The instructions name each of their registers, so tile_library.cc writes
// them for the sizes at hand: `wgmma_tiles` and `wgmma_registers`.

namespace tiles {

// The warps that must all take part in a product, or all leave it out.
constexpr int kWarpsTogether = 4;

// The matrix that starts at `row`, a multiple of 8, and at `chunk`. Offsets in
// a descriptor count chunks.
template <int Rows, int Width>
__device__ __forceinline__ u64 describe(Tile<Rows, Width> tile, int row,
                                        int chunk) {
  constexpr u64 kToNextPanel = Rows * 8, kToNextEightRows = 8 * 8;
  constexpr u64 kSwizzleOf128Bytes = 1;
  const u32 start = shared_address(shared_memory) % (1 << 18) / 16 +
                    tile.start + chunk / 8 * Rows * 8 + row * 8 + chunk % 8;
  return kSwizzleOf128Bytes << 62 | kToNextEightRows << 32 |
         kToNextPanel << 16 | start;
}

// The compiler takes an instruction to be over when it is issued. This keeps it
// from moving the registers' uses across a fence or a wait.
template <int N>
__device__ __forceinline__ void pin(Fragments<1, N> &c) {
  for_each_element<1, N>([&](int m, int n, int i) {
    asm volatile("" : "+f"(c[m][n][i]) : : "memory");
  });
}

__device__ __forceinline__ void begin_product() {
  asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

__device__ __forceinline__ void end_product() {
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

// c = a b^T, for the four warps' rows of `a`.
template <typename T, int N, int Width>
__device__ __forceinline__ void multiply_rows(Fragments<1, N> &c,
                                              Tile<kWarps * 16, Width> a,
                                              Tile<8 * N, Width> b) {
  const int top = kWarps == 4 ? 0 : __shfl_sync(~0U, threadIdx.x / 128, 0) * 64;
  begin_product();
  wgmma_tiles<0>(c[0], describe(a, top, 0), describe(b, 0, 0));
#pragma unroll
  for (int chunk = 2; chunk < Width / 8; chunk += 2)
    wgmma_tiles<1>(c[0], describe(a, top, chunk), describe(b, 0, chunk));
  end_product();
}

// c += a b, for the columns of `b` from `column` on, a multiple of 64. `a` is
// rounded to T.
template <typename T, int N, int K, int Width>
__device__ __forceinline__ void accumulate(Fragments<1, N> &c,
                                           const Fragments<1, K> &a,
                                           Tile<8 * K, Width> b, int column) {
  u32 left[K / 2][4];
#pragma unroll
  for (int k = 0; k < K; k += 2) {
    pack_operand<T>(left[k / 2], a[0] + k);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      asm volatile("" : "+r"(left[k / 2][i]) : : "memory");
  }
  pin(c);
  begin_product();
#pragma unroll
  for (int k = 0; k < K; k += 2)
    wgmma_registers(c[0], left[k / 2], describe(b, 8 * k, column / 8));
  end_product();
}

// Waits for all products that were started, whose results these are.
template <typename... Results>
__device__ __forceinline__ void finish_products(Results &...results) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory");
  (pin(results), ...);
}

// Calls `multiply`, and gives the result of `work`, which is done meanwhile.
template <typename Multiply, typename Work>
__device__ __forceinline__ auto multiply_beside(Multiply multiply, Work work) {
  multiply();
  return work();
}

} // namespace tiles
