#include "shardwright/check/inputs.h"

#include "shardwright/check/capacity.h"
#include "shardwright/check/dice.h"
#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/runtime/support/spelling.h"
#include "shardwright/runtime/tensors/convert.h"
#include "shardwright/runtime/tensors/safetensors.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace shardwright::interpreter;

namespace shardwright::check {
namespace {

/// The size of what `op` indexes with `value`, if it does.
std::optional<int64_t> getIndexedSize(Operation *op, Value value) {
  auto sizeIf = [&](Value indices, Value indexed, int64_t dim) {
    return indices == value ? std::optional(nn::getShape(indexed)[dim])
                            : std::nullopt;
  };
  return llvm::TypeSwitch<Operation *, std::optional<int64_t>>(op)
      .Case([&](nn::EmbeddingOp lookup) {
        return sizeIf(lookup.getIds(), lookup.getTable(), 0);
      })
      .Case([&](nn::GatherOp gather) {
        return sizeIf(gather.getIndices(), gather.getInput(), gather.getDim());
      })
      .Case([&](nn::CtcLossOp loss) -> std::optional<int64_t> {
        ArrayRef<int64_t> shape = nn::getShape(loss.getLogProbs());
        if (value == loss.getLabelCounts())
          return nn::getShape(loss.getLabels())[1] + 1;
        return value == loss.getLabels() ? shape[2] : shape[1] + 1;
      })
      .Case<nn::ScatterOp, nn::ScatterReduceOp>([&](auto scatter) {
        return sizeIf(scatter.getIndices(), scatter.getInput(),
                      scatter.getDim());
      })
      .Case([&](nn::RoutedEinsumOp product) {
        return product.getIds() == value
                   ? std::optional(product.getExpertCount())
                   : std::nullopt;
      })
      .Case([&](nn::CrossEntropyOp loss) {
        return sizeIf(loss.getLabels(), loss.getLogits(),
                      nn::getRank(loss.getLabels()));
      })
      .Case([&](nn::LinearCrossEntropyOp loss) {
        return sizeIf(loss.getLabels(), loss.getWeight(), 0);
      })
      .Default([](Operation *) { return std::nullopt; });
}

/// The least size of anything that integers derived from `source` index.
std::optional<int64_t> findIndexBound(Value source) {
  std::optional<int64_t> bound;
  SetVector<Value> derived;
  derived.insert(source);
  for (size_t next = 0; next < derived.size(); ++next) {
    for (OpOperand &use : derived[next].getUses()) {
      if (auto size = getIndexedSize(use.getOwner(), use.get()))
        bound = std::min(*size, bound.value_or(*size));
      if (auto call = dyn_cast<func::CallOp>(use.getOwner())) {
        auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
            call, call.getCalleeAttr());
        if (!callee.isExternal())
          derived.insert(callee.getArgument(use.getOperandNumber()));
      }
      for (Value result : use.getOwner()->getResults())
        if (getElementTypeOrSelf(result).isSignlessInteger() &&
            !getElementTypeOrSelf(result).isInteger(1))
          derived.insert(result);
    }
  }
  return bound;
}

void fillRandomly(Tensor &tensor, Value argument, uint64_t seed) {
  Dice dice(seed);
  std::optional<int64_t> bound =
      tensor.isFloat() ? std::nullopt : findIndexBound(argument);
  for (Scalar &element : tensor.elements)
    element = tensor.isFloat() ? Scalar::ofFloat(3 * dice.real() - 1.5)
              : bound > 0      ? Scalar::ofInt(dice.below(*bound))
                               : Scalar::ofInt(dice.between(-9, 10));
}

LogicalResult fillFromAttribute(Tensor &tensor, Attribute value,
                                Value argument) {
  auto typed = dyn_cast<TypedAttr>(value);
  if (isa<DenseElementsAttr>(value) && typed.getType() == argument.getType()) {
    tensor = Tensor::of(cast<DenseElementsAttr>(value));
  } else if (tensor.isFloat() ? isa<FloatAttr>(value)
                              : isa<IntegerAttr>(value)) {
    std::ranges::fill(tensor.elements, Scalar::of(value));
  } else if (value == StringAttr::get(value.getContext(), "iota")) {
    for (auto [offset, element] : llvm::enumerate(tensor.elements))
      element = tensor.isFloat() ? Scalar::ofFloat(static_cast<double>(offset))
                                 : Scalar::ofInt(static_cast<int64_t>(offset));
  } else {
    return emitError(argument.getLoc())
           << "'" << kValueAttr << "' must be a dense " << argument.getType()
           << ", one " << (tensor.isFloat() ? "float" : "integer")
           << ", or \"iota\"";
  }
  return success();
}

/// Whether any of the files has the argument.
FailureOr<bool> fillFromFiles(Tensor &tensor, const NamedTensor &argument,
                              ArrayRef<runtime::TensorFiles> files,
                              Location loc) {
  using runtime::ElementType;
  ElementType type = tensor.isFloat() ? ElementType::F64 : ElementType::I64;
  for (const runtime::TensorFiles &file : files) {
    for (const std::string &name : argument.names) {
      auto found = file.find(name);
      if (!found.ok())
        return emitError(loc, found.status().message());
      const runtime::HostTensor *stored = *found;
      if (!stored)
        continue;
      const runtime::Shape &shape = stored->region.whole;
      if (ArrayRef(shape) != ArrayRef(tensor.shape) ||
          !runtime::isConvertible(stored->type, type))
        return emitError(loc)
               << "'" << name << "' is " << argument.type
               << " in the model, but " << StringRef(toString(stored->type))
               << " " << runtime::toString(shape) << " in the file";
      return runtime::convert(stored->type, stored->data, type,
                              tensor.elements.data(),
                              std::ssize(tensor.elements));
    }
  }
  return false;
}

} // namespace

