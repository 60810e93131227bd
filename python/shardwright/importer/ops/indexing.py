"""Ops that read elements by the values of another tensor."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value, resized
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import UnsupportedError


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
    ir: Builder,
    x: Value,
    dim: int,
    indices: Value,
    updates: Value,
    kind: str | None = None,
    *,
    is_checked: bool = True,
) -> Value:
    """With a `kind`, which is "sum", "max" or "min", the updates are combined with `x`."""
    name = f"scatter_reduce {kind}" if kind else "scatter"
    text = f"{name} {x}, {indices}, {updates} dim {dim}{'' if is_checked else ' {unchecked}'}"
    return ir.op(text, [x, indices, updates], x.shape)


def take(ir: Builder, x: Value, dim: int, indices: Value) -> Value:
    """Replaces `dim` by one that runs through the flattened `indices`."""
    count = math.prod(indices.shape)
    shape = resized(x.shape, dim, count)
    return gather(ir, x, dim, ir.broadcast(ir.reshape(indices, [count]), shape, [dim]))


@translates("index_select.default")
def _index_select(ir: Builder, result: Result, x: Value, dim: int, indices: Value) -> Value:
    x = ir.reshape(x, x.shape or (1,))
    return ir.reshape(take(ir, x, dim % x.rank, indices), result.shape)


def flip(ir: Builder, x: Value, dim: int) -> Value:
    last = ir.constant(x.shape[dim] - 1, torch.int64)
    return gather(ir, x, dim, ir.map("sub", last, ir.iota(x.shape, dim)))


@translates("flip")
def _flip(ir: Builder, result: Result, x: Value, dims: Sequence[int]) -> Value:
    for dim in (dim % x.rank for dim in dims if x.rank):
        x = flip(ir, x, dim)
    return x


def from_end(ir: Builder, index: Value, size: int) -> Value:
    if index.padding.counted_dim is not None:
        return index
    index = ir.cast(index, torch.int64)
    return ir.select(ir.compare("lt", index, 0), ir.map("add", index, size), index)


def is_below(ir: Builder, index: Value, size: int) -> Value:
    """Whether `index` is from 0 up to `size`."""
    return ir.map("and", ir.compare("ge", index, 0), ir.compare("lt", index, size))


def describe_size(size: int) -> str:
    return f"of size {size}" if isinstance(size, int) else "whose size varies"


def _form_grid(indices: Sequence[Value]) -> bool:
    """Whether each index varies along one dimension of its own, in order, as from numpy.ix_."""
    varying = [[d - x.rank for d, size in enumerate(x.shape) if size != 1] for x in indices]
    dims = [dim for some in varying for dim in some]
    return all(len(some) <= 1 for some in varying) and dims == sorted(set(dims))


def join_indices(ir: Builder, x: Value, indices: Mapping[int, Value]) -> Value:
    """One index into those dimensions of `x`, were they flattened."""
    row, *others = indices.values()
    if not others:
        return row
    for number, (dim, index) in enumerate(indices.items()):
        size = x.shape[dim]
        inside = is_below(ir, index, size)
        ir.check(inside, f"an index is out of range for dimension {dim}, {describe_size(size)}")
        # Or the check of the one index would fail too, and name the flattened size.
        index = ir.select(inside, index, ir.constant(0, index.dtype))
        row = ir.map("add", ir.map("mul", row, size), index) if number else index
    return row


def is_mask(index: Value) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


@translates("index.Tensor _unsafe_index.Tensor")
def _index(ir: Builder, result: Result, x: Value, subscripts: Sequence[Value | None]) -> Value:
    given = {dim: index for dim, index in enumerate(subscripts) if index is not None}
    if any(map(is_mask, given.values())):
        raise UnsupportedError("with a mask, which makes the shape depend on the values")
    indices = {dim: from_end(ir, index, x.shape[dim]) for dim, index in given.items()}
    dims = list(indices)
    others = [dim for dim in range(x.rank) if dim not in indices]
    # The indices' shape replaces adjacent dimensions where they are, and others at the front.
    place = dims[0] if dims[-1] - dims[0] + 1 == len(dims) else 0

    if _form_grid(list(indices.values())):
        for dim, index in indices.items():
            x = take(ir, x, dim, index)
        return ir.reshape(ir.transpose(x, others[:place] + dims + others[place:]), result.shape)

    row = join_indices(ir, x, indices)
    rest = [x.shape[dim] for dim in others]
    table_shape = (math.prod(x.shape[dim] for dim in dims), math.prod(rest))
    table = ir.reshape(ir.transpose(x, dims + others), table_shape)
    rows = ir.op(f"embedding {table}, {row}", [table, row], (*row.shape, table_shape[1]))
    tail = list(range(row.rank, len(result.shape)))
    order = [*tail[:place], *range(row.rank), *tail[place:]]
    return ir.transpose(ir.reshape(rows, (*row.shape, *rest)), order)


@translates("one_hot")
def _one_hot(ir: Builder, result: Result, labels: Value, classes: int = -1) -> Value:
    inside = is_below(ir, labels, classes)
    ir.check(inside, f"a class is out of range for a one-hot vector {describe_size(classes)}")
    hot = ir.compare("eq", ir.iota([classes], 0), ir.reshape(labels, (*labels.shape, 1)))
    return ir.cast(hot, result.dtype)
