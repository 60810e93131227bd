"""Sorting, and ops that pick by rank or search what is sorted."""

import functools
import math
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.elementwise import Operand, promote
from shardwright.importer.ops.indexing import gather
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import UnsupportedError, extreme


def top_k(ir: Builder, x: Value, dim: int, k: int, *, largest: bool = False) -> list[Value]:
    """The first `k` values of a stable sort, and their indices."""
    keys = ir.cast(x, torch.int8) if x.dtype == torch.bool else x
    shape = (*x.shape[:dim], k, *x.shape[dim + 1 :])
    text = f"top_k {keys} dim {dim}{'' if largest else ' {smallest}'}"
    values, indices = ir.ops(text, [keys], (shape, keys.dtype), (shape, torch.int64))
    return [ir.cast(values, x.dtype), indices]


@translates("topk.default")
def _top_k(
    ir: Builder,
    result: Result,
    x: Value,
    k: int,
    dim: int = -1,
    largest: bool = True,
    *_: Any,
    **__: Any,
) -> list[Value]:
    x, shape = ir.reshape(x, x.shape or (1,)), result.shape or (1,)
    picked = top_k(ir, x, dim % x.rank, shape[dim], largest=largest)
    return [ir.reshape(part, result.shape) for part in picked]


@translates("sort.default sort.stable")
def _sort(
    ir: Builder, result: Result, x: Value, dim: int = -1, descending: bool = False, **_: Any
) -> Any:
    return _top_k(ir, result, x, 0, dim, descending)


def _pick_ranked(ir: Builder, x: Value, dim: int, rank: int) -> list[Value]:
    """The element that has `rank` smaller ones, and its index. `dim` is left with size 1."""
    ranked = top_k(ir, x, dim, rank + 1 if isinstance(rank, int) else x.shape[dim])
    return [ir.slice(part, dim, rank, rank + 1) for part in ranked]


@translates("kthvalue.default")
def _kth_value(
    ir: Builder, result: Result, x: Value, k: int, dim: int = -1, keepdim: bool = False
) -> list[Value]:
    x = ir.reshape(x, x.shape or (1,))
    return [ir.reshape(part, result.shape) for part in _pick_ranked(ir, x, dim % x.rank, k - 1)]


@translates("median.dim")
def _median_along(
    ir: Builder, result: Result, x: Value, dim: int, keepdim: bool = False
) -> list[Value]:
    """The lower of two middle elements, or else the first NaN."""
    x = ir.reshape(x, x.shape or (1,))
    dim %= x.rank
    _, index = _pick_ranked(ir, x, dim, (x.shape[dim] - 1) // 2)
    if x.dtype.is_floating_point:
        largest, place = top_k(ir, x, dim, 1, largest=True)
        index = ir.select(ir.compare("ne", largest, largest), place, index)
    return [ir.reshape(part, result.shape) for part in (gather(ir, x, dim, index), index)]


@translates("median.default")
def _median(ir: Builder, result: Result, x: Value) -> Value:
    """The elements that equal it share its gradient, as they do that of a maximum."""
    if 0 in x.shape:
        raise UnsupportedError("of no elements")
    x = ir.reshape(x, [math.prod(x.shape)])
    is_above = ir.compare("gt", x, _median_along(ir, result, x, 0)[0])
    lowest = ir.constant(extreme(x.dtype, is_lowest=True), x.dtype)
    return ir.reduce("max", ir.select(is_above, lowest, x), [0])


@translates("searchsorted.Tensor searchsorted.Scalar")
def _search(
    ir: Builder,
    result: Result,
    table: Value,
    x: Operand,
    *,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    **_: Any,
) -> Value:
    """By bisection, with PyTorch's probes, which decide the outcome if there is a NaN."""
    last, size = table.rank - 1, table.shape[-1]
    table, x = (ir.cast(each, promote(table, x)) for each in (table, x))
    table = gather(ir, table, last, sorter) if sorter else table
    look_up = functools.partial(gather, ir, table, last)
    if last == 0:
        look_up = functools.partial(_look_up, ir, ir.reshape(table, (size, 1)))
    low, high = (ir.constant(end, torch.int64, result.shape) for end in (0, size))
    candidates = 1
    while candidates <= size:
        middle = ir.map("div", ir.map("add", low, high), 2)
        probe = look_up(ir.map("minimum", middle, size - 1))
        is_before = ir.compare("gt" if right or side == "right" else "ge", probe, x)
        is_before = ir.map("or", is_before, ir.compare("eq", low, high))
        low = ir.select(is_before, low, ir.map("add", middle, 1))
        high, candidates = ir.select(is_before, middle, high), 2 * candidates
    return ir.cast(low, result.dtype)


def _look_up(ir: Builder, column: Value, ids: Value) -> Value:
    rows = ir.op(f"embedding {column}, {ids}", [column, ids], (*ids.shape, 1))
    return ir.reshape(rows, ids.shape)


@translates("bucketize.Tensor bucketize.Scalar")
def _bucketize(ir: Builder, result: Result, x: Operand, table: Value, **options: Any) -> Any:
    return _search(ir, result, table, x, **options)
