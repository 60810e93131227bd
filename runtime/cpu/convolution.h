#ifndef SHARDWRIGHT_RUNTIME_CPU_CONVOLUTION_H
#define SHARDWRIGHT_RUNTIME_CPU_CONVOLUTION_H

#include "shardwright/runtime/bundle/convolution.h"

#include <memory>
#include <span>

namespace shardwright::runtime {

/// A way to compute a Convolution on the CPU.
class ConvolutionPlan {
public:
  virtual ~ConvolutionPlan() = default;

  virtual int64_t scratchBytes() const = 0;

  /// `buffers` are those of a launch.
  virtual Status run(std::span<void *const> buffers,
                     std::byte *scratch) const = 0;
};

/// By oneDNN, on `threads` threads.
Result<std::unique_ptr<ConvolutionPlan>>
planConvolution(const Convolution &problem, int64_t threads);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_CONVOLUTION_H
