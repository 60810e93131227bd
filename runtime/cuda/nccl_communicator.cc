#include "shardwright/runtime/cuda/nccl_communicator.h"

#include "shardwright/runtime/cuda/keyed_reduction.h"
#include "shardwright/runtime/cuda/nccl_session.h"
#include "shardwright/runtime/cuda/rendezvous.h"
#include "shardwright/runtime/support/error.h"

namespace shardwright::runtime::cuda {
namespace {

ncclDataType_t reducedType(ElementType type) {
  switch (type) {
  case ElementType::I8:
    return ncclInt8;
  case ElementType::I32:
    return ncclInt32;
  case ElementType::I64:
    return ncclInt64;
  case ElementType::F16:
    return ncclFloat16;
  case ElementType::BF16:
    return ncclBfloat16;
  case ElementType::F32:
    return ncclFloat32;
  case ElementType::F64:
    return ncclFloat64;
  default:
    return ncclUint8;
  }
}

ncclRedOp_t reductionOf(const Exchange &exchange) {
  if (exchange.reduction == Reduction::Min)
    return ncclMin;
  bool isSum = exchange.reduction == Reduction::Sum;
  return isSum && exchange.type != ElementType::Bool ? ncclSum : ncclMax;
}

/// Issues the NCCL calls of one collective. What is only moved, is moved as
/// bytes.
Status issueCalls(const Exchange &exchange, int64_t rank, const void *input,
                  void *output, ncclComm_t comm, CUstream stream) {
  size_t bytes = exchange.count * byteWidth(exchange.type);
  auto send = [&](int64_t target, size_t offset, size_t size) {
    return SW_NCCL(ncclSend, static_cast<const std::byte *>(input) + offset,
                   size, ncclUint8, static_cast<int>(target), comm, stream);
  };
  auto receive = [&](int64_t source, size_t offset, size_t size) {
    return SW_NCCL(ncclRecv, static_cast<std::byte *>(output) + offset, size,
                   ncclUint8, static_cast<int>(source), comm, stream);
  };
  switch (exchange.kind) {
  case CollectiveKind::AllReduce:
    return SW_NCCL(ncclAllReduce, input, output, exchange.count,
                   reducedType(exchange.type), reductionOf(exchange), comm,
                   stream);
  case CollectiveKind::ReduceScatter:
    return SW_NCCL(ncclReduceScatter, input, output, exchange.outputCount(),
                   reducedType(exchange.type), reductionOf(exchange), comm,
                   stream);
  case CollectiveKind::AllGather:
    return SW_NCCL(ncclAllGather, input, output, bytes, ncclUint8, comm,
                   stream);
  case CollectiveKind::Permute:
    if (std::optional<int64_t> target = permuteTarget(exchange, rank))
      SW_TRY(send(positionIn(exchange.group, *target), 0, bytes));
    if (std::optional<int64_t> source = permuteSource(exchange, rank))
      SW_TRY(receive(positionIn(exchange.group, *source), 0, bytes));
    return {};
  case CollectiveKind::Send:
  case CollectiveKind::Recv:
    return error("a {} is no collective", toString(exchange.kind));
  case CollectiveKind::AllToAll:
    break;
  }
  int64_t peers = groupSize(exchange.group);
  size_t part = bytes / peers;
  for (int64_t peer = 0; peer < peers; ++peer) {
    SW_TRY(send(peer, peer * part, part));
    SW_TRY(receive(peer, peer * part, part));
  }
  return {};
}

Status issueCall(const Parcel &parcel, ncclComm_t comm, CUstream stream) {
  auto peer = static_cast<int>(parcel.exchange->peer);
  size_t bytes = parcel.bytes();
  if (parcel.isSend())
    return SW_NCCL(ncclSend, parcel.data, bytes, ncclUint8, peer, comm, stream);
  return SW_NCCL(ncclRecv, parcel.data, bytes, ncclUint8, peer, comm, stream);
}

bool hasPeers(const Exchange &exchange) {
  return exchange.count > 0 && groupSize(exchange.group) > 1;
}

class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(std::shared_ptr<Gpu> gpu, int64_t rank,
                   std::shared_ptr<Rendezvous> rendezvous,
                   std::shared_ptr<NcclShutdown> shutdown,
                   BackendOptions options)
      : gpu(std::move(gpu)), rank(rank), options(std::move(options)),
        rendezvous(std::move(rendezvous)), shutdown(std::move(shutdown)),
        keyedReductions(*this->gpu) {}

