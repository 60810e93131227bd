"""A tiny model with its batch, what PyTorch computes of them, and how far rounding may move that.

No tolerance is chosen by hand. PyTorch runs twice more, with each weight moved by a few units in
its last place, one way and then the other. That shows, for each tensor, what errors of f32's size
do to it, through cancellation, a kink or a router's near tie as well.
"""

import copy
import itertools
import math
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from batches import Batch, propose_batches
from catalog import Architecture
from configs import SHRINKINGS, Shrinking, shrink
from torch.utils import _pytree as pytree

_MAX_WEIGHTS = 8_000_000
_NUDGE = 2**-21
# A tolerance is this many times the larger of that effect and of a nudge of the tensor itself.
_MARGIN = 8
# A comparison must notice an error of this relative size in most gradients.
_SHARPNESS = 1e-3

Tensors = dict[str, torch.Tensor]


class NotBuiltError(Exception):
    """PyTorch itself gave nothing to compare with."""


@dataclass
class Specimen:
    model: Any
    batch: Batch
    expected: Tensors
    tolerances: dict[str, float]

    def find_worst(self, actual: Tensors) -> tuple[float, str]:
        """The largest error, in tolerances, and the tensor that has it."""
        errors = [
            (_distance(x, self.expected[name]) / self.tolerances[name], name)
            for name, x in actual.items()
        ]
        return max(errors)


def find_outputs(result: Any) -> Tensors:
    """The float tensors that the model returns, without its loss."""
    leaves = pytree.tree_leaves_with_path(dict(result) if isinstance(result, dict) else result)
    return {
        f"output {pytree.keystr(path)}": x
        for path, x in leaves
        if isinstance(x, torch.Tensor) and x.is_floating_point() and x.dim() and x.numel()
    }


def compute_loss(result: Any) -> torch.Tensor:
    """The model's own, or else a sum in which each element of each output has its own weight."""
    if getattr(result, "loss", None) is not None:
        return result.loss.mean()
    terms = [
        (x.clamp(-1e4, 1e4) * torch.arange(x.numel()).view(x.shape).cos()).mean()
        for x in find_outputs(result).values()
    ]
    return sum(terms[1:], terms[0])


def build(architecture: Architecture) -> Specimen:
    try:
        kind = getattr(transformers, architecture.class_name)
        own = kind.config_class if architecture.head == "CAUSAL_LM" else None
        default = (own or transformers.CONFIG_MAPPING[architecture.model_type])()
    except Exception as error:
        raise NotBuiltError(_describe(error)) from error
    failures: list[Exception] = []
    for how in SHRINKINGS:
        try:
            return _build_one(kind, default, architecture, how)
        except Exception as error:
            failures.append(error)
    raise NotBuiltError(_describe(failures[0])) from failures[0]


def _describe(error: Exception) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, NotBuiltError) else f"{type(error).__name__}: {text}"


def _build_one(kind: Any, default: Any, architecture: Architecture, how: Shrinking) -> Specimen:
    torch.manual_seed(0)
    config = shrink(default, how)
    if architecture.head == "CAUSAL_LM" and hasattr(config, "is_decoder"):
        config.is_decoder = True
    with torch.device("meta"):
        count = sum(x.numel() for x in kind(copy.deepcopy(config)).parameters())
    if count > _MAX_WEIGHTS:
        raise NotBuiltError(f"it still has {count:,} weights")
    model = kind(config).float()
    _spread_weights(model)
    failures: list[Exception] = []
    for batches in propose_batches(model, architecture, how.image):
        # Evaluation serves where training draws random numbers, or needs other labels.
        for batch, is_training in itertools.product(batches, (True, False)):
            try:
                return _measure(model.train(is_training), batch)
            except Exception as error:
                last = error
        failures.append(last)
    raise failures[0]


def _spread_weights(model: torch.nn.Module) -> None:
    """Initial weights are so small, or zero, that a layer's errors would not show."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        for x in module.parameters(recurse=False):
            if x.is_floating_point():
                is_filter = isinstance(module, torch.nn.modules.conv._ConvNd) and x.dim() > 1
                terms = x[0].numel() if is_filter else x.shape[-1] if x.dim() > 1 else 100
                x.data += torch.randn_like(x) * min(0.15, terms**-0.5)


def run_pytorch(model: Any, batch: Batch, nudge: float = 0) -> Tensors:
    model, generator = copy.deepcopy(model), torch.Generator().manual_seed(0)
    trained = {name: x for name, x in model.named_parameters() if x.requires_grad}
    for x in trained.values():
        x.data *= 1 + nudge * torch.randn(x.shape, generator=generator)
    result = model(**copy.deepcopy(batch))
    loss = compute_loss(result)
    loss.backward()
    gradients = {
        name: x.new_zeros(x.shape) if x.grad is None else x.grad for name, x in trained.items()
    }
    return {
        name: x.detach() for name, x in ({"loss": loss} | find_outputs(result)).items()
    } | gradients


def _measure(model: Any, batch: Batch) -> Specimen:
    with torch.no_grad():  # Some models finish building themselves at their first call.
        model(**copy.deepcopy(batch))
    expected, *nudged = (run_pytorch(model, batch, nudge) for nudge in (0, _NUDGE, -_NUDGE))
    gradients = [name for name, _ in model.named_parameters() if name in expected]
    if not all(expected[name].isfinite().all() for name in ("loss", *gradients)):
        raise NotBuiltError("PyTorch's loss or gradients are not finite")
    sizes = {name: _magnitude(x) for name, x in expected.items()}
    # A gradient that is zero but for rounding, as a key's bias has, may be exactly zero by chance.
    floor = 2**-24 * max(sizes[name] for name in gradients)
    tolerances = {
        name: max(
            _MARGIN * max(_NUDGE * sizes[name], *(_distance(x[name], value) for x in nudged)),
            floor if name in gradients else 1e-30,
        )
        for name, value in expected.items()
    }
    sharp = [tolerances[name] < _SHARPNESS * sizes[name] for name in gradients if sizes[name]]
    if 2 * sum(sharp) <= len(sharp):
        raise NotBuiltError("PyTorch's gradients vary too much between runs for a comparison")
    return Specimen(model, batch, expected, tolerances)


def _magnitude(x: torch.Tensor) -> float:
    """Without the values that stand for minus infinity."""
    return x.abs().where(x.abs() < 1e30, 0).max().item() if x.numel() else 0


def _distance(a: torch.Tensor, b: torch.Tensor) -> float:
    if a.shape != b.shape:
        return math.inf
    is_same = (a == b) | (a.isnan() & b.isnan())
    gaps = (a - b).abs().where(~is_same, 0).nan_to_num(math.inf, math.inf)
    return gaps.max().item() if a.numel() else 0
