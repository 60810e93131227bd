// Which lane of a warp holds which element of a matrix, after the PTX ISA's
// sections on mma.m16n8k16, ldmatrix and wgmma. fragments_test.cc holds these
// against CuTe's, so that the simulator and a kernel cannot share a wrong idea.

#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_FRAGMENTS_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_FRAGMENTS_H

namespace shardwright::simulator {

struct Element {
  int row, column;
};

// `index` counts a lane's elements through its registers, the low half first.

/// Of the 16 x 16 matrix A; `index` is below 8.
constexpr Element elementOfA(int lane, int index) {
  return {lane / 4 + 8 * (index / 2 % 2),
          2 * (lane % 4) + index % 2 + 8 * (index / 4)};
}

/// Of the 16 x 8 matrix B; `index` is below 4.
constexpr Element elementOfB(int lane, int index) {
  return {2 * (lane % 4) + index % 2 + 8 * (index / 2), lane / 4};
}

/// Of the 16 x 8 matrices C and D; `index` is below 4.
constexpr Element elementOfC(int lane, int index) {
  return {lane / 4 + 8 * (index / 2), 2 * (lane % 4) + index % 2};
}

/// Of the 32 rows of 8 elements whose addresses the lanes give ldmatrix.x4;
/// `index` is below 8.
constexpr Element elementLoaded(int lane, int index, bool transposes) {
  int major = lane / 4, minor = 2 * (lane % 4) + index % 2;
  return {8 * (index / 2) + (transposes ? minor : major),
          transposes ? major : minor};
}

/// An operand of wgmma in shared memory, with the swizzle of 128 bytes. It has
/// lines of 64 elements, which run along k unless it is transposed.
struct SwizzledMatrix {
  /// In bytes, as are the strides: to the next 64 elements of a transposed
  /// matrix, and to the next eight lines.
  int start, leadingStride, stride;
  bool isTransposed;

  /// `row` counts the rows of A, or the columns of B.
  constexpr int offsetOf(int row, int k) const {
    int line = isTransposed ? k : row, along = isTransposed ? row : k;
    int offset = start + along / 64 * leadingStride + line / 8 * stride +
                 line % 8 * 128 + along % 64 * 2;
    return offset ^ offset / 128 % 8 * 16;
  }
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_FRAGMENTS_H
