#include "shardwright/runtime/cpu/grouped_product.h"

#include "shardwright/runtime/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>

namespace shardwright::runtime {
namespace {

/// The sides of a piece of a result. Each piece packs its own operands, which
/// takes too long beside fewer rows.
constexpr int64_t kMinHeight = 96, kMaxHeight = 768, kMaxWidth = 384;
/// A few pieces for each thread even out their sizes.
constexpr int64_t kPiecesPerThread = 4;
/// Below this cost, waking the threads takes longer than the work.
constexpr int64_t kCostPerThread = 1 << 18;

/// The multiple of `unit` that cuts `size` most evenly into parts of at most
/// about `limit`.
int64_t getEvenPart(int64_t size, int64_t limit, int64_t unit) {
  return divideUp(divideUp(size, divideUp(size, limit)), unit) * unit;
}

/// oneDNN generates code for each shape, so it gets few numbers of rows:
/// multiples of 16 that waste at most an eighth.
int64_t padRowCount(int64_t rows) {
  int64_t unit = std::max<int64_t>(
      16, static_cast<int64_t>(std::bit_floor<uint64_t>(rows)) / 8);
  return divideUp(rows, unit) * unit;
}

/// Part of a matrix, in bytes.
struct Rows {
  std::byte *data;
  int64_t count, length, stride;

