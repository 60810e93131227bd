"""Ops that map elements. PyTorch promotes types implicitly; nn needs the casts written."""

import functools
import math
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.table import Result, translates, writes_back
from shardwright.importer.syntax import Scalar, UnsupportedError, literal

Operand = Value | Scalar

_MAPS = {
    **{name: name for name in ("neg", "abs", "exp", "log", "sqrt", "rsqrt", "sin", "cos")},
    **{name: name for name in ("tanh", "erf", "sigmoid", "relu", "silu", "maximum", "minimum")},
    "mul": "mul",
    "div.Tensor div.Scalar true_divide": "div",
    "remainder": "rem",
    "max.other": "maximum",
    "min.other": "minimum",
    "__and__ bitwise_and logical_and": "and",
    "__or__ bitwise_or logical_or": "or",
    "__xor__ bitwise_xor logical_xor": "xor",
    "bitwise_not logical_not": "not",
}
_ON_BOOLEANS = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}


def _overflows(name: str, operand: Operand, dtype: torch.dtype) -> bool:
    """Whether an f16 op could lose a number, such as 1e-8, that PyTorch keeps in f32."""
    if dtype != torch.float16:
        return False
    if isinstance(operand, Value):
        return name in ("mul", "div", "floor_div") and operand.rank == 0 and operand.dtype != dtype
    limits = torch.finfo(dtype)
    return 0 < abs(operand) < limits.tiny or limits.max < abs(operand) < math.inf


def fitted(ir: Builder, x: Operand, dtype: torch.dtype) -> Value:
    """`x` in `dtype`, for the ops in which PyTorch does not let a number wrap around."""
    if not isinstance(x, Value) and not dtype.is_floating_point and dtype != torch.bool:
        limits = torch.iinfo(dtype)
        # It does let a negative number wrap to an unsigned one.
        if not (limits.min or -limits.max) <= x <= limits.max:
            raise UnsupportedError(f"with the number {x}, which {dtype} cannot hold")
    return ir.cast(x, dtype)


def _check_divisor(ir: Builder, result: Result, divisor: Operand) -> None:
    """nn's integer divisions take 0 for 1, since padding may hold it. PyTorch raises an error."""
    if result.dtype.is_floating_point or 0 in result.shape:
        return
    if isinstance(divisor, Value) or literal(divisor, result.dtype) == "0":
        ir.check(ir.compare("ne", ir.cast(divisor, result.dtype), 0), "an integer is divided by 0")


def _map(name: str, ir: Builder, result: Result, *operands: Operand) -> Value:
    dtype = result.dtype
    if name in ("div", "floor_div", "rem"):
        _check_divisor(ir, result, operands[1])
    if dtype == torch.bool:
        name = _ON_BOOLEANS.get(name, name)
    elif any(_overflows(name, operand, dtype) for operand in operands):
        dtype = torch.float32
    return ir.cast(ir.map(name, *(ir.cast(x, dtype) for x in operands)), result.dtype)


def promote(lhs: Value, rhs: Operand) -> torch.dtype:
    """The type in which PyTorch compares the two."""

    def example(x: Operand) -> Any:
        return (
            torch.empty([1] * x.rank, dtype=x.dtype, device="meta") if isinstance(x, Value) else x
        )

    return torch.result_type(example(lhs), example(rhs))


def _compare(predicate: str, ir: Builder, result: Result, lhs: Value, rhs: Operand) -> Value:
    return ir.compare(predicate, ir.cast(lhs, promote(lhs, rhs)), rhs)


