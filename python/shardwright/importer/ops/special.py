"""Elementary functions for which nn has no op, to within a few units of f32's last place.

As in piecewise.py, a formula gets a harmless operand where it is not chosen.
"""

import functools
import math
from collections.abc import Callable, Sequence

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.elementwise import log1p
from shardwright.importer.ops.table import Result, translates

Formula = Callable[..., Value]

# From here on, f32 cannot tell the square of a number from that plus 1.
_LARGE = 2.0**13


def _defines(names: str) -> Callable[[Formula], Formula]:
    """Makes a formula on f32 the translation of these ops."""

    def add(formula: Formula) -> Formula:
        @translates(names)
        def translate(ir: Builder, result: Result, *operands: Value) -> Value:
            wide = (ir.cast(x, torch.float32) for x in operands)
            return ir.cast(formula(ir, *wide), result.dtype)

        return formula

    return add


def _number(ir: Builder, value: float) -> Value:
    return ir.constant(value, torch.float32)


def _either(ir: Builder, condition: Value, x: Value, first: Formula, second: Formula) -> Value:
    """`first(x)` where `condition` holds, and else `second(x)`. Both must be finite at 2."""
    harmless = _number(ir, 2)
    chosen = first(ir.select(condition, x, harmless))
    return ir.select(condition, chosen, second(ir.select(condition, harmless, x)))


def _odd(ir: Builder, x: Value, on_positives: Formula) -> Value:
    """Unlike abs and sign, this passes a gradient at 0."""
    is_negative = ir.compare("lt", x, 0)
    y = on_positives(ir.select(is_negative, ir.map("neg", x), x))
    return ir.select(is_negative, ir.map("neg", y), y)


