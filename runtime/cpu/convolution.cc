#include "shardwright/runtime/cpu/convolution.h"

#include "shardwright/runtime/cpu/onednn.h"
#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/support/error.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

using Computes = Convolution::Computes;
using Dims = std::vector<dnnl_dim_t>;
constexpr std::array kTensors = {Computes::Image, Computes::Weight,
                                 Computes::Features};

/// In oneDNN's order, which has the channels before the sizes.
Dims getSizes(const Convolution &problem, Computes tensor) {
  Dims sizes = {problem.filters, problem.channels};
  if (tensor != Computes::Weight)
    sizes = {problem.batch, problem.groups * sizes[tensor == Computes::Image]};
  else if (problem.groups > 1)
    sizes.insert(sizes.begin(), problem.groups);
  for (const Convolution::Dimension &dimension : problem.dimensions)
    sizes.push_back(tensor == Computes::Image    ? dimension.size
                    : tensor == Computes::Weight ? dimension.taps
                                                 : dimension.windows);
  return sizes;
}

/// The library chooses the weight's layout. A tensor whose layout or type is
/// not the bundle's goes through a copy in the scratch memory.
class OneDnnConvolution final : public ConvolutionPlan {
public:
  OneDnnConvolution(const Convolution &problem, int64_t threads)
      : problem(problem), threads(threads) {
    // oneDNN's fast code for depthwise convolutions is for two dimensions.
    if (problem.dimensions.size() == 1)
      this->problem.dimensions = {{}, problem.dimensions.front()};
  }

  /// Computes in `type`.
  bool create(ElementType type, bool allowReference) {
    ThreadCountScope scope(threads);
    if (!onednn::createAttributes(attributes) || !describe(type) ||
        !primitive.create(allowReference))
      return false;
    work = primitive.scratchBytes();
    return std::ranges::all_of(
        kTensors, [&](Computes tensor) { return planCopy(tensor); });
  }

  int64_t scratchBytes() const override { return copies + work; }

  Status run(std::span<void *const> buffers,
             std::byte *scratch) const override {
    ThreadCountScope scope(threads);
    std::array<onednn::Argument, 3> arguments;
    size_t read = 0;
    for (Computes tensor : kTensors) {
      const Side &side = get(tensor);
      size_t slot = tensor == problem.computes ? 2 : read++;
      arguments[slot] = {side.role, side.used,
                         side.offset ? scratch + *side.offset : buffers[slot]};
      if (side.offset && slot < 2)
        SW_TRY(copy(side, {0, side.given, buffers[slot]}, arguments[slot],
                    scratch));
    }
    SW_TRY(primitive.run({arguments[0], arguments[1], arguments[2]},
                         scratch + copies, kWork));
    const Side &result = get(problem.computes);
    return result.offset ? copy(result, arguments[2],
                                {0, result.given, buffers[2]}, scratch)
                         : Status();
  }

private:
  static constexpr std::string_view kWork = "a convolution";

  /// One of the three tensors.
  struct Side {
    int role = 0;
    onednn::Layout given, asked;
    const_dnnl_memory_desc_t used = nullptr;
    /// Of its copy in the scratch memory, if it has one.
    std::optional<int64_t> offset;
    onednn::Primitive reorder;
  };

  Side &get(Computes tensor) { return sides[static_cast<size_t>(tensor)]; }
  const Side &get(Computes tensor) const {
    return sides[static_cast<size_t>(tensor)];
  }

  bool describeSide(Computes tensor, ElementType type) {
    constexpr std::array kRowMajor = {dnnl_abc, dnnl_abcd, dnnl_abcde,
                                      dnnl_abcdef};
    constexpr std::array kChannelsLast = {dnnl_acb, dnnl_acdb, dnnl_acdeb};
    Dims sizes = getSizes(problem, tensor);
    auto make = [&](onednn::Layout &layout, ElementType elements,
                    dnnl_format_tag_t tag) {
      return dnnl_memory_desc_create_with_tag(
                 layout.out(), static_cast<int>(sizes.size()), sizes.data(),
                 onednn::convert(elements), tag) == dnnl_success;
    };
    bool isWeight = tensor == Computes::Weight;
    dnnl_format_tag_t tag = isWeight ? kRowMajor[sizes.size() - 3]
                                     : kChannelsLast[sizes.size() - 3];
    return make(get(tensor).given, problem.type, tag) &&
           make(get(tensor).asked, type, isWeight ? dnnl_format_tag_any : tag);
  }

