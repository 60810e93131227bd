"""Ops that move, repeat or drop elements, whatever their values."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from shardwright.importer import syntax
from shardwright.importer.builder import Builder, Intent, Value, resized
from shardwright.importer.markers import MARK_F32
from shardwright.importer.ops.indexing import flip
from shardwright.importer.ops.table import Result, translates, writes_back

# PyTorch writes the end of `x[1:]` as the largest int64.
_OPEN_END = 2**62

_RESHAPES = (
    "view.default reshape view_as reshape_as _unsafe_view flatten unflatten squeeze unsqueeze "
    "alias clone contiguous lift_fresh lift_fresh_copy view_copy.default positive resolve_conj "
    "resolve_neg prims::view_of prims::split_dim prims::collapse_view"
)


@translates(_RESHAPES)
def _reshape(ir: Builder, result: Result, x: Value, *_: Any, **__: Any) -> Value:
    return ir.reshape(x, result.shape)


@writes_back(_RESHAPES)
def _reshape_back(ir: Builder, view: Value, base: Value, *_: Any, **__: Any) -> Value:
    return ir.reshape(view, base.shape)


@translates(MARK_F32.name())
def _mark_f32(ir: Builder, result: Result, x: Value, on_purpose: bool) -> Value:
    return x.meant_as(Intent.EXPLICIT if on_purpose else Intent.NONE)


@writes_back(MARK_F32.name())
def _mark_f32_back(ir: Builder, view: Value, base: Value, _: bool) -> Value:
    return view.meant_as(base.intent)


@translates("expand expand_as broadcast_to")
def _expand(ir: Builder, result: Result, x: Value, *_: Any, **__: Any) -> Value:
    expanded = ir.broadcast(x, result.shape)
    if expanded is not x and x.dtype == torch.bool:
        ir.unexpanded[expanded.name] = x
    return expanded


@translates("prims::broadcast_in_dim")
def _broadcast(ir: Builder, result: Result, x: Value, _: Any, dims: Sequence[int]) -> Value:
    return ir.broadcast(x, result.shape, dims)


@translates("repeat")
def _repeat(ir: Builder, result: Result, x: Value, counts: Sequence[int]) -> Value:
    x = ir.reshape(x, (1,) * (len(counts) - x.rank) + x.shape)
    pairs = list(itertools.chain(*zip(counts, x.shape, strict=True)))
    return ir.reshape(ir.broadcast(x, pairs, range(1, len(pairs), 2)), result.shape)


@translates("permute")
def _permute(ir: Builder, result: Result, x: Value, dims: Sequence[int]) -> Value:
    return ir.transpose(x, [dim % x.rank for dim in dims])


@writes_back("permute")
def _permute_back(ir: Builder, view: Value, base: Value, dims: Sequence[int]) -> Value:
    return ir.transpose(view, sorted(range(view.rank), key=lambda i: dims[i] % view.rank))


def _swap(ir: Builder, x: Value, first: int, second: int) -> Value:
    order = list(range(x.rank))
    if x.rank > 1:
        order[first], order[second] = order[second], order[first]
    return ir.transpose(x, order)


@translates("transpose.int t")
def _transpose(ir: Builder, result: Result, x: Value, first: int = 0, second: int = 1) -> Value:
    return _swap(ir, x, first, second)


@writes_back("transpose.int t")
def _transpose_back(ir: Builder, view: Value, _: Value, first: int = 0, second: int = 1) -> Value:
    return _swap(ir, view, first, second)


def _clip(index: int | None, size: int, default: int) -> int:
    """As Python reads the start or the end of a slice."""
    if index is None:
        return default
    if index == size or (isinstance(index, int) and index >= _OPEN_END):
        return size
    return max(index + size, 0) if index < 0 else min(index, size)


@translates("slice.Tensor")
def _slice(
    ir: Builder,
    result: Result,
    x: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    start, end = _clip(start, x.shape[dim], 0), _clip(end, x.shape[dim], x.shape[dim])
    return ir.slice(x, dim % x.rank, start, max(end, start), step)


@writes_back("slice.Tensor")
def _slice_back(
    ir: Builder,
    view: Value,
    base: Value,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    dim, size = dim % base.rank, base.shape[dim]
    start = _clip(start, size, 0)
    count = view.shape[dim]
    if step != 1 and count > 1:
        # Repeats each element `step` times, and takes the base's wherever that was not asked for.
        pairs = (*view.shape[: dim + 1], step, *view.shape[dim + 1 :])
        spread = ir.broadcast(view, pairs, [d for d in range(len(pairs)) if d != dim + 1])
        spread = ir.reshape(spread, resized(view.shape, dim, count * step))
        count = (count - 1) * step + 1
        spread = ir.slice(spread, dim, 0, count)
        hit = ir.compare("eq", ir.map("rem", ir.iota(spread.shape, dim), step), 0)
        view = ir.select(hit, spread, ir.slice(base, dim, start, start + count))
    return ir.concat(
        [ir.slice(base, dim, 0, start), view, ir.slice(base, dim, start + count, size)], dim
    )


@translates("select.int")
def _select(ir: Builder, result: Result, x: Value, dim: int, index: int) -> Value:
    index += x.shape[dim] if index < 0 else 0
    return ir.reshape(ir.slice(x, dim % x.rank, index, index + 1), result.shape)


@writes_back("select.int")
def _select_back(ir: Builder, view: Value, base: Value, dim: int, index: int) -> Any:
    view = ir.reshape(view, resized(base.shape, dim % base.rank, 1))
    return _slice_back(ir, view, base, dim, index)


@translates("slice_scatter")
def _slice_scatter(ir: Builder, result: Result, base: Value, view: Value, *args: Any) -> Any:
    return _slice_back(ir, ir.cast(view, base.dtype), base, *args)


@translates("select_scatter")
def _select_scatter(ir: Builder, result: Result, base: Value, view: Value, *args: Any) -> Any:
    return _select_back(ir, ir.cast(view, base.dtype), base, *args)


def _list_parts(size: int, sizes: int | Sequence[int]) -> list[tuple[int, int]]:
    if isinstance(sizes, Sequence):
        return list(itertools.pairwise([0, *itertools.accumulate(sizes)]))
    bounds = [0]
    while sizes and bounds[-1] + sizes < size:
        bounds.append(bounds[-1] + sizes)
    return list(itertools.pairwise([*bounds, size]))


_SPLITS = "split.Tensor split.sizes split_with_sizes"


@translates(_SPLITS)
def _split(
    ir: Builder, result: Result, x: Value, sizes: int | Sequence[int], dim: int = 0
) -> list[Value]:
    return [ir.slice(x, dim % x.rank, *part) for part in _list_parts(x.shape[dim], sizes)]


@writes_back(_SPLITS)
def _split_back(
    ir: Builder, view: Value, base: Value, sizes: int | Sequence[int], dim: int = 0, *, part: int
) -> Any:
    return _slice_back(ir, view, base, dim, *_list_parts(base.shape[dim], sizes)[part])


@translates("cat.default concat.default concatenate.default")
def _cat(ir: Builder, result: Result, parts: Sequence[Value], dim: int = 0) -> Value:
    # PyTorch lets a tensor of shape [0] join any others.
    parts = [part for part in parts if part.rank == len(result.shape)]
    return ir.concat([ir.cast(part, result.dtype) for part in parts], dim % len(result.shape))


@translates("roll")
def _roll(
    ir: Builder, result: Result, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()
) -> Any:
    """PyTorch's decomposition looks each element up, where slices of shards send only edges."""
    if not dims or not x.rank:
        return NotImplemented
    if not all(isinstance(n, int) for n in (*shifts, *(x.shape[dim] for dim in dims))):
        return NotImplemented
    for shift, dim in zip(shifts, (dim % x.rank for dim in dims), strict=True):
        size = x.shape[dim]
        if size and (cut := -shift % size):
            x = ir.concat([ir.slice(x, dim, cut, size), ir.slice(x, dim, 0, cut)], dim)
    return x


