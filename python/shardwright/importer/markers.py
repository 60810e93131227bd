"""Ops that exist only in exported graphs, for what ATen cannot say. They have no kernels."""

from collections.abc import Callable

import torch
from torch._ops import OpOverload

_library = torch.library.Library("shardwright", "DEF")


def _define(name: str, arguments: str, example: Callable[..., torch.Tensor]) -> OpOverload:
    torch.library.define(f"shardwright::{name}", f"({arguments}) -> Tensor", lib=_library)
    torch.library.register_fake(f"shardwright::{name}", example, lib=_library)
    op: OpOverload = getattr(torch.ops.shardwright, name).default
    return op


ENTER_LAYER = _define("enter_layer", "Tensor x, float p, int? seed", lambda x, *_: x.clone())
LEAVE_LAYER = _define("leave_layer", "Tensor entered, Tensor result", lambda _, y: y.clone())
LINEAR_CROSS_ENTROPY = _define(
    "linear_cross_entropy",
    "Tensor x, Tensor weight, Tensor labels, Tensor? bias, str reduction, int ignore, int tiles",
    lambda x, *_: x.new_empty(()),
)
