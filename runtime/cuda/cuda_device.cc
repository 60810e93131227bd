#include "shardwright/runtime/cuda/cuda_device.h"

#include "shardwright/runtime/cuda/gemm.h"
#include "shardwright/runtime/cuda/kernel_set.h"
#include "shardwright/runtime/cuda/matmul.h"
#include "shardwright/runtime/cuda/own_kernels.h"
#include "shardwright/runtime/cuda/upload_queue.h"

namespace shardwright::runtime::cuda {
namespace {

class CudaAllocation final : public Allocation {
public:
  CudaAllocation(const Gpu &gpu, Owned<std::byte *> memory)
      : gpu(gpu), memory(std::move(memory)) {}

  /// Queued work may still use the memory. If the wait fails, so has that work.
  ~CudaAllocation() override { (void)gpu.synchronize(); }

  std::byte *data() const override { return memory.get(); }

private:
  const Gpu &gpu;
  Owned<std::byte *> memory;
};

class CudaEvent final : public Event {
public:
  CudaEvent(const Gpu &gpu, Owned<CUevent> event)
      : gpu(gpu), event(std::move(event)) {}

  Status record(Stream stream) override {
    return gpu.bind([&] {
      return SW_CUDA(cuEventRecord, event.get(), gpu.stream(stream));
    });
  }

  Status block(Stream stream) override {
    return gpu.bind([&] {
      return SW_CUDA(cuStreamWaitEvent, gpu.stream(stream), event.get(),
                     CU_EVENT_WAIT_DEFAULT);
    });
  }

  Result<double> secondsSince(const Event &earlier) const override {
    float milliseconds = 0;
    SW_TRY(gpu.bind([&] {
      return SW_CUDA(cuEventElapsedTime, &milliseconds,
                     static_cast<const CudaEvent &>(earlier).event.get(),
                     event.get());
    }));
    return milliseconds / 1000.0;
  }

private:
  const Gpu &gpu;
  Owned<CUevent> event;
};

class CudaGraph final : public Graph {
public:
  CudaGraph(const Gpu &gpu, CUgraphExec created)
      : gpu(gpu), executable(gpu.own(created, [](CUgraphExec dying) {
          return SW_CUDA(cuGraphExecDestroy, dying);
        })) {}

  Status replay() override {
    return gpu.bind([&] {
      return SW_CUDA(cuGraphLaunch, executable.get(),
                     gpu.stream(Stream::Compute));
    });
  }

private:
  const Gpu &gpu;
  Owned<CUgraphExec> executable;
};

class CudaDevice final : public Device {
public:
  CudaDevice(std::shared_ptr<Gpu> gpu, bool capturable)
      : gpu(std::move(gpu)), capturable(capturable), uploads(*this->gpu),
        ownKernels(*this->gpu) {}

  /// Uploads may still be reading their page-locked memory.
  ~CudaDevice() override { (void)gpu->synchronize(); }

  Status initialize() {
    SW_TRY_ASSIGN(handOver, gpu->createEvent(/*timed=*/false));
    // Loading a kernel may wait for the GPU, so it cannot be left to a launch
    // among collectives.
    for (const char *name : {"sw_copy_unless_1", "sw_copy_unless_8",
                             "sw_copy_rows_1", "sw_copy_rows_8"})
      SW_TRY(ownKernels.find(name).status());
    return uploads.initialize();
  }

  std::string name() const override { return gpu->name(); }
  bool isHost() const override { return false; }
  bool canCapture() const override { return capturable; }

  Result<std::unique_ptr<Allocation>> allocate(int64_t bytes) override {
    SW_TRY_ASSIGN(Owned<std::byte *> memory, gpu->allocate(bytes));
    return std::make_unique<CudaAllocation>(*gpu, std::move(memory));
  }

  Status upload(void *target, const void *host, int64_t bytes) override {
    return gpu->upload(target, host, bytes, Stream::Compute);
  }

  Status download(void *host, const void *source, int64_t bytes) override {
    return gpu->download(host, source, bytes, Stream::Compute);
  }

  Status copy(void *target, const void *source, int64_t bytes) override {
    return gpu->copy(target, source, bytes, Stream::Compute);
  }

  Status fill(void *target, uint8_t value, int64_t bytes) override {
    return gpu->fill(target, value, bytes, Stream::Compute);
  }

  Status copyUnless(const void *flag, void *target, const void *source,
                    int64_t bytes) override {
    if (bytes == 0)
      return {};
    uint64_t bits = toAddress(target) | toAddress(source) | bytes;
    int64_t word = bits % 8 == 0 ? 8 : 1;
    return ownKernels.launch("sw_copy_unless_" + std::to_string(word),
                             Stream::Compute, source, target, bytes / word,
                             {std::bit_cast<int64_t>(flag)});
  }

