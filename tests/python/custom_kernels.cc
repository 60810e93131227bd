// Kernels of the op ramp(x, w, slope) = x * w + slope * the row's share of the
// rows. With WITH_CUDA, the forward one is for a GPU.

#include "kernel.h"

#include <string_view>

#ifdef WITH_CUDA
#include <cuda.h>
#include <nvrtc.h>

#include <vector>
#endif

namespace {

struct Ramp {
  explicit Ramp(const SwKernelCall *call)
      : x(static_cast<const float *>(call->inputs[0].data)),
        w(static_cast<const float *>(call->inputs[1].data)),
        rows(call->inputs[0].extents[0]), columns(call->inputs[0].extents[1]),
        stride(call->inputs[0].shape[1]), firstRow(call->inputs[0].offsets[0]),
        step(static_cast<float>(call->attributes[0].real) /
             static_cast<float>(call->inputs[0].wholeShape[0])) {}

  const float *x, *w;
  int64_t rows, columns, stride, firstRow;
  float step;
};

} // namespace

#ifdef WITH_CUDA

static CUfunction compile() {
  constexpr const char *kSource = R"(
extern "C" __global__ void ramp(const float *x, const float *w, float *y, long long stride, long long first, float step) {
  long long i = blockIdx.x * stride + threadIdx.x;
  y[i] = x[i] * w[threadIdx.x] + step * (float)(first + blockIdx.x);
})";
  const char *option = "--gpu-architecture=sm_80";
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, kSource, "ramp.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, &option);
  size_t size = 0;
  nvrtcGetPTXSize(program, &size);
  std::vector<char> ptx(size);
  nvrtcGetPTX(program, ptx.data());
  nvrtcDestroyProgram(&program);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  if (cuModuleLoadData(&module, ptx.data()) == CUDA_SUCCESS)
    cuModuleGetFunction(&function, module, "ramp");
  return function;
}

extern "C" const char *ramp(const SwKernelCall *call) {
  static CUfunction function = compile();
  Ramp r(call);
  void *y = call->outputs[0].data;
  void *parameters[] = {&r.x, &r.w, &y, &r.stride, &r.firstRow, &r.step};
  if (!function || !call->stream)
    return "there is no function, or no stream";
  if (r.rows > 0 && r.columns > 0 &&
      cuLaunchKernel(function, r.rows, 1, 1, r.columns, 1, 1, 0,
                     static_cast<CUstream>(call->stream), parameters, nullptr))
    return "the launch failed";
  return nullptr;
}

#else

extern "C" const char *ramp(const SwKernelCall *call) {
  if (call->attributeCount != 1 ||
      call->attributes[0].name != std::string_view("slope"))
    return "expected a slope";
  Ramp r(call);
  auto *y = static_cast<float *>(call->outputs[0].data);
  for (int64_t row = 0; row < r.rows; ++row)
    for (int64_t c = 0; c < r.columns; ++c)
      y[row * r.stride + c] = r.x[row * r.stride + c] * r.w[c] +
                              r.step * static_cast<float>(r.firstRow + row);
  return nullptr;
}

extern "C" const char *rampGradient(const SwKernelCall *call) {
  Ramp r(call);
  const auto *dy = static_cast<const float *>(call->inputs[2].data);
  auto *dx = static_cast<float *>(call->outputs[0].data);
  auto *dw = static_cast<float *>(call->outputs[1].data);
  for (int64_t c = 0; c < r.columns; ++c) {
    dw[c] = 0;
    for (int64_t i = c; i < r.rows * r.stride; i += r.stride) {
      dx[i] = dy[i] * r.w[c];
      dw[c] += dy[i] * r.x[i];
    }
  }
  return nullptr;
}

extern "C" const char *failsOnLaterRows(const SwKernelCall *call) {
  return Ramp(call).firstRow > 0 ? "these rows are not mine" : ramp(call);
}

#endif

/// In place of nn.softmax, and unlike it, so that a result shows which has run.
extern "C" const char *not_softmax(const SwKernelCall *call) {
  const SwShard &x = call->inputs[0];
  auto *y = static_cast<float *>(call->outputs[0].data);
  for (int64_t i = 0; i < x.extents[0] * x.shape[1]; ++i)
    y[i] = static_cast<const float *>(x.data)[i] +
           static_cast<float>(call->attributes[0].integer);
  return nullptr;
}

/// A convolution of rows that knows of no padding.
extern "C" const char *convolveValid(const SwKernelCall *call) {
  auto read = [&](std::string_view name) {
    const SwAttribute *attribute = call->attributes;
    while (attribute->name != name)
      ++attribute;
    return attribute->integer;
  };
  const SwShard &x = call->inputs[0], &w = call->inputs[1],
                &y = call->outputs[0];
  for (int64_t row = 0; row < y.extents[0]; ++row) {
    for (int64_t s = 0; s < y.extents[1]; ++s) {
      const float *window = static_cast<const float *>(x.data) +
                            row * x.shape[1] + s * read("stride");
      float &sum = static_cast<float *>(y.data)[row * y.shape[1] + s] = 0;
      for (int64_t k = 0; k < w.shape[0]; ++k)
        sum += window[k * read("dilation")] *
               static_cast<const float *>(w.data)[k];
    }
  }
  return nullptr;
}
