// A collective is two barriers of its group. Before the first each rank posts
// its buffers; between them each does its share straight on its peers' buffers.
// A sender offers its buffer, and waits until the receiver has copied it.

#include "shardwright/runtime/cpu/thread_communicator.h"

#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/cpu/reduce.h"
#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>

namespace shardwright::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Where one set of ranks meets.
struct Barrier {
  std::vector<int64_t> members, arrived;
  std::atomic<uint64_t> generation = 0;
  std::condition_variable opened;
};

struct Posting {
  const Exchange *exchange = nullptr;
  const std::byte *input = nullptr;
  std::byte *output = nullptr;
};

/// A send, from when it starts until its receiver is done with it.
struct Offer {
  Parcel parcel;
  enum class State : uint8_t { Open, Taken, Done } state = State::Open;
};

/// What the ranks share. The barriers order accesses to `postings`, and the
/// mutex guards the rest.
struct Hub {
  std::mutex mutex;
  std::map<std::vector<int64_t>, Barrier> barriers;
  std::vector<Posting> postings;
  /// The open offers, by sender and receiver.
  std::map<std::pair<int64_t, int64_t>, std::deque<Offer *>> offers;
  std::condition_variable offersChanged;
};

class ThreadCommunicator final : public Communicator {
public:
  ThreadCommunicator(std::shared_ptr<Hub> hub, int64_t rank,
                     double timeoutSeconds, int64_t threads, bool spin)
      : hub(std::move(hub)), rank(rank), timeout(timeoutSeconds),
        threads(threads), spin(spin) {}

  Status prepare(const Exchange &) override { return {}; }

  Status run(const Exchange &exchange, const void *input, void *output,
             Stream) override {
    // After a failed barrier, peers may still be reading the last posting.
    SW_TRY(finish());
    Barrier &barrier = barrierOf(exchange.group);
    hub->postings[rank] = {&exchange, static_cast<const std::byte *>(input),
                           static_cast<std::byte *>(output)};
    SW_TRY(meet(barrier, exchange));
    Status status = collectPostings(exchange);
    if (status.ok())
      doShare(exchange);
    SW_TRY(meet(barrier, exchange));
    return status;
  }

  Status transfer(std::span<const Parcel> parcels, Stream) override {
    std::unique_lock lock(hub->mutex);
    SW_TRY(failure);
    std::deque<Offer> sends;
    std::vector<Parcel> receives;
    for (const Parcel &parcel : parcels)
      if (parcel.isSend())
        offersFor(parcel).push_back(&sends.emplace_back(parcel));
      else
        receives.push_back(parcel);
    hub->offersChanged.notify_all();
    deliver(lock, sends, receives);

    // After a failure, no peer may go on to read the buffers.
    for (Offer &send : sends)
      std::erase(offersFor(send.parcel), &send);
    hub->offersChanged.wait(lock, [&] {
      return std::ranges::count(sends, Offer::State::Taken, &Offer::state) == 0;
    });
    return failure;
  }

  Status finish() override {
    std::scoped_lock lock(hub->mutex);
    return failure;
  }

  void abort(const Status &reason) override {
    std::scoped_lock lock(hub->mutex);
    if (failure.ok())
      failure = reason;
    for (auto &[members, barrier] : hub->barriers)
      barrier.opened.notify_all();
    hub->offersChanged.notify_all();
  }

  Status recover() override {
    std::scoped_lock lock(hub->mutex);
    failure = {};
    return {};
  }

private:
  int64_t peerOf(const Parcel &parcel) const {
    return rankAt(parcel.exchange->group, rank, parcel.exchange->peer);
  }

  std::deque<Offer *> &offersFor(const Parcel &parcel) const {
    return hub->offers[parcel.isSend() ? std::pair(rank, peerOf(parcel))
                                       : std::pair(peerOf(parcel), rank)];
  }

  /// Returns when all messages have met their other ends, or on a failure.
  void deliver(std::unique_lock<std::mutex> &lock,
               const std::deque<Offer> &sends, std::vector<Parcel> &receives) {
    auto findReady = [&] {
      return std::ranges::find_if(receives, [&](const Parcel &parcel) {
        return !offersFor(parcel).empty();
      });
    };
    auto findUnfinished = [&]() -> const Parcel * {
      for (const Offer &send : sends)
        if (send.state != Offer::State::Done)
          return &send.parcel;
      return receives.empty() ? nullptr : &receives.front();
    };
    while (failure.ok() && findUnfinished()) {
      if (auto ready = findReady(); ready != receives.end()) {
        take(lock, *ready);
        receives.erase(ready);
      } else if (!hub->offersChanged.wait_for(lock, timeout, [&] {
                   return !failure.ok() || !findUnfinished() ||
                          findReady() != receives.end();
                 })) {
        failure = error("{} timed out after {} s: rank {} did not arrive",
                        toString(*findUnfinished()->exchange), timeout.count(),
                        peerOf(*findUnfinished()));
      }
    }
  }

  void take(std::unique_lock<std::mutex> &lock, const Parcel &receive) {
    Offer &offer = *offersFor(receive).front();
    failure = checkEnds(*offer.parcel.exchange, *receive.exchange);
    if (!failure.ok())
      return;
    offersFor(receive).pop_front();
    offer.state = Offer::State::Taken;
    lock.unlock();
    copy(receive.data, offer.parcel.data, receive.bytes());
    lock.lock();
    offer.state = Offer::State::Done;
    hub->offersChanged.notify_all();
  }