@translates("pad")
def _pad(
    ir: Builder,
    result: Result,
    x: Value,
    counts: Sequence[int],
    mode: str = "constant",
    value: syntax.Scalar | None = None,
) -> Any:
    if mode == "constant":
        return _constant_pad(ir, result, x, counts, 0 if value is None else value)
    sizes = x.shape[x.rank - len(counts) // 2 :]
    if not all(isinstance(n, int) and n >= 0 for n in (*counts, *sizes)):
        return NotImplemented
    # PyTorch's decomposition looks each element up, where slices of shards send only edges.
    for dim, low, high in zip(reversed(range(x.rank)), counts[::2], counts[1::2], strict=False):
        before = _border(ir, x, dim, mode, low, is_after=False)
        x = ir.concat([before, x, _border(ir, x, dim, mode, high, is_after=True)], dim)
    return x


def _border(ir: Builder, x: Value, dim: int, mode: str, count: int, *, is_after: bool) -> Value:
    """The `count` elements that a padding mode puts before or after `x`."""
    size = x.shape[dim]
    if mode == "circular" or count == 0:
        return ir.slice(x, dim, *((0, count) if is_after else (size - count, size)))
    if mode == "replicate":
        edge = ir.slice(x, dim, *((size - 1, size) if is_after else (0, 1)))
        return ir.broadcast(edge, resized(x.shape, dim, count))
    start = size - 1 - count if is_after else 1
    return flip(ir, ir.slice(x, dim, start, start + count), dim)


@translates("constant_pad_nd")
def _constant_pad(
    ir: Builder, result: Result, x: Value, counts: Sequence[int], value: syntax.Scalar = 0
) -> Value:
    fill = syntax.typed_literal(value, x.dtype)
    for dim, low, high in zip(reversed(range(x.rank)), counts[::2], counts[1::2], strict=False):
        x = ir.slice(x, dim, max(-low, 0), x.shape[dim] + min(high, 0))
        if low > 0 or high > 0:
            text = f"pad {x} dim {dim} low {max(low, 0)} high {max(high, 0)} {{value = {fill}}}"
            x = ir.op(text, [x], resized(x.shape, dim, result.shape[dim]))
    return x


def shifted(ir: Builder, x: Value, dim: int, distance: int, fill: syntax.Scalar) -> Value:
    """`x` moved towards the end of `dim`, or by a negative distance towards its start."""
    counts = [0, 0] * (x.rank - dim - 1) + [distance, -distance]
    moved: Value = _constant_pad(ir, Result(x.shape, x.dtype), x, counts, fill)
    return moved


def _triangle(ir: Builder, x: Value, predicate: str, diagonal: int) -> Value:
    rows, columns = x.shape[-2:]
    limit = ir.map("add", ir.iota((rows, 1), 0), diagonal)
    keep = ir.compare(predicate, ir.iota((1, columns), 1), limit)
    return ir.select(keep, x, ir.constant(0, x.dtype))


@translates("tril")
def _tril(ir: Builder, result: Result, x: Value, diagonal: int = 0) -> Value:
    return _triangle(ir, x, "le", diagonal)


@translates("triu")
def _triu(ir: Builder, result: Result, x: Value, diagonal: int = 0) -> Value:
    return _triangle(ir, x, "ge", diagonal)
