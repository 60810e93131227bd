#include "shardwright/dialects/exec/program_ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "shardwright/dialects/exec/kernel_ops.h"
#include "shardwright/dialects/spmd/inputs_first.h"
#include "shardwright/dialects/spmd/named_properties.h"
#include "shardwright/dialects/spmd/ops.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/exec/program_ops.cc.inc"

namespace shardwright::exec {

void ExecDialect::addProgramOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/exec/program_ops.cc.inc"
      >();
}

LogicalResult MatmulOp::readProperties(DialectBytecodeReader &reader,
                                       OperationState &state) {
  return readNamedProperties<MatmulOp>(reader, state,
                                       {{"accumulate"},
                                        {"lhs_strides", false},
                                        {"output_strides", false},
                                        {"rhs_strides", false},
                                        {"sizes", false}});
}

void MatmulOp::writeProperties(DialectBytecodeWriter &writer) {
  writeNamedProperties(writer, *this);
}

int64_t getSlotStride(TemporaryOp temporary) {
  return llvm::divideCeilSigned(getBytes(temporary.getType()),
                                kArenaAlignment) *
         kArenaAlignment;
}

int64_t getArenaBytes(TemporaryOp temporary) {
  return static_cast<int64_t>(temporary.getSlots() - 1) *
             getSlotStride(temporary) +
         getBytes(temporary.getType());
}

SmallVector<func::FuncOp> getStages(ModuleOp module) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(),
      [](func::FuncOp function) { return function->hasAttr(kStageAttr); });
}

bool isRuntimeScalar(Value value) {
  return value.getDefiningOp<spmd::AxisIndexOp>() ||
         scf::getForInductionVarOwner(value);
}

using Multiples = SmallVector<std::pair<Value, int64_t>>;

/// `value` as a sum of multiples of its op's operands; empty if it is none.
static Multiples getMultiples(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return {};
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (!isa<arith::MulIOp>(op))
    return {{lhs, 1}, {rhs, isa<arith::SubIOp>(op) ? -1 : 1}};
  if (getConstantIntValue(lhs))
    std::swap(lhs, rhs);
  if (std::optional<int64_t> constant = getConstantIntValue(rhs))
    return {{lhs, *constant}};
  return {};
}

/// Wraps around, as `arith` does.
static void addProduct(int64_t &sum, uint64_t lhs, uint64_t rhs) {
  sum = static_cast<int64_t>(sum + (lhs * rhs));
}

std::optional<LinearForm> LinearForm::of(Value value) {
  llvm::MapVector<Value, int64_t> factors;
  visitInputsFirst(
      value, [&](Value next) { return factors.contains(next); },
      [](Value next) {
        Multiples multiples = getMultiples(next);
        return llvm::to_vector(llvm::make_first_range(multiples));
      },
      [&](Value next) { factors[next] = next == value; });

  LinearForm form;
  for (auto [next, factor] : llvm::reverse(factors)) {
    if (std::optional<int64_t> constant = getConstantIntValue(next))
      addProduct(form.constant, factor, *constant);
    else if (isRuntimeScalar(next))
      form.terms.insert(form.terms.begin(), {next, factor});
    else if (Multiples multiples = getMultiples(next); !multiples.empty())
      for (auto [operand, multiple] : multiples)
        addProduct(factors[operand], factor, multiple);
    else
      return std::nullopt;
  }
  return form;
}

static int64_t getNumElements(Value value) {
  return cast<ShapedType>(value.getType()).getNumElements();
}

int64_t getArrayOffset(LaunchOp launch, size_t array) {
  auto offsets = launch->getAttrOfType<DenseI64ArrayAttr>(kOffsetsAttr);
  return offsets ? offsets[array] : 0;
}

SmallVector<LaunchOp> getPack(LaunchOp launch) {
  Attribute number = launch->getDiscardableAttr(kPackAttr);
  auto belongs = [&](Operation *op) {
    return number && isa_and_present<LaunchOp>(op) &&
           op->getDiscardableAttr(kPackAttr) == number;
  };
  if (belongs(launch->getPrevNode()))
    return {};
  SmallVector<LaunchOp> pack = {launch};
  while (belongs(pack.back()->getNextNode()))
    pack.push_back(cast<LaunchOp>(pack.back()->getNextNode()));
  return pack;
}

