#include "shardwright/rules/windows.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"

using namespace mlir;

namespace shardwright::spmd {

static std::optional<APFloat> readFloat(StringRef text,
                                        const llvm::fltSemantics &semantics) {
  APFloat value(semantics);
  if (llvm::errorToBool(
          value.convertFromString(text, APFloat::rmNearestTiesToEven)
              .takeError()))
    return std::nullopt;
  return value;
}

bool isNumberText(StringRef text) {
  return readFloat(text, APFloat::IEEEdouble()).has_value();
}

TypedAttr readNumber(StringRef text, Type type) {
  if (auto real = dyn_cast<FloatType>(type)) {
    std::optional<APFloat> value = readFloat(text, real.getFloatSemantics());
    return value ? FloatAttr::get(type, *value) : TypedAttr();
  }
  // This format holds every integer of 64 bits.
  std::optional<APFloat> value = readFloat(text, APFloat::IEEEquad());
  if (!value || !type.isIntOrIndex())
    return {};
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  llvm::APSInt integer(width, width == 1 || type.isUnsignedInteger());
  bool isExact = false;
  value->convertToInteger(integer, APFloat::rmTowardZero, &isExact);
  if (!isExact && !value->isInfinity())
    return {};
  return IntegerAttr::get(type, static_cast<const APInt &>(integer));
}

std::string writeNumber(Attribute number) {
  SmallString<32> text;
  if (auto real = dyn_cast<FloatAttr>(number)) {
    real.getValue().toString(text);
  } else {
    auto integer = cast<IntegerAttr>(number);
    integer.getValue().toString(text, 10,
                                !integer.getType().isInteger(1) &&
                                    !integer.getType().isUnsignedInteger());
  }
  return text.str().str();
}

IntegerAttr readWindowAttr(Operation *op, StringRef name) {
  if (!name.contains('.'))
    return op->getAttrOfType<IntegerAttr>(name);
  auto [list, position] = name.split('.');
  auto numbers = op->getAttrOfType<DenseI64ArrayAttr>(list);
  unsigned index = 0;
  if (!numbers || position.getAsInteger(10, index) || index >= numbers.size())
    return {};
  return IntegerAttr::get(numbers.getElementType(), numbers[index]);
}

void clearWindowAttr(Operation *op, StringRef name) {
  auto [list, position] = name.split('.');
  unsigned index = 0;
  if (position.getAsInteger(10, index))
    return op->setAttr(name,
                       IntegerAttr::get(readWindowAttr(op, name).getType(), 0));
  SmallVector<int64_t> numbers(
      op->getAttrOfType<DenseI64ArrayAttr>(list).asArrayRef());
  numbers[index] = 0;
  op->setAttr(list, DenseI64ArrayAttr::get(op->getContext(), numbers));
}

std::string writeWindow(const Window &window, StringRef tensor,
                        StringRef factor,
                        SmallVectorImpl<std::string> &clauses) {
  std::string text = "[";
  if (window.stride != 1)
    text += std::to_string(window.stride) + " * ";
  text += factor;
  if (window.span != 1) {
    std::string tap = (tensor + "_" + Twine(window.dim)).str();
    text += " + " + tap;
    clauses.push_back("size " + tap + " = " + std::to_string(window.span));
  }
  if (window.start != 0)
    text += (window.start < 0 ? " - " : " + ") +
            std::to_string(std::abs(window.start));

  // All of a tensor's windows have the same ends.
  std::string ends;
  if (window.cyclic)
    ends = "wraps " + tensor.str();
  else if (window.fill)
    ends = "fill " + tensor.str() + " = " + writeNumber(window.fill);
  if (!ends.empty() && !llvm::is_contained(clauses, ends))
    clauses.push_back(ends);
  return text + "]";
}

} // namespace shardwright::spmd
