#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_EXECUTOR_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_EXECUTOR_H

#include "shardwright/runtime/device/backend.h"
#include "shardwright/runtime/executor/collective_log.h"
#include "shardwright/runtime/executor/custom_kernels.h"
#include "shardwright/runtime/executor/ragged_exchange.h"
#include "shardwright/runtime/executor/trace.h"

#include <atomic>

namespace shardwright::runtime {

/// Walks a bundle's schedule on one rank.
class Executor {
public:
  /// Where the spaces of a BufferRef lie on the rank's device.
  struct Addresses {
    std::byte *arena = nullptr, *constants = nullptr, *statusWord = nullptr;
    std::vector<std::byte *> tensors;
  };

  struct Options {
    /// On a device that can, capture each stretch of steps that does not ask
    /// the device for a value, and replay it. Addresses must then stay the
    /// same. It is the same on all ranks, and false with a trace or a log,
    /// which a replay would bypass.
    bool useGraphs = true;
    bool trace = false;
    CollectiveLog *log = nullptr;
    /// Once set, the call fails before its next step.
    const std::atomic<bool> *interrupt = nullptr;
  };

  /// `manifest` and `rank` outlive the executor.
  Executor(const Manifest &manifest, const Rank &rank, Options options);
  ~Executor();

  /// Loads the kernels and plans the products.
  Status load(const Bundle &bundle);

  /// Sets up the collectives; all ranks call it together.
  Status connect();

  /// Queues the schedule to its end, or to a Guard of the host's that finds a
  /// check violated, and waits for the outcome of the checks. That is the same
  /// on all ranks.
  struct Outcome {
    Status checks;
  };
  Result<Outcome> run(const Addresses &addresses);

  /// Waits for the work of the last run. A rank that has peers or a trace must
  /// call it after each.
  Status finish();

  /// Must come before a run with other addresses than the last. NCCL needs its
  /// ranks to capture together, so all must have done so if one has.
  void forgetAddresses() { graphs.clear(); }
  bool remembersAddresses() const { return !graphs.empty(); }

  /// Null unless tracing.
  const Timeline *timeline() const { return recorder.get(); }

private:
  /// A stretch of steps, by its first step and the counters of enclosing loops.
  using StretchKey = std::pair<const Step *, std::vector<int64_t>>;

  Status runSchedule();
  Status runSteps(std::span<const Step> steps);
  Status runStretch(std::span<const Step> steps);
  Status issue(const Step &step);
  Status issue(const Launch &launch);
  Status issue(const MatMul &product);
  Status issue(const Call &step);
  Status issue(const Collective &collective);
  Status issue(const RaggedAllToAll &exchange);
  Status issue(const Wait &wait);
  Status issue(const Copy &copy);
  Status issue(const Guard &guard);
  Status issue(const Branch &branch);
  Status issue(const Loop &loop);
  Status issue(const Transfer &transfer);
  Status issue(const Pipeline &pipeline);
  void addParcels(std::span<const Message> messages);
  Status sendParcels(int64_t event);
  Status awaitEvents(int64_t first);
  /// `start` gets the stream on which to run `exchange`.
  Status communicate(const auto &exchange, int64_t event, auto start);
  Status communicate(const Exchange &exchange, const void *input, void *output,
                     int64_t event);
  Status timed(Stream stream, auto name, auto work);
  /// Sends the status word of all ranks on its way to the host.
  Status queueVerdict();
  Status awaitVerdict();
  std::atomic_ref<int32_t> verdictWord() const;

  int64_t evaluate(const Scalar &scalar) const;
  std::byte *resolve(const BufferRef &buffer) const;

  const Manifest &manifest;
  int64_t rank;
  Device &device;
  Communicator &communicator;
  Options options;

  RaggedExchanges ragged;
  std::unique_ptr<KernelSet> kernels;
  CustomKernels customKernels;
  std::map<MatMulProblem, std::unique_ptr<MatMulPlan>> plans;
  /// Null after a stretch's first run, which warms its libraries up.
  std::map<StretchKey, std::unique_ptr<Graph>> graphs;
  std::unique_ptr<Timeline> recorder;
  Exchange statusExchange;
  bool needsFinalGuard = false, guardsOnDevice = false;
  /// NCCL needs a send and its receive captured alike, so it is false for all
  /// stages if one cannot.
  bool capturesTransfers = true;
  /// If set, the verdict is queued after this step instead of at a Guard, so
  /// the device has work while the host reads it.
  const Step *lastChecking = nullptr;
  std::unique_ptr<Allocation> verdict;

  /// With collectives on their own stream: the schedule's events, one for
  /// collectives that are waited for at once, and those of a pipeline; and one
  /// that starts collectives.
  std::vector<std::unique_ptr<Event>> events;
  std::unique_ptr<Event> inputReady;

  // Of the present call.
  int64_t call = -1;
  const Addresses *addresses = nullptr;
  Status checks;
  bool inStretch = false;
  std::vector<bool> inFlight;
  std::vector<int64_t> counters, scalars;
  std::vector<void *> buffers;
  std::vector<Parcel> parcels;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_EXECUTOR_H
