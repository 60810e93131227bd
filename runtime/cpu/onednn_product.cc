#include "shardwright/runtime/cpu/onednn.h"
#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/cpu/product.h"

namespace shardwright::runtime {
namespace {

using onednn::Layout;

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
             onednn::convert(type), strides.data()) == dnnl_success;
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

    onednn::Attributes attributes;
    if (!onednn::createAttributes(attributes) || !setAttributes(attributes))
      return false;

    ThreadCountScope scope(threads);
    return dnnl_matmul_primitive_desc_create(primitive.describe(),
                                             onednn::engine(), a, b, bias, c,
                                             attributes) == dnnl_success &&
           primitive.create(allowReference);
  }

  int64_t scratchBytes() const override { return primitive.scratchBytes(); }

  Status run(const Operands &operands, std::byte *scratch) const override {
    ThreadCountScope scope(threads);
    return primitive.run(
        {{DNNL_ARG_SRC, a, operands.a},
         {DNNL_ARG_WEIGHTS, b, operands.b},
         {DNNL_ARG_DST, c, operands.c},
         {DNNL_ARG_BIAS, bias, operands.bias},
         {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, scale, &problem.alpha}},
        scratch, "a matrix product");
  }

private:
  bool setAttributes(dnnl_primitive_attr_t attributes) {
    onednn::Handle<dnnl_post_ops_t, dnnl_post_ops_destroy> postOps;
    if (problem.accumulate &&
        (dnnl_post_ops_create(postOps.out()) != dnnl_success ||
         dnnl_post_ops_append_sum(postOps, 1, 0, dnnl_data_type_undef) !=
             dnnl_success ||
         dnnl_primitive_attr_set_post_ops(attributes, postOps) != dnnl_success))
      return false;
    const dnnl_dims_t one = {1};
    return problem.alpha == 1 ||
           (dnnl_memory_desc_create_with_tag(scale.out(), 1, one, dnnl_f32,
                                             dnnl_a) == dnnl_success &&
            dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_SRC, 0) ==
                dnnl_success);
  }

  MatMulProblem problem;
  int64_t threads;
  /// The last two are null unless the problem has them.
  Layout a, b, c, bias, scale;
  onednn::Primitive primitive;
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
