"""Products, and the running reductions other than a sum.

Those for which nn has no op take log(n) steps, each of which doubles the elements that a result
covers. So their gradients are exact at a zero or an infinity, and a split dimension sends halos.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.layout import shifted
from shardwright.importer.ops.table import Result, translates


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


def _cummax(ir: Builder, x: Value, dim: int) -> Value:
    return ir.op(f"cummax {x} dim {dim}", [x], x.shape)


@translates("cumprod.default")
def _cumprod(ir: Builder, result: Result, x: Value, dim: int, **_: Any) -> Value:
    x = _widened(ir, x, result.dtype)
    for distance in list_distances(x.shape[dim]):
        x = ir.map("mul", x, shifted(ir, x, dim % x.rank, distance, 1))
    return ir.reshape(ir.cast(x, result.dtype), result.shape)


@translates("logcumsumexp.default")
def _logcumsumexp(ir: Builder, result: Result, x: Value, dim: int) -> Value:
    """Each sum is relative to the largest of its terms."""
    x = _widened(ir, x, result.dtype)
    dim %= x.rank
    most = _cummax(ir, ir.map("detach", x), dim)
    is_infinite = ir.compare("eq", ir.map("abs", most), math.inf)

    def scale(logs: Value, beside_infinity: float) -> Value:
        fixed = ir.constant(beside_infinity, x.dtype)
        return ir.map("exp", ir.select(is_infinite, fixed, ir.map("sub", logs, most)))

    sums = scale(x, 0)
    for distance in list_distances(x.shape[dim]):
        earlier = scale(shifted(ir, most, dim, distance, -math.inf), -math.inf)
        sums = ir.map("add", sums, ir.map("mul", shifted(ir, sums, dim, distance, 0), earlier))
    return ir.reshape(ir.cast(ir.map("add", ir.map("log", sums), most), result.dtype), result.shape)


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
        x = ir.slice(_cumprod(ir, Result(x.shape, x.dtype), x, dim), dim, size - 1, size)
    while (size := x.shape[dim]) != 1:
        paired = size - size % 2
        pairs = ir.map("mul", *(ir.slice(x, dim, first, paired, 2) for first in (0, 1)))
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

    values = flip(_cummax(ir, flip(x), dim))
    leads = ir.map("or", ir.compare("eq", x, values), ir.compare("ne", x, x))
    indices = _cummax(ir, ir.select(leads, ir.iota(x.shape, dim), ir.constant(0, torch.int64)), dim)
    return [ir.reshape(part, result.shape) for part in (ir.cast(values, result.dtype), indices)]


translates("cummax.default")(functools.partial(_running_extremes, False))
translates("cummin.default")(functools.partial(_running_extremes, True))