/// The elements that an access touches, unless they depend on data.
static LogicalResult verifyBounds(LaunchOp launch, Access access,
                                  ArrayRef<int64_t> shape) {
  if (access.displacement || access.mask)
    return success();
  int64_t first = access.offset, last = access.offset;
  for (auto [size, stride] : llvm::zip(shape, access.strides))
    (stride < 0 ? first : last) += (size - 1) * stride;
  unsigned index = access.array.getArgNumber();
  if (first < 0 || last >= getNumElements(launch.getOperand(index)) -
                               getArrayOffset(launch, index))
    return launch.emitOpError("has too few elements in operand ") << index;
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("names no kernel: ") << getKernelAttr();
  if (kernel.getArrays().size() != getInputs().size() + getOutputs().size() ||
      kernel.getScalars().size() != getScalars().size())
    return emitOpError("needs ")
           << kernel.getArrays().size() << " arrays and "
           << kernel.getScalars().size() << " scalars for " << getKernelAttr();
  for (Value scalar : getScalars())
    if (!isRuntimeScalar(scalar) && !getConstantIntValue(scalar))
      return emitOpError("takes only constants, axis indices and loop counters "
                         "as scalars");

  if (Attribute given = (*this)->getAttr(kOffsetsAttr)) {
    auto offsets = dyn_cast<DenseI64ArrayAttr>(given);
    if (!offsets || offsets.size() != std::ssize(kernel.getArrays()))
      return emitOpError("needs an offset for each array");
    for (auto [offset, array] : llvm::zip(offsets.asArrayRef(), getOperands()))
      if (offset < 0 || offset > getNumElements(array))
        return emitOpError("has an offset outside its array: ") << offset;
  }

  SmallVector<int64_t> shape = kernel.getShape();
  for (auto [index, array] : llvm::enumerate(kernel.getArrays())) {
    if (getElementTypeOrSelf(array) != getElementTypeOrSelf(getOperand(index)))
      return emitOpError("needs elements of ")
             << getElementTypeOrSelf(array) << " in operand " << index;
    if (index < getInputs().size() && KernelOp::isWritten(array))
      return emitOpError("has an input that the kernel writes: operand ")
             << index;
    for (Operation *user : array.getUsers())
      if (failed(verifyBounds(*this, *Access::of(user), shape)))
        return failure();
  }
  return success();
}

LogicalResult MatmulOp::verify() {
  if (getSizes().size() != 5 || *llvm::min_element(getSizes()) < 1)
    return emitOpError("needs five positive sizes");
  for (ArrayRef<int64_t> strides :
       {getLhsStrides(), getRhsStrides(), getOutputStrides()})
    if (strides.size() != 4 || !llvm::is_contained(strides.take_back(2), 1))
      return emitOpError("needs four strides for each matrix, with a row or "
                         "column stride of 1");
  if (!getBias() != !getBiasOffset())
    return emitOpError("needs a bias and its offset together");
  if (getGeluInput() && !getGelu())
    return emitOpError("has a 'gelu_input' but no 'gelu'");
  for (Value operand : getOperands())
    if (operand.getType().isIndex() && !LinearForm::of(operand))
      return emitOpError("needs offsets that are linear in axis indices and "
                         "loop counters");
  Type operands = getElementTypeOrSelf(getLhs());
  Type output = getElementTypeOrSelf(getOutput());
  if (!isa<FloatType>(operands) || getElementTypeOrSelf(getRhs()) != operands ||
      (output != operands && !output.isF32()) ||
      (getBias() && getElementTypeOrSelf(getBias()) != output))
    return emitOpError("multiplies floats of one type, into that type or f32");
  return success();
}

std::optional<View> View::parse(DictionaryAttr fields) {
  auto name = fields.getAs<StringAttr>("name");
  auto operand = fields.getAs<IntegerAttr>("operand");
  auto type = fields.getAs<TypeAttr>("type");
  auto strides = fields.getAs<DenseI64ArrayAttr>("strides");
  if (!name || !operand || !type || !strides ||
      !isa<RankedTensorType>(type.getValue()))
    return std::nullopt;
  return View{name, operand.getValue().trySExtValue().value_or(-1),
              cast<RankedTensorType>(type.getValue()), strides,
              fields.contains("aligned")};
}

DictionaryAttr View::toAttribute() const {
  Builder builder(type.getContext());
  NamedAttrList fields;
  fields.set("name", builder.getStringAttr(name));
  fields.set("operand", builder.getI64IntegerAttr(operand));
  fields.set("type", TypeAttr::get(type));
  fields.set("strides", builder.getDenseI64ArrayAttr(strides));
  if (isAligned)
    fields.set("aligned", builder.getUnitAttr());
  return fields.getDictionary(type.getContext());
}

SmallVector<View> BuiltinOp::getViews() {
  return llvm::map_to_vector(
      getViewList().getAsRange<DictionaryAttr>(),
      [](DictionaryAttr fields) { return *View::parse(fields); });
}

LogicalResult BuiltinOp::verify() {
  if (getViewList().size() != getOffsets().size() ||
      !llvm::all_of(getOffsets(), LinearForm::of))
    return emitOpError("needs a linear offset for each view");
  int64_t arrays = std::ssize(getInputs()) + std::ssize(getOutputs());
  for (auto fields : getViewList().getAsRange<DictionaryAttr>()) {
    std::optional<View> view = View::parse(fields);
    if (!view || view->operand < 0 || view->operand >= arrays ||
        std::ssize(view->strides) != view->type.getRank() ||
        view->type.getElementType() !=
            getElementTypeOrSelf(getOperand(view->operand)))
      return emitOpError("has a view that fits none of its operands: ")
             << fields;
  }
  for (Value scalar : getScalars())
    if (!isRuntimeScalar(scalar) && !getConstantIntValue(scalar))
      return emitOpError("takes only constants, axis indices and loop counters "
                         "as scalars");
  return success();
}

