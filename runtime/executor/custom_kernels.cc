#include "shardwright/runtime/executor/custom_kernels.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>

namespace shardwright::runtime {

static SwAttribute describe(const CallAttribute &attribute) {
  if (const auto *integer = std::get_if<int64_t>(&attribute.value))
    return {attribute.name.c_str(), static_cast<double>(*integer), *integer};
  return {attribute.name.c_str(), std::get<double>(attribute.value), 0};
}

Status CustomKernels::load(const Call &call, const Bundle &bundle) {
  auto [library, isNew] = libraries.try_emplace(call.library);
  if (isNew)
    SW_TRY(library->second.load(bundle.files.at(call.library))
               .within(text("cannot load '{}'", call.library)));
  Site &site = sites[&call];
  site.kernel = library->second.find<SwKernel *>(call.symbol);
  if (!site.kernel)
    return error("'{}' lacks the kernel '{}'", call.library, call.symbol);
  site.geometries.resize(call.inputs.size() + call.outputs.size());
  site.shards.resize(site.geometries.size());
  for (const CallAttribute &attribute : call.attributes)
    site.attributes.push_back(describe(attribute));
  return {};
}

Status CustomKernels::run(const Call &call, const Bindings &bindings,
                          Device &device) {
  Site &site = sites.at(&call);
  size_t inputs = call.inputs.size();
  for (size_t i = 0; i < site.shards.size(); ++i) {
    const CallTensor &tensor =
        i < inputs ? call.inputs[i] : call.outputs[i - inputs];
    auto &[type, shape, extents, offsets] = site.geometries[i];
    type = toString(tensor.type);
    shape = extents = tensor.shape;
    offsets.assign(shape.size(), 0);
    for (const Split &split : tensor.splits) {
      int64_t chunk = shape[split.dim] = split.getChunk(shape[split.dim]);
      int64_t start = bindings.scalar(split.position) * chunk;
      offsets[split.dim] += start;
      extents[split.dim] =
          std::clamp<int64_t>(extents[split.dim] - start, 0, chunk);
    }
    site.shards[i] = {bindings.buffer(tensor.buffer),
                      type.c_str(),
                      std::ssize(shape),
                      shape.data(),
                      extents.data(),
                      offsets.data(),
                      tensor.shape.data()};
  }
  auto invoke = [&](void *stream) -> Status {
    SwKernelCall arguments{
        SW_KERNEL_ABI_VERSION,       std::ssize(call.inputs),
        site.shards.data(),          std::ssize(call.outputs),
        site.shards.data() + inputs, std::ssize(site.attributes),
        site.attributes.data(),      stream};
    if (const char *message = site.kernel(&arguments))
      return error("the kernel '{}' of {} failed: {}", call.symbol, call.op,
                   message);
    return {};
  };
  return device.onStream(std::ref(invoke));
}

} // namespace shardwright::runtime
