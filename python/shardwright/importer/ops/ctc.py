"""The CTC loss, whose labels PyTorch takes in several forms, and nn as one row for each input."""

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.markers import CTC_LOSS
from shardwright.importer.ops.indexing import scatter, take
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import UnsupportedError


def _cumsum(ir: Builder, x: Value) -> Value:
    return ir.op(f"cumsum {x} dim {x.rank - 1}", [x], x.shape)


def _pack_selected(ir: Builder, labels: Value, mask: Value, counts: Value) -> Value:
    """Moves the selected labels to the front of their rows, which so stay on their devices."""
    mask = ir.broadcast(mask, labels.shape)
    flags = ir.cast(mask, torch.int64)
    ir.check(
        ir.compare("eq", ir.reduce("sum", flags, [1]), counts),
        "a target length differs from the number of labels that the mask selects in its row",
    )
    places = ir.map("sub", ir.map("mul", _cumsum(ir, flags), flags), 1)
    return scatter(ir, labels, 1, places, labels, is_checked=False)


def _cut_joined(ir: Builder, labels: Value, counts: Value, width: int) -> Value:
    """Gives each row the `width` labels from its first on."""
    (total,), (rows,) = labels.shape, counts.shape
    ir.check(
        ir.compare("eq", ir.reduce("sum", counts, [0]), total),
        "the target lengths do not add up to the number of targets",
    )
    if width == 0:
        return ir.constant(0, labels.dtype, (rows, 0))
    starts = ir.reshape(ir.map("sub", _cumsum(ir, counts), counts), (rows, 1))
    places = ir.map("add", starts, ir.iota((1, width), 1))
    places = ir.map("maximum", ir.map("minimum", places, total - 1), 0)
    return ir.reshape(take(ir, labels, 0, places), (rows, width))


@translates(CTC_LOSS.name())
def _ctc_loss(
    ir: Builder,
    result: Result,
    log_probs: Value,
    labels: Value,
    mask: Value | None,
    frames: Value,
    counts: Value,
    blank: int,
    zero_infinity: bool,
) -> Value:
    labels, frames, counts = (ir.cast(x, torch.int64) for x in (labels, frames, counts))
    if not 0 <= blank < log_probs.shape[2]:
        raise UnsupportedError(f"with the blank {blank}, which is no class")
    if labels.rank == 1:
        # No more labels than frames can be spelled, so one more stands for any number.
        width = min(labels.shape[0], log_probs.shape[0] + 1)
        labels, counts = _cut_joined(ir, labels, counts, width), ir.map("minimum", counts, width)
    elif labels.rank != 2 or labels.shape[0] != result.shape[0]:
        raise UnsupportedError("with targets that are neither a vector nor a row for each input")
    elif mask:
        labels = _pack_selected(ir, labels, mask, counts)
    operands = [ir.transpose(log_probs, [1, 0, 2]), labels, frames, counts]
    options = f"blank = {blank}{', zero_infinity' if zero_infinity else ''}"
    text = f"ctc_loss {', '.join(map(str, operands))} {{{options}}}"
    return ir.cast(ir.op(text, operands, result.shape, torch.float32), result.dtype)