for _names, _name in _MAPS.items():
    translates(_names)(functools.partial(_map, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    translates(_name)(functools.partial(_compare, _name))


def _scaled(ir: Builder, result: Result, x: Operand, alpha: Scalar) -> Operand:
    return x if alpha == 1 else _map("mul", ir, result, x, alpha)


@translates("add")
def _add(ir: Builder, result: Result, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    if isinstance(x, Value) and y == 0 and not result.dtype.is_floating_point:
        return ir.cast(x, result.dtype)
    return _map("add", ir, result, x, _scaled(ir, result, y, alpha))


@translates("sub")
def _sub(ir: Builder, result: Result, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    return _map("sub", ir, result, x, _scaled(ir, result, y, alpha))


@translates("rsub")
def _rsub(ir: Builder, result: Result, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    return _map("sub", ir, result, y, _scaled(ir, result, x, alpha))


@translates("div.Tensor_mode div.Scalar_mode")
def _div(ir: Builder, result: Result, x: Value, y: Operand, rounding_mode: str | None) -> Value:
    dtype = result.dtype
    if dtype.is_floating_point and rounding_mode and not (isinstance(y, Value) and y.rank):
        # PyTorch keeps a lone divisor in f32. Rounding it could change the quotient by 1.
        result = Result(result.shape, torch.float32)
    quotient = _map("floor_div" if rounding_mode == "floor" else "div", ir, result, x, y)
    return ir.cast(_trunc(ir, result, quotient) if rounding_mode == "trunc" else quotient, dtype)


translates("floor_divide")(functools.partial(_div, rounding_mode="floor"))


@translates("fmod")
def _fmod(ir: Builder, result: Result, x: Value, y: Operand) -> Value:
    x, divisor = ir.cast(x, result.dtype), ir.cast(y, result.dtype)
    if not result.dtype.is_floating_point:
        return ir.map("sub", x, ir.map("mul", _map("div", ir, result, x, y), divisor))

    def flipped(value: Value, sign: Value) -> Value:
        # Unlike abs, this passes a gradient at 0.
        return ir.select(ir.compare("lt", sign, 0), ir.map("neg", value), value)

    return flipped(ir.map("rem", flipped(x, x), flipped(divisor, divisor)), x)


@translates("reciprocal")
def _reciprocal(ir: Builder, result: Result, x: Value) -> Value:
    return _map("div", ir, result, 1, x)


@translates("pow")
def _pow(ir: Builder, result: Result, x: Operand, exponent: Operand) -> Any:
    if result.dtype.is_floating_point:
        return _map("pow", ir, result, x, exponent)
    if not isinstance(exponent, int) or exponent < 0:
        return NotImplemented
    power = ir.constant(1, result.dtype, result.shape)
    for digit in f"{exponent:b}":
        power = _map("mul", ir, result, power, power)
        if digit == "1":
            power = _map("mul", ir, result, power, x)
    return power


@translates("floor")
def _floor(ir: Builder, result: Result, x: Value) -> Value:
    return ir.map("floor", x) if x.dtype.is_floating_point else x


@translates("ceil")
def _ceil(ir: Builder, result: Result, x: Value) -> Value:
    return ir.map("neg", _floor(ir, result, ir.map("neg", x)))


@translates("trunc")
def _trunc(ir: Builder, result: Result, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x
    return ir.select(ir.compare("lt", x, 0), _ceil(ir, result, x), _floor(ir, result, x))


@translates("round.default round.decimals")
def _round(ir: Builder, result: Result, x: Value, decimals: int = 0) -> Value:
    """A half goes to the even neighbour."""
    if not x.dtype.is_floating_point:
        return x
    x, scale = ir.cast(x, torch.float32), 10.0 ** abs(decimals)
    there, back = ("mul", "div") if decimals >= 0 else ("div", "mul")
    x = ir.map(there, x, scale)
    down = ir.map("floor", x)
    rest = ir.map("sub", x, down)
    is_odd = ir.compare("ne", ir.map("mul", ir.map("floor", ir.map("mul", down, 0.5)), 2), down)
    goes_up = ir.map("and", ir.compare("eq", rest, 0.5), is_odd)
    goes_up = ir.map("or", ir.compare("gt", rest, 0.5), goes_up)
    rounded = ir.select(goes_up, _ceil(ir, result, x), down)
    return ir.cast(ir.map(back, rounded, scale), result.dtype)


def _shift(is_left: bool, ir: Builder, result: Result, x: Operand, count: Operand) -> Value:
    """As a product with, or a quotient by, a power of two."""
    x, count = (ir.cast(ir.cast(each, result.dtype), torch.int64) for each in (x, count))
    # PyTorch shifts all bits out for a count that is negative, too.
    bits = 8 * result.dtype.itemsize
    is_all = ir.map("or", ir.compare("lt", count, 0), ir.compare("ge", count, bits))
    all_out = ir.constant(0, x.dtype)
    if not is_left:
        all_out = ir.map("neg", ir.cast(ir.compare("lt", x, 0), x.dtype))
    for bit in range(bits.bit_length() - 1):
        moved = ir.map("mul" if is_left else "floor_div", x, 1 << (1 << bit))
        x = ir.select(ir.compare("ne", ir.map("and", count, 1 << bit), 0), moved, x)
    return ir.cast(ir.select(is_all, all_out, x), result.dtype)


translates("__lshift__ bitwise_left_shift")(functools.partial(_shift, True))
translates("__rshift__ bitwise_right_shift")(functools.partial(_shift, False))


@translates("sign sgn")
def _sign(ir: Builder, result: Result, x: Value) -> Value:
    if x.dtype == torch.bool:
        return x
    return _map("sub", ir, result, ir.compare("gt", x, 0), ir.compare("lt", x, 0))


def log1p(ir: Builder, x: Value) -> Value:
    """In f32. log(u) + (x - (u - 1)) / u gives back what rounding 1 + x to u lost."""
    x = ir.cast(x, torch.float32)
    u = ir.map("add", x, 1)
    lost = ir.map("detach", ir.map("div", ir.map("sub", x, ir.map("sub", u, 1)), u))
    lost = ir.select(ir.compare("eq", lost, lost), lost, ir.constant(0, x.dtype))
    return ir.map("add", ir.map("log", u), lost)


@translates("log1p")
def _log1p(ir: Builder, result: Result, x: Value) -> Value:
    return ir.cast(log1p(ir, x), result.dtype)


@translates("isnan")
def _isnan(ir: Builder, result: Result, x: Value) -> Value:
    return ir.compare("ne", x, x)


@translates("gelu")
def _gelu(ir: Builder, result: Result, x: Value, approximate: str = "none") -> Value:
    return ir.op(f"gelu {x}{' {approximate}' if approximate == 'tanh' else ''}", [x], x.shape)


@translates("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def _where(ir: Builder, result: Result, condition: Value, x: Operand, y: Operand) -> Value:
    condition = ir.cast(condition, torch.bool)
    return ir.select(condition, fitted(ir, x, result.dtype), fitted(ir, y, result.dtype))


@translates("masked_fill")
def _masked_fill(ir: Builder, result: Result, x: Value, mask: Value, fill: Operand) -> Value:
    return ir.select(mask, fitted(ir, fill, result.dtype), x)


@translates("to _to_copy type_as prims::convert_element_type")
def _convert(ir: Builder, result: Result, x: Value, *_: Any, **__: Any) -> Value:
    return ir.cast(x, result.dtype)


@translates("detach detach_copy")
def _detach(ir: Builder, result: Result, x: Value) -> Value:
    return ir.map("detach", x) if x.dtype.is_floating_point else x


@writes_back("detach")
def overwrite_unseen(ir: Builder, new: Value, old: Value) -> Value:
    """A write that autograd does not see changes the value, and leaves the gradient as it was."""
    zero = ir.map("sub", old, ir.map("detach", old))
    zero = ir.select(ir.compare("eq", zero, 0), zero, ir.constant(0, old.dtype))
    return ir.map("add", ir.map("detach", new), zero)
