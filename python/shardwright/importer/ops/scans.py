"""Products, and the running reductions other than a sum.

Those for which nn has no op take log(n) steps, each of which doubles the elements that a result
covers. So their gradients are exact at a zero or an infinity, and a split dimension sends halos.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.layout import shifted
from shardwright.importer.ops.table import Result, translates

Combine = Callable[[Builder, Value, Value], Value]


def list_distances(size: int) -> Iterator[int]:
    distance = 1
    while distance < size:
        yield distance
        distance *= 2


def _widened(ir: Builder, x: Value, dtype: torch.dtype) -> Value:
    """`x` in `dtype`, and then in a type that can accumulate, with at least one dimension."""
    x = ir.reshape(ir.cast(x, dtype), x.shape or (1,))
    if dtype.is_floating_point:
        return ir.cast(x, torch.float32)
    return ir.cast(x, torch.int8) if dtype == torch.bool else x


def _multiply(ir: Builder, a: Value, b: Value) -> Value:
    return ir.map("mul", a, b)


def _add_in_logs(ir: Builder, a: Value, b: Value) -> Value:
    most = ir.map("detach", ir.map("maximum", a, b))
    is_infinite, zero = ir.compare("eq", ir.map("abs", most), math.inf), ir.constant(0, a.dtype)
    first, second = (ir.select(is_infinite, zero, ir.map("sub", x, most)) for x in (a, b))
    total = ir.map("add", ir.map("exp", first), ir.map("exp", second))
    return ir.map("add", ir.map("log", total), most)


def _scan(
    combine: Combine, neutral: float, ir: Builder, result: Result, x: Value, dim: int, **_: Any
) -> Value:
    x = _widened(ir, x, result.dtype)
    for distance in list_distances(x.shape[dim]):
        x = combine(ir, x, shifted(ir, x, dim % x.rank, distance, neutral))
    return ir.reshape(ir.cast(x, result.dtype), result.shape)


translates("cumprod.default")(functools.partial(_scan, _multiply, 1))
translates("logcumsumexp.default")(functools.partial(_scan, _add_in_logs, -math.inf))


@translates("prod.default prod.dim_int")
def _prod(
    ir: Builder, result: Result, x: Value, dim: int | None = None, *_: Any, **__: Any
) -> Value:
    if 0 in x.shape:
        return ir.constant(1, result.dtype, result.shape)
    if dim is None:
        x, dim = ir.reshape(x, [math.prod(x.shape)]), 0
    x = _widened(ir, x, result.dtype)
    dim, size = dim % x.rank, x.shape[dim]
    if not isinstance(size, int):  # To halve a size that varies would fix it, bit by bit.
        x = ir.slice(_scan(_multiply, 1, ir, Result(x.shape, x.dtype), x, dim), dim, size - 1, size)
    while (size := x.shape[dim]) != 1:
        paired = size - size % 2
        pairs = _multiply(ir, *(ir.slice(x, dim, first, paired, 2) for first in (0, 1)))
        x = ir.concat([pairs, ir.slice(x, dim, paired, size)], dim) if size % 2 else pairs
    return ir.reshape(ir.cast(x, result.dtype), result.shape)


def _running_extremes(
    smallest: bool, ir: Builder, result: Result, x: Value, dim: int
) -> list[Value]:
    """Of equal elements, PyTorch names the last."""
    x = _widened(ir, x, result.dtype)
    dim %= x.rank

    def flip(value: Value) -> Value:
        return ir.map("neg" if x.dtype.is_floating_point else "not", value) if smallest else value

    def run(value: Value) -> Value:
        return ir.op(f"cummax {value} dim {dim}", [value], value.shape)

    values = flip(run(flip(x)))
    leads = ir.map("or", ir.compare("eq", x, values), ir.compare("ne", x, x))
    indices = run(ir.select(leads, ir.iota(x.shape, dim), ir.constant(0, torch.int64)))
    return [ir.reshape(part, result.shape) for part in (ir.cast(values, result.dtype), indices)]


translates("cummax.default")(functools.partial(_running_extremes, False))
translates("cummin.default")(functools.partial(_running_extremes, True))
