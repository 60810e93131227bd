"""Traces both sides of a torch.cond in line, between markers, for branches.py to translate.

PyTorch itself would have Dynamo trace them, out of sight of all that watches a trace.
"""

import contextlib
import importlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._higher_order_ops import utils
from torch.utils import _pytree as pytree

from shardwright.errors import Error
from shardwright.importer.markers import BEGIN_BRANCH, END_BRANCH, SWITCH_BRANCH
from shardwright.importer.patches import replacing
from shardwright.importer.sources import current_line


def _trace_both(
    condition: Any, first: Callable[..., Any], second: Callable[..., Any], operands: Sequence[Any]
) -> Any:
    if not isinstance(condition, torch.Tensor):
        return (first if condition else second)(*operands)
    begun = BEGIN_BRANCH(condition.detach())
    ours, structure = pytree.tree_flatten(first(*operands))
    switched = SWITCH_BRANCH(begun, _tensors(ours))
    theirs, other_structure = pytree.tree_flatten(second(*operands))
    if structure != other_structure or not all(map(_are_alike, ours, theirs)):
        raise Error(
            f"{current_line()}: the two sides of a torch.cond must return tensors of the same "
            "shapes and types, and otherwise equal values"
        )
    results = iter(END_BRANCH(switched, _tensors(theirs)))
    leaves = [next(results) if isinstance(x, torch.Tensor) else x for x in ours]
    return pytree.tree_unflatten(leaves, structure)


def _tensors(leaves: Sequence[Any]) -> list[torch.Tensor]:
    return [x for x in leaves if isinstance(x, torch.Tensor)]


def _are_alike(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor) != isinstance(b, torch.Tensor):
        return False
    return bool((a.shape, a.dtype) == (b.shape, b.dtype) if isinstance(a, torch.Tensor) else a == b)


@contextlib.contextmanager
def _without_dynamo() -> Iterator[str]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are calling torch.compile inside torch.export")
        yield "eager"


@contextlib.contextmanager
def marking_branches() -> Iterator[None]:
    """Patches what torch.cond calls, since a model may have imported that under another name."""
    module = importlib.import_module("torch._higher_order_ops.cond")
    with (
        replacing(module, "cond_op", _trace_both),
        replacing(utils, "setup_compilation_env", _without_dynamo),
    ):
        yield
