#include "shardwright/check/rules/counterexample.h"

#include "shardwright/check/inputs.h"
#include "shardwright/mlir/diagnostics.h"

#include <cmath>

using namespace mlir;
using namespace shardwright::interpreter;

namespace shardwright::check {
namespace {

/// Few elements may hide a fault by chance, so each size gets several draws.
constexpr uint64_t kDraws = 3;
constexpr size_t kMaxPrinted = 64;

/// The op with another size for one factor. It may be invalid.
IsolatedOp resize(const Sample &sample, unsigned resized, int64_t size) {
  const spmd::OpRule &rule = sample.getRule();
  IsolatedOp copy = sample.getOp().clone();
  Operation *op = copy.get();
  for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
    if (!tensor.has(resized))
      continue;
    SmallVector<int64_t> shape(tensor.type.getShape());
    int64_t before = rule.factors[resized].size;
    for (auto [dim, extent, factors] : llvm::enumerate(shape, tensor.dims)) {
      if (!llvm::is_contained(factors, resized))
        continue;
      const spmd::Window *window = tensor.findWindow(dim);
      extent =
          window
              ? std::max<int64_t>(extent - (before - size) * window->stride, 0)
              : extent / before * size;
    }
    spmd::getTensor(op, index).setType(tensor.type.clone(shape));
  }
  if (StringAttr name = rule.factors[resized].sizeAttr)
    op->setAttr(
        name,
        IntegerAttr::get(op->getAttrOfType<IntegerAttr>(name).getType(), size));
  auto main = op->getParentOfType<func::FuncOp>();
  main.setType(
      FunctionType::get(op->getContext(), main.front().getArgumentTypes(),
                        main.front().getTerminator()->getOperandTypes()));
  return copy;
}

/// Replaces `fault` by one of `sample`'s on as few devices as can be.
bool findAgain(const Sample &sample, Fault &fault) {
  for (const Placement &placement : getPlacements(sample.getRule())) {
    if (placement.getNumDevices() > fault.placement.getNumDevices())
      break;
    if (std::optional<Fault> found = sample.run(placement, fault.engine);
        found && found->engine == fault.engine &&
        found->inGradient == fault.inGradient &&
        found->outputs.empty() == fault.outputs.empty()) {
      fault = std::move(*found);
      return true;
    }
  }
  return false;
}

bool tryResized(Sample &sample, Fault &fault, unsigned factor, int64_t size) {
  IsolatedOp op = resize(sample, factor, size);
  FailureOr<Tensors> inputs = makeInputs(*op.module, {}, 0);
  if (failed(inputs))
    return false;
  FailureOr<Sample> smaller = Sample::create(std::move(op), std::move(*inputs));
  for (uint64_t seed = 0; succeeded(smaller) && seed < kDraws; ++seed) {
    if (succeeded(smaller->drawInputs(seed)) && findAgain(*smaller, fault)) {
      sample = std::move(*smaller);
      return true;
    }
  }
  return false;
}

bool shrinkOneFactor(Sample &sample, Fault &fault) {
  for (unsigned factor = 0; factor < sample.getRule().factors.size();
       ++factor) {
    // A tap that no tensor has keeps the size that its rule gives it.
    if (llvm::none_of(sample.getRule().tensors,
                      [&](const auto &tensor) { return tensor.has(factor); }))
      continue;
    int64_t now = sample.getRule().factors[factor].size;
    for (int64_t size = 1; size < now; size = size < 4 ? size + 1 : size * 2)
      if (tryResized(sample, fault, factor, size))
        return true;
  }
  return false;
}

void tryWholeNumbers(Sample &sample, Fault &fault) {
  Tensors before = sample.getInputs(), whole = before;
  for (Tensor &tensor : llvm::make_second_range(whole))
    for (Scalar &element : tensor.elements)
      if (double x = element.asFloat(); tensor.isFloat())
        element = Scalar::ofFloat(std::copysign(std::ceil(std::abs(2 * x)), x));
  if (succeeded(sample.setInputs(std::move(whole))) &&
      !findAgain(sample, fault))
    std::ignore = sample.setInputs(std::move(before));
}

void printValues(raw_ostream &os, const Tensor &tensor) {
  if (tensor.elements.size() <= kMaxPrinted)
    os << tensor;
  else
    os << tensor.elements.size() << " elements";
}

std::string toString(const spmd::Mesh &mesh, const spmd::Layout &layout) {
  SmallVector<spmd::DimShardingAttr> dims;
  for (const spmd::Axes &axes : layout.dims)
    dims.push_back(spmd::DimShardingAttr::get(mesh.getContext(),
                                              mesh.getAttrs(axes),
                                              /*open=*/false, /*priority=*/0));
  return spmd::toString(spmd::ShardingAttr::get(
      mesh.getContext(), mesh.getSymbol(), dims,
      layout.partial.empty() ? spmd::Reduction::Sum : layout.reduction,
      mesh.getAttrs(layout.partial)));
}

} // namespace

void shrink(Sample &sample, Fault &fault) {
  DiagnosticLog ignored(sample.getOp().get()->getContext());
  while (shrinkOneFactor(sample, fault)) {
  }
  tryWholeNumbers(sample, fault);
}

std::string describe(const Sample &sample, const Fault &fault) {
  Operation *op = sample.getOp().get();
  MLIRContext *context = op->getContext();
  spmd::Mesh mesh(FlatSymbolRefAttr::get(context, "mesh"),
                  fault.placement.getMeshAttr(context));
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "\n  mesh    [";
  llvm::interleaveComma(mesh.getAxes(), os, [&](spmd::MeshAxisAttr axis) {
    os << axis.getName() << '=' << axis.getSize();
  });
  os << "]\n  op      ";
  op->print(os, OpPrintingFlags().skipRegions().useLocalScope());

  const spmd::OpRule &rule = sample.getRule();
  for (auto [index, tensor, layout] :
       llvm::enumerate(rule.tensors, fault.placement.layouts)) {
    if (!tensor.type)
      continue;
    bool isOperand = index < rule.numOperands;
    os << (isOperand ? "\n  operand " : "\n  result  ")
       << tensor.name.getValue() << "  " << toString(mesh, layout);
    if (isOperand) {
      os << (layout.partial.empty() ? "  is " : "  has the terms ");
      printValues(os, fault.inputs.at(sample.getInputName(index)));
    } else if (!fault.outputs.empty()) {
      printValues(os << "  is ",
                  fault.outputs[index - rule.numOperands].second);
      printValues(os << ", and should be ",
                  sample.getExpected()[index - rule.numOperands].second);
    }
  }
  return text;
}

} // namespace shardwright::check
