#ifndef SHARDWRIGHT_RUNTIME_CUDA_GPU_H
#define SHARDWRIGHT_RUNTIME_CUDA_GPU_H

#include "shardwright/runtime/cuda/driver.h"
#include "shardwright/runtime/device/device.h"

#include <atomic>
#include <bit>

namespace shardwright::runtime::cuda {

/// Something that is released when its owner dies.
template <typename T>
using Owned = std::unique_ptr<std::remove_pointer_t<T>, std::function<void(T)>>;

inline CUdeviceptr toAddress(const void *pointer) {
  return std::bit_cast<CUdeviceptr>(pointer);
}

/// One rank's hold on a GPU: its primary context, which PyTorch shares, and the
/// rank's two streams.
class Gpu {
public:
  static Result<std::shared_ptr<Gpu>> open(int ordinal);
  Gpu(const Gpu &) = delete;
  ~Gpu();

  std::string name() const { return "cuda:" + std::to_string(ordinal); }
  /// 90 for sm_90.
  int capability() const { return computeCapability; }
  CUstream stream(Stream which) const {
    return streams[static_cast<size_t>(which)].get();
  }

  /// Runs `body` with this GPU current, and then restores the thread's own.
  /// Every use of the driver, cuBLASLt or NCCL goes through it.
  template <typename Body>
  Status bind(Body &&body) const {
    SW_TRY(SW_CUDA(cuCtxPushCurrent, context));
    Status status = body();
    CUcontext popped = nullptr;
    Status restored = SW_CUDA(cuCtxPopCurrent, &popped);
    return status.ok() ? restored : status.within(name());
  }

  /// Takes over `handle`; `release(handle)` runs with this GPU current.
  template <typename T, typename Release>
  Owned<T *> own(T *handle, Release release) const {
    return {handle, [this, release](T *dying) {
              reportFailedRelease(bind([&] { return release(dying); }));
            }};
  }

  Result<Owned<std::byte *>> allocate(int64_t bytes) const;
  /// Page-locked host memory, which the GPU can reach at the same address.
  Result<Owned<std::byte *>> allocateHost(int64_t bytes) const;

  Status copy(void *target, const void *source, int64_t bytes,
              Stream which) const;
  /// These return when the copy, and all before it on the stream, is done.
  Status upload(void *target, const void *host, int64_t bytes,
                Stream which) const;
  Status download(void *host, const void *source, int64_t bytes,
                  Stream which) const;
  Status synchronize() const;

  /// A graph may refer to the rank's NCCL communicators, which then cannot be
  /// replaced.
  void noteCapture() { captured = true; }
  bool hasCaptured() const { return captured; }

private:
  explicit Gpu(int ordinal) : ordinal(ordinal) {}
  Status initialize();

  /// A destructor has nobody to return a failure to, so the first is printed.
  void reportFailedRelease(const Status &status) const;

  int ordinal;
  int computeCapability = 0;
  CUdevice device = 0;
  CUcontext context = nullptr;
  std::array<Owned<CUstream>, 2> streams;
  bool captured = false;
  mutable std::atomic<bool> reported = false;
};

} // namespace shardwright::runtime::cuda

#endif // SHARDWRIGHT_RUNTIME_CUDA_GPU_H
