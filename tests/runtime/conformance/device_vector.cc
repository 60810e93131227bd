#include "shardwright/tests/runtime/conformance/device_vector.h"

#include "shardwright/runtime/tensors/convert.h"

namespace shardwright::runtime {

std::vector<std::byte> encode(ElementType type,
                              const std::vector<double> &numbers) {
  std::vector<std::byte> bytes(numbers.size() * byteWidth(type));
  if (isFloat(type)) {
    convert(ElementType::F64, numbers.data(), type, bytes.data(),
            std::ssize(numbers));
  } else {
    std::vector<int64_t> integers(numbers.begin(), numbers.end());
    EXPECT_TRUE(convert(ElementType::I64, integers.data(), type, bytes.data(),
                        std::ssize(numbers)));
  }
  return bytes;
}

std::vector<double> decode(ElementType type,
                           const std::vector<std::byte> &bytes) {
  std::vector<double> numbers(bytes.size() / byteWidth(type));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = readNumber(type, &bytes[i * byteWidth(type)]);
  return numbers;
}

} // namespace shardwright::runtime