  Status startSession() {
    SW_TRY_ASSIGN(session, NcclSession::create(gpu, shutdown, rank, options));
    connectedGroups = 0;
    return {};
  }

  Status prepare(const Exchange &exchange) override {
    if (!hasPeers(exchange))
      return {};
    if (KeyedReductions::areNeededFor(exchange))
      SW_TRY(keyedReductions.prepare(exchange));
    if (std::ranges::find(groups, exchange.group) == groups.end())
      groups.push_back(exchange.group);
    return gpu->bind([&] { return connect(); });
  }

  Status run(const Exchange &exchange, const void *input, void *output,
             Stream stream) override {
    SW_TRY(session->failure());
    int64_t bytes = exchange.count * byteWidth(exchange.type);
    if (exchange.kind == CollectiveKind::Permute &&
        !permuteSource(exchange, rank)) {
      SW_TRY(gpu->fill(output, 0, bytes, stream));
      if (!hasPeers(exchange) || !permuteTarget(exchange, rank))
        return {};
    }
    if (!hasPeers(exchange))
      return gpu->copy(output, input, bytes, stream);
    return gpu->bind([&] {
      SW_TRY(connect());
      auto issueOnStream =
          std::bind_front(&NcclCommunicator::issue, this, stream);
      return KeyedReductions::areNeededFor(exchange)
                 ? keyedReductions.run(exchange, input, output, stream,
                                       issueOnStream)
                 : issueOnStream(exchange, input, output);
    });
  }

  Status transfer(std::span<const Parcel> parcels, Stream stream) override {
    SW_TRY(session->failure());
    if (std::ranges::max(parcels, {}, &Parcel::bytes).bytes() == 0)
      return {};
    auto issueAll = [&](ncclComm_t comm, CUstream handle) {
      for (const Parcel &parcel : parcels)
        if (parcel.bytes() > 0)
          SW_TRY(issueCall(parcel, comm, handle));
      return Status();
    };
    const Exchange &last = *parcels.back().exchange;
    return gpu->bind([&] {
      SW_TRY(connect());
      return session->issue(last.group, stream, toString(last), issueAll);
    });
  }

  Status finish() override {
    Status drained = gpu->synchronize();
    session->noteProgress();
    SW_TRY(session->failure());
    return drained;
  }

  Status failure() override { return session->failure(); }

  void abort(const Status &reason) override { session->fail(reason); }

  Status recover() override {
    if (session->failure().ok())
      return {};
    if (!groups.empty() && (!rendezvous->isRepeatable() || gpu->hasCaptured()))
      return session->failure().within(
          "NCCL has been shut down, so the program must be loaded again");
    SW_TRY(gpu->synchronize());
    ++attempt;
    session->close();
    shutdown->await();
    gpu->setAborted(false);
    return startSession();
  }

private:
  /// Gives the session the groups that it lacks: a new one, or all of them
  /// after `recover`.
  Status connect() {
    for (; connectedGroups < groups.size(); ++connectedGroups) {
      if (connectedGroups == 0) {
        SW_TRY_ASSIGN(ncclUniqueId id, rendezvous->idFor(attempt));
        SW_TRY(session->join(id));
      }
      const Group &group = groups[connectedGroups];
      SW_TRY(session->addGroup(group, "the setup of " + toString(group)));
    }
    return {};
  }

  Status issue(Stream stream, const Exchange &exchange, const void *input,
               void *output) {
    return session->issue(exchange.group, stream, toString(exchange),
                          [&](ncclComm_t comm, CUstream handle) {
                            return issueCalls(exchange, rank, input, output,
                                              comm, handle);
                          });
  }

  std::shared_ptr<Gpu> gpu;
  int64_t rank;
  BackendOptions options;
  std::shared_ptr<Rendezvous> rendezvous;
  std::shared_ptr<NcclShutdown> shutdown;
  size_t attempt = 0;
  std::vector<Group> groups;
  size_t connectedGroups = 0;
  KeyedReductions keyedReductions;
  std::unique_ptr<NcclSession> session;
};

} // namespace

Result<std::unique_ptr<Communicator>>
createNcclCommunicator(std::shared_ptr<Gpu> gpu, int64_t rank,
                       std::shared_ptr<Rendezvous> rendezvous,
                       std::shared_ptr<NcclShutdown> shutdown,
                       const BackendOptions &options) {
  auto communicator = std::make_unique<NcclCommunicator>(
      std::move(gpu), rank, std::move(rendezvous), std::move(shutdown),
      options);
  SW_TRY(communicator->startSession());
  return communicator;
}

} // namespace shardwright::runtime::cuda