  bool describe(ElementType type) {
    if (!std::ranges::all_of(kTensors, [&](Computes tensor) {
          return describeSide(tensor, type);
        }))
      return false;
    Dims strides, gaps, before, after;
    for (const Convolution::Dimension &dimension : problem.dimensions) {
      strides.push_back(dimension.stride);
      gaps.push_back(dimension.dilation - 1);
      before.push_back(dimension.padding);
      after.push_back(std::max<int64_t>(dimension.getTrailing(), 0));
    }
    auto &[image, weight, features] = sides;
    if (problem.computes == Computes::Features)
      return dnnl_convolution_forward_primitive_desc_create(
                 primitive.describe(), onednn::engine(), dnnl_forward_inference,
                 dnnl_convolution_direct, image.asked, weight.asked, nullptr,
                 features.asked, strides.data(), gaps.data(), before.data(),
                 after.data(), attributes) == dnnl_success;
    if (problem.computes == Computes::Image)
      return dnnl_convolution_backward_data_primitive_desc_create(
                 primitive.describe(), onednn::engine(),
                 dnnl_convolution_direct, image.asked, weight.asked,
                 features.asked, strides.data(), gaps.data(), before.data(),
                 after.data(), nullptr, attributes) == dnnl_success;
    return dnnl_convolution_backward_weights_primitive_desc_create(
               primitive.describe(), onednn::engine(), dnnl_convolution_direct,
               image.asked, weight.asked, nullptr, features.asked,
               strides.data(), gaps.data(), before.data(), after.data(),
               nullptr, attributes) == dnnl_success;
  }

  /// To oneDNN, a tensor that a backward pass computes is a gradient, and so
  /// are the features that it reads.
  int getRole(Computes tensor) const {
    bool isComputed = tensor == problem.computes;
    if (tensor == Computes::Image)
      return isComputed ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
    if (tensor == Computes::Weight)
      return isComputed ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
    return isComputed ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
  }

  bool planCopy(Computes tensor) {
    Side &side = get(tensor);
    side.role = getRole(tensor);
    side.used = primitive.getLayout(side.role);
    if (dnnl_memory_desc_equal(side.used, side.given))
      return true;
    side.offset = copies;
    copies += onednn::Primitive::countBytes(side.used);
    const_dnnl_memory_desc_t from = side.given, to = side.used;
    if (tensor == problem.computes)
      std::swap(from, to);
    if (dnnl_reorder_primitive_desc_create(
            side.reorder.describe(), from, onednn::engine(), to,
            onednn::engine(), attributes) != dnnl_success ||
        !side.reorder.create(/*allowReference=*/true))
      return false;
    work = std::max(work, side.reorder.scratchBytes());
    return true;
  }

  Status copy(const Side &side, onednn::Argument from, onednn::Argument to,
              std::byte *scratch) const {
    from.role = DNNL_ARG_FROM;
    to.role = DNNL_ARG_TO;
    return side.reorder.run({from, to}, scratch + copies, kWork);
  }

  Convolution problem;
  int64_t threads;
  onednn::Attributes attributes;
  onednn::Primitive primitive;
  std::array<Side, 3> sides;
  /// The scratch memory has the copies, and then what the primitives ask for.
  int64_t copies = 0, work = 0;
};

} // namespace

Result<std::unique_ptr<ConvolutionPlan>>
planConvolution(const Convolution &problem, int64_t threads) {
  // A processor without 16-bit arithmetic computes in f32.
  for (ElementType type : {problem.type, ElementType::F32}) {
    auto plan = std::make_unique<OneDnnConvolution>(problem, threads);
    if (plan->create(type, /*allowReference=*/type == ElementType::F32))
      return plan;
  }
  return error("oneDNN has no code for a convolution of {} groups of {} "
               "channels",
               problem.groups, problem.channels);
}

} // namespace shardwright::runtime
