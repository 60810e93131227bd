#include "shardwright/check/interpreter/core_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "shardwright/check/interpreter/runs_of_rows.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/window_ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using shardwright::spmd::Reduction;

namespace shardwright::interpreter {
namespace {

using Operands = ArrayRef<const Tensor *>;

Index with(Index index, int64_t dim, int64_t position) {
  index[dim] = position;
  return index;
}

Index pick(const Index &index, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<6>(dims, [&](int64_t dim) { return index[dim]; });
}

bool isBelow(int64_t position, int64_t size) {
  return position >= 0 && position < size;
}

int64_t offsetOf(const Tensor *scalar) { return scalar->elements[0].asInt(); }

void add(Scalar &total, Scalar term) {
  total = Scalar::ofFloat(total.asFloat() + term.asFloat());
}

Scalar identity(Reduction reduction, Type type) {
  if (reduction == Reduction::Sum)
    return {};
  bool lowest = reduction == Reduction::Max;
  if (isa<FloatType>(type)) {
    double infinity = std::numeric_limits<double>::infinity();
    return Scalar::ofFloat(lowest ? -infinity : infinity);
  }
  unsigned width = integerWidth(type);
  if (width == 1)
    return Scalar::ofInt(!lowest);
  return Scalar::ofInt(lowest ? llvm::minIntN(width) : llvm::maxIntN(width));
}

Tensor evaluate(nn::ConstantOp op, Operands) {
  return op.isScalar() ? Tensor(op.getType(), Scalar::of(op.getValue()))
                       : Tensor::of(op.getElements());
}

Tensor evaluate(nn::IotaOp op, Operands x) {
  bool isFloat = isa<FloatType>(op.getType().getElementType());
  return Tensor::generate(op.getType(), [&](const Index &index) {
    int64_t value = index[op.getDim()] + (x.empty() ? 0 : offsetOf(x[0]));
    return isFloat ? Scalar::ofFloat(static_cast<double>(value))
                   : Scalar::ofInt(value);
  });
}

Tensor evaluate(nn::BroadcastOp op, Operands x) {
  return Tensor::generate(op.getType(), [&](const Index &index) {
    return x[0]->broadcastAt(pick(index, op.getDims()));
  });
}

Tensor evaluate(nn::ReshapeOp op, Operands x) {
  Tensor result(op.getType());
  result.elements = x[0]->elements;
  return result;
}

Tensor evaluate(nn::TransposeOp op, Operands x) {
  Tensor result(op.getType());
  forEachIndex(x[0]->shape, [&](const Index &index) {
    result[pick(index, op.getPermutation())] = (*x[0])[index];
  });
  return result;
}

Tensor slice(const Tensor &input, Type type, int64_t dim, int64_t start,
             int64_t step) {
  return Tensor::generate(type, [&](const Index &index) {
    return input[with(index, dim, start + index[dim] * step)];
  });
}

void place(Tensor &target, const Tensor &part, int64_t dim, int64_t start) {
  forEachIndex(part.shape, [&](const Index &index) {
    target[with(index, dim, start + index[dim])] = part[index];
  });
}

Tensor evaluate(nn::SliceOp op, Operands x) {
  return slice(*x[0], op.getType(), op.getDim(), op.getStart(), op.getStep());
}

Tensor evaluate(nn::ConcatOp op, Operands x) {
  Tensor result(op.getType());
  int64_t start = 0;
  for (const Tensor *part : x) {
    place(result, *part, op.getDim(), start);
    start += part->shape[op.getDim()];
  }
  return result;
}

Tensor evaluate(nn::PadOp op, Operands x) {
  Tensor result(op.getType(), Scalar::of(op.getValue()));
  place(result, *x[0], op.getDim(), op.getLow());
  return result;
}

Tensor evaluate(nn::WindowsOp op, Operands x) {
  SmallVector<nn::Slide, 3> slides = op.getSlides();
  return Tensor::generate(op.getType(), [&](const Index &index) {
    Index source(ArrayRef(index).drop_back(slides.size()));
    for (auto [i, slide] : llvm::enumerate(slides)) {
      int64_t &position = source[op.getDim() + i];
      position = slide.stride * position +
                 slide.dilation * index[source.size() + i] - slide.padding;
      if (!isBelow(position, slide.size))
        return Scalar::of(op.getValue());
    }
    return (*x[0])[source];
  });
}

LogicalResult checkBounds(Operation *op, int64_t start, int64_t length,
                          int64_t size) {
  if (start >= 0 && start + length <= size)
    return success();
  return op->emitOpError("reaches from ")
         << start << " to " << start + length << " in a dimension of " << size;
}

FailureOr<Tensor> evaluate(nn::DynamicSliceOp op, Operands x) {
  int64_t dim = op.getDim();
  if (failed(checkBounds(op, offsetOf(x[1]), op.getType().getDimSize(dim),
                         x[0]->shape[dim])))
    return failure();
  return slice(*x[0], op.getType(), dim, offsetOf(x[1]), /*step=*/1);
}

FailureOr<Tensor> evaluate(nn::DynamicUpdateOp op, Operands x) {
  int64_t dim = op.getDim();
  if (failed(
          checkBounds(op, offsetOf(x[2]), x[1]->shape[dim], x[0]->shape[dim])))
    return failure();
  Tensor result = *x[0];
  place(result, *x[1], dim, offsetOf(x[2]));
  return result;
}

Reduction toReduction(nn::ReduceKind kind) {
  return kind == nn::ReduceKind::Sum   ? Reduction::Sum
         : kind == nn::ReduceKind::Max ? Reduction::Max
                                       : Reduction::Min;
}

FailureOr<Tensor> evaluate(nn::ReduceOp op, Operands x) {
  if (op.getKind() == nn::ReduceKind::Mean)
    return op.emitOpError("is not in the core if it takes a mean");
  Reduction reduction = toReduction(op.getKind());
  Index kept;
  for (int64_t dim : llvm::seq(x[0]->rank()))
    if (!llvm::is_contained(op.getDims(), dim))
      kept.push_back(dim);

  Type type = x[0]->elementType;
  Tensor result(op.getType(), identity(reduction, type));
  forEachIndex(x[0]->shape, [&](const Index &index) {
    Scalar &total = result[pick(index, kept)];
    total = combine(reduction, type, total, (*x[0])[index]);
  });
  return result;
}

Tensor scan(Reduction reduction, Tensor result, int64_t dim) {
  forEachIndex(result.shape, [&](const Index &index) {
    if (index[dim] > 0)
      result[index] =
          combine(reduction, result.elementType,
                  result[with(index, dim, index[dim] - 1)], result[index]);
  });
  return result;
}

Tensor evaluate(nn::CumsumOp op, Operands x) {
  return scan(Reduction::Sum, *x[0], op.getDim());
}

Tensor evaluate(nn::CummaxOp op, Operands x) {
  return scan(Reduction::Max, *x[0], op.getDim());
}

Tensor evaluate(nn::EinsumOp op, Operands x) {
  // One loop for each letter; a term's dimensions are some of the loops.
  std::string letters;
  Index sizes;
  auto loopsOf = [&](StringRef term, ArrayRef<int64_t> shape) {
    Index loops;
    for (auto [letter, size] : llvm::zip_equal(term, shape)) {
      if (!StringRef(letters).contains(letter)) {
        letters.push_back(letter);
        sizes.push_back(size);
      }
      loops.push_back(static_cast<int64_t>(letters.find(letter)));
    }
    return loops;
  };
  Tensor result(op.getType());
  nn::EinsumTerms terms = op.getTerms();
  Index lhs = loopsOf(terms.lhs, x[0]->shape);
  Index rhs = loopsOf(terms.rhs, x[1]->shape);
  Index out = loopsOf(terms.result, result.shape);
  forEachIndex(sizes, [&](const Index &index) {
    add(result[pick(index, out)],
        Scalar::ofFloat((*x[0])[pick(index, lhs)].asFloat() *
                        (*x[1])[pick(index, rhs)].asFloat()));
  });
  return result;
}

Tensor evaluate(nn::EmbeddingOp op, Operands x) {
  return Tensor::generate(op.getType(), [&](const Index &index) {
    int64_t row = (*x[1])[ArrayRef(index).drop_back()].asInt();
    return isBelow(row, x[0]->shape[0]) ? (*x[0])[{row, index.back()}]
                                        : Scalar();
  });
}

Tensor evaluate(nn::EmbeddingGradOp op, Operands x) {
  Tensor result(op.getType());
  forEachIndex(x[0]->shape, [&](const Index &index) {
    int64_t row = (*x[1])[ArrayRef(index).drop_back()].asInt();
    if (isBelow(row, result.shape[0]))
      add(result[{row, index.back()}], (*x[0])[index]);
  });
  return result;
}

Tensor evaluate(nn::GatherOp op, Operands x) {
  int64_t dim = op.getDim();
  return Tensor::generate(op.getType(), [&](const Index &index) {
    int64_t position = (*x[1])[index].asInt();
    return isBelow(position, x[0]->shape[dim])
               ? (*x[0])[with(index, dim, position)]
               : Scalar();
  });
}

/// Calls `write` on each element of `result` that an update goes to.
Tensor scatter(Tensor result, const Tensor &indices, const Tensor &updates,
               int64_t dim, function_ref<void(Scalar &, Scalar)> write) {
  forEachIndex(updates.shape, [&](const Index &index) {
    int64_t position = indices[index].asInt();
    if (isBelow(position, result.shape[dim]))
      write(result[with(index, dim, position)], updates[index]);
  });
  return result;
}

Tensor evaluate(nn::GatherGradOp op, Operands x) {
  return scatter(Tensor(op.getType()), *x[1], *x[0], op.getDim(), add);
}

Tensor evaluate(nn::ScatterOp op, Operands x) {
  return scatter(*x[0], *x[1], *x[2], op.getDim(),
                 [](Scalar &element, Scalar update) { element = update; });
}

Tensor evaluate(nn::ScatterReduceOp op, Operands x) {
  return scatter(*x[0], *x[1], *x[2], op.getDim(),
                 [&](Scalar &element, Scalar update) {
                   element = combine(toReduction(op.getKind()),
                                     x[0]->elementType, element, update);
                 });
}

} // namespace

FailureOr<Tensor> evaluateCoreOp(Operation *op, Operands operands) {
  return llvm::TypeSwitch<Operation *, FailureOr<Tensor>>(op)
      .Case<nn::ConstantOp, nn::IotaOp, nn::BroadcastOp, nn::ReshapeOp,
            nn::TransposeOp, nn::SliceOp, nn::ConcatOp, nn::PadOp,
            nn::WindowsOp, nn::DynamicSliceOp, nn::DynamicUpdateOp,
            nn::ReduceOp, nn::CumsumOp, nn::EinsumOp, nn::EmbeddingOp,
            nn::EmbeddingGradOp, nn::GatherOp, nn::GatherGradOp, nn::ScatterOp,
            nn::ScatterReduceOp, nn::CummaxOp>(
          [&](auto typed) { return evaluate(typed, operands); })
      .Case<nn::GroupedMatmulOp, nn::GroupedOuterOp, nn::LeadingRowsOp>(
          [&](auto typed) { return evaluate(typed, operands); })
      .Default([](Operation *other) {
        return other->emitOpError("is not in the core, so it cannot be run");
      });
}

Scalar combine(Reduction reduction, Type type, Scalar lhs, Scalar rhs) {
  if (isa<FloatType>(type)) {
    double a = lhs.asFloat();
    double b = rhs.asFloat();
    if (reduction == Reduction::Sum)
      return Scalar::ofFloat(a + b);
    bool wins = reduction == Reduction::Max ? a > b : a < b;
    return wins || std::isnan(a) ? lhs : rhs;
  }
  int64_t a = lhs.asInt();
  int64_t b = rhs.asInt();
  if (reduction == Reduction::Sum)
    return Scalar::ofInt(static_cast<int64_t>(static_cast<uint64_t>(a) + b));
  return Scalar::ofInt(reduction == Reduction::Max ? std::max(a, b)
                                                   : std::min(a, b));
}

} // namespace shardwright::interpreter
