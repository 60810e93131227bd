#include "shardwright/runtime/bundle/convolution.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"

#include <algorithm>

namespace shardwright::runtime {

int64_t Convolution::Dimension::getTrailing() const {
  return (windows - 1) * stride + (taps - 1) * dilation + 1 - padding - size;
}

std::string_view toString(Convolution::Computes computes) {
  constexpr std::array kNames = {"image", "weight", "features"};
  return kNames[static_cast<size_t>(computes)];
}

static bool areCounts(std::initializer_list<int64_t> numbers) {
  return std::min(numbers) >= 1 && std::max(numbers) <= INT32_MAX;
}

Result<std::array<int64_t, 3>>
countBufferBytes(const Convolution &convolution) {
  const Convolution &c = convolution;
  if (!isFloat(c.type) || c.type == ElementType::F64)
    return error("there is no convolution of {}", toString(c.type));
  auto isPossible = [](const Convolution::Dimension &d) {
    return areCounts({d.size, d.windows, d.taps, d.stride, d.dilation}) &&
           d.padding >= 0 && d.padding <= INT32_MAX &&
           d.getTrailing() > -d.stride;
  };
  if (!areCounts({c.batch, c.groups, c.channels, c.filters}) ||
      c.dimensions.empty() || c.dimensions.size() > 3 ||
      !std::ranges::all_of(c.dimensions, isPossible))
    return error("a convolution has impossible sizes");

  auto count = [&](int64_t rows, int64_t width,
                   int64_t Convolution::Dimension::*size) {
    int64_t bytes =
        saturatingMultiply(rows * width, c.groups * byteWidth(c.type));
    for (const Convolution::Dimension &dimension : c.dimensions)
      bytes = saturatingMultiply(bytes, dimension.*size);
    return bytes;
  };
  std::array bytes = {
      count(c.batch, c.channels, &Convolution::Dimension::size),
      count(c.filters, c.channels, &Convolution::Dimension::taps),
      count(c.batch, c.filters, &Convolution::Dimension::windows)};
  int computed = static_cast<int>(c.computes);
  std::rotate(bytes.begin() + computed, bytes.begin() + computed + 1,
              bytes.end());
  return bytes;
}

} // namespace shardwright::runtime