  /// Copies them end to end, and fills `bytes` up with zeros.
  void gather(std::byte *dense, int64_t bytes) const {
    for (int64_t row = 0; row < count; ++row)
      std::memcpy(dense + row * length, data + row * stride, length);
    std::memset(dense + count * length, 0, bytes - count * length);
  }
  void scatter(const std::byte *dense) const {
    for (int64_t row = 0; row < count; ++row)
      std::memcpy(data + row * stride, dense + row * length, length);
  }
  void clear() const {
    for (int64_t row = 0; row < count; ++row)
      std::memset(data + row * stride, 0, length);
  }
};

} // namespace

int64_t GroupedProductPlan::Piece::getCost() const {
  // Moving a weight takes about as long as this many rows.
  constexpr int64_t kRowsPerWeight = 16;
  return (rows.size + kRowsPerWeight) * k.size * n.size;
}

void GroupedProductPlan::cut(const int32_t *sizes) {
  std::vector<Range> runs;
  int64_t end = 0;
  for (int32_t size : std::span(sizes, p.groups)) {
    runs.push_back({end, std::clamp<int64_t>(size, 0, p.rows - end)});
    end += runs.back().size;
  }
  int64_t width = getEvenPart(p.n, kMaxWidth, 32);
  int64_t allRows = (p.isOuter ? p.groups * p.k : end) * divideUp(p.n, width);
  int64_t limit = threads == 1
                      ? kMaxHeight
                      : std::clamp(allRows / (kPiecesPerThread * threads),
                                   kMinHeight, kMaxHeight);

  pieces.clear();
  for (int64_t group = 0; group < p.groups; ++group) {
    Piece piece{group, runs[group], {0, p.k}};
    if (piece.rows.size == 0 && (!p.isOuter || p.accumulate))
      continue;
    Range &part = p.isOuter ? piece.k : piece.rows, whole = part;
    int64_t height = getEvenPart(whole.size, limit, 12);
    for (int64_t top = 0; top < whole.size; top += height)
      for (int64_t column = 0; column < p.n; column += width) {
        part = {whole.first + top, std::min(height, whole.size - top)};
        piece.n = {column, std::min(width, p.n - column)};
        pieces.push_back(piece);
      }
  }
  std::ranges::stable_sort(pieces, std::greater(), &Piece::getCost);
}

MatMulProblem GroupedProductPlan::describe(const Piece &piece,
                                           int64_t paddedRows) const {
  int64_t rows = paddedRows ? paddedRows : piece.rows.size;
  int64_t left = paddedRows ? piece.k.size : p.leftStride;
  MatrixStrides right{.row = paddedRows ? piece.n.size : p.rightStride};
  MatrixStrides weights{.row = p.weightStrides[1],
                        .column = p.weightStrides[2]};
  return {.operandType = p.operandType,
          .resultType = p.resultType,
          .m = p.isOuter ? piece.k.size : rows,
          .n = piece.n.size,
          .k = p.isOuter ? rows : piece.k.size,
          .a = p.isOuter ? MatrixStrides{.row = 1, .column = left}
                         : MatrixStrides{.row = left},
          .b = p.isOuter ? right : weights,
          .c = p.isOuter ? weights : right,
          .accumulate = p.accumulate};
}

Result<const GroupedProductPlan::Plan *>
GroupedProductPlan::findPlan(const Piece &piece) {
  MatMulProblem problem = describe(piece, 0);
  bool streams = suitsStreamedProduct(problem);
  int64_t paddedRows =
      streams || canTileProduct(problem) ? 0 : padRowCount(piece.rows.size);
  problem = describe(piece, paddedRows);
  if (auto known = plans.find(problem); known != plans.end())
    return &known->second;

  ElementType rightType = p.isOuter ? p.operandType : p.resultType;
  Plan plan{nullptr, paddedRows,
            alignScratch(paddedRows * piece.k.size * byteWidth(p.operandType)),
            alignScratch(paddedRows * piece.n.size * byteWidth(rightType))};
  if (paddedRows) {
    SW_TRY_ASSIGN(plan.product, planProduct(problem, 1));
  } else {
    plan.product =
        (streams ? planStreamedProduct : planTiledProduct)(problem, 1);
  }
  return &(plans[problem] = std::move(plan));
}

Status GroupedProductPlan::compute(const Piece &piece,
                                   std::span<void *const> buffers,
                                   std::byte *scratch) const {
  auto locate = [&](size_t buffer, int64_t offset, Range rows, int64_t stride,
                    Range columns, int64_t step = 1) {
    int64_t bytes = byteWidth(buffer == 3 ? p.resultType : p.operandType);
    offset += rows.first * stride + columns.first * step;
    return Rows{static_cast<std::byte *>(buffers[buffer]) + offset * bytes,
                rows.size, columns.size * bytes, stride * bytes};
  };
  auto [ofGroup, ofRow, ofColumn] = p.weightStrides;
  Rows left = locate(0, 0, piece.rows, p.leftStride, piece.k);
  Rows right = locate(p.isOuter ? 1 : 3, 0, piece.rows, p.rightStride, piece.n);
  Rows weights = locate(p.isOuter ? 3 : 1, piece.group * ofGroup, piece.k,
                        ofRow, piece.n, ofColumn);
  if (!piece.plan) {
    weights.clear();
    return {};
  }

  const auto &[product, paddedRows, leftBytes, rightBytes] = *piece.plan;
  std::byte *a = left.data, *other = right.data;
  if (paddedRows) {
    left.gather(a = scratch, leftBytes);
    other = scratch + leftBytes;
    if (p.isOuter || p.accumulate)
      right.gather(other, rightBytes);
  }
  SW_TRY(product->run({a, p.isOuter ? other : weights.data, nullptr,
                       p.isOuter ? weights.data : other},
                      scratch + leftBytes + rightBytes));
  if (paddedRows && !p.isOuter)
    right.scatter(other);
  return {};
}

Status GroupedProductPlan::run(std::span<void *const> buffers,
                               HostScratch &scratch) {
  cut(static_cast<const int32_t *>(buffers[2]));
  int64_t threadBytes = 0, cost = 0;
  for (Piece &piece : pieces) {
    cost += piece.getCost();
    if (piece.rows.size == 0)
      continue;
    SW_TRY_ASSIGN(piece.plan, findPlan(piece));
    threadBytes = std::max(
        threadBytes, piece.plan->leftBytes + piece.plan->rightBytes +
                         alignScratch(piece.plan->product->scratchBytes()));
  }
  SW_TRY(scratch.reserve(threads * threadBytes));

  std::atomic<size_t> next = 0;
  std::mutex mutex;
  Status failure;
  auto body = [&](int64_t, int64_t, int64_t thread) {
    for (size_t i = next++; i < pieces.size(); i = next++)
      if (Status status = compute(pieces[i], buffers,
                                  scratch.data() + thread * threadBytes);
          !status.ok()) {
        std::scoped_lock lock(mutex);
        failure = status;
      }
  };
  parallelFor(threads, std::min(threads, divideUp(cost, kCostPerThread)), 1,
              std::ref(body));
  return failure;
}

} // namespace shardwright::runtime
