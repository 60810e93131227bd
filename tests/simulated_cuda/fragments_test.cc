// CuTe's layouts map a lane and one of its values to a column-major index.

#include "shardwright/tests/simulated_cuda/fragments.h"

#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm90_gmma.hpp>
#include <gtest/gtest.h>

namespace shardwright::simulator {
namespace {

template <typename Instruction>
void expectLayoutsOfMma() {
  using Traits = cute::MMA_Traits<Instruction>;
  for (int lane = 0; lane < 32; ++lane) {
    for (int index = 0; index < 8; ++index) {
      auto [m, k] = elementOfA(lane, index);
      EXPECT_EQ(typename Traits::ALayout()(lane, index), m + 16 * k);
    }
    for (int index = 0; index < 4; ++index) {
      auto [k, n] = elementOfB(lane, index);
      EXPECT_EQ(typename Traits::BLayout()(lane, index), n + 8 * k);
      auto [row, column] = elementOfC(lane, index);
      EXPECT_EQ(typename Traits::CLayout()(lane, index), row + 16 * column);
    }
  }
}

TEST(Fragments, OfMmaAreCuTes) {
  expectLayoutsOfMma<cute::SM80_16x8x16_F32BF16BF16F32_TN>();
  expectLayoutsOfMma<cute::SM80_16x8x16_F32F16F16F32_TN>();
}

/// These layouts count bits, and give the same number to a bit where it is read
/// and where it arrives.
template <typename Instruction>
void expectLayoutOfLoad(bool transposes) {
  using Traits = cute::Copy_Traits<Instruction>;
  for (int lane = 0; lane < 32; ++lane)
    for (int index = 0; index < 8; ++index) {
      auto [row, column] = elementLoaded(lane, index, transposes);
      EXPECT_EQ(typename Traits::DstLayout()(lane, 16 * index),
                typename Traits::SrcLayout()(row, 16 * column));
    }
}

TEST(Fragments, OfLdmatrixAreCuTes) {
  expectLayoutOfLoad<cute::SM75_U32x4_LDSM_N>(false);
  expectLayoutOfLoad<cute::SM75_U16x8_LDSM_T>(true);
}

TEST(Fragments, OfWgmmaAreCuTes) {
  namespace gmma = cute::SM90::GMMA;
  for (int thread = 0; thread < 128; ++thread) {
    int lane = thread % 32, top = thread / 32 * 16;
    for (int index = 0; index < 8; ++index) {
      auto [row, k] = elementOfA(lane, index);
      EXPECT_EQ(gmma::ALayout_64x16()(thread, index), top + row + 64 * k);
    }
    for (int index = 0; index < 32; ++index) {
      auto [row, column] = elementOfC(lane, index % 4);
      EXPECT_EQ(gmma::CLayout_64x64()(thread, index),
                top + row + 64 * (index / 4 * 8 + column));
    }
  }
}

/// CuTe describes one product's part of a tile. Its swizzle acts on bytes.
template <cute::SM90::GMMA::Major Major, typename Atom>
void expectMatrixOfDescriptor(bool isTransposed) {
  using namespace cute;
  auto layout = tile_to_shape(Atom(), Shape<_128, _64>());
  auto tile =
      make_tensor(make_smem_ptr(static_cast<half_t *>(nullptr)), layout);
  auto fields = SM90::GMMA::make_gmma_desc<Major>(
                    local_tile(tile, Shape<_128, _16>(), make_coord(0, 0)))
                    .bitfield;
  EXPECT_EQ(fields.layout_type_, 1);
  SwizzledMatrix matrix{0, 16 * fields.leading_byte_offset_,
                        16 * fields.stride_byte_offset_, isTransposed};
  for (int row = 0; row < 128; ++row)
    for (int k = 0; k < 16; ++k)
      EXPECT_EQ(layout.layout_a()(2 * layout.layout_b()(row, k)),
                matrix.offsetOf(row, k));
}

TEST(Descriptors, HaveCuTesStrides) {
  using namespace cute::SM90::GMMA;
  expectMatrixOfDescriptor<Major::K, Layout_K_SW128_Atom<cute::half_t>>(false);
  expectMatrixOfDescriptor<Major::MN, Layout_MN_SW128_Atom<cute::half_t>>(true);
}

} // namespace
} // namespace shardwright::simulator