LogicalResult CallOp::verify() {
  if (getShapes().size() != getInputs().size() + getOutputs().size())
    return emitOpError("needs a shape for each input and output");
  ArrayRef<int64_t> splits = getSplits();
  if (splits.size() != 3 * getPositions().size())
    return emitOpError("needs three numbers in 'splits' for each position");
  for (; !splits.empty(); splits = splits.drop_front(3))
    if (splits[0] < 0 || splits[0] >= std::ssize(getShapes()) ||
        splits[1] < 0 || splits[2] < 1 ||
        splits[1] >= cast<DenseI64ArrayAttr>(getShapes()[splits[0]]).size())
      return emitOpError("splits a dimension that it does not have");
  if (!llvm::all_of(getPositions(), isRuntimeScalar))
    return emitOpError(
        "takes only axis indices and loop counters as positions");
  return success();
}

LogicalResult CollectiveOp::verify() {
  CollectiveKind kind = getKind();
  bool reduces = kind == CollectiveKind::AllReduce ||
                 kind == CollectiveKind::ReduceScatter;
  if (getCombiner().has_value() != reduces)
    return emitOpError("has a combiner exactly if it reduces");
  if (getTo().has_value() != (kind == CollectiveKind::Permute))
    return emitOpError("has a second list of axes exactly if it permutes");
  if (Attribute sources = (*this)->getDiscardableAttr(kSourcesAttr);
      sources && (!getTo() || !isa<DenseI64ArrayAttr>(sources)))
    return emitOpError("has '")
           << kSourcesAttr << "' only as an array of i64, and if it permutes";
  if (getElementTypeOrSelf(getInput()) != getElementTypeOrSelf(getOutput()))
    return emitOpError("cannot change the element type");
  return success();
}

LogicalResult RaggedAllToAllOp::verify() {
  if (getElementTypeOrSelf(getInput()) != getElementTypeOrSelf(getOutput()))
    return emitOpError("cannot change the element type");
  if (getNumElements(getInput()) % getWidth() != 0 ||
      getNumElements(getOutput()) % getWidth() != 0)
    return emitOpError("needs an input and an output of whole rows");
  if (!getElementTypeOrSelf(getSent()).isInteger(32) ||
      !getElementTypeOrSelf(getReceived()).isInteger(32) ||
      getNumElements(getSent()) != getNumElements(getReceived()))
    return emitOpError("needs equally many counts of i32 each way");
  return success();
}

Location TransferOp::getSource(unsigned operand) {
  return getSources() ? Location(cast<LocationAttr>((*getSources())[operand]))
                      : getLoc();
}

LogicalResult TransferOp::verify() {
  if (getSources() && getSources()->size() != getNumOperands())
    return emitOpError("needs one source for each message");
  Operation *parent = (*this)->getParentOp();
  if (isa<func::FuncOp>(parent))
    return success();
  auto lead = parent->getAttrOfType<IntegerAttr>(kLeadAttr);
  auto all = llvm::to_vector((*this)->getBlock()->getOps<TransferOp>());
  if (!isa<scf::ForOp>(parent) || !lead || lead.getValue().isNegative() ||
      !isa<func::FuncOp>(parent->getParentOp()) || all.size() != 3 ||
      !all.front().getInputs().empty() || !all.back().getOutputs().empty())
    return emitOpError("must be in a function's body, or be one of the three "
                       "of a loop there with '")
           << kLeadAttr << "'";
  if (Attribute given = parent->getAttr(kLagAttr))
    if (auto lag = dyn_cast<IntegerAttr>(given);
        !lag || !lag.getType().isSignlessInteger(64) || lag.getInt() < 0)
      return parent->emitOpError("needs an i64 from 0 up in '")
             << kLagAttr << "'";
  return success();
}

LogicalResult ConstantOp::verify() {
  auto type = cast<ShapedType>(getType());
  if (!isa<DenseIntOrFPElementsAttr>(getValue()) ||
      getValue().getElementType() != type.getElementType() ||
      getValue().getNumElements() != type.getNumElements())
    return emitOpError("needs dense elements that fill its type");
  return success();
}

LogicalResult ConditionOp::verify() {
  if (getNumElements(getInput()) != 1 ||
      !getElementTypeOrSelf(getInput()).isInteger(1))
    return emitOpError("reads one i1");
  if (!getResult().hasOneUse() ||
      *getResult().user_begin() != (*this)->getNextNode() ||
      !isa<scf::IfOp>((*this)->getNextNode()))
    return emitOpError("must be followed by its only user, a scf.if");
  return success();
}

LogicalResult ResultOp::verify() {
  auto function = (*this)->getParentOfType<func::FuncOp>();
  if (!function || getIndex() >= function.getNumResults() ||
      function.getResultTypes()[getIndex()] != getType())
    return emitOpError("matches no result of its function");
  return success();
}

} // namespace shardwright::exec
