"""Norms, dropout, attention and the loss, which nn keeps whole."""

from collections.abc import Sequence
from typing import Any

import torch

from shardwright.importer import syntax
from shardwright.importer.builder import Builder, Value
from shardwright.importer.markers import LINEAR_CROSS_ENTROPY
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.ops.windows import per_channel

_REDUCTIONS = ("none", "mean", "sum")  # By ATen's numbers.


def _optional(**operands: Value | None) -> tuple[str, list[Value]]:
    """The text and the values of those keyword operands that are present."""
    present = {keyword: value for keyword, value in operands.items() if value}
    return "".join(f" {key} {value}" for key, value in present.items()), list(present.values())


@translates("layer_norm")
def _layer_norm(
    ir: Builder,
    result: Result,
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Value:
    axis = x.rank - len(normalized_shape)
    keywords, weights = _optional(scale=weight, bias=bias)
    text = f"layer_norm {x}{keywords} axis {axis} {{epsilon = {syntax.real(eps)}}}"
    statistic = (x.shape[:axis], torch.float32)
    output = ir.ops(text, [x, *weights], (x.shape, x.dtype), statistic, statistic)[0]
    return ir.cast(output, result.dtype)


@translates("rms_norm")
def _rms_norm(
    ir: Builder,
    result: Result,
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None = None,
    eps: float | None = None,
) -> Value:
    axis = x.rank - len(normalized_shape)
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    keywords, weights = _optional(scale=weight)
    text = f"rms_norm {x}{keywords} axis {axis} {{epsilon = {syntax.real(eps)}}}"
    output = ir.ops(text, [x, *weights], (x.shape, x.dtype), (x.shape[:axis], torch.float32))[0]
    return ir.cast(output, result.dtype)


@translates("group_norm")
def _group_norm(
    ir: Builder,
    result: Result,
    x: Value,
    groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Value:
    """The image's dimensions stay apart, so that each may be split, or vary."""
    batch, channels, *image = x.shape
    y = ir.reshape(ir.cast(x, torch.float32), (batch, groups, channels // groups, *image))

    def average(z: Value) -> Value:
        means = ir.reduce("mean", z, range(2, z.rank))
        return ir.reshape(means, (batch, groups, *[1] * (z.rank - 2)))

    y = ir.map("sub", y, average(y))
    scale = ir.map("rsqrt", ir.map("add", average(ir.map("mul", y, y)), eps))
    y = ir.reshape(ir.map("mul", y, scale), x.shape)
    for name, vector in (("mul", weight), ("add", bias)):
        y = ir.map(name, y, per_channel(ir, vector, x)) if vector else y
    return ir.cast(y, result.dtype)


@translates("dropout")
def _dropout(ir: Builder, result: Result, x: Value, p: float, train: bool) -> Value:
    text = f"dropout {x} {{p = {syntax.real(p)}}}"
    return ir.ops(text, [x], (x.shape, x.dtype), (x.shape, torch.bool))[0]


@translates("feature_dropout")
def _channel_dropout(ir: Builder, result: Result, x: Value, p: float, train: bool) -> Value:
    ones = ir.constant(1, x.dtype, (*x.shape[:2], *[1] * (x.rank - 2)))
    return ir.map("mul", x, _dropout(ir, result, ones, p, train))


@translates("scaled_dot_product_attention")
def _attention(
    ir: Builder,
    result: Result,
    q: Value,
    k: Value,
    v: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    # PyTorch broadcasts the leading dimensions, and needs no dimension of heads.
    batch = result.shape[:-2] or (1,)
    groups = max((x.shape[-3] for x in (k, v) if x.rank > 2), default=1)
    q = ir.broadcast(q, (*batch, *q.shape[-2:]))
    k, v = (ir.broadcast(x, (*batch[:-1], groups, *x.shape[-2:])) for x in (k, v))

    options = ["causal"] if is_causal else []
    if scale is not None:
        options.append(f"scale = {syntax.real(scale)}")
    if dropout_p:
        options.append(f"dropout = {syntax.real(dropout_p)}")
    keywords, masks = _optional(mask=attn_mask)
    output, _ = ir.ops(
        f"attention {q}, {k}, {v}{keywords} {{{', '.join(options)}}}",
        [q, k, v, *masks],
        ((*q.shape[:-1], v.shape[-1]), q.dtype),
        (q.shape[:-1], torch.float32),
    )
    return ir.reshape(output, result.shape)


@translates("cross_entropy_loss")
def _cross_entropy(
    ir: Builder,
    result: Result,
    logits: Value,
    labels: Value,
    weight: Value | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    if labels.dtype.is_floating_point:
        return NotImplemented
    if logits.rank > 2:
        logits = ir.transpose(logits, [0, *range(2, logits.rank), 1])
    labels = ir.reshape(labels, logits.shape[:-1])
    if not isinstance(ignore_index, int):  # A size that varies, which no attribute can hold.
        is_ignored, ignore_index = ir.compare("eq", labels, ignore_index), -(2**31)
        labels = ir.select(is_ignored, ir.constant(ignore_index, labels.dtype), labels)
    keywords, weights = _optional(weights=weight)
    options = f"ignore_index = {ignore_index}, label_smoothing = {syntax.real(label_smoothing)}"
    text = f"cross_entropy {_REDUCTIONS[reduction]} {logits}, {labels}{keywords} {{{options}}}"
    return ir.ops(text, [logits, labels, *weights], result, (labels.shape, torch.float32))[0]


@translates(LINEAR_CROSS_ENTROPY.name())
def _linear_cross_entropy(
    ir: Builder,
    result: Result,
    x: Value,
    weight: Value,
    labels: Value,
    bias: Value | None,
    reduction: str,
    ignore_index: int,
    tile_factor: int,
    loss_type: torch.dtype,
) -> Value:
    keywords, biases = _optional(bias=bias)
    options = f"ignore_index = {ignore_index}, tile_factor = {tile_factor}"
    text = f"linear_cross_entropy {reduction} {x}, {weight}, {labels}{keywords} {{{options}}}"
    return ir.op(text, [x, weight, labels, *biases], (), loss_type)