FailureOr<Tensors> makeInputs(ModuleOp model, ArrayRef<std::string> paths,
                              uint64_t seed) {
  if (failed(verifyCapacity(model, 1)))
    return failure();
  func::FuncOp main = findMain(model);
  std::vector<std::string> names;
  for (const NamedTensor &named : getTensors(main))
    if (!named.isResult())
      llvm::append_range(names, named.names);

  std::vector<runtime::TensorFiles> files;
  for (const std::string &path : paths) {
    auto file = runtime::TensorFiles::openModel(path);
    if (!file.ok())
      return emitError(UnknownLoc::get(model.getContext()),
                       file.status().message());
    if (std::vector<std::string> stored = file->names();
        !stored.empty() &&
        std::ranges::find_first_of(stored, names) == stored.end())
      return emitError(main.getLoc())
             << "no tensor of '" << path << "', such as '" << stored.front()
             << "', is an argument" << suggestSpelling(stored.front(), names);
    files.push_back(std::move(*file));
  }

  Tensors inputs;
  for (const NamedTensor &named : getTensors(main)) {
    if (named.isResult() || named.role == spmd::kStateRole)
      continue;
    Value argument = main.getArgument(named.index);
    if (auto type = dyn_cast<RankedTensorType>(named.type);
        !type || !type.hasStaticShape())
      return emitError(argument.getLoc())
             << "'" << named.names[0]
             << "' must be a tensor of static shape to be run";
    Tensor &tensor = inputs[named.names[0]] = Tensor(named.type);
    FailureOr<bool> stored =
        fillFromFiles(tensor, named, files, argument.getLoc());
    if (failed(stored))
      return failure();
    Attribute value = main.getArgAttr(named.index, kValueAttr);
    if (!*stored && !value)
      fillRandomly(tensor, argument, seed ^ llvm::xxh3_64bits(named.names[0]));
    else if (!*stored && failed(fillFromAttribute(tensor, value, argument)))
      return failure();
    tensor.narrow();
  }
  return inputs;
}

} // namespace shardwright::check
