#include "shardwright/runtime/cpu/reduce.h"

#include "shardwright/runtime/tensors/half.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

struct Job {
  std::span<const std::byte *const> inputs;
  std::span<std::byte *const> outputs;
  int64_t begin, end;
};

/// Works in blocks that stay in the L1 cache while all inputs pass through.
template <typename Stored, typename Wide>
void reduceBlocks(const Job &job, auto combine) {
  constexpr int64_t kBlock = 1024;
  std::array<Wide, kBlock> totals;
  for (int64_t start = job.begin; start < job.end; start += kBlock) {
    int64_t count = std::min(kBlock, job.end - start);
    const Stored *first =
        reinterpret_cast<const Stored *>(job.inputs[0]) + start;
    for (int64_t i = 0; i < count; ++i)
      totals[i] = static_cast<Wide>(first[i]);
    for (const std::byte *input : job.inputs.subspan(1)) {
      const Stored *values = reinterpret_cast<const Stored *>(input) + start;
      for (int64_t i = 0; i < count; ++i)
        totals[i] = combine(totals[i], static_cast<Wide>(values[i]));
    }
    for (std::byte *output : job.outputs) {
      Stored *values = reinterpret_cast<Stored *>(output) + start;
      for (int64_t i = 0; i < count; ++i)
        values[i] = static_cast<Stored>(totals[i]);
    }
  }
}

template <typename Stored, typename Wide = Stored>
void reduceAs(Reduction reduction, const Job &job) {
  // `a != a` holds for a NaN, which then stays.
  // NOLINTBEGIN(misc-redundant-expression)
  switch (reduction) {
  case Reduction::Max:
    return reduceBlocks<Stored, Wide>(
        job, [](Wide a, Wide b) { return a > b || a != a ? a : b; });
  case Reduction::Min:
    return reduceBlocks<Stored, Wide>(
        job, [](Wide a, Wide b) { return a < b || a != a ? a : b; });
  // NOLINTEND(misc-redundant-expression)
  case Reduction::Sum:
    return reduceBlocks<Stored, Wide>(job, [](Wide a, Wide b) {
      // Wraps, where a signed sum would overflow.
      if constexpr (std::is_integral_v<Wide>)
        return static_cast<Wide>(static_cast<uint64_t>(a) +
                                 static_cast<uint64_t>(b));
      else
        return a + b;
    });
  }
}

} // namespace

void reduceElements(Reduction reduction, ElementType type,
                    std::span<const std::byte *const> inputs,
                    std::span<std::byte *const> outputs, int64_t begin,
                    int64_t end) {
  Job job{inputs, outputs, begin, end};
  switch (type) {
  case ElementType::Bool:
    return reduceAs<uint8_t>(
        reduction == Reduction::Sum ? Reduction::Max : reduction, job);
  case ElementType::U8:
    return reduceAs<uint8_t>(reduction, job);
  case ElementType::I8:
    return reduceAs<int8_t>(reduction, job);
  case ElementType::I16:
    return reduceAs<int16_t>(reduction, job);
  case ElementType::I32:
    return reduceAs<int32_t>(reduction, job);
  case ElementType::I64:
    return reduceAs<int64_t>(reduction, job);
  case ElementType::F16:
    return reduceAs<Float16, float>(reduction, job);
  case ElementType::BF16:
    return reduceAs<BFloat16, float>(reduction, job);
  case ElementType::F32:
    return reduceAs<float>(reduction, job);
  case ElementType::F64:
    return reduceAs<double>(reduction, job);
  }
}

} // namespace shardwright::runtime
