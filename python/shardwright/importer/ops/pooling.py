"""Averages and maxima of windows, in the last one to three dimensions."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from shardwright.importer.builder import Builder, Shape, Value, resized
from shardwright.importer.ops.interpolation import Array, look_near, resample
from shardwright.importer.ops.table import Result, Translation, translates
from shardwright.importer.ops.windows import Slide, make_slides, windows
from shardwright.importer.syntax import UnsupportedError

Sizes = int | Sequence[int]


def _line(size: int, dim: int, rank: int) -> Shape:
    """What broadcasts along `dim`.

    Values are made in this shape, and not reshaped to it: those of two dimensions would be merged,
    and then gathered if only one of them is split.
    """
    return (size, *[1] * (rank - dim - 1))


def _count_taps(ir: Builder, places: Value, slide: Slide, first: int, end: int) -> Value:
    """How many taps of the windows numbered `places` lie from `first` up to `end`."""
    starts = ir.map("sub", ir.map("mul", places, slide.stride), slide.padding)
    ends = ir.map("minimum", ir.map("add", starts, slide.taps), end)
    return ir.cast(ir.map("sub", ends, ir.map("maximum", starts, first)), torch.float32)


def _average_pool(
    rank: int,
    ir: Builder,
    result: Result,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    if not x.dtype.is_floating_point:
        raise UnsupportedError(f"with the type {x.dtype}")
    first = x.rank - rank
    slides = make_slides(result.shape[first:], kernel_size, stride or kernel_size, 1, padding)
    y = ir.reduce("mean", windows(ir, x, first, slides), range(x.rank, x.rank + rank))
    if divisor_override:
        return ir.map("mul", y, math.prod(slide.taps for slide in slides) / divisor_override)
    for dim, slide in enumerate(slides, first):
        # Only these cases have windows of which some taps do not count.
        if ceil_mode or (slide.padding and not count_include_pad):
            margin = slide.padding if count_include_pad else 0
            places = ir.iota(_line(slide.count, dim, x.rank), 0)
            counts = _count_taps(ir, places, slide, -margin, x.shape[dim] + margin)
            ratios = ir.map("div", ir.constant(slide.taps, torch.float32), counts)
            y = ir.map("mul", ir.cast(y, torch.float32), ratios)
    return ir.cast(y, x.dtype)


def _argmax(ir: Builder, x: Value) -> Value:
    return ir.op(f"argmax {x} dim {x.rank - 1}", [x], x.shape[:-1], torch.int64)


def _pool_maxima(
    ir: Builder,
    x: Value,
    rank: int,
    gather_taps: Callable[[Value, int], Value],
    find_first_tap: Callable[[int], Value | None] = lambda dim: None,
) -> list[Value]:
    """The maxima, and their indices among the elements of the last `rank` dimensions.

    `gather_taps` gives the windows along one dimension, with their taps last. The last dimension
    goes first, so that of equal elements the first in row-major order wins, and gets the gradient.
    """
    dims = range(x.rank - rank, x.rank)
    indices = ir.constant(0, torch.int64)
    for dim in dims:
        line = ir.iota(_line(x.shape[dim], dim, x.rank), 0)
        indices = ir.map("add", ir.map("mul", indices, x.shape[dim]), line)
    pooled = [x, ir.broadcast(indices, x.shape)]
    for dim in reversed(dims):
        pooled = [gather_taps(part, dim) for part in pooled]
        winner = _argmax(ir, pooled[0])
        if first_tap := find_first_tap(dim):
            winner = ir.map("maximum", winner, first_tap)
        taps = ir.iota(pooled[0].shape[-1:], 0)
        wins = ir.compare("eq", ir.reshape(winner, (*winner.shape, 1)), taps)
        pooled = [
            ir.reduce("sum", ir.select(wins, part, ir.constant(0, part.dtype)), [x.rank])
            for part in pooled
        ]
    return pooled


def _max_pool(
    rank: int,
    ir: Builder,
    result: Result,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> list[Value]:
    counts = result.shape[-rank:]
    listed = make_slides(counts, kernel_size, stride or kernel_size, dilation, padding)
    slides = dict(enumerate(listed, x.rank - rank))

    def find_first_tap(dim: int) -> Value | None:
        """The padding must not win a tie at minus infinity."""
        if not slides[dim].padding:
            return None
        ones = ir.constant(1, torch.int32, _line(x.shape[dim], dim, x.rank))
        return _argmax(ir, windows(ir, ones, 0, [slides[dim]]))

    def gather_taps(part: Value, dim: int) -> Value:
        return windows(ir, part, dim, [slides[dim]], for_maximum=True)

    return _pool_maxima(ir, x, rank, gather_taps, find_first_tap)


def _adaptive_taps(size: int, count: int) -> tuple[Array, Array]:
    """The indices of each window, whose last fills its row, and the weights for their mean."""
    places = np.arange(count)[:, None]
    starts, ends = places * size // count, -(-(places + 1) * size // count)
    indices = starts + np.arange((ends - starts).max())
    weights = np.ones(indices.shape) / (ends - starts)
    return np.minimum(indices, ends - 1), np.ma.masked_where(indices >= ends, weights)


def _adaptive_average_pool(rank: int, ir: Builder, result: Result, x: Value, _: Sizes) -> Value:
    dims = range(x.rank - rank, x.rank)
    if 0 in result.shape:
        return ir.constant(0, result.dtype, result.shape)
    whole = [dim for dim in dims if result.shape[dim] == 1]
    kept = [1 if dim in whole else size for dim, size in enumerate(x.shape)]
    x = ir.reshape(ir.reduce("mean", x, whole), kept)
    for dim in dims:
        if x.shape[dim] == result.shape[dim]:
            continue
        size, count = int(x.shape[dim]), int(result.shape[dim])
        if size % count:
            x = resample(ir, x, dim, _adaptive_taps(size, count))
        else:
            slide = Slide(count, size // count, size // count)
            x = ir.reduce("mean", windows(ir, x, dim, [slide]), [x.rank])
    return ir.cast(x, result.dtype)


def _adaptive_max_pool(rank: int, ir: Builder, result: Result, x: Value, _: Sizes) -> list[Value]:
    def gather_taps(part: Value, dim: int) -> Value:
        count = int(result.shape[dim])
        indices, _ = _adaptive_taps(int(part.shape[dim]), count)
        near = look_near(ir, part, dim, indices)
        near = ir.transpose(near, [*range(dim + 2), *range(dim + 3, near.rank), dim + 2])
        return ir.reshape(near, (*resized(part.shape, dim, count), near.shape[-1]))

    return _pool_maxima(ir, x, rank, gather_taps)


# PyTorch itself writes a max pool without indices as one with.
_POOLS: dict[str, Translation] = {
    "avg_pool{}d": _average_pool,
    "max_pool{}d_with_indices": _max_pool,
    "adaptive_avg_pool{}d": _adaptive_average_pool,
    "adaptive_max_pool{}d": _adaptive_max_pool,
}

for _name, _pool in _POOLS.items():
    for _rank in (1, 2, 3):
        translates(_name.format(_rank))(functools.partial(_pool, _rank))
