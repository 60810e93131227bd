"""Ops that map elements. PyTorch promotes types implicitly; nn needs the casts written."""

import functools
import math
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import Scalar

Operand = Value | Scalar

_MAPS = {
    **{name: name for name in ("neg", "abs", "exp", "log", "sqrt", "rsqrt", "sin", "cos")},
    **{name: name for name in ("tanh", "erf", "sigmoid", "relu", "silu", "maximum", "minimum")},
    "mul": "mul",
    "div.Tensor div.Scalar true_divide": "div",
    "floor_divide": "floor_div",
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


def _map(name: str, ir: Builder, result: Result, *operands: Operand) -> Value:
    dtype = result.dtype
    if dtype == torch.bool:
        name = _ON_BOOLEANS.get(name, name)
    elif any(_overflows(name, operand, dtype) for operand in operands):
        dtype = torch.float32
    return ir.cast(ir.map(name, *(ir.cast(x, dtype) for x in operands)), result.dtype)


def _compare(predicate: str, ir: Builder, result: Result, lhs: Value, rhs: Operand) -> Value:
    def example(x: Operand) -> Any:
        return torch.empty(x.shape, dtype=x.dtype, device="meta") if isinstance(x, Value) else x

    return ir.compare(predicate, ir.cast(lhs, torch.result_type(example(lhs), example(rhs))), rhs)


for _names, _name in _MAPS.items():
    translates(_names)(functools.partial(_map, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    translates(_name)(functools.partial(_compare, _name))


def _scaled(ir: Builder, result: Result, x: Operand, alpha: Scalar) -> Operand:
    return x if alpha == 1 else _map("mul", ir, result, x, alpha)


@translates("add")
def _add(ir: Builder, result: Result, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    return _map("add", ir, result, x, _scaled(ir, result, y, alpha))


@translates("sub")
def _sub(ir: Builder, result: Result, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    return _map("sub", ir, result, x, _scaled(ir, result, y, alpha))


@translates("rsub")
def _rsub(ir: Builder, result: Result, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    return _map("sub", ir, result, y, _scaled(ir, result, x, alpha))


@translates("div.Tensor_mode div.Scalar_mode")
def _div(ir: Builder, result: Result, x: Value, y: Operand, rounding_mode: str | None) -> Value:
    quotient = _map("floor_div" if rounding_mode == "floor" else "div", ir, result, x, y)
    return _trunc(ir, result, quotient) if rounding_mode == "trunc" else quotient


@translates("fmod")
def _fmod(ir: Builder, result: Result, x: Value, y: Operand) -> Value:
    x, divisor = ir.cast(x, result.dtype), ir.cast(y, result.dtype)
    size = ir.map("rem", ir.map("abs", x), ir.map("abs", divisor))
    return ir.select(ir.compare("lt", x, 0), ir.map("neg", size), size)


@translates("reciprocal")
def _reciprocal(ir: Builder, result: Result, x: Value) -> Value:
    return _map("div", ir, result, 1, x)


@translates("pow")
def _pow(ir: Builder, result: Result, x: Operand, exponent: Operand) -> Any:
    if result.dtype.is_floating_point:
        return _map("pow", ir, result, x, exponent)
    if not isinstance(exponent, int) or not 0 <= exponent < 64:
        return NotImplemented
    power = ir.constant(1, result.dtype, result.shape)
    for _ in range(exponent):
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


@translates("sign sgn")
def _sign(ir: Builder, result: Result, x: Value) -> Value:
    return _map("sub", ir, result, ir.compare("gt", x, 0), ir.compare("lt", x, 0))


@translates("log1p")
def _log1p(ir: Builder, result: Result, x: Value) -> Value:
    # log(u) + (x - (u - 1)) / u gives back what rounding 1 + x to u lost.
    x = ir.cast(x, torch.float32)
    u = ir.map("add", x, 1)
    lost = ir.map("detach", ir.map("div", ir.map("sub", x, ir.map("sub", u, 1)), u))
    lost = ir.select(ir.compare("eq", lost, lost), lost, ir.constant(0, x.dtype))
    return ir.cast(ir.map("add", ir.map("log", u), lost), result.dtype)


@translates("isnan")
def _isnan(ir: Builder, result: Result, x: Value) -> Value:
    return ir.compare("ne", x, x)


@translates("gelu")
def _gelu(ir: Builder, result: Result, x: Value, approximate: str = "none") -> Value:
    return ir.op(f"gelu {x}{' {approximate}' if approximate == 'tanh' else ''}", [x], x.shape)


@translates("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def _where(ir: Builder, result: Result, condition: Value, x: Operand, y: Operand) -> Value:
    return ir.select(condition, ir.cast(x, result.dtype), ir.cast(y, result.dtype))


@translates("masked_fill")
def _masked_fill(ir: Builder, result: Result, x: Value, mask: Value, fill: Operand) -> Value:
    return ir.select(mask, ir.cast(fill, result.dtype), x)


@translates("clamp clamp_min")
def _clamp(
    ir: Builder, result: Result, x: Value, min: Operand | None = None, max: Operand | None = None
) -> Value:
    # Unlike maximum and minimum, this gives x the whole gradient at a bound, as PyTorch does.
    x = ir.cast(x, result.dtype)
    for predicate, bound in (("lt", min), ("gt", max)):
        if bound is not None:
            value = ir.cast(bound, result.dtype)
            x = ir.select(ir.compare(predicate, x, value), value, x)
    return x


@translates("clamp_max")
def _clamp_max(ir: Builder, result: Result, x: Value, max: Operand) -> Any:
    return _clamp(ir, result, x, max=max)


@translates("to _to_copy type_as prims::convert_element_type")
def _convert(ir: Builder, result: Result, x: Value, *_: Any, **__: Any) -> Value:
    return ir.cast(x, result.dtype)


@translates("detach detach_copy")
def _detach(ir: Builder, result: Result, x: Value) -> Value:
    return ir.map("detach", x) if x.dtype.is_floating_point else x
