// Each fault that the simulator must find, beside the correct program that it
// must accept.

#include "shardwright/tests/simulated_cuda/fault.h"
#include "shardwright/tests/simulated_cuda/module.h"

#include <gmock/gmock.h>
#include <nccl.h>

#include <array>
#include <bit>

namespace shardwright::simulator {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char *kSource = R"(
extern "C" __global__ void fill(int (&out)[64], long long shift) {
  out[threadIdx.x + shift] = threadIdx.x;
}
extern "C" __global__ void fillPointer(int *out, long long shift) {
  out[threadIdx.x + shift] = threadIdx.x;
}
extern "C" __global__ void increment(int (&out)[64], long long) {
  out[threadIdx.x] += 1;
}
extern "C" __global__ void __launch_bounds__(32) bounded(int *, long long) {}
extern "C" __global__ void storeFour(int *out, long long shift) {
  *reinterpret_cast<uint4 *>(out + 4 * threadIdx.x + shift) = uint4{1, 2, 3, 4};
}
extern "C" __global__ void multiply(int *out, long long factor) {
  out[0] = static_cast<int>(factor) * static_cast<int>(factor);
}
// Mode 1 omits the barrier, 2 the write, and in 3 some threads miss the barrier.
extern "C" __global__ void reverse(int (&out)[64], long long mode) {
  __shared__ int values[64];
  if (mode != 2)
    values[threadIdx.x] = threadIdx.x;
  if (mode == 3 && threadIdx.x > 40)
    return;
  if (mode != 1)
    __syncthreads();
  out[threadIdx.x] = values[mode == 1 ? 0 : 63 - threadIdx.x];
}
extern "C" __global__ void warpSum(int (&out)[64], long long lanes) {
  if (threadIdx.x % 32 >= lanes)
    return;
  int sum = threadIdx.x;
  for (int distance = 16; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(~0U, sum, distance);
  out[threadIdx.x] = sum;
}
extern "C" __global__ void count(int *out, long long atomically) {
  if (atomically)
    atomicAdd(out, 1);
  else
    *out += 1;
}
)";

constexpr size_t kBufferBytes = 64 * sizeof(int);

class Simulator : public testing::Test {
protected:
  struct Gpu {
    CUcontext context;
    CUmodule module;
    CUstream stream, otherStream;
    CUevent event;
    CUdeviceptr buffer;
    ncclComm_t comm;
  };

  void SetUp() override {
    cuInit(0);
    for (int device : {1, 0}) {
      Gpu &gpu = gpus[device];
      cuDevicePrimaryCtxRetain(&gpu.context, device);
      cuCtxPushCurrent(gpu.context);
      cuModuleLoadData(&gpu.module, makeImage(false, "80", kSource).c_str());
      cuStreamCreateWithPriority(&gpu.stream, CU_STREAM_NON_BLOCKING, 0);
      cuStreamCreateWithPriority(&gpu.otherStream, CU_STREAM_NON_BLOCKING, 0);
      cuEventCreate(&gpu.event, CU_EVENT_DISABLE_TIMING);
      cuMemAlloc(&gpu.buffer, kBufferBytes);
    }
    ASSERT_EQ(takeFault(), "");
  }

  void TearDown() override {
    EXPECT_EQ(takeFault(), "");
    for (int device : {0, 1}) {
      if (gpus[device].comm)
        ncclCommAbort(gpus[device].comm);
      cuDevicePrimaryCtxRelease(device);
    }
    contextStack().clear();
  }

  CUresult launch(const char *name, int64_t scalar = 0, unsigned threads = 64,
                  Dim3 grid = {1, 1, 1}, CUstream stream = nullptr) {
    CUfunction function;
    cuModuleGetFunction(&function, gpu.module, name);
    std::array<void *, 2> arguments = {&gpu.buffer, &scalar};
    return cuLaunchKernel(function, grid.x, grid.y, grid.z, threads, 1, 1, 0,
                          stream ? stream : gpu.stream, arguments.data(),
                          nullptr);
  }

  static std::vector<int> download(const Gpu &from) {
    std::vector<int> values(64);
    cuCtxPushCurrent(from.context);
    cuMemcpyDtoHAsync(values.data(), from.buffer, kBufferBytes, from.stream);
    cuCtxPopCurrent(nullptr);
    return values;
  }

  void incrementOnOtherStream(bool afterEvent) {
    cuEventRecord(gpu.event, gpu.stream);
    if (!afterEvent)
      launch("increment");
    cuStreamWaitEvent(gpu.otherStream, gpu.event, 0);
    launch("increment", 0, 64, {1, 1, 1}, gpu.otherStream);
  }

  void joinOtherStream() {
    cuEventRecord(gpu.event, gpu.otherStream);
    cuStreamWaitEvent(gpu.stream, gpu.event, 0);
  }

