"""Convolutions, and the other ops that slide windows along the last dimensions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shardwright.importer import syntax
from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.table import Result, translates


class Slide(NamedTuple):
    """Tap k of window i is element `stride * i + dilation * k - padding`, as in nn.windows."""

    count: int  # type: ignore[assignment]
    taps: int
    stride: int = 1
    dilation: int = 1
    padding: int = 0


def make_slides(counts: Sequence[int], *lists: int | Sequence[int]) -> list[Slide]:
    """`lists` are the further fields, as PyTorch takes them: one number may stand for all."""
    columns = [list(x) if isinstance(x, Sequence) else [x] for x in lists]
    columns = [x * len(counts) if len(x) == 1 else x for x in columns]
    return [Slide(*fields) for fields in zip(counts, *columns, strict=True)]


def _spell(slides: Sequence[Slide]) -> str:
    _, _, *columns = zip(*slides, strict=True)
    lists = zip(("strides", "dilations", "padding"), columns, strict=True)
    return " ".join(f"{name} [{', '.join(map(str, numbers))}]" for name, numbers in lists)


def windows(
    ir: Builder, x: Value, dim: int, slides: Sequence[Slide], *, for_maximum: bool = False
) -> Value:
    """Slides along the dimensions from `dim` on, and appends one of taps for each.

    The padding is zeros, or `for_maximum` the type's lowest value.
    """
    counts, taps, *_ = zip(*slides, strict=True)
    shape = (*x.shape[:dim], *counts, *x.shape[dim + len(slides) :], *taps)
    fill = syntax.typed_literal(
        syntax.extreme(x.dtype, is_lowest=True) if for_maximum else 0, x.dtype
    )
    return ir.op(f"windows {x} dim {dim} {_spell(slides)} {{value = {fill}}}", [x], shape)


@translates("convolution.default _convolution.default")
def _convolution(
    ir: Builder,
    result: Result,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    *_: Any,
) -> Value:
    """The shapes imply the groups, and the padding at the end."""
    if not x.dtype.is_floating_point:
        raise syntax.UnsupportedError(f"with the type {x.dtype}")
    counts = (x.shape if transposed else result.shape)[2:]
    slides = make_slides(counts, weight.shape[2:], stride, dilation, padding)
    name = "convolution_transpose" if transposed else "convolution"
    y = ir.op(f"{name} {x}, {weight} {_spell(slides)}", [x, weight], result.shape)
    return ir.map("add", y, per_channel(ir, bias, y)) if bias else y


def per_channel(ir: Builder, vector: Value, x: Value) -> Value:
    """`vector` in a shape that broadcasts along the second dimension of `x`."""
    return ir.reshape(vector, (*vector.shape, *[1] * (x.rank - 2)))


def _fit_slides(
    sizes: Sequence[int],
    taps: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> list[Slide]:
    """As many windows as fit, with the same padding at both ends."""
    return [
        x._replace(count=(x.count + 2 * x.padding - x.dilation * (x.taps - 1) - 1) // x.stride + 1)
        for x in make_slides(sizes, taps, stride, dilation, padding)
    ]


def _swap_last_pairs(ir: Builder, x: Value) -> Value:
    first = x.rank - 4
    return ir.transpose(x, [*range(first), first + 2, first + 3, first, first + 1])


@translates("im2col.default")
def _unfold(ir: Builder, result: Result, x: Value, *options: Sequence[int]) -> Value:
    patches = windows(ir, x, x.rank - 2, _fit_slides(x.shape[-2:], *options))
    return ir.reshape(_swap_last_pairs(ir, patches), result.shape)


@translates("col2im.default")
def _fold(ir: Builder, result: Result, x: Value, _: Any, *options: Sequence[int]) -> Any:
    if not x.dtype.is_floating_point:
        return NotImplemented
    rows, columns = slides = _fit_slides(result.shape[-2:], *options)
    shape = (*result.shape[:-2], rows.taps, columns.taps, rows.count, columns.count)
    x = _swap_last_pairs(ir, ir.reshape(x, shape))
    return ir.op(f"overlap_add {x} dim {x.rank - 4} {_spell(slides)}", [x], result.shape)
