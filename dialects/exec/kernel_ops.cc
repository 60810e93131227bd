#include "shardwright/dialects/exec/kernel_ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"
#include "shardwright/dialects/spmd/named_properties.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static ParseResult parseKernelBody(OpAsmParser &parser, Region &region) {
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseArgumentList(arguments, OpAsmParser::Delimiter::Paren,
                               /*allowType=*/true) ||
      parser.parseRegion(region, arguments))
    return failure();
  if (region.empty())
    region.emplaceBlock();
  return success();
}

static void printKernelBody(OpAsmPrinter &printer, Operation *,
                            Region &region) {
  printer << '(';
  llvm::interleaveComma(region.getArguments(), printer, [&](BlockArgument a) {
    printer.printRegionArgument(a);
  });
  printer << ") ";
  printer.printRegion(region, /*printEntryBlockArgs=*/false);
}

#define GET_OP_CLASSES
#include "shardwright/dialects/exec/kernel_ops.cc.inc"

namespace shardwright::exec {

void ExecDialect::addKernelOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/exec/kernel_ops.cc.inc"
      >();
}

std::optional<Access> Access::of(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Access>>(op)
      .Case<LoadOp, StoreOp, AccumulateOp, SumRowsOp>([](auto op) {
        return Access{cast<BlockArgument>(op.getArray()), op.getStrides(),
                      static_cast<int64_t>(op.getOffset()),
                      op.getDisplacement(), op.getMask()};
      })
      .Default([](Operation *) { return std::nullopt; });
}

TypedAttr getIdentity(Combiner combiner, Type elementType) {
  if (combiner == Combiner::Sum)
    return Builder(elementType.getContext()).getZeroAttr(elementType);
  bool lowest = combiner == Combiner::Max;
  if (auto type = dyn_cast<FloatType>(elementType))
    return FloatAttr::get(type,
                          APFloat::getInf(type.getFloatSemantics(), lowest));
  unsigned width = elementType.getIntOrFloatBitWidth();
  return IntegerAttr::get(elementType, lowest
                                           ? APInt::getSignedMinValue(width)
                                           : APInt::getSignedMaxValue(width));
}

SmallVector<int64_t> KernelOp::getShape() {
  SmallVector<int64_t> shape(getRows());
  llvm::append_range(shape, getColumns());
  return shape;
}

int64_t KernelOp::getNumRows() { return ShapedType::getNumElements(getRows()); }

int64_t KernelOp::getNumColumns() {
  return ShapedType::getNumElements(getColumns());
}

Block::BlockArgListType KernelOp::getArrays() {
  return getBody()->getArguments().take_while([](BlockArgument argument) {
    return isa<MemRefType>(argument.getType());
  });
}

Block::BlockArgListType KernelOp::getScalars() {
  return getBody()->getArguments().drop_front(getArrays().size());
}

bool KernelOp::isWritten(BlockArgument array) {
  return llvm::any_of(array.getUsers(),
                      llvm::IsaPred<StoreOp, AccumulateOp, SumRowsOp>);
}

LogicalResult KernelOp::verifyRegions() {
  SmallVector<int64_t> shape = getShape();
  if (llvm::any_of(shape, [](int64_t size) { return size <= 0; }))
    return emitOpError("needs positive sizes");
  if (shape.size() > 64)
    return emitOpError("has more than 64 dimensions");
  for (BlockArgument scalar : getScalars())
    if (!scalar.getType().isSignlessInteger(64))
      return emitOpError("takes arrays, then i64 scalars, but argument ")
             << scalar.getArgNumber() << " is " << scalar.getType();
  for (BlockArgument array : getArrays())
    if (isWritten(array) &&
        llvm::any_of(array.getUsers(), llvm::IsaPred<LoadOp>))
      return emitOpError("both reads and writes argument ")
             << array.getArgNumber();
  for (Operation &op : *getBody()) {
    bool known = isa_and_present<arith::ArithDialect, math::MathDialect>(
                     op.getDialect()) ||
                 isa<IndexOp, LoadOp, StoreOp, AccumulateOp, SumRowsOp,
                     ReduceOp, ScanOp, LimitOp, CheckOp>(op);
    if (!known || !llvm::all_of(op.getResultTypes(),
                                [](Type t) { return t.isIntOrFloat(); }))
      return op.emitOpError("is not a scalar op that a kernel may hold");
  }
  return success();
}

template <typename Op>
static LogicalResult verifyStrides(Op op) {
  size_t rank = cast<KernelOp>(op->getParentOp()).getShape().size();
  if (op.getStrides().size() != rank)
    return op.emitOpError("needs a stride for each of the kernel's ")
           << rank << " dimensions";
  return success();
}

LogicalResult IndexOp::verify() { return verifyStrides(*this); }
LogicalResult LoadOp::verify() { return verifyStrides(*this); }
LogicalResult StoreOp::verify() { return verifyStrides(*this); }

LogicalResult AccumulateOp::readProperties(DialectBytecodeReader &reader,
                                           OperationState &state) {
  return readNamedProperties<AccumulateOp>(reader, state,
                                           {{"offset"}, {"strides", false}});
}

void AccumulateOp::writeProperties(DialectBytecodeWriter &writer) {
  writeNamedProperties(writer, *this);
}

LogicalResult AccumulateOp::verify() {
  for (Operation &other : *getOperation()->getBlock())
    if (&other != getOperation() &&
        isa<StoreOp, AccumulateOp, SumRowsOp, ReduceOp, ScanOp>(other))
      return emitOpError("cannot share a kernel with ") << other.getName();
  return verifyStrides(*this);
}

unsigned SumRowsOp::getBandStart() {
  return llvm::find(getStrides(), 0) - getStrides().begin();
}

LogicalResult SumRowsOp::verify() {
  if (failed(verifyStrides(*this)))
    return failure();
  if (getDisplacement() || getMask() || !getValue().getType().isF32())
    return emitOpError("takes an f32, and no displacement or mask");
  size_t rowRank = getParentOp().getRows().size();
  ArrayRef<int64_t> strides = getStrides();
  size_t start = getBandStart();
  if (start >= rowRank || rowRank == strides.size() ||
      llvm::any_of(strides.slice(start, rowRank - start),
                   [](int64_t stride) { return stride != 0; }) ||
      llvm::is_contained(strides.drop_front(rowRank), 0))
    return emitOpError("needs columns, and zero strides in just the last row "
                       "dimensions");
  return success();
}

LoadOp LimitOp::getLoad() { return getCount().getDefiningOp<LoadOp>(); }

LogicalResult LimitOp::verify() {
  LoadOp load = getLoad();
  if (!load || load.getDisplacement() || load.getMask() ||
      llvm::any_of(load.getStrides(), [](int64_t step) { return step != 0; }))
    return emitOpError("needs a count that is loaded from one fixed element");
  if (getParentOp().getNumRows() % getTimes() != 0)
    return emitOpError("needs a 'times' that divides the kernel's rows");
  for (Operation &other : *getOperation()->getBlock())
    if (&other != getOperation() &&
        isa<LimitOp, CheckOp, AccumulateOp, SumRowsOp>(other))
      return emitOpError("cannot share a kernel with ") << other.getName();
  return success();
}

LogicalResult ScanOp::verify() {
  for (Operation &other : *getOperation()->getBlock())
    if (isa<ReduceOp, SumRowsOp>(other))
      return emitOpError("cannot share a kernel with ") << other.getName();
  return success();
}

} // namespace shardwright::exec
