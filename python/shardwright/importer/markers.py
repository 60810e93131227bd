"""Ops that exist only in exported graphs, for what ATen cannot say."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

_library = torch.library.Library("shardwright", "DEF")

# Where PyTorch's dispatcher has the casts that autocast makes on each device.
AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}


def _define(
    name: str, arguments: str, example: Callable[..., Any], results: str = "Tensor"
) -> OpOverload:
    torch.library.define(f"shardwright::{name}", f"({arguments}) -> {results}", lib=_library)
    torch.library.register_fake(f"shardwright::{name}", example, lib=_library)
    op: OpOverload = getattr(torch.ops.shardwright, name).default
    return op


ENTER_LAYER = _define("enter_layer", "Tensor x, float p, int? seed", lambda x, *_: x.clone())
LEAVE_LAYER = _define("leave_layer", "Tensor entered, Tensor result", lambda _, y: y.clone())
# Around the backward() of a torch.autograd.Function. The first gives the gradients of `values`. The
# second gives `values` again, and takes the gradients of the inputs that have these `numbers`.
BEGIN_BACKWARD, END_BACKWARD = (
    _define(name, arguments, lambda like, *_: list(map(torch.empty_like, like)), "Tensor[]")
    for name, arguments in {
        "begin_backward": "Tensor[] values, Tensor[] inputs",
        "end_backward": "Tensor[] begun, Tensor[] inputs, int[] numbers, Tensor[] gradients",
    }.items()
)
LINEAR_CROSS_ENTROPY = _define(
    "linear_cross_entropy",
    "Tensor x, Tensor weight, Tensor labels, Tensor? bias, str reduction, int ignore, int tiles, "
    "ScalarType loss_type",
    lambda x, *rest: x.new_empty((), dtype=rest[-1]),
)

# With `length` bins, however large the ids are.
BINCOUNT = _define(
    "bincount",
    "Tensor ids, Tensor? weights, int length",
    lambda ids, x, length: ids.new_empty(length, dtype=torch.int64 if x is None else x.dtype),
)
# The loss of each row. With a mask, the labels are those of a row that it `selects`.
CTC_LOSS = _define(
    "ctc_loss",
    "Tensor log_probs, Tensor labels, Tensor? selects, Tensor frame_counts, Tensor label_counts, "
    "int blank, bool zero_infinity",
    lambda log_probs, *_: log_probs.new_empty(log_probs.shape[1]),
)
# Before, between and after the two sides of a torch.cond. Each takes what the one before it gives,
# and the second gives a float, through which autograd sees that gradients reach the first side.
BRANCH_MARKS = BEGIN_BRANCH, SWITCH_BRANCH, END_BRANCH = (
    _define("begin_branch", "Tensor condition", torch.empty_like),
    _define(
        "switch_branch",
        "Tensor begun, Tensor[] results",
        lambda x, _: torch.empty_like(x, dtype=torch.float32),
    ),
    _define(
        "end_branch",
        "Tensor switched, Tensor[] results",
        lambda _, results: list(map(torch.empty_like, results)),
        "Tensor[]",
    ),
)


def _routed_example(
    lhs: torch.Tensor, rhs: torch.Tensor, ids: torch.Tensor, equation: str
) -> torch.Tensor:
    terms, _, result = equation.partition("->")
    letters = f"{terms}tk".replace(",", "")
    sizes = dict(zip(letters, (*lhs.shape, *rhs.shape, *ids.shape), strict=True))
    return lhs.new_empty([sizes[letter] for letter in result])


# `nn.routed_einsum` with the route "tk->e", where `rhs` has the experts.
ROUTED_EINSUM = _define(
    "routed_einsum", "Tensor lhs, Tensor rhs, Tensor ids, str equation", _routed_example
)

# The names of a cache's tensors start so. They are state of the program, and not of the module.
CACHE = "cache:"
# The tensor of that name, on the device of `like`.
READ_CACHE = _define(
    "read_cache",
    "Tensor like, str name, int[] shape, ScalarType dtype",
    lambda like, _, shape, dtype: like.new_empty(shape, dtype=dtype),
)
# Writes the rows of `new [..., n, d]` to the `slots` that are not negative, and gives the whole.
WRITE_CACHE = _define(
    "write_cache",
    "Tensor new, Tensor slots, str name, int capacity",
    lambda new, *rest: new.new_empty((*new.shape[:-2], rest[-1], new.shape[-1])),
)
CACHE_PREFIX = _define("cache_prefix", "Tensor cache, Tensor length", lambda x, _: x.clone())


def _autocast(op: OpOverload, device: str, *arguments: Any) -> Any:
    """As autocast treats the ops that `op` stands for: a narrow product, and an f32 loss."""

    def convert(x: Any) -> Any:
        if isinstance(x, torch.Tensor) and x.is_floating_point():
            return x.to(torch.get_autocast_dtype(device))
        return torch.float32 if isinstance(x, torch.dtype) else x

    operands = list(map(convert, arguments))
    with torch._C._DisableAutocast():
        return op(*operands)


for _op in (LINEAR_CROSS_ENTROPY, ROUTED_EINSUM):
    for _device, _key in AUTOCAST_KEYS.items():
        _kernel = functools.partial(_autocast, _op, _device)
        torch.library.impl(_op.name(), _key, _kernel, lib=_library)

# A view of `x` that is f32 on purpose, or no longer is.
torch.library.define(
    "shardwright::mark_f32", "(Tensor(a) x, bool on_purpose) -> Tensor(a)", lib=_library
)
torch.library.impl(
    "shardwright::mark_f32", "CompositeImplicitAutograd", lambda x, _: x.view_as(x), lib=_library
)
MARK_F32: OpOverload = torch.ops.shardwright.mark_f32.default
