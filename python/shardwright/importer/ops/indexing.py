"""Ops that pick elements by the values of another tensor."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value, resized
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import Scalar, UnsupportedError


@translates("embedding")
def _embedding(
    ir: Builder,
    result: Result,
    table: Value,
    ids: Value,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    if scale_grad_by_freq:
        raise UnsupportedError("with scale_grad_by_freq")
    padding = f" {{padding_idx = {padding_idx}}}" if padding_idx >= 0 else ""
    return ir.op(f"embedding {table}, {ids}{padding}", [table, ids], result.shape)


def gather(ir: Builder, x: Value, dim: int, indices: Value) -> Value:
    return ir.op(f"gather {x}, {indices} dim {dim}", [x, indices], indices.shape)


@translates("gather.default")
def _gather(ir: Builder, result: Result, x: Value, dim: int, indices: Value, **_: Any) -> Value:
    x, indices = (ir.reshape(value, value.shape or (1,)) for value in (x, indices))
    for other in range(x.rank):
        if other != dim % x.rank:
            x = ir.slice(x, other, 0, indices.shape[other])
    return ir.reshape(gather(ir, x, dim % x.rank, indices), result.shape)


def scatter(
    ir: Builder, x: Value, dim: int, indices: Value, updates: Value, *, is_checked: bool = True
) -> Value:
    text = f"scatter {x}, {indices}, {updates} dim {dim}{'' if is_checked else ' {unchecked}'}"
    return ir.op(text, [x, indices, updates], x.shape)


@translates("scatter.src scatter.value")
def _scatter(
    ir: Builder, result: Result, x: Value, dim: int, indices: Value, updates: Value | Scalar
) -> Value:
    if 0 in indices.shape:
        return x
    x, indices = (ir.reshape(value, value.shape or (1,)) for value in (x, indices))
    dim, updates = dim % x.rank, ir.cast(updates, x.dtype)
    for other in range(updates.rank):
        updates = ir.slice(updates, other, 0, indices.shape[other])

    def write(part: Value, first: int) -> Value:
        """The indices may cover only a corner of `x`, in the dimensions from `first` on."""
        if first == x.rank:
            return scatter(ir, part, dim, indices, ir.broadcast(updates, indices.shape))
        size, covered = x.shape[first], indices.shape[first]
        if first == dim or size == covered:
            return write(part, first + 1)
        corner = write(ir.slice(part, first, 0, covered), first + 1)
        return ir.concat([corner, ir.slice(part, first, covered, size)], first)

    return ir.reshape(write(x, 0), result.shape)


def _put(ir: Builder, x: Value, dim: int, indices: Value, updates: Value) -> Value:
    """`updates` broadcasts to `x` with the shape of `indices` in place of `dim`."""
    count = math.prod(indices.shape)
    shape = resized(x.shape, dim, count)
    updates = ir.broadcast(updates, (*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :]))
    indices = ir.broadcast(ir.reshape(indices, [count]), shape, [dim])
    return scatter(ir, x, dim, indices, ir.reshape(updates, shape))


@translates("index_copy.default")
def _index_copy(
    ir: Builder, result: Result, x: Value, dim: int, indices: Value, updates: Value
) -> Value:
    x, indices = (ir.reshape(value, value.shape or (1,)) for value in (x, indices))
    return ir.reshape(_put(ir, x, dim % x.rank, indices, updates), result.shape)


@translates("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(
    ir: Builder, result: Result, x: Value, dim: int, indices: Value, value: Value | Scalar
) -> Value:
    """By a mask, since an index that repeats counts once in the gradient of `value`."""
    x = ir.reshape(x, x.shape or (1,))
    size = x.shape[dim]
    nowhere = ir.constant(False, torch.bool, [size])
    chosen = _put(ir, nowhere, 0, _from_end(ir, indices, size), ir.constant(True, torch.bool))
    chosen = ir.broadcast(chosen, x.shape, [dim % x.rank])
    return ir.reshape(ir.select(chosen, ir.cast(value, x.dtype), x), result.shape)


def _take(ir: Builder, x: Value, dim: int, indices: Value) -> Value:
    """Replaces `dim` by one that runs through the flattened `indices`."""
    count = math.prod(indices.shape)
    shape = resized(x.shape, dim, count)
    return gather(ir, x, dim, ir.broadcast(ir.reshape(indices, [count]), shape, [dim]))


@translates("index_select.default")
def _index_select(ir: Builder, result: Result, x: Value, dim: int, indices: Value) -> Value:
    x = ir.reshape(x, x.shape or (1,))
    return ir.reshape(_take(ir, x, dim % x.rank, indices), result.shape)


def flip(ir: Builder, x: Value, dim: int) -> Value:
    last = ir.constant(x.shape[dim] - 1, torch.int64)
    return gather(ir, x, dim, ir.map("sub", last, ir.iota(x.shape, dim)))


@translates("flip")
def _flip(ir: Builder, result: Result, x: Value, dims: Sequence[int]) -> Value:
    for dim in (dim % x.rank for dim in dims if x.rank):
        x = flip(ir, x, dim)
    return x


def _from_end(ir: Builder, index: Value, size: int) -> Value:
    if index.padding.counted_dim is not None:
        return index
    index = ir.cast(index, torch.int64)
    return ir.select(ir.compare("lt", index, 0), ir.map("add", index, size), index)


def _describe(size: int) -> str:
    return f"of size {size}" if isinstance(size, int) else "whose size varies"


def _form_grid(indices: Sequence[Value]) -> bool:
    """Whether each index varies along one dimension of its own, in order, as from numpy.ix_."""
    varying = [[d - x.rank for d, size in enumerate(x.shape) if size != 1] for x in indices]
    dims = [dim for some in varying for dim in some]
    return all(len(some) <= 1 for some in varying) and dims == sorted(set(dims))


def _join_indices(ir: Builder, x: Value, indices: Mapping[int, Value]) -> Value:
    """One index into those dimensions of `x`, were they flattened."""
    first, *others = indices
    row = indices[first]
    for dim in others:
        index, size = indices[dim], x.shape[dim]
        inside = ir.map("and", ir.compare("ge", index, 0), ir.compare("lt", index, size))
        ir.check(inside, f"an index is out of range for a dimension {_describe(size)}")
        row = ir.map("add", ir.map("mul", row, size), index)
    return row


@translates("index.Tensor _unsafe_index.Tensor")
def _index(ir: Builder, result: Result, x: Value, subscripts: Sequence[Value | None]) -> Value:
    given = {dim: index for dim, index in enumerate(subscripts) if index is not None}
    if any(index.dtype == torch.bool for index in given.values()):
        raise UnsupportedError("with a mask, which makes the shape depend on the values")
    indices = {dim: _from_end(ir, index, x.shape[dim]) for dim, index in given.items()}
    dims = list(indices)
    others = [dim for dim in range(x.rank) if dim not in indices]
    # The indices' shape replaces adjacent dimensions where they are, and others at the front.
    place = dims[0] if dims[-1] - dims[0] + 1 == len(dims) else 0

    if _form_grid(list(indices.values())):
        for dim, index in indices.items():
            x = _take(ir, x, dim, index)
        return ir.reshape(ir.transpose(x, others[:place] + dims + others[place:]), result.shape)

    row = _join_indices(ir, x, indices)
    rest = [x.shape[dim] for dim in others]
    table_shape = (math.prod(x.shape[dim] for dim in dims), math.prod(rest))
    table = ir.reshape(ir.transpose(x, dims + others), table_shape)
    rows = ir.op(f"embedding {table}, {row}", [table, row], (*row.shape, table_shape[1]))
    tail = list(range(row.rank, len(result.shape)))
    order = [*tail[:place], *range(row.rank), *tail[place:]]
    return ir.transpose(ir.reshape(rows, (*row.shape, *rest)), order)


def _put_at(ir: Builder, x: Value, given: Mapping[int, Value], values: Value) -> Value:
    """As in `_index`, dimensions that are not adjacent move to the front."""
    indices = {dim: _from_end(ir, index, x.shape[dim]) for dim, index in given.items()}
    row, dims = _join_indices(ir, x, indices), list(indices)
    others = [dim for dim in range(x.rank) if dim not in indices]
    place = dims[0] if dims[-1] - dims[0] + 1 == len(dims) else 0
    order = others[:place] + dims + others[place:]
    moved = ir.transpose(x, order)
    sizes = [x.shape[dim] for dim in others]
    flat = ir.reshape(moved, (*sizes[:place], math.prod(x.shape[d] for d in dims), *sizes[place:]))
    # PyTorch drops the leading dimensions of size 1 that the values have too many.
    values = ir.reshape(values, values.shape[max(0, values.rank - len(others) - row.rank) :])
    written = ir.reshape(_put(ir, flat, place, row, values), moved.shape)
    return ir.transpose(written, [order.index(dim) for dim in range(x.rank)])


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
    if not accumulate and all(index.dtype != torch.bool for index in given.values()):
        return _put_at(ir, x, given, ir.cast(values, x.dtype))
    *whole, mask = subscripts
    if any(whole) or not mask or mask.dtype != torch.bool or math.prod(values.shape) != 1:
        raise UnsupportedError(
            "with accumulate=True and indices or several values"
            if accumulate
            else "with a mask, other than as x[mask] = number; use torch.where"
        )
    mask = ir.reshape(mask, mask.shape + (1,) * (x.rank - len(whole) - mask.rank))
    value = ir.cast(ir.reshape(values, ()), x.dtype)
    return ir.select(mask, ir.map("add", x, value) if accumulate else value, x)


@translates("one_hot")
def _one_hot(ir: Builder, result: Result, labels: Value, classes: int = -1) -> Value:
    inside = ir.map("and", ir.compare("ge", labels, 0), ir.compare("lt", labels, classes))
    ir.check(inside, f"a class is out of range for a one-hot vector {_describe(classes)}")
    hot = ir.compare("eq", ir.iota([classes], 0), ir.reshape(labels, (*labels.shape, 1)))
    return ir.cast(hot, result.dtype)
