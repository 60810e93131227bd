#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/cpu/product.h"
#include "shardwright/runtime/support/error.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

namespace shardwright::runtime {
namespace {

/// Owns a oneDNN object. The C API is used because the C++ one throws.
template <typename T, dnnl_status_t (*destroy)(T)>
class Handle {
public:
  Handle() = default;
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() {
    if (object)
      destroy(object);
  }

  operator T() const { return object; }
  T *out() { return &object; }

private:
  T object = nullptr;
};

using Layout = Handle<dnnl_memory_desc_t, dnnl_memory_desc_destroy>;
using Memory = Handle<dnnl_memory_t, dnnl_memory_destroy>;

/// Never destroyed, since programs may outlive the static destructors.
dnnl_engine_t engine() {
  static dnnl_engine_t instance = [] {
    dnnl_engine_t created = nullptr;
    dnnl_engine_create(&created, dnnl_cpu, 0);
    return created;
  }();
  return instance;
}

dnnl_data_type_t toOneDnn(ElementType type) {
  if (type == ElementType::F32)
    return dnnl_f32;
  return type == ElementType::BF16 ? dnnl_bf16 : dnnl_f16;
}

/// Describes a batch of matrices. Batch dimensions of size 1 are left out, and
/// one with the stride 0 becomes a broadcast.
bool describe(Layout &layout, const MatMulProblem &problem, ElementType type,
              const MatrixStrides &matrix, int64_t rows, int64_t columns) {
  std::vector<dnnl_dim_t> sizes, strides;
  for (size_t i = 0; i < problem.batch.size(); ++i) {
    if (problem.batch[i] == 1)
      continue;
    sizes.push_back(matrix.batch[i] == 0 ? 1 : problem.batch[i]);
    strides.push_back(matrix.batch[i]);
  }
  sizes.insert(sizes.end(), {rows, columns});
  strides.insert(strides.end(), {matrix.row, matrix.column});

  // The stride of a dimension of size 1 means nothing, but oneDNN tells layouts
  // apart by it, so it gets the value that it has in a dense array.
  int64_t span = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    if (sizes[i] == 1)
      strides[i] = span;
    else if (strides[i] == 0)
      return false;
    span = std::max(span, sizes[i] * strides[i]);
  }
  return dnnl_memory_desc_create_with_strides(
             layout.out(), static_cast<int>(sizes.size()), sizes.data(),
             toOneDnn(type), strides.data()) == dnnl_success;
}

class OneDnnProduct final : public Product {
public:
  OneDnnProduct(const MatMulProblem &problem, int64_t threads)
      : problem(problem), threads(threads) {}

  bool create(bool allowReference) {
    const MatMulProblem &p = problem;
    if (!describe(a, p, p.operandType, p.a, p.m, p.k) ||
        !describe(b, p, p.operandType, p.b, p.k, p.n) ||
        !describe(c, p, p.resultType, p.c, p.m, p.n) ||
        (p.hasBias && !describe(bias, p, p.resultType, {}, 1, p.n)))
      return false;

    Handle<dnnl_primitive_attr_t, dnnl_primitive_attr_destroy> attributes;
    if (dnnl_primitive_attr_create(attributes.out()) != dnnl_success ||
        !setAttributes(attributes))
      return false;

    ThreadCountScope scope(threads);
    const char *implementation = nullptr;
    if (dnnl_matmul_primitive_desc_create(description.out(), engine(), a, b,
                                          bias, c,
                                          attributes) != dnnl_success ||
        dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0,
                                  static_cast<void *>(&implementation)) !=
            dnnl_success)
      return false;
    if (!allowReference && std::string_view(implementation).starts_with("ref"))
      return false;
    return dnnl_primitive_create(primitive.out(), description) == dnnl_success;
  }

  int64_t scratchBytes() const override {
    return alignScratch(
        static_cast<int64_t>(dnnl_memory_desc_get_size(scratchLayout())));
  }

  Status run(const Operands &operands, std::byte *scratch) const override {
    constexpr size_t kMaxArguments = 6;
    std::array<Memory, kMaxArguments> memories;
    std::array<dnnl_exec_arg_t, kMaxArguments> arguments = {};
    int count = 0;
    dnnl_status_t status = dnnl_success;
    auto bind = [&](int role, const_dnnl_memory_desc_t layout,
                    const void *data) {
      if (!layout || status != dnnl_success)
        return;
      status = dnnl_memory_create(memories[count].out(), layout, engine(),
                                  const_cast<void *>(data));
      arguments[count] = {role, memories[count]};
      ++count;
    };
    bind(DNNL_ARG_SRC, a, operands.a);
    bind(DNNL_ARG_WEIGHTS, b, operands.b);
    bind(DNNL_ARG_DST, c, operands.c);
    bind(DNNL_ARG_BIAS, bias, operands.bias);
    bind(DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, scale, &problem.alpha);
    bind(DNNL_ARG_SCRATCHPAD, scratchLayout(), scratch);

    ThreadCountScope scope(threads);
    Handle<dnnl_stream_t, dnnl_stream_destroy> stream;
    if (status == dnnl_success)
      status = dnnl_stream_create(stream.out(), engine(), dnnl_stream_in_order);
    if (status == dnnl_success)
      status =
          dnnl_primitive_execute(primitive, stream, count, arguments.data());
    if (status == dnnl_success)
      status = dnnl_stream_wait(stream);
    if (status != dnnl_success)
      return error("oneDNN failed in a matrix product: {}",
                   dnnl_status2str(status));
    return {};
  }

private:
  bool setAttributes(dnnl_primitive_attr_t attributes) {
    Handle<dnnl_post_ops_t, dnnl_post_ops_destroy> postOps;
    if (problem.accumulate &&
        (dnnl_post_ops_create(postOps.out()) != dnnl_success ||
         dnnl_post_ops_append_sum(postOps, 1, 0, dnnl_data_type_undef) !=
             dnnl_success ||
         dnnl_primitive_attr_set_post_ops(attributes, postOps) != dnnl_success))
      return false;
    const dnnl_dims_t one = {1};
    if (problem.alpha != 1 &&
        (dnnl_memory_desc_create_with_tag(scale.out(), 1, one, dnnl_f32,
                                          dnnl_a) != dnnl_success ||
         dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_SRC, 0) !=
             dnnl_success))
      return false;
    return dnnl_primitive_attr_set_scratchpad_mode(
               attributes, dnnl_scratchpad_mode_user) == dnnl_success;
  }

  const_dnnl_memory_desc_t scratchLayout() const {
    return dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md,
                                        0);
  }

  MatMulProblem problem;
  int64_t threads;
  /// The last two are null unless the problem has them.
  Layout a, b, c, bias, scale;
  Handle<dnnl_primitive_desc_t, dnnl_primitive_desc_destroy> description;
  Handle<dnnl_primitive_t, dnnl_primitive_destroy> primitive;
};

} // namespace

std::unique_ptr<Product> planOneDnnProduct(const MatMulProblem &problem,
                                           int64_t threads,
                                           bool allowReference) {
  auto product = std::make_unique<OneDnnProduct>(problem, threads);
  if (!product->create(allowReference))
    return nullptr;
  return product;
}

} // namespace shardwright::runtime
