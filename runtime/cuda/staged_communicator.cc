#include "shardwright/runtime/cuda/staged_communicator.h"

namespace shardwright::runtime::cuda {
namespace {

class StagedCommunicator final : public Communicator {
public:
  StagedCommunicator(std::shared_ptr<Gpu> gpu,
                     std::unique_ptr<Communicator> host)
      : gpu(std::move(gpu)), host(std::move(host)) {}

  Status prepare(const Exchange &exchange) override {
    size_t width = byteWidth(exchange.type);
    hostInput.resize(std::max(hostInput.size(), exchange.count * width));
    hostOutput.resize(
        std::max(hostOutput.size(), exchange.outputCount() * width));
    return host->prepare(exchange);
  }

  Status run(const Exchange &exchange, const void *input, void *output,
             Stream stream) override {
    int64_t width = byteWidth(exchange.type);
    SW_TRY(
        gpu->download(hostInput.data(), input, exchange.count * width, stream));
    SW_TRY(host->run(exchange, hostInput.data(), hostOutput.data(),
                     Stream::Compute));
    SW_TRY(host->finish());
    return gpu->upload(output, hostOutput.data(),
                       exchange.outputCount() * width, stream);
  }

  Status transfer(std::span<const Parcel> parcels, Stream stream) override {
    size_t total = 0;
    for (const Parcel &parcel : parcels)
      total += parcel.bytes();
    hostInput.resize(std::max(hostInput.size(), total));
    std::vector<Parcel> staged;
    std::byte *next = hostInput.data();
    for (const Parcel &parcel : parcels) {
      if (parcel.isSend())
        SW_TRY(gpu->download(next, parcel.data, parcel.bytes(), stream));
      staged.push_back({parcel.exchange, next});
      next += parcel.bytes();
    }
    SW_TRY(host->transfer(staged, Stream::Compute));
    for (size_t i = 0; i < parcels.size(); ++i)
      if (!parcels[i].isSend())
        SW_TRY(gpu->upload(parcels[i].data, staged[i].data, parcels[i].bytes(),
                           stream));
    return {};
  }

  Status finish() override {
    SW_TRY(gpu->synchronize());
    return host->finish();
  }

  void abort(const Status &reason) override { host->abort(reason); }
  Status recover() override { return host->recover(); }

private:
  std::shared_ptr<Gpu> gpu;
  std::vector<std::byte> hostInput;
  std::vector<std::byte> hostOutput;
  std::unique_ptr<Communicator> host;
};

} // namespace

std::unique_ptr<Communicator>
createStagedCommunicator(std::shared_ptr<Gpu> gpu,
                         std::unique_ptr<Communicator> host) {
  return std::make_unique<StagedCommunicator>(std::move(gpu), std::move(host));
}

} // namespace shardwright::runtime::cuda
