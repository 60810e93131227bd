// What each elementwise op does to one element.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "shardwright/dialects/nn/elementwise_ops.h"

#include <array>
#include <numbers>

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace shardwright::nn {
namespace {

/// Builds on scalars, or on vectors if the op's operands come as vectors.
class Body {
public:
  Body(Operation *op, OpBuilder &builder, ValueRange scalars)
      : builder(builder), loc(op->getLoc()), model(scalars.back().getType()) {}

  bool isFloat() const { return isa<FloatType>(getElementTypeOrSelf(model)); }

  template <typename OpT, typename... Args>
  Value make(Args... args) {
    return builder.create<OpT>(loc, args...);
  }

  template <typename FloatOp, typename IntegerOp, typename... Args>
  Value pick(Args... args) {
    return isFloat() ? make<FloatOp>(args...) : make<IntegerOp>(args...);
  }

  Type typeOf(Type element) const {
    auto vector = dyn_cast<VectorType>(model);
    return vector ? vector.clone(element) : element;
  }

  Value constant(TypedAttr scalar) {
    if (auto vector = dyn_cast<VectorType>(typeOf(scalar.getType())))
      scalar = DenseElementsAttr::get(vector, Attribute(scalar));
    return make<arith::ConstantOp>(scalar);
  }

  Value real(double value) {
    return constant(builder.getF32FloatAttr(static_cast<float>(value)));
  }

  Value integer(int64_t value, Value like) {
    return constant(builder.getIntegerAttr(getElementTypeOrSelf(like), value));
  }

  Value zero() {
    return constant(builder.getZeroAttr(getElementTypeOrSelf(model)));
  }

  Value add(Value a, Value b) {
    return pick<arith::AddFOp, arith::AddIOp>(a, b);
  }
  Value sub(Value a, Value b) {
    return pick<arith::SubFOp, arith::SubIOp>(a, b);
  }
  Value mul(Value a, Value b) {
    return pick<arith::MulFOp, arith::MulIOp>(a, b);
  }
  Value select(Value c, Value a, Value b) {
    return make<arith::SelectOp>(c, a, b);
  }

  Value compare(Comparison comparison, Value a, Value b) {
    using F = CmpFPredicate;
    using I = CmpIPredicate;
    constexpr F floats[] = {F::OEQ, F::UNE, F::OLT, F::OLE, F::OGT, F::OGE};
    constexpr I integers[] = {I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
    constexpr I booleans[] = {I::eq, I::ne, I::ult, I::ule, I::ugt, I::uge};
    auto index = static_cast<size_t>(comparison);
    Type element = getElementTypeOrSelf(a);
    if (isa<FloatType>(element))
      return make<arith::CmpFOp>(floats[index], a, b);
    return make<arith::CmpIOp>(
        element.isInteger(1) ? booleans[index] : integers[index], a, b);
  }

  /// Integers avoid the two divisors that can trap, 0 and -1.
  Value divide(Value a, Value b) {
    if (isFloat())
      return make<arith::DivFOp>(a, b);
    Value negates = compare(Comparison::Eq, b, integer(-1, b));
    Value traps =
        make<arith::OrIOp>(negates, compare(Comparison::Eq, b, zero()));
    return make<arith::DivSIOp>(select(negates, sub(zero(), a), a),
                                select(traps, integer(1, b), b));
  }

  /// The remainder of the division that rounds toward zero.
  Value truncatedRemainder(Value a, Value b) {
    return isFloat() ? make<arith::RemFOp>(a, b) : sub(a, mul(divide(a, b), b));
  }

  /// Whether rounding down goes one further than rounding toward zero.
  Value roundsFurther(Value remainder, Value divisor) {
    Value signsDiffer =
        make<arith::XOrIOp>(compare(Comparison::Lt, remainder, zero()),
                            compare(Comparison::Lt, divisor, zero()));
    return make<arith::AndIOp>(signsDiffer,
                               compare(Comparison::Ne, remainder, zero()));
  }

  Value sigmoid(Value x) {
    return divide(real(1),
                  add(real(1), make<math::ExpOp>(make<arith::NegFOp>(x))));
  }

private:
  OpBuilder &builder;
  Location loc;
  Type model;
};

// GELU's tanh form is x * sigmoid(x * (linear + cubic * x^2)).
constexpr double kGeluLinear =
    2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

} // namespace

#define DEFINE_BODY(Op, expression)                                            \
  Value Op::buildScalar(OpBuilder &builder, ValueRange x) {                    \
    Body b(*this, builder, x);                                                 \
    return expression;                                                         \
  }

DEFINE_BODY(AddOp, b.add(x[0], x[1]))
DEFINE_BODY(SubOp, b.sub(x[0], x[1]))
DEFINE_BODY(MulOp, b.mul(x[0], x[1]))
DEFINE_BODY(DivOp, b.divide(x[0], x[1]))
DEFINE_BODY(AndOp, b.make<arith::AndIOp>(x[0], x[1]))
DEFINE_BODY(OrOp, b.make<arith::OrIOp>(x[0], x[1]))
DEFINE_BODY(XorOp, b.make<arith::XOrIOp>(x[0], x[1]))
DEFINE_BODY(PowOp, b.make<math::PowFOp>(x[0], x[1]))
DEFINE_BODY(MaximumOp, (b.pick<arith::MaximumFOp, arith::MaxSIOp>(x[0], x[1])))
DEFINE_BODY(MinimumOp, (b.pick<arith::MinimumFOp, arith::MinSIOp>(x[0], x[1])))
DEFINE_BODY(NegOp,
            b.isFloat() ? b.make<arith::NegFOp>(x[0]) : b.sub(b.zero(), x[0]))
DEFINE_BODY(AbsOp, b.isFloat()
                       ? b.make<math::AbsFOp>(x[0])
                       : b.make<arith::MaxSIOp>(x[0], b.sub(b.zero(), x[0])))
DEFINE_BODY(NotOp, b.make<arith::XOrIOp>(x[0], b.integer(-1, x[0])))
DEFINE_BODY(FloorOp, b.make<math::FloorOp>(x[0]))
DEFINE_BODY(ExpOp, b.make<math::ExpOp>(x[0]))
DEFINE_BODY(LogOp, b.make<math::LogOp>(x[0]))
DEFINE_BODY(SqrtOp, b.make<math::SqrtOp>(x[0]))
DEFINE_BODY(RsqrtOp, b.make<math::RsqrtOp>(x[0]))
DEFINE_BODY(SinOp, b.make<math::SinOp>(x[0]))
DEFINE_BODY(CosOp, b.make<math::CosOp>(x[0]))
DEFINE_BODY(TanhOp, b.make<math::TanhOp>(x[0]))
DEFINE_BODY(ErfOp, b.make<math::ErfOp>(x[0]))
DEFINE_BODY(SigmoidOp, b.sigmoid(x[0]))
DEFINE_BODY(ReluOp, (b.pick<arith::MaximumFOp, arith::MaxSIOp>(x[0], b.zero())))
DEFINE_BODY(SiluOp, b.mul(x[0], b.sigmoid(x[0])))
DEFINE_BODY(CompareOp, b.compare(getPredicate(), x[0], x[1]))
DEFINE_BODY(SelectOp, b.select(x[0], x[1], x[2]))

#undef DEFINE_BODY

Value DetachOp::buildScalar(OpBuilder &, ValueRange scalars) {
  return scalars[0];
}

Value RemOp::buildScalar(OpBuilder &builder, ValueRange scalars) {
  Body b(*this, builder, scalars);
  Value x = scalars[0];
  Value y = scalars[1];
  Value remainder = b.truncatedRemainder(x, y);
  Value further = b.roundsFurther(remainder, y);
  return b.select(further, b.add(remainder, y), remainder);
}

Value FloorDivOp::buildScalar(OpBuilder &builder, ValueRange scalars) {
  Body b(*this, builder, scalars);
  Value x = scalars[0];
  Value y = scalars[1];
  Value remainder = b.truncatedRemainder(x, y);
  Value further = b.roundsFurther(remainder, y);
  Value quotient = b.divide(x, y);
  if (!b.isFloat())
    return b.select(further, b.sub(quotient, b.integer(1, x)), quotient);
  // Flooring the rounded quotient would give 10 for 1 // 0.1, where 9 is right.
  Value whole = b.divide(b.sub(x, remainder), y);
  whole = b.make<math::FloorOp>(b.add(whole, b.real(0.5)));
  whole = b.select(further, b.sub(whole, b.real(1)), whole);
  return b.select(b.compare(Comparison::Eq, y, b.zero()), quotient, whole);
}

/// The factor by which GELU multiplies `x`.
static Value buildGeluGate(Body &b, Value x, bool approximate) {
  if (approximate) {
    Value cubic = b.mul(b.mul(x, x), b.real(kGeluCubic));
    return b.sigmoid(b.mul(x, b.add(cubic, b.real(kGeluLinear))));
  }
  Value erf = b.make<math::ErfOp>(b.mul(x, b.real(1 / std::numbers::sqrt2)));
  Value half = b.real(0.5);
  return b.add(b.mul(erf, half), half);
}

Value GeluOp::buildScalar(OpBuilder &builder, ValueRange scalars) {
  Body b(*this, builder, scalars);
  Value x = scalars[0];
  return b.mul(x, buildGeluGate(b, x, getApproximate()));
}

Value GeluGradOp::buildScalar(OpBuilder &builder, ValueRange scalars) {
  Body b(*this, builder, scalars);
  Value x = scalars[1];
  Value gate = buildGeluGate(b, x, getApproximate());
  Value square = b.mul(x, x);
  Value slope;
  if (getApproximate()) {
    Value cubic = b.mul(square, b.real(3 * kGeluCubic));
    Value inner = b.add(cubic, b.real(kGeluLinear));
    slope = b.mul(b.mul(gate, b.sub(b.real(1), gate)), inner);
  } else {
    Value density = b.make<math::ExpOp>(b.mul(square, b.real(-0.5)));
    slope =
        b.mul(density, b.real(std::numbers::inv_sqrtpi / std::numbers::sqrt2));
  }
  return b.mul(scalars[0], b.add(gate, b.mul(x, slope)));
}

Value CastOp::buildScalar(OpBuilder &builder, ValueRange scalars) {
  Body b(*this, builder, scalars);
  Value x = scalars[0];
  Type from = getElementType(getInput());
  Type to = getElementType(getResult());
  if (from == to)
    return x;
  if (to.isInteger(1))
    return b.compare(Comparison::Ne, x, b.zero());

  if (isa<FloatType>(to)) {
    Type wide = b.typeOf(builder.getF32Type());
    if (!b.isFloat())
      x = from.isInteger(1) ? b.make<arith::UIToFPOp>(wide, x)
                            : b.make<arith::SIToFPOp>(wide, x);
    auto roundTo = [&](Type narrow) {
      return b.make<arith::ExtFOp>(
          wide, b.make<arith::TruncFOp>(b.typeOf(narrow), x));
    };
    // Whether an f16 gradient has overflowed must not depend on whether fusion
    // stored it.
    if (from.isF16())
      x = roundTo(from);
    return to.isF32() ? x : roundTo(to);
  }

  Type type = b.typeOf(to);
  if (b.isFloat()) {
    // Converting what does not fit is undefined; it gives the lowest integer.
    double limit =
        std::ldexp(1.0, static_cast<int>(to.getIntOrFloatBitWidth()) - 1);
    Value magnitude = b.make<math::AbsFOp>(x);
    Value fits = b.compare(Comparison::Lt, magnitude, b.real(limit));
    return b.make<arith::FPToSIOp>(type, b.select(fits, x, b.real(-limit)));
  }
  if (from.isInteger(1))
    return b.make<arith::ExtUIOp>(type, x);
  if (from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return b.make<arith::ExtSIOp>(type, x);
  return b.make<arith::TruncIOp>(type, x);
}

// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2,
// 3" (SC 2011). A third scalar, an i64, stands in for the stream number.
Value RandomBitsOp::buildScalar(OpBuilder &builder, ValueRange scalars) {
  Body b(*this, builder, scalars);
  auto word = [&](uint32_t bits) {
    return b.constant(builder.getI32IntegerAttr(static_cast<int32_t>(bits)));
  };
  auto low = [&](Value x) {
    return b.make<arith::TruncIOp>(b.typeOf(builder.getI32Type()), x);
  };
  auto shift = [&](Value x, int64_t bits) {
    return b.make<arith::ShRUIOp>(x, b.integer(bits, x));
  };
  auto widen = [&](Value x) {
    return b.make<arith::ExtUIOp>(b.typeOf(builder.getI64Type()), x);
  };
  auto mix = [&](Value product, Value other, Value key) {
    return b.make<arith::XOrIOp>(
        b.make<arith::XOrIOp>(low(shift(product, 32)), other), key);
  };

  Value index = scalars[1];
  Value stream = scalars.size() > 2 ? low(scalars[2])
                                    : word(static_cast<uint32_t>(getStream()));
  std::array key = {low(scalars[0]), low(shift(scalars[0], 32))};
  std::array counter = {low(shift(index, 2)), low(shift(index, 34)), stream,
                        word(0)};
  std::array multipliers = {b.integer(0xD2511F53, index),
                            b.integer(0xCD9E8D57, index)};
  std::array increments = {word(0x9E3779B9), word(0xBB67AE85)};
  for (int round = 0; round < 10; ++round) {
    if (round > 0)
      key = {b.add(key[0], increments[0]), b.add(key[1], increments[1])};
    Value first = b.mul(widen(counter[0]), multipliers[0]);
    Value second = b.mul(widen(counter[2]), multipliers[1]);
    counter = {mix(second, counter[1], key[0]), low(second),
               mix(first, counter[3], key[1]), low(first)};
  }

  auto hasBit = [&](uint32_t bit) {
    Value masked = b.make<arith::AndIOp>(low(index), word(bit));
    return b.compare(Comparison::Ne, masked, word(0));
  };
  Value odd = hasBit(1);
  Value lower = b.select(odd, counter[1], counter[0]);
  Value upper = b.select(odd, counter[3], counter[2]);
  return b.select(hasBit(2), upper, lower);
}

} // namespace shardwright::nn