  /// Makes a call on both ranks, and polls it to its end.
  void onBothRanks(const std::function<void(int, Gpu &)> &call) {
    for (int rank : {0, 1}) {
      cuCtxPushCurrent(gpus[rank].context);
      call(rank, gpus[rank]);
      cuCtxPopCurrent(nullptr);
    }
    for (Gpu &each : gpus)
      for (ncclResult_t state = ncclInProgress; state == ncclInProgress;)
        ncclCommGetAsyncError(each.comm, &state);
  }

  void connect() {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    onBothRanks([&](int rank, Gpu &each) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      cuMemsetD8Async(each.buffer, rank + 1, kBufferBytes, each.stream);
      ncclCommInitRankConfig(&each.comm, 2, id, rank, &config);
    });
  }

  static ncclResult_t allReduce(Gpu &each, size_t count = 64,
                                ncclRedOp_t reduction = ncclSum) {
    auto *buffer = std::bit_cast<void *>(each.buffer);
    return ncclAllReduce(buffer, buffer, count, ncclInt32, reduction, each.comm,
                         each.stream);
  }

  std::array<Gpu, 2> gpus{};
  Gpu &gpu = gpus[0];
};

#define EXPECT_FAULT(text) EXPECT_THAT(takeFault(), HasSubstr(text))

TEST_F(Simulator, RunsBarriersAndSharedMemory) {
  launch("reverse");
  std::vector<int> values = download(gpu);
  for (int i = 0; i < 64; ++i)
    EXPECT_EQ(values[i], 63 - i);
}

TEST_F(Simulator, RunsShuffles) {
  launch("warpSum", 32);
  std::vector<int> values = download(gpu);
  EXPECT_THAT((std::array{values[0], values[31], values[32], values[63]}),
              ElementsAre(496, 496, 1520, 1520));
}

TEST_F(Simulator, RunsAtomics) {
  launch("fill");
  launch("count", 1, 64, {3, 2, 1});
  EXPECT_EQ(download(gpu)[0], 384);
}

TEST_F(Simulator, FindsAnIndexBeyondAnArray) {
  launch("fill", 1);
  EXPECT_FAULT("out-of-bounds");
}