  Status queueUpload(void *target, const void *host, int64_t bytes) override {
    return uploads.upload(static_cast<std::byte *>(target),
                          static_cast<const std::byte *>(host), bytes);
  }

  Result<std::unique_ptr<Allocation>> allocateHost(int64_t bytes) override {
    SW_TRY_ASSIGN(Owned<std::byte *> memory, gpu->allocateHost(bytes));
    return std::make_unique<CudaAllocation>(*gpu, std::move(memory));
  }

  Status queueDownload(void *host, const void *source, int64_t bytes) override {
    return gpu->bind([&] {
      return SW_CUDA(cuMemcpyDtoHAsync, host, toAddress(source), bytes,
                     gpu->stream(Stream::Compute));
    });
  }

  Status awaitDownload(const std::function<bool()> &hasArrived) override {
    return gpu->wait(Stream::Compute, hasArrived);
  }

  Result<bool> holds(const void *pointer) override {
    return gpu->holds(pointer);
  }

  /// The driver's copy of rows may refuse strides that it has not chosen.
  Status copyRows(const RowCopy &rows) override {
    if (rows.rows == 1)
      return copy(rows.target, rows.source, rows.bytes);
    uint64_t bits = toAddress(rows.target) | toAddress(rows.source) |
                    rows.bytes | rows.targetStride | rows.sourceStride;
    int64_t word = bits % 8 == 0 ? 8 : 1, length = rows.bytes / word;
    return ownKernels.launch(
        "sw_copy_rows_" + std::to_string(word), Stream::Compute, rows.source,
        rows.target, rows.rows * length,
        {length, rows.sourceStride / word, rows.targetStride / word});
  }

  Status follow(void *stream) override {
    return order(static_cast<CUstream>(stream), gpu->stream(Stream::Compute));
  }

  Status lead(void *stream) override {
    return order(gpu->stream(Stream::Compute), static_cast<CUstream>(stream));
  }

  Result<std::unique_ptr<KernelSet>>
  loadKernels(const Bundle &bundle) override {
    return loadKernelSet(*gpu, bundle);
  }

  Status onStream(const std::function<Status(void *)> &work) override {
    return gpu->bind([&] { return work(gpu->stream(Stream::Compute)); });
  }

  Result<std::unique_ptr<MatMulPlan>>
  planMatMul(const MatMulProblem &problem) override {
    if (!blas) {
      SW_TRY_ASSIGN(blas, Blas::create(*gpu));
    }
    return makeMatMulPlan(*blas, problem);
  }

  Result<std::unique_ptr<Event>> createEvent(bool timed) override {
    SW_TRY_ASSIGN(Owned<CUevent> event, gpu->createEvent(timed));
    return std::make_unique<CudaEvent>(*gpu, std::move(event));
  }

  Status synchronize() override { return gpu->synchronize(); }

  Result<std::unique_ptr<Graph>>
  capture(const std::function<Status()> &issue) override {
    CUstream stream = gpu->stream(Stream::Compute);
    // The capture is thread-local, so that other threads, such as the other
    // ranks, can go on using the driver.
    SW_TRY(gpu->bind([&] {
      return SW_CUDA(cuStreamBeginCapture, stream,
                     CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    }));
    gpu->noteCapture();
    Status issued = issue();
    CUgraph graph = nullptr;
    Status ended =
        gpu->bind([&] { return SW_CUDA(cuStreamEndCapture, stream, &graph); });
    Owned<CUgraph> owner = gpu->own(
        graph, [](CUgraph dying) { return SW_CUDA(cuGraphDestroy, dying); });
    SW_TRY(issued);
    SW_TRY(ended);

    CUgraphExec executable = nullptr;
    SW_TRY(gpu->bind([&] {
      return SW_CUDA(cuGraphInstantiateWithFlags, &executable, graph,
                     CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
    }));
    return std::make_unique<CudaGraph>(*gpu, executable);
  }

private:
  Status order(CUstream first, CUstream second) {
    return gpu->bind([&] {
      SW_TRY(SW_CUDA(cuEventRecord, handOver.get(), first));
      return SW_CUDA(cuStreamWaitEvent, second, handOver.get(),
                     CU_EVENT_WAIT_DEFAULT);
    });
  }

  std::shared_ptr<Gpu> gpu;
  bool capturable;
  UploadQueue uploads;
  OwnKernels ownKernels;
  Owned<CUevent> handOver;
  std::unique_ptr<Blas> blas;
};

} // namespace

Result<std::unique_ptr<Device>> createDevice(std::shared_ptr<Gpu> gpu,
                                             bool canCapture) {
  auto device = std::make_unique<CudaDevice>(std::move(gpu), canCapture);
  SW_TRY(device->initialize());
  return device;
}

} // namespace shardwright::runtime::cuda
