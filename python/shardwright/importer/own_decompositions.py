"""Decompositions that keep the batch and the channels apart, so that either may stay split.

PyTorch's own merge those two dimensions, or index them.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

_aten = torch.ops.aten

# ATen's numbers for the modes of grid_sample, and for its padding.
_LINEAR, _NEAREST = 0, 1
_ZEROS, _REFLECTION = 0, 2


def _instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    def per_channel(vector: Any) -> Any:
        return vector.float().reshape(-1, *[1] * (x.dim() - 2))

    y, image = x.float(), list(range(2, x.dim()))
    if use_input_stats:
        mean = y.mean(image, keepdim=True)
        y = y - mean
        squares, count = (y * y).sum(image, keepdim=True), math.prod(x.shape[2:])
        variance = squares / count
        for running, new in ((running_mean, mean), (running_var, squares / (count - 1))):
            if running is not None:
                running.copy_((1 - momentum) * running + momentum * new.detach().mean([0, *image]))
    else:
        y, variance = y - per_channel(running_mean), per_channel(running_var)
    y = y * (variance + eps).rsqrt()
    y = y if weight is None else y * per_channel(weight)
    return (y if bias is None else y + per_channel(bias)).to(x.dtype)


def _max_unpool(x: Tensor, indices: Tensor, sizes: Sequence[int], *_: Any) -> Tensor:
    first = x.dim() - len(sizes)
    zeros = x.new_zeros(*x.shape[:first], math.prod(sizes))
    flat = zeros.scatter(first, indices.flatten(first), x.flatten(first))
    return flat.reshape(*x.shape[:first], *sizes)


def _bring_inside(places: Tensor, size: int, padding: int, align_corners: bool) -> Tensor:
    if padding == _ZEROS:
        return places
    if padding == _REFLECTION and size > 1:
        edge, period = (0, 2 * (size - 1)) if align_corners else (0.5, 2 * size)
        phase = (places + edge).abs().fmod(period)
        places = torch.minimum(phase, period - phase) - edge
    # A place on the border has no gradient.
    is_inner = (places > 0) & (places < size - 1)
    return torch.where(is_inner, places, places.detach().clamp(min=0).clamp(max=size - 1))


def _find_taps(
    grid: Tensor, size: int, mode: int, padding: int, align_corners: bool
) -> list[tuple[Tensor, Tensor | int]]:
    """Along one dimension, the whole-numbered places that each point reads, with their weights."""
    places = (grid + 1) * (size - 1) / 2 if align_corners else ((grid + 1) * size - 1) / 2
    if mode in (_LINEAR, _NEAREST):
        places = _bring_inside(places, size, padding, align_corners)
    if mode == _NEAREST:
        return [(places.round(), 1)]
    below = places.detach().floor()
    t = places - below
    if mode == _LINEAR:
        return [(below, 1 - t), (below + 1, t)]
    # The cubic kernel of Keys, with the slope -0.75, at the distances 1 + t, t, 1 - t and 2 - t.
    near, far = ((1.25 * x - 2.25) * x * x + 1 for x in (t, 1 - t))
    weights = (-0.75 * t * (1 - t) * (1 - t), near, far, -0.75 * t * t * (1 - t))
    return [
        (_bring_inside(below + offset, size, padding, align_corners), weight)
        for offset, weight in enumerate(weights, -1)
    ]


def _grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    sizes, image, points = x.shape[2:], x.float().flatten(2), grid.float().flatten(1, -2)
    # A point lists its coordinates from the last dimension to the first.
    taps = [
        _find_taps(points[:, None, :, -1 - dim], size, mode, padding, align_corners)
        for dim, size in enumerate(sizes)
    ]

    def read(corner: Sequence[tuple[Tensor, Tensor | int]]) -> Tensor:
        index: Any = 0
        fits = []
        for (place, _), size in zip(corner, sizes, strict=True):
            fits.append((place >= 0) & (place < size))
            index = index * size + torch.where(fits[-1], place, 0).long()
        values = image.gather(2, index.expand(-1, x.shape[1], -1))
        values = torch.where(functools.reduce(torch.logical_and, fits), values, 0)
        return values * math.prod(weight for _, weight in corner)

    total = functools.reduce(torch.add, map(read, itertools.product(*taps)))
    return total.reshape(*x.shape[:2], *grid.shape[1:-1]).to(x.dtype)


OWN_DECOMPOSITIONS: dict[OpOverload, Callable[..., Tensor]] = {
    _aten.instance_norm.default: _instance_norm,
    _aten.max_unpool2d.default: _max_unpool,
    _aten.max_unpool3d.default: _max_unpool,
    _aten.grid_sampler.default: _grid_sample,
}
