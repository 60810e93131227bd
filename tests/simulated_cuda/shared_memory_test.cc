// What the simulator knows of shared memory: copies that take time, the size
// that a launch asks for, and banks.

#include "shardwright/tests/simulated_cuda/banks.h"
#include "shardwright/tests/simulated_cuda/fault.h"
#include "shardwright/tests/simulated_cuda/module.h"

#include <gmock/gmock.h>

#include <array>

namespace shardwright::simulator {
namespace {

using testing::HasSubstr;

constexpr const char *kSource = R"(
extern __shared__ uint4 chunks[];
// Mode 1 omits the wait, and 2 the barrier.
extern "C" __global__ void copy(uint4 *global, long long mode) {
  unsigned to = __cvta_generic_to_shared(chunks + threadIdx.x);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               : : "r"(to), "l"(global + threadIdx.x), "r"(16));
  if (mode != 1)
    asm volatile("cp.async.wait_all;" : : : "memory");
  if (mode != 2)
    __syncthreads();
  global[threadIdx.x] = chunks[mode == 2 ? 0 : 31 - threadIdx.x];
}
extern "C" __global__ void storeWords(uint4 *, long long stride) {
  reinterpret_cast<unsigned *>(chunks)[threadIdx.x * stride] = 1;
}
extern "C" __global__ void loadRows(uint4 *, long long stride) {
  chunks[threadIdx.x * stride] = uint4{1, 2, 3, 4};
  __syncthreads();
  unsigned a, b, c, d, row = __cvta_generic_to_shared(chunks + threadIdx.x * stride);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row));
}
)";

// Mode 1 omits the fence, and 2 the wait.
constexpr const char *kHopperSource = R"(
extern __shared__ uint4 chunks[];
extern "C" __global__ void multiply(float *global, long long mode) {
  for (int chunk = threadIdx.x; chunk < 512; chunk += 128)
    chunks[chunk] = uint4{0x3F803F80, 0x3F803F80, 0x3F803F80, 0x3F803F80};
  if (mode != 1)
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
  __syncthreads();
  float c[16];
  unsigned long ones = 1UL << 62 | 64UL << 32 | __cvta_generic_to_shared(chunks) / 16;
  ptx_wgmma_mma_async_sync_aligned_m64n32k16_f32_bf16_bf16(
      c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9], c[10], c[11],
      c[12], c[13], c[14], c[15], ones, ones, 0, 1, 1, 0, 0);
  if (mode != 2)
    asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory");
  global[threadIdx.x] = c[15];
}
)";

class SharedMemory : public testing::Test {
protected:
  void SetUp() override { load("80", kSource); }

  void load(const char *architecture, const char *source) {
    cuInit(0);
    CUcontext context;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent(context);
    cuModuleLoadData(&module, makeImage(false, architecture, source).c_str());
    cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0);
    cuMemAlloc(&buffer, 512);
    cuMemsetD8Async(buffer, 1, 512, stream);
    ASSERT_EQ(takeFault(), "");
  }

  void TearDown() override {
    cuDevicePrimaryCtxRelease(0);
    contextStack().clear();
  }

  /// Runs one block, and gives its fault.
  std::string run(const char *name, int64_t scalar, unsigned bytes = 8192) {
    CUfunction function;
    cuModuleGetFunction(&function, module, name);
    std::array<void *, 2> arguments = {&buffer, &scalar};
    cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, bytes, stream,
                   arguments.data(), nullptr);
    cuStreamSynchronize(stream);
    return takeFault();
  }

  int64_t countConflicts(const char *name, int64_t stride) {
    int64_t turns = 0, before = 0, after = 0;
    simulatorCountBankTurns(name, &turns, &before);
    EXPECT_EQ(run(name, stride), "");
    simulatorCountBankTurns(name, &turns, &after);
    return after - before;
  }

  unsigned threads = 32;
  CUmodule module;
  CUstream stream;
  CUdeviceptr buffer;
};

TEST_F(SharedMemory, ACopyMustBeWaitedFor) {
  EXPECT_EQ(run("copy", 0), "");
  EXPECT_THAT(run("copy", 1), HasSubstr("read of unwritten shared memory"));
}

TEST_F(SharedMemory, AWaitOrdersOnlyItsOwnThread) {
  EXPECT_THAT(run("copy", 2), HasSubstr("race"));
}

TEST_F(SharedMemory, EndsWhereTheLaunchSays) {
  EXPECT_EQ(run("copy", 0, 512), "");
  EXPECT_THAT(run("copy", 0, 496), HasSubstr("beyond the launch's shared"));
}

TEST_F(SharedMemory, MoreThan48KiBMustBeAskedFor) {
  EXPECT_THAT(run("copy", 0, 50 << 10), HasSubstr("dynamic shared memory"));
}

TEST_F(SharedMemory, BankConflictsAreCounted) {
  EXPECT_EQ(countConflicts("storeWords", 1), 0);
  EXPECT_EQ(countConflicts("storeWords", 2), 1);
  EXPECT_EQ(countConflicts("storeWords", 32), 31);
  EXPECT_EQ(countConflicts("storeWords", 33), 0);
  // A store and a load, each of four times eight rows.
  EXPECT_EQ(countConflicts("loadRows", 8), 2 * 4 * 7);
  EXPECT_EQ(countConflicts("loadRows", 9), 0);
}

class WarpgroupProduct : public SharedMemory {
  void SetUp() override {
    threads = 128;
    setenv("SIMULATED_CUDA_CAPABILITY", "90", /*overwrite=*/1);
    load("90a", kHopperSource);
    unsetenv("SIMULATED_CUDA_CAPABILITY");
  }
};

TEST_F(WarpgroupProduct, NeedsAFenceAfterWrites) {
  EXPECT_EQ(run("multiply", 0), "");
  float sum = 0;
  cuMemcpyDtoHAsync(&sum, buffer, sizeof(sum), stream);
  cuStreamSynchronize(stream);
  EXPECT_EQ(sum, 16);
  EXPECT_THAT(run("multiply", 1), HasSubstr("without a proxy fence"));
}

TEST_F(WarpgroupProduct, MustBeWaitedFor) {
  EXPECT_THAT(run("multiply", 2), HasSubstr("not waited for"));
}

} // namespace
} // namespace shardwright::simulator