TEST_F(Simulator, FindsAnAccessBeyondAnAllocationAndKeepsFailing) {
  launch("fillPointer", 1);
  EXPECT_FAULT("out-of-bounds");
  EXPECT_EQ(cuStreamSynchronize(gpu.stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(launch("fill"), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Simulator, FindsACopyBeyondAnAllocation) {
  cuMemsetD8Async(gpu.buffer + 1, 0, kBufferBytes, gpu.stream);
  EXPECT_FAULT("out-of-bounds");
}

TEST_F(Simulator, FindsAMisalignedVectorAccess) {
  launch("storeFour", 4, 8);
  EXPECT_EQ(takeFault(), "");
  launch("storeFour", 2, 8);
  EXPECT_FAULT("misaligned address");
}

TEST_F(Simulator, FindsAnIndexThatOverflows) {
  launch("multiply", 1 << 16, 1);
  EXPECT_FAULT("signed overflow");
}

TEST_F(Simulator, FindsAReadOfUnwrittenMemory) {
  launch("fill", 0, 63);
  launch("increment");
  EXPECT_FAULT("read of unwritten memory at byte 252");
}

TEST_F(Simulator, FindsAReadOfUnwrittenSharedMemory) {
  launch("reverse");
  launch("reverse", 2);
  EXPECT_FAULT("read of unwritten shared memory");
}

TEST_F(Simulator, FindsAMissingBarrier) {
  launch("reverse", 1);
  EXPECT_FAULT("race");
}

TEST_F(Simulator, FindsARaceBetweenBlocks) {
  launch("fill");
  launch("count", 0, 1, {2, 1, 1});
  EXPECT_FAULT("race");
}

TEST_F(Simulator, FindsADivergentBarrier) {
  launch("reverse", 3);
  EXPECT_FAULT("not all of its threads reach");
}

TEST_F(Simulator, FindsAShuffleWithAnExitedLane) {
  launch("warpSum", 20);
  EXPECT_FAULT("a lane that does not take part");
}

TEST_F(Simulator, FindsAPointerFromAnotherDevice) {
  gpu.buffer = gpus[1].buffer;
  launch("fill");
  EXPECT_FAULT("a pointer from another device");
}

TEST_F(Simulator, FindsALaunchWhileAnotherDeviceIsCurrent) {
  cuCtxPushCurrent(gpus[1].context);
  EXPECT_EQ(launch("fill"), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_FAULT("belongs to device 0, but device 1 is current");
}

TEST_F(Simulator, FindsALaunchBeyondTheLimits) {
  EXPECT_EQ(launch("bounded", 0, 1, {1, 65535, 1}), CUDA_SUCCESS);
  EXPECT_EQ(launch("bounded", 0, 1, {1, 65536, 1}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_FAULT("gridDim.y is 65536");
  launch("bounded", 0, 1, {1U << 31, 1, 1});
  EXPECT_FAULT("gridDim.x is 2147483648");
  launch("bounded", 0, 1, {0, 1, 1});
  EXPECT_FAULT("gridDim.x is 0");
  launch("fill", 0, 1025);
  EXPECT_FAULT("the block's size is 1025");
  launch("bounded", 0, 33);
  EXPECT_FAULT("the block's size is 33");
}

TEST_F(Simulator, RefusesACubinForAnotherArchitecture) {
  CUmodule module;
  EXPECT_EQ(cuModuleLoadData(&module, makeImage(false, "90", kSource).c_str()),
            CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_FAULT("sm_90 is loaded on sm_80");
}

TEST_F(Simulator, AcceptsStreamsOrderedByEventsOrTheHost) {
  launch("fill");
  incrementOnOtherStream(true);
  cuStreamSynchronize(gpu.otherStream);
  EXPECT_EQ(download(gpu)[5], 6);
}

TEST_F(Simulator, FindsAMissingEvent) {
  launch("fill");
  launch("increment", 0, 64, {1, 1, 1}, gpu.otherStream);
  EXPECT_FAULT("missing event between streams");
}

TEST_F(Simulator, FindsAnEventRecordedTooEarly) {
  launch("fill");
  incrementOnOtherStream(false);
  EXPECT_FAULT("missing event between streams");
}

TEST_F(Simulator, ReplaysAGraphAndFindsAMissingEventInOne) {
  launch("fill");
  for (bool ordered : {true, false}) {
    CUgraph graph;
    CUgraphExec executable;
    cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    incrementOnOtherStream(ordered);
    joinOtherStream();
    cuStreamEndCapture(gpu.stream, &graph);
    cuGraphInstantiateWithFlags(&executable, graph, 0);
    cuGraphLaunch(executable, gpu.stream);
    cuGraphLaunch(executable, gpu.stream);
    if (ordered) {
      EXPECT_EQ(download(gpu)[5], 7);
      EXPECT_EQ(takeFault(), "");
    }
  }
  EXPECT_FAULT("missing event between streams");
}

TEST_F(Simulator, FindsWhatACaptureForbids) {
  CUgraph graph;
  cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  cuStreamSynchronize(gpu.stream);
  EXPECT_FAULT("being captured");
  incrementOnOtherStream(true);
  EXPECT_EQ(cuStreamEndCapture(gpu.stream, &graph),
            CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  EXPECT_FAULT("has not been joined");
}

TEST_F(Simulator, RunsAnAllReduce) {
  connect();
  onBothRanks([](int, Gpu &each) { allReduce(each); });
  for (Gpu &each : gpus)
    EXPECT_THAT(download(each), Each(0x03030303));
}

TEST_F(Simulator, FindsNcclCountsThatDiffer) {
  connect();
  onBothRanks([](int rank, Gpu &each) { allReduce(each, 64 - rank); });
  EXPECT_FAULT("NCCL calls do not match");
}

TEST_F(Simulator, FindsNcclReductionsThatDiffer) {
  connect();
  onBothRanks([](int rank, Gpu &each) {
    allReduce(each, 64, rank == 0 ? ncclSum : ncclMax);
  });
  EXPECT_FAULT("NCCL calls do not match");
}

TEST_F(Simulator, FindsNcclCollectivesThatDiffer) {
  connect();
  onBothRanks([](int rank, Gpu &each) {
    auto *buffer = std::bit_cast<void *>(each.buffer);
    if (rank == 0)
      allReduce(each, 8);
    else
      ncclAllGather(buffer, buffer, 8, ncclInt32, each.comm, each.stream);
  });
  EXPECT_FAULT("NCCL calls do not match");
}

TEST_F(Simulator, FindsACollectiveThatOnlyOneRankHasCaptured) {
  connect();
  onBothRanks([](int rank, Gpu &each) {
    if (rank == 0)
      return (void)allReduce(each);
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    ncclResult_t state = ncclInProgress;
    cuStreamBeginCapture(each.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    allReduce(each);
    ncclCommGetAsyncError(each.comm, &state);
    cuStreamEndCapture(each.stream, &graph);
    cuGraphInstantiateWithFlags(&executable, graph, 0);
    cuGraphLaunch(executable, each.stream);
  });
  EXPECT_FAULT("in a graph");
}

TEST_F(Simulator, FindsACommunicatorUsedBeforeItsCallHasFinished) {
  connect();
  EXPECT_EQ(allReduce(gpu), ncclInProgress);
  EXPECT_EQ(allReduce(gpu), ncclInvalidUsage);
  EXPECT_FAULT("before it is ready");
}

} // namespace
} // namespace shardwright::simulator
