#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_CUSTOM_KERNELS_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_CUSTOM_KERNELS_H

#include "shardwright/runtime/capi/kernel.h"
#include "shardwright/runtime/device/device.h"
#include "shardwright/runtime/support/shared_object.h"

namespace shardwright::runtime {

/// The kernels that the authors of custom ops wrote, loaded for one rank.
class CustomKernels {
public:
  /// The values that a step's scalars and buffers have at present.
  struct Bindings {
    std::function<int64_t(const Scalar &)> scalar;
    std::function<void *(const BufferRef &)> buffer;
  };

  /// `call` outlives this object.
  Status load(const Call &call, const Bundle &bundle);

  /// Runs or queues a step that was loaded.
  Status run(const Call &call, const Bindings &bindings, Device &device);

private:
  /// The storage behind a `SwShard`.
  struct Geometry {
    std::string type;
    Shape shape, extents, offsets;
  };

  /// What a step's runs share, so that a run allocates nothing.
  struct Site {
    SwKernel *kernel = nullptr;
    /// The inputs, then the outputs.
    std::vector<Geometry> geometries;
    std::vector<SwShard> shards;
    std::vector<SwAttribute> attributes;
  };

  std::map<std::string, SharedObject> libraries;
  std::map<const Call *, Site> sites;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_CUSTOM_KERNELS_H
