"""Resizing, one dimension at a time. Each new element is a weighted sum of a few near ones."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shardwright.importer.builder import Builder, Value, resized
from shardwright.importer.ops.indexing import gather
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.ops.windows import Slide, windows
from shardwright.importer.syntax import UnsupportedError

Array = NDArray[Any]
# For each new element a row of indices, and one of weights unless it is a copy. A row that has
# fewer taps than others masks the remaining weights, since 0 times infinity would be NaN.
Taps = tuple[Array, Array | None]
# Takes the old size, the new size, the step between new elements, and `align_corners`.
Method = Callable[[int, int, np.float32, bool], Taps]


def _table(ir: Builder, numbers: Array, shape: Sequence[int], dim: int) -> Value:
    """A constant that broadcasts to `shape`, with its dimensions from `dim` on."""
    ones = [1] * (len(shape) - dim - numbers.ndim)
    return ir.dense(torch.from_numpy(numbers.reshape(*numbers.shape, *ones)))


def look_near(ir: Builder, x: Value, dim: int, indices: Array) -> Value:
    """The elements `indices [new size, taps]` along `dim`, which becomes [blocks, rows, taps].

    Both sizes are cut into as many equal blocks as can be, and a block's elements are looked up in
    a window around the old block. So if `dim` is split, devices send only edges.
    """
    size, (count, taps) = x.shape[dim], indices.shape
    blocks = math.gcd(size, count)
    stride = size // blocks
    near = indices.reshape(blocks, -1) - stride * np.arange(blocks)[:, None]
    first, span = int(near.min()), int(np.ptp(near)) + 1
    x = windows(ir, x, dim, [Slide(blocks, span, stride, padding=-first)])
    x = ir.transpose(x, [*range(dim + 1), x.rank - 1, *range(dim + 1, x.rank - 1)])
    shape = resized(x.shape, dim + 1, near.shape[1])
    if span > 1:
        x = gather(ir, x, dim + 1, ir.broadcast(_table(ir, near - first, shape, dim), shape))
    rows = (*shape[: dim + 1], count // blocks, taps, *shape[dim + 2 :])
    return ir.reshape(ir.broadcast(x, shape), rows)


def resample(ir: Builder, x: Value, dim: int, taps: Taps) -> Value:
    indices, weights = taps
    y = look_near(ir, x, dim, indices)
    if weights is not None:
        weights = weights.astype(np.float32).reshape(y.shape[dim : dim + 3])
        y = ir.cast(y, torch.float32)
        if np.ma.is_masked(weights):
            is_absent = _table(ir, np.ma.getmaskarray(weights), y.shape, dim)
            y = ir.select(is_absent, ir.constant(0, y.dtype), y)
        terms = ir.map("mul", y, _table(ir, np.ma.filled(weights, 0), y.shape, dim))
        y = ir.reduce("sum", terms, [dim + 2])
    return ir.reshape(y, resized(x.shape, dim, len(indices)))


def _centers(count: int) -> Array:
    """Positions are f32, as in PyTorch, so that they round to the same elements."""
    return np.arange(count, dtype=np.float32) + np.float32(0.5)


def _sources(count: int, step: np.float32, align_corners: bool) -> Array:
    return step * (_centers(count) - 0.5) if align_corners else step * _centers(count) - 0.5


def _nearest(size: int, count: int, step: np.float32, _: bool) -> Taps:
    step = np.float32(size / count) if count == 2 * size else step
    return _sources(count, step, True).astype(np.int64).clip(0, size - 1)[:, None], None


def _nearest_exact(size: int, count: int, step: np.float32, _: bool) -> Taps:
    return (step * _centers(count)).astype(np.int64).clip(0, size - 1)[:, None], None


def _triangle(distance: Array) -> Array:
    return np.where(abs(distance) < 1, 1 - abs(distance), 0)


def _keys(a: float, distance: Array) -> Array:
    """The cubic kernel of Keys, whose slope at the distance 1 is `a`."""
    x = abs(distance)
    inner, outer = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.where(x < 1, inner, np.where(x < 2, outer, 0))


def _linear(size: int, count: int, step: np.float32, align_corners: bool) -> Taps:
    sources = _sources(count, step, align_corners).clip(0, size - 1)[:, None]
    indices = np.floor(sources).astype(np.int64) + np.arange(2)
    return indices.clip(0, size - 1), _triangle(sources - indices)


def _cubic(size: int, count: int, step: np.float32, align_corners: bool) -> Taps:
    sources = _sources(count, step, align_corners)[:, None]
    indices = np.floor(sources).astype(np.int64) + np.arange(-1, 3)
    return indices.clip(0, size - 1), _keys(-0.75, sources - indices)


def _antialiased(radius: int, kernel: Callable[[Array], Array]) -> Method:
    """To shrink, the kernel is stretched by the step. Taps beyond the ends do not count."""

    def method(size: int, count: int, step: np.float32, _: bool) -> Taps:
        stretch, centers = max(float(step), 1), (step * _centers(count))[:, None]
        first = (centers - radius * stretch + 0.5).astype(np.int64).clip(0)
        indices = first + np.arange(math.ceil(2 * radius * stretch) + 1)
        end = (centers + radius * stretch + 0.5).astype(np.int64).clip(None, size)
        weights = kernel((indices + 0.5 - centers) / stretch) * (indices < end)
        weights /= weights.sum(1, keepdims=True)
        return indices.clip(0, size - 1), np.ma.masked_where(indices >= end, weights)

    return method


def _find_step(size: int, count: int, scale: float | None, align_corners: bool) -> np.float32:
    if align_corners:
        return np.float32(size - 1) / np.float32(count - 1) if count > 1 else np.float32(0)
    return np.float32(1 / scale) if scale else np.float32(size) / np.float32(count)


def _interpolate(
    method: Method, ir: Builder, result: Result, x: Value, _: Any, *options: Any
) -> Any:
    """`options` are `align_corners` if the op has it, and the scales: as a list, or one by one."""
    is_nearest = method in (_nearest, _nearest_exact)
    align_corners, *scales = (False, *options) if is_nearest else options
    scales = list(scales[0]) if scales and isinstance(scales[0], Sequence) else scales
    if not is_nearest and not x.dtype.is_floating_point:
        # PyTorch's own rounding of bytes depends on the processor and on the memory's layout.
        raise UnsupportedError(f"with the type {x.dtype}; interpolate its float(), and round that")
    for dim, scale in zip(range(2, x.rank), [*scales, None, None, None], strict=False):
        size, count = int(x.shape[dim]), int(result.shape[dim])
        step = _find_step(size, count, scale, align_corners)
        # As in PyTorch, the other methods ignore a scale that leaves the size as it is.
        if size != count or (step != 1 and method in (_cubic, _nearest_exact)):
            x = resample(ir, x, dim, method(size, count, step, align_corners))
    return ir.cast(x, result.dtype)


_METHODS: dict[str, Method] = {
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d": _nearest,
    " ".join(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)): _nearest_exact,
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": _linear,
    "upsample_bicubic2d": _cubic,
    "_upsample_bilinear2d_aa": _antialiased(1, _triangle),
    "_upsample_bicubic2d_aa": _antialiased(2, functools.partial(_keys, -0.5)),
}

for _names, _method in _METHODS.items():
    translates(_names)(functools.partial(_interpolate, _method))
