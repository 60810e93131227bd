#include "shardwright/runtime/cuda/host_reduction.h"

#include "shardwright/runtime/cpu/reduce.h"

namespace shardwright::runtime::cuda {

bool HostReduction::isNeededFor(const Exchange &exchange) {
  if (exchange.kind != CollectiveKind::AllReduce &&
      exchange.kind != CollectiveKind::ReduceScatter)
    return false;
  return exchange.type == ElementType::I16 ||
         (isFloat(exchange.type) && exchange.reduction != Reduction::Sum);
}

Result<std::unique_ptr<HostReduction>>
HostReduction::create(const Gpu &gpu, const Exchange &exchange) {
  int64_t partBytes = exchange.outputCount() * byteWidth(exchange.type);
  int64_t bytes = partBytes * groupSize(exchange.group);
  auto reduction = std::make_unique<HostReduction>();
  reduction->exchange = exchange;
  reduction->partBytes = partBytes;
  SW_TRY_ASSIGN(reduction->deviceParts, gpu.allocate(bytes));
  SW_TRY_ASSIGN(reduction->hostParts, gpu.allocateHost(bytes));
  for (int64_t offset = 0; offset < bytes; offset += partBytes)
    reduction->inputs.push_back(reduction->hostParts.get() + offset);
  return reduction;
}

Status HostReduction::enqueue(void *output, CUstream stream) {
  SW_TRY(SW_CUDA(cuMemcpyDtoHAsync, hostParts.get(), toAddress(parts()),
                 inputs.size() * partBytes, stream));
  SW_TRY(SW_CUDA(cuLaunchHostFunc, stream, reduce, this));
  return SW_CUDA(cuMemcpyHtoDAsync, toAddress(output), hostParts.get(),
                 partBytes, stream);
}

void HostReduction::reduce(void *self) {
  auto &reduction = *static_cast<HostReduction *>(self);
  const Exchange &exchange = reduction.exchange;
  std::byte *output = reduction.hostParts.get();
  reduceElements(exchange.reduction, exchange.type, reduction.inputs,
                 {&output, 1}, 0, exchange.outputCount());
}

} // namespace shardwright::runtime::cuda
