"""Ops that write elements where the values of another tensor say, or count those values."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from shardwright.importer.builder import Builder, Intent, Value, resized
from shardwright.importer.markers import BINCOUNT
from shardwright.importer.ops.indexing import (
    from_end,
    gather,
    is_below,
    is_mask,
    join_indices,
    scatter,
    take,
)
from shardwright.importer.ops.layout import shifted
from shardwright.importer.ops.ordering import top_k
from shardwright.importer.ops.scans import list_distances
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import Scalar, UnsupportedError, extreme

# Takes the builder, a tensor, a dimension, and indices and updates of one shape.
Write = Callable[[Builder, Value, int, Value, Value], Value]

# By the names of all of PyTorch's scatters.
_KINDS = {"sum": "sum", "add": "sum", "mean": "mean", "amax": "max", "amin": "min"}
_KINDS |= {"prod": "prod", "multiply": "prod"}


def _multiply(ir: Builder, x: Value, dim: int, indices: Value, updates: Value) -> Value:
    """Sorted by index, the updates of one element are a run, and a scan gives its product."""
    size = x.shape[dim]
    ir.check(is_below(ir, indices, size), f"a scatter index is out of range for dimension {dim}")
    indices, order = top_k(ir, ir.cast(indices, torch.int64), dim, indices.shape[dim])
    products, one = gather(ir, updates, dim, order), ir.constant(1, x.dtype)
    for distance in list_distances(indices.shape[dim]):
        is_in_run = ir.compare("eq", indices, shifted(ir, indices, dim, distance, -1))
        earlier = ir.select(is_in_run, shifted(ir, products, dim, distance, 1), one)
        products = ir.map("mul", products, earlier)
    is_last = ir.compare("ne", indices, shifted(ir, indices, dim, -1, -1))
    ends = ir.select(is_last, indices, ir.constant(-1, torch.int64))
    ones = ir.constant(1, x.dtype, x.shape)
    return ir.map("mul", x, scatter(ir, ones, dim, ends, products, is_checked=False))


def _reduce(
    kind: str, includes_self: bool, ir: Builder, x: Value, dim: int, indices: Value, updates: Value
) -> Value:
    if x.dtype == torch.bool:
        x, updates = (ir.cast(each, torch.int8) for each in (x, updates))
        kind = "min" if kind in ("min", "prod") else "max"
        return ir.cast(_reduce(kind, includes_self, ir, x, dim, indices, updates), torch.bool)
    if kind == "mean" or not includes_self:
        counts = _count(ir, x.shape, dim, indices, is_checked=False)
    if not includes_self:
        neutral = {"sum": 0, "mean": 0, "prod": 1}.get(kind, extreme(x.dtype, kind == "max"))
        x = ir.select(ir.compare("gt", counts, 0), ir.constant(neutral, x.dtype), x)
    if kind == "prod":
        return _multiply(ir, x, dim, indices, updates)
    if kind != "mean":
        return scatter(ir, x, dim, indices, updates, kind)
    counts = ir.map("add" if includes_self else "maximum", counts, 1)
    sums = scatter(ir, x, dim, indices, updates, "sum")
    return ir.map("div" if x.dtype.is_floating_point else "floor_div", sums, counts)


def _count(
    ir: Builder, shape: Sequence[int], dim: int, indices: Value, *, is_checked: bool
) -> Value:
    zeros, ones = ir.constant(0, torch.int64, shape), ir.constant(1, torch.int64, indices.shape)
    return scatter(ir, zeros, dim, indices, ones, "sum", is_checked=is_checked)


def _writer(reduce: str | None, includes_self: bool = True) -> Write:
    return functools.partial(_reduce, _KINDS[reduce], includes_self) if reduce else scatter


@translates("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def _scatter(
    ir: Builder,
    result: Result,
    x: Value,
    dim: int,
    indices: Value,
    updates: Value | Scalar,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if 0 in indices.shape:
        return x
    x, indices = (ir.reshape(value, value.shape or (1,)) for value in (x, indices))
    dim, updates = dim % x.rank, ir.cast(updates, x.dtype)
    for other in range(updates.rank):
        updates = ir.slice(updates, other, 0, indices.shape[other])
    updates = ir.broadcast(updates, indices.shape)

    def write(part: Value, first: int) -> Value:
        """The indices may cover only a corner of `x`, in the dimensions from `first` on."""
        if first == x.rank:
            return _writer(reduce, include_self)(ir, part, dim, indices, updates)
        size, covered = x.shape[first], indices.shape[first]
        if first == dim or size == covered:
            return write(part, first + 1)
        corner = write(ir.slice(part, first, 0, covered), first + 1)
        return ir.concat([corner, ir.slice(part, first, covered, size)], first)

    return ir.reshape(write(x, 0), result.shape)


translates("scatter_add.default")(functools.partial(_scatter, reduce="sum"))


def _put(
    ir: Builder, x: Value, dim: int, indices: Value, updates: Value, write: Write = scatter
) -> Value:
    """`updates` broadcasts to `x` with the shape of `indices` in place of `dim`."""
    count = math.prod(indices.shape)
    if count == 0:
        return x
    shape = resized(x.shape, dim, count)
    updates = ir.broadcast(updates, (*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :]))
    indices = ir.broadcast(ir.reshape(indices, [count]), shape, [dim])
    return write(ir, x, dim, indices, ir.reshape(updates, shape))


@translates("index_copy.default index_reduce.default")
def _index_write(
    ir: Builder,
    result: Result,
    x: Value,
    dim: int,
    indices: Value,
    updates: Value,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    x, indices = (ir.reshape(value, value.shape or (1,)) for value in (x, indices))
    written = _put(ir, x, dim % x.rank, indices, updates, _writer(reduce, include_self))
    return ir.reshape(written, result.shape)


@translates("index_add.default")
def _index_add(
    ir: Builder,
    result: Result,
    x: Value,
    dim: int,
    indices: Value,
    updates: Value,
    alpha: Scalar = 1,
) -> Any:
    if alpha != 1:
        updates = ir.map("and" if x.dtype == torch.bool else "mul", updates, alpha)
    return _index_write(ir, result, x, dim, indices, updates, "sum")


@translates("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(
    ir: Builder, result: Result, x: Value, dim: int, indices: Value, value: Value | Scalar
) -> Value:
    """By a mask, since an index that repeats counts once in the gradient of `value`."""
    x = ir.reshape(x, x.shape or (1,))
    size = x.shape[dim]
    nowhere = ir.constant(False, torch.bool, [size])
    chosen = _put(ir, nowhere, 0, from_end(ir, indices, size), ir.constant(True, torch.bool))
    chosen = ir.broadcast(chosen, x.shape, [dim % x.rank])
    return ir.reshape(ir.select(chosen, ir.cast(value, x.dtype), x), result.shape)


@translates("put.default")
def _put_flat(
    ir: Builder, result: Result, x: Value, indices: Value, updates: Value, accumulate: bool = False
) -> Value:
    size, updates = math.prod(x.shape), ir.reshape(updates, indices.shape)
    write = _writer("sum" if accumulate else None)
    flat = _put(ir, ir.reshape(x, [size]), 0, from_end(ir, indices, size), updates, write)
    return ir.reshape(flat, result.shape)


def _put_at(
    ir: Builder, x: Value, given: Mapping[int, Value], values: Value, write: Write
) -> Value:
    """As in reading by index, dimensions that are not adjacent move to the front."""
    indices = {dim: from_end(ir, index, x.shape[dim]) for dim, index in given.items()}
    row, dims = join_indices(ir, x, indices), list(indices)
    others = [dim for dim in range(x.rank) if dim not in indices]
    place = dims[0] if dims[-1] - dims[0] + 1 == len(dims) else 0
    order = others[:place] + dims + others[place:]
    moved = ir.transpose(x, order)
    sizes = [x.shape[dim] for dim in others]
    flat = ir.reshape(moved, (*sizes[:place], math.prod(x.shape[d] for d in dims), *sizes[place:]))
    values = _drop_leading(ir, values, len(others) + row.rank)
    written = ir.reshape(_put(ir, flat, place, row, values, write), moved.shape)
    return ir.transpose(written, [order.index(dim) for dim in range(x.rank)])


def _drop_leading(ir: Builder, values: Value, rank: int) -> Value:
    """PyTorch drops the leading dimensions of size 1 that the values have too many."""
    return ir.reshape(values, values.shape[max(0, values.rank - rank) :])


def _deal_out(ir: Builder, rows: Value, dim: int, mask: Value) -> tuple[Value, Value]:
    """Gives each true element of `mask` the next of the `rows` along `dim`, and counts them.

    The mask's dimensions replace `dim`. Its false elements get rows that mean nothing.
    """
    flags = ir.reshape(ir.cast(mask, torch.int64), [math.prod(mask.shape)])
    count = ir.reduce("sum", flags, [0])
    shape = (*rows.shape[:dim], *mask.shape, *rows.shape[dim + 1 :])
    if rows.shape[dim] == 0:
        return ir.constant(0, rows.dtype, shape), count
    before = ir.map("sub", ir.op(f"cumsum {flags} dim 0", [flags], flags.shape), flags)
    dealt = take(ir, rows, dim, ir.map("minimum", before, rows.shape[dim] - 1))
    return ir.reshape(dealt, shape), count


@translates("index_put.default")
def _index_put(
    ir: Builder,
    result: Result,
    x: Value,
    subscripts: Sequence[Value | None],
    values: Value,
    accumulate: bool = False,
) -> Value:
    given = {dim: index for dim, index in enumerate(subscripts) if index is not None}
    values = ir.cast(values, x.dtype)
    if not any(map(is_mask, given.values())):
        return _put_at(ir, x, given, values, _writer("sum" if accumulate else None))
    if len(given) > 1:
        raise UnsupportedError("with a mask beside another index; use torch.where")
    ((dim, mask),) = given.items()
    mask, rest = ir.cast(mask, torch.bool), x.shape[dim + mask.rank :]
    # In the shape of the values, one dimension stands for all of the mask's.
    rank = dim + 1 + len(rest)
    values = _drop_leading(ir, values, rank)
    shape = (1,) * (rank - values.rank) + values.shape
    if shape[dim] == 1:
        values = ir.reshape(values, (*shape[:dim], *[1] * mask.rank, *shape[dim + 1 :]))
    else:
        values, count = _deal_out(ir, ir.reshape(values, shape), dim, mask)
        fits = ir.compare("eq", count, shape[dim])
        ir.check(fits, "the mask does not select as many places as there are values")
    if accumulate:
        values = ir.map("or" if x.dtype == torch.bool else "add", x, values)
    return ir.select(ir.reshape(mask, mask.shape + (1,) * len(rest)), values, x)


@translates("masked_scatter.default")
def _masked_scatter(ir: Builder, result: Result, x: Value, mask: Value, source: Value) -> Value:
    """Along the last dimensions that the mask is the same for, the source goes in whole rows."""
    if 0 in result.shape:
        return ir.broadcast(x, result.shape)
    mask = ir.unexpanded.get(mask.name, mask)
    shape = (1,) * (len(result.shape) - mask.rank) + mask.shape
    rank = max((dim + 1 for dim, size in enumerate(shape) if size != 1), default=0)
    mask = ir.broadcast(ir.reshape(mask, shape[:rank]), result.shape[:rank])
    row, total = result.shape[rank:], math.prod(source.shape)
    rows = total // math.prod(row)
    if total != rows * math.prod(row):
        source = ir.slice(ir.reshape(source, [total]), 0, 0, rows * math.prod(row))
    dealt, count = _deal_out(ir, ir.reshape(source, (rows, *row)), 0, mask)
    ir.check(ir.compare("le", count, rows), "the mask selects more places than there are values")
    return ir.select(ir.reshape(mask, mask.shape + (1,) * len(row)), dealt, x)


@translates(BINCOUNT.name())
def _bincount(ir: Builder, result: Result, ids: Value, weights: Value | None, length: int) -> Value:
    ids = ir.cast(ids, torch.int64)
    message = f"bincount takes numbers from 0 to {length - 1} here; give it a larger minlength"
    ir.check(is_below(ir, ids, length), message)
    if weights is None:
        return _count(ir, [length], 0, ids, is_checked=False)
    zeros = ir.constant(0, result.dtype, [length])
    return scatter(ir, zeros, 0, ids, weights, "sum", is_checked=False)


@translates("histc.default")
def _histc(
    ir: Builder, result: Result, x: Value, bins: int = 100, min: Scalar = 0, max: Scalar = 0
) -> Value:
    x = ir.cast(x, torch.float32).meant_as(Intent.EXPLICIT)
    x = ir.reshape(ir.map("detach", x), [math.prod(x.shape)])
    if min != max:
        low, high = ir.constant(min, x.dtype), ir.constant(max, x.dtype)
    else:
        low, high = ir.reduce("min", x, [0]), ir.reduce("max", x, [0])
        margin = ir.cast(ir.compare("eq", low, high), x.dtype)
        low, high = ir.map("sub", low, margin), ir.map("add", high, margin)
    place = ir.map("div", ir.map("mul", ir.map("sub", x, low), bins), ir.map("sub", high, low))
    place = ir.map("minimum", ir.cast(place, torch.int64), bins - 1)
    inside = ir.map("and", ir.compare("ge", x, low), ir.compare("le", x, high))
    place = ir.select(inside, place, ir.constant(-1, torch.int64))
    return ir.cast(_count(ir, [bins], 0, place, is_checked=False), result.dtype)
