#ifndef SHARDWRIGHT_TESTS_RUNTIME_CONFORMANCE_DEVICE_VECTOR_H
#define SHARDWRIGHT_TESTS_RUNTIME_CONFORMANCE_DEVICE_VECTOR_H

#include "shardwright/runtime/device/device.h"
#include "shardwright/tests/runtime/testing.h"

namespace shardwright::runtime {

/// An array on a device, for tests.
template <typename T>
class DeviceVector {
public:
  DeviceVector(Device &device, const std::vector<T> &values)
      : device(device), size(values.size()) {
    auto allocation = device.allocate(bytes() + 1);
    EXPECT_TRUE(succeeds(allocation));
    memory = std::move(*allocation);
    if (size > 0)
      EXPECT_TRUE(succeeds(device.upload(data(), values.data(), bytes())));
  }

  T *data() const { return reinterpret_cast<T *>(memory->data()); }

  std::vector<T> values() const {
    std::vector<T> host(size);
    if (size > 0)
      EXPECT_TRUE(succeeds(device.download(host.data(), data(), bytes())));
    return host;
  }

private:
  int64_t bytes() const { return static_cast<int64_t>(size * sizeof(T)); }

  Device &device;
  size_t size;
  std::unique_ptr<Allocation> memory;
};

/// Numbers as the bytes of an array of `type`.
std::vector<std::byte> encode(ElementType type,
                              const std::vector<double> &numbers);
std::vector<double> decode(ElementType type,
                           const std::vector<std::byte> &bytes);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_TESTS_RUNTIME_CONFORMANCE_DEVICE_VECTOR_H
