"""Views that show an element twice, or whose elements are no box of their base."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from shardwright.importer.aliases import Variable, View
from shardwright.importer.builder import Builder, Value, resized
from shardwright.importer.ops.indexing import gather, scatter, take
from shardwright.importer.ops.table import Result, translates, writes_back
from shardwright.importer.ops.windows import Slide, windows
from shardwright.importer.syntax import UnsupportedError


def write_through(ir: Builder, base: Value, views: Sequence[View], new: Value) -> Value:
    """`base` after a write to the last of `views`, each of which is a view of the one before.

    Applied to the numbers of the base's elements, the views tell where each new element goes.
    """
    if not all(view.only_moves for view in views):
        raise UnsupportedError(
            "through detach() or a complex view, to a view that may show an element twice"
        )
    count, written = math.prod(base.shape), math.prod(new.shape)
    numbers = ir.reshape(ir.iota([count], 0), base.shape)
    for view in views:
        numbers = view.read(numbers)
    numbers, new = (ir.reshape(x, [written]) for x in (numbers, new))
    flat = scatter(ir, ir.reshape(base, [count]), 0, numbers, new, is_checked=False)
    return ir.reshape(flat, base.shape)


def address_memory(
    x: Variable, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of an as_strided, as a view of the tensor that owns the memory."""
    memory = x.owner.example
    order = memory.dim_order()
    if memory.dtype != x.example.dtype or not memory.permute(order).is_contiguous():
        raise UnsupportedError("on memory that has gaps or another type; call contiguous() first")
    offset = x.example.storage_offset() if storage_offset is None else storage_offset
    return [x.owner, size, stride, offset - memory.storage_offset()], {"order": order}


@translates("as_strided.default")
def _as_strided(
    ir: Builder,
    result: Result,
    x: Value,
    size: Sequence[int],
    stride: Sequence[int],
    offset: int,
    order: Sequence[int],
) -> Value:
    places = ir.constant(offset, torch.int64, result.shape)
    for dim, step in enumerate(stride):
        places = ir.map("add", places, ir.map("mul", ir.iota(result.shape, dim), step))
    memory = ir.reshape(ir.transpose(x, order), [math.prod(x.shape)])
    return ir.reshape(take(ir, memory, 0, places), result.shape)


@translates("unfold unfold_copy")
def _unfold(ir: Builder, result: Result, x: Value, dim: int, size: int, step: int) -> Value:
    if 0 in result.shape:
        return ir.constant(0, x.dtype, result.shape)
    if x.rank == 0:
        return ir.reshape(x, result.shape)
    dim %= x.rank
    return windows(ir, x, dim, [Slide(result.shape[dim], size, step)])


def _with_matrix_last(x: Value, rows: int, columns: int) -> list[int]:
    pair = [rows % x.rank, columns % x.rank]
    return [dim for dim in range(x.rank) if dim not in pair] + pair


@translates("diagonal.default diagonal_copy.default")
def _diagonal(
    ir: Builder, result: Result, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    if 0 in result.shape:
        return ir.constant(0, x.dtype, result.shape)
    x, first = ir.transpose(x, _with_matrix_last(x, dim1, dim2)), max(-offset, 0)
    x = ir.slice(x, x.rank - 2, first, first + result.shape[-1])
    columns = ir.map("add", ir.iota((*result.shape, 1), x.rank - 2), max(offset, 0))
    return ir.reshape(gather(ir, x, x.rank - 1, columns), result.shape)


@writes_back("diagonal.default")
def _diagonal_back(
    ir: Builder, view: Value, base: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    if 0 in view.shape:
        return base
    order = _with_matrix_last(base, dim1, dim2)
    x, last = ir.transpose(base, order), view.rank - 1
    rows, first = x.shape[-2], max(-offset, 0)
    if isinstance(rest := rows - first - view.shape[last], int):
        before, after = (
            [ir.constant(0, x.dtype, resized(view.shape, last, count))] if count else []
            for count in (first, rest)
        )
        for_rows = ir.concat([*before, view, *after], last)
    else:  # The number of rows below the diagonal's end varies, and may be 0.
        places = ir.map("maximum", ir.map("sub", ir.iota([rows], 0), first), 0)
        for_rows = take(ir, view, last, ir.map("minimum", places, view.shape[last] - 1))
    for_rows = ir.reshape(for_rows, (*x.shape[:-1], 1))
    columns = ir.map("add", ir.iota((rows, 1), 0), offset)
    x = ir.select(ir.compare("eq", ir.iota(x.shape[-1:], 0), columns), for_rows, x)
    return ir.transpose(x, [order.index(dim) for dim in range(x.rank)])


@translates("diagonal_scatter.default")
def _diagonal_scatter(
    ir: Builder, result: Result, base: Value, view: Value, *args: int, **kwargs: int
) -> Any:
    return _diagonal_back(ir, ir.cast(view, base.dtype), base, *args, **kwargs)