  Barrier &barrierOf(const Group &group) {
    members.resize(groupSize(group));
    for (int64_t position = 0; position < std::ssize(members); ++position)
      members[position] = rankAt(group, rank, position);
    std::ranges::sort(members);
    std::scoped_lock lock(hub->mutex);
    auto [entry, isNew] = hub->barriers.try_emplace(members);
    if (isNew)
      entry->second.members = members;
    return entry->second;
  }

  Status meet(Barrier &barrier, const Exchange &exchange) {
    std::unique_lock lock(hub->mutex);
    SW_TRY(failure);
    barrier.arrived.push_back(rank);
    if (barrier.arrived.size() == barrier.members.size()) {
      barrier.arrived.clear();
      ++barrier.generation;
      lock.unlock();
      barrier.opened.notify_all();
      return {};
    }

    auto isOpen = [&, generation = barrier.generation.load()] {
      return barrier.generation != generation;
    };
    if (spin) {
      lock.unlock();
      for (auto end = Clock::now() + kSpinTime; Clock::now() < end;) {
        if (isOpen())
          return {};
        std::this_thread::yield();
      }
      lock.lock();
    }
    barrier.opened.wait_for(lock, timeout,
                            [&] { return isOpen() || !failure.ok(); });
    if (isOpen())
      return {};
    if (failure.ok())
      failure =
          error("{} timed out after {} s: rank {} did not arrive",
                toString(exchange), timeout.count(), firstAbsent(barrier));
    std::erase(barrier.arrived, rank);
    return failure;
  }

  static int64_t firstAbsent(const Barrier &barrier) {
    return *std::ranges::find_if(barrier.members, [&](int64_t member) {
      return std::ranges::count(barrier.arrived, member) == 0;
    });
  }

  /// Lists the peers' buffers in the order of the group.
  Status collectPostings(const Exchange &exchange) {
    inputs.clear();
    outputs.clear();
    for (int64_t position = 0; position < std::ssize(members); ++position) {
      int64_t peer = rankAt(exchange.group, rank, position);
      const Posting &posting = hub->postings[peer];
      const Exchange &other = *posting.exchange;
      if (&other != &exchange &&
          (other.kind != exchange.kind || other.type != exchange.type ||
           other.count != exchange.count || other.group != exchange.group ||
           other.reduction != exchange.reduction ||
           other.sources != exchange.sources ||
           other.location != exchange.location))
        return error("ranks disagree: rank {} is in {}, and rank {} in {}",
                     rank, toString(exchange), peer, toString(other));
      inputs.push_back(posting.input);
      outputs.push_back(posting.output);
    }
    return {};
  }

  void doShare(const Exchange &exchange) {
    int64_t size = std::ssize(inputs), count = exchange.count;
    int64_t position = positionIn(exchange.group, rank);
    int64_t bytes = count * byteWidth(exchange.type), part = bytes / size;
    std::byte *output = outputs[position];
    switch (exchange.kind) {
    case CollectiveKind::AllReduce:
      // Each element is reduced by one rank, so that all get the same bits.
      return reduce(exchange, outputs, count * position / size,
                    count * (position + 1) / size);
    case CollectiveKind::ReduceScatter:
      for (const std::byte *&input : inputs)
        input += position * part;
      return reduce(exchange, {&output, 1}, 0, count / size);
    case CollectiveKind::AllGather:
      for (int64_t peer = 0; peer < size; ++peer)
        copy(output + peer * bytes, inputs[peer], bytes);
      return;
    case CollectiveKind::AllToAll:
      for (int64_t peer = 0; peer < size; ++peer)
        copy(output + peer * part, inputs[peer] + position * part, part);
      return;
    case CollectiveKind::Permute:
      if (std::optional<int64_t> source = permuteSource(exchange, rank))
        return copy(output, hub->postings[*source].input, bytes);
      std::fill_n(output, bytes, std::byte{0});
      return;
    case CollectiveKind::Send:
    case CollectiveKind::Recv:
      return;
    }
  }

  void reduce(const Exchange &exchange, std::span<std::byte *const> targets,
              int64_t first, int64_t last) const {
    auto body = [&](int64_t begin, int64_t end, int64_t) {
      reduceElements(exchange.reduction, exchange.type, inputs, targets,
                     first + begin, first + end);
    };
    parallelFor(threads, last - first, kGrain, std::ref(body));
  }

  void copy(std::byte *target, const std::byte *source, int64_t bytes) const {
    auto body = [&](int64_t begin, int64_t end, int64_t) {
      std::memcpy(target + begin, source + begin, end - begin);
    };
    parallelFor(threads, bytes, 4 * kGrain, std::ref(body));
  }

  static constexpr int64_t kGrain = 32768;
  static constexpr std::chrono::microseconds kSpinTime{500};

  std::shared_ptr<Hub> hub;
  int64_t rank;
  std::chrono::duration<double> timeout;
  int64_t threads;
  bool spin;
  /// Guarded by the hub's mutex.
  Status failure;
  /// Of the present call; members only to keep their memory.
  std::vector<int64_t> members;
  std::vector<const std::byte *> inputs;
  std::vector<std::byte *> outputs;
};

} // namespace

std::vector<std::unique_ptr<Communicator>>
createThreadCommunicators(const BackendOptions &options, int64_t threads,
                          bool spin) {
  auto hub = std::make_shared<Hub>();
  hub->postings.resize(options.rankCount);
  std::vector<std::unique_ptr<Communicator>> communicators(options.rankCount);
  for (int64_t rank = 0; rank < options.rankCount; ++rank)
    communicators[rank] = std::make_unique<ThreadCommunicator>(
        hub, rank, options.timeoutSeconds, threads, spin);
  return communicators;
}

} // namespace shardwright::runtime
