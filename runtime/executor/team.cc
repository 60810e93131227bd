#include "shardwright/runtime/executor/team.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <cstring>

namespace shardwright::runtime {

Result<std::shared_ptr<Team>> Team::create(Backend backend,
                                           const BackendOptions &options) {
  SW_TRY_ASSIGN(std::vector<Rank> ranks, backend(options));
  std::shared_ptr<Team> team(new Team(std::move(ranks), options.rankCount));
  try {
    for (size_t slot = 1; slot < team->members.size(); ++slot)
      team->threads.emplace_back(&Team::serve, team.get(), slot);
  } catch (const std::system_error &failure) {
    return error("cannot start a thread for each of {} ranks: {}",
                 team->members.size(), failure.what());
  }
  return team;
}

Team::Team(std::vector<Rank> ranks, int64_t rankCount)
    : members(std::move(ranks)), meshSize(rankCount), stagings(members.size()) {
}

Team::~Team() {
  {
    std::scoped_lock lock(mutex);
    job = nullptr;
    ++jobNumber;
  }
  started.notify_all();
  for (std::thread &thread : threads)
    thread.join();
}

void Team::serve(size_t slot) {
  std::unique_lock lock(mutex);
  for (uint64_t done = 0;; ++done) {
    started.wait(lock, [&] { return jobNumber != done; });
    if (!job)
      return;
    lock.unlock();
    (*job)(slot);
    lock.lock();
    if (--running == 0)
      finished.notify_one();
  }
}

void Team::runOnAll(const std::function<void(size_t)> &newJob) {
  std::unique_lock lock(mutex);
  job = &newJob;
  ++jobNumber;
  running = threads.size();
  lock.unlock();
  started.notify_all();
  newJob(0);
  lock.lock();
  finished.wait(lock, [&] { return running == 0; });
}

/// Rank threads must come back whatever happens, so an exception of the
/// standard library is a failure like any other.
static Status runTask(const Team::Task &task, size_t slot) {
  try {
    return task(slot);
  } catch (const std::bad_alloc &) {
    return error("out of host memory");
  } catch (const std::exception &exception) {
    return Status::failure(exception.what());
  }
}

Status Team::together(const Task &task) {
  SW_TRY(broken);
  std::once_flag once;
  Status failure;
  runOnAll([&](size_t slot) {
    Status status = runTask(task, slot);
    if (status.ok())
      return;
    std::call_once(once, [&] {
      failure = status;
      for (const Rank &rank : members)
        rank.communicator->abort(failure);
    });
  });
  if (failure.ok())
    return {};

  std::once_flag onceBroken;
  runOnAll([&](size_t slot) {
    if (Status status = members[slot].communicator->recover(); !status.ok())
      std::call_once(onceBroken, [&] {
        broken =
            status.within("the ranks cannot go on after an earlier failure");
      });
  });
  return failure;
}

Status Team::apart(const std::string &what, const Task &task) {
  std::vector<Status> statuses(members.size());
  runOnAll([&](size_t slot) { statuses[slot] = runTask(task, slot); });
  auto failed = std::ranges::find(statuses, false, &Status::ok);
  return agree(what, failed == statuses.end() ? Status() : *failed);
}

Status Team::agree(const std::string &what, const Status &status) {
  if (!spansProcesses())
    return status;
  SW_TRY_ASSIGN(std::vector<uint64_t> failed, share(what, !status.ok()));
  int64_t culprit = std::ranges::find(failed, 1U) - failed.begin();
  if (culprit == meshSize)
    return {};

  constexpr int64_t kMessageBytes = 1024;
  std::array<char, kMessageBytes> message = {};
  status.message().copy(message.data(), kMessageBytes - 1);
  SW_TRY_ASSIGN(std::byte * messages,
                gatherFromHost(what, message.data(), kMessageBytes));
  SW_TRY(status);
  return error("rank {} failed: {}", culprit,
               reinterpret_cast<char *>(messages + culprit * kMessageBytes));
}

Result<std::vector<uint64_t>> Team::share(const std::string &what,
                                          uint64_t value) {
  if (!spansProcesses())
    return std::vector{value};
  SW_TRY_ASSIGN(std::byte * bytes, gatherFromHost(what, &value, sizeof value));
  std::vector<uint64_t> values(meshSize);
  std::memcpy(values.data(), bytes, meshSize * sizeof value);
  return values;
}

Result<std::byte *> Team::gatherFromHost(const std::string &what,
                                         const void *source, int64_t bytes) {
  std::byte *gathered = nullptr;
  SW_TRY(together([&](size_t) {
    SW_TRY(reserveScratch((meshSize + 1) * bytes));
    std::byte *own = scratch->data() + meshSize * bytes;
    SW_TRY(members[0].device->upload(own, source, bytes));
    SW_TRY_ASSIGN(gathered, gather(what, worldGroup(meshSize), own, bytes));
    return Status();
  }));
  return gathered;
}

Result<std::byte *> Team::gather(const std::string &what, const Group &group,
                                 const void *source, int64_t bytes,
                                 const std::optional<Origin> &origin) {
  const Rank &rank = members[0];
  Exchange exchange{.kind = CollectiveKind::AllGather,
                    .type = ElementType::U8,
                    .count = bytes,
                    .group = group,
                    .location = what};
  int64_t total = exchange.outputCount();
  SW_TRY(reserveScratch(total));
  SW_TRY(rank.communicator->prepare(exchange));
  if (!origin || origin->axis.coordinate(rank.index) == origin->position)
    SW_TRY(rank.communicator->run(exchange, source, scratch->data(),
                                  Stream::Compute));
  if (origin)
    SW_TRY(spreadScratch(what, *origin, total));
  SW_TRY(rank.communicator->finish());
  std::byte *host = staging(0, total);
  SW_TRY(rank.device->download(host, scratch->data(), total));
  return host;
}

Status Team::spreadScratch(const std::string &what, const Origin &origin,
                           int64_t bytes) {
  Communicator &communicator = *members[0].communicator;
  bool sends = origin.axis.coordinate(members[0].index) == origin.position;
  Exchange message{.kind = sends ? CollectiveKind::Send : CollectiveKind::Recv,
                   .type = ElementType::U8,
                   .count = bytes,
                   .group = {origin.axis},
                   .location = what};
  SW_TRY(communicator.prepare(message));
  Parcel parcel{&message, scratch->data()};
  for (; message.peer < origin.axis.size; ++message.peer)
    if (sends != (message.peer == origin.position))
      SW_TRY(communicator.transfer({&parcel, 1}, Stream::Compute));
  return communicator.finish();
}

Status Team::reserveScratch(int64_t bytes) {
  if (scratch && bytes <= scratchBytes)
    return {};
  scratch.reset();
  SW_TRY_ASSIGN(scratch, members[0].device->allocate(bytes));
  scratchBytes = bytes;
  return {};
}

std::byte *Team::staging(size_t slot, int64_t bytes) {
  std::vector<std::byte> &memory = stagings[slot];
  if (std::ssize(memory) <= bytes)
    memory = std::vector<std::byte>(bytes + 1);
  return memory.data();
}

} // namespace shardwright::runtime