def _polynomial(ir: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    """The constant comes first."""
    total = _number(ir, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = ir.map("add", ir.map("mul", x, total), coefficient)
    return total


@_defines("expm1.default special_expm1.default")
def _expm1(ir: Builder, x: Value) -> Value:
    series = [1 / math.factorial(power) for power in range(1, 10)]
    return _either(
        ir,
        ir.compare("lt", ir.map("abs", x), 0.5),
        x,
        lambda near: ir.map("mul", near, _polynomial(ir, near, series)),
        lambda far: ir.map("sub", ir.map("exp", far), 1),
    )


def _half_exp(ir: Builder, x: Value) -> Value:
    """It is finite a little longer than exp(x) is."""
    root = ir.map("exp", ir.map("mul", x, 0.5))
    return ir.map("mul", ir.map("mul", root, 0.5), root)


@_defines("sinh.default")
def _sinh(ir: Builder, x: Value) -> Value:
    series = [1 / math.factorial(power) for power in range(1, 12, 2)]
    return _either(
        ir,
        ir.compare("lt", ir.map("abs", x), 1),
        x,
        lambda near: ir.map("mul", near, _polynomial(ir, ir.map("mul", near, near), series)),
        lambda far: ir.map("sub", _half_exp(ir, far), _half_exp(ir, ir.map("neg", far))),
    )


@_defines("cosh.default")
def _cosh(ir: Builder, x: Value) -> Value:
    return ir.map("add", _half_exp(ir, x), _half_exp(ir, ir.map("neg", x)))


def _log_of_twice(ir: Builder, x: Value) -> Value:
    return ir.map("add", ir.map("log", x), math.log(2))


@_defines("asinh.default")
def _asinh(ir: Builder, x: Value) -> Value:
    def moderate(a: Value) -> Value:
        square = ir.map("mul", a, a)
        root = ir.map("sqrt", ir.map("add", square, 1))
        return log1p(ir, ir.map("add", a, ir.map("div", square, ir.map("add", root, 1))))

    large = functools.partial(_log_of_twice, ir)
    return _odd(ir, x, lambda a: _either(ir, ir.compare("gt", a, _LARGE), a, large, moderate))


@_defines("acosh.default")
def _acosh(ir: Builder, x: Value) -> Value:
    def moderate(a: Value) -> Value:
        excess = ir.map("sub", a, 1)
        root = ir.map("mul", ir.map("sqrt", excess), ir.map("sqrt", ir.map("add", a, 1)))
        return log1p(ir, ir.map("add", excess, root))

    large = functools.partial(_log_of_twice, ir)
    return _either(ir, ir.compare("gt", x, _LARGE), x, large, moderate)


@_defines("atanh.default")
def _atanh(ir: Builder, x: Value) -> Value:
    return ir.map("mul", ir.map("sub", log1p(ir, x), log1p(ir, ir.map("neg", x))), 0.5)


@_defines("tan.default")
def _tan(ir: Builder, x: Value) -> Value:
    return ir.map("div", ir.map("sin", x), ir.map("cos", x))


def _sign_of(ir: Builder, x: Value) -> Value:
    """1 or -1, also for a zero."""
    is_negative = ir.compare("lt", ir.map("div", _number(ir, 1), x), 0)
    is_negative = ir.map("or", is_negative, ir.compare("lt", x, 0))
    return ir.select(is_negative, _number(ir, -1), _number(ir, 1))


def _small_atan(ir: Builder, slope: Value) -> Value:
    """For a slope from -1 to 1. The series converges fast for the angle from the nearest octant."""
    is_steep = ir.compare("gt", ir.map("abs", slope), math.tan(math.pi / 8))
    nearest = ir.select(is_steep, _sign_of(ir, slope), _number(ir, 0))
    across = ir.map("add", ir.map("mul", slope, nearest), 1)
    rest = ir.map("div", ir.map("sub", slope, nearest), across)
    series = [(-1) ** term / (2 * term + 1) for term in range(10)]
    angle = ir.map("mul", rest, _polynomial(ir, ir.map("mul", rest, rest), series))
    return ir.map("add", angle, ir.map("mul", nearest, math.pi / 4))


@_defines("atan2.default")
def _atan2(ir: Builder, y: Value, x: Value) -> Value:
    height, width = ir.map("abs", y), ir.map("abs", x)
    up, right = _sign_of(ir, y), _sign_of(ir, x)
    is_steep = ir.compare("gt", height, width)
    rise, run = ir.select(is_steep, x, y), ir.select(is_steep, y, x)
    # Two zeros lie on the x axis, and two infinities on a diagonal.
    is_zero = ir.map("and", ir.compare("eq", height, 0), ir.compare("eq", width, 0))
    is_infinite = ir.compare("eq", ir.map("minimum", height, width), math.inf)
    rise = ir.select(is_zero, _number(ir, 0), ir.select(is_infinite, up, rise))
    run = ir.select(ir.map("or", is_zero, is_infinite), right, run)
    angle = _small_atan(ir, ir.map("div", rise, run))
    half_turn = ir.select(ir.compare("lt", right, 0), ir.map("mul", up, math.pi), _number(ir, 0))
    from_y_axis = ir.map("sub", ir.map("mul", up, math.pi / 2), angle)
    return ir.select(is_steep, from_y_axis, ir.map("add", angle, half_turn))


@_defines("atan.default")
def _atan(ir: Builder, x: Value) -> Value:
    return _atan2(ir, x, _number(ir, 1))


def _other_leg(ir: Builder, x: Value) -> Value:
    return ir.map("sqrt", ir.map("mul", ir.map("sub", _number(ir, 1), x), ir.map("add", x, 1)))


@_defines("asin.default")
def _asin(ir: Builder, x: Value) -> Value:
    return _atan2(ir, x, _other_leg(ir, x))


@_defines("acos.default")
def _acos(ir: Builder, x: Value) -> Value:
    return _atan2(ir, _other_leg(ir, x), x)


@_defines("exp2.default special_exp2.default")
def _exp2(ir: Builder, x: Value) -> Value:
    return ir.map("pow", _number(ir, 2), x)


def _logarithm(base: int, ir: Builder, x: Value) -> Value:
    """Exact for a power of the base, since its floor or its ceiling is often taken."""
    scale = 1 / math.log(base)
    whole = ir.map("floor", ir.map("add", ir.map("mul", ir.map("log", x), scale), 0.5))
    is_normal = ir.compare("lt", ir.map("abs", whole), math.floor(math.log(2.0**127, base)))
    whole = ir.map("detach", ir.select(is_normal, whole, _number(ir, 0)))
    rest = ir.map("div", x, ir.map("pow", _number(ir, base), whole))
    return ir.map("add", ir.map("mul", ir.map("log", rest), scale), whole)


_defines("log2.default")(functools.partial(_logarithm, 2))
_defines("log10.default")(functools.partial(_logarithm, 10))
