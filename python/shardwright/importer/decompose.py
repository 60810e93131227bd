"""Runs PyTorch's decomposition of an op, or ours, and hands over each op that it calls."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from shardwright.importer.aliases import Variable
from shardwright.importer.own_decompositions import OWN_DECOMPOSITIONS
from shardwright.importer.syntax import UnsupportedError

# Takes an op, its arguments with Variables for tensors, and its result in fake tensors.
Apply = Callable[[OpOverload, Sequence[Any], Mapping[str, Any], Any], Any]


class _Recorder(TorchDispatchMode):
    def __init__(self, apply: Apply):
        super().__init__()
        self._apply = apply
        # Holds the tensors too, so that no id is used twice.
        self._variables: dict[int, tuple[torch.Tensor, Variable]] = {}

    def stand_in(self, variable: Variable) -> torch.Tensor:
        tensor = variable.example.detach()
        self._variables[id(tensor)] = (tensor, variable)
        return tensor

    def variables(self, tree: Any) -> Any:
        def find(tensor: torch.Tensor) -> Variable:
            if id(tensor) not in self._variables:
                raise UnsupportedError
            return self._variables[id(tensor)][1]

        return pytree.tree_map_only(torch.Tensor, find, tree)

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        examples = func(*args, **(kwargs or {}))
        tensors = pytree.tree_leaves(examples)
        if any(isinstance(tensor, torch.Tensor) for tensor in tensors):
            results = self._apply(
                func, self.variables(args), self.variables(kwargs or {}), examples
            )
            for tensor, variable in zip(tensors, pytree.tree_leaves(results), strict=True):
                self._variables[id(tensor)] = (tensor, variable)
        return examples


def decompose(
    op: OpOverload,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    fake_mode: FakeTensorMode,
    apply: Apply,
) -> Any:
    """Returns the Variables of the op's results."""
    if op._can_decompose() and op not in OWN_DECOMPOSITIONS:
        with _without_onednn() if op is torch.ops.aten.lstm.input else contextlib.nullcontext():
            return record(op.decompose, args, kwargs, fake_mode, apply)
    if (function := OWN_DECOMPOSITIONS.get(op, decomposition_table.get(op))) is None:
        raise UnsupportedError
    # This decomposition replaces a single kernel, and autocast casts nothing inside a kernel.
    with torch._C._DisableAutocast():
        return record(function, args, kwargs, fake_mode, apply)


def _without_onednn() -> Any:
    """With it, an LSTM becomes a single kernel that has no decomposition."""
    return torch.backends.mkldnn.flags(False, None, None, None)


def record(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    fake_mode: FakeTensorMode,
    apply: Apply,
) -> Any:
    """Calls `function` on fake tensors, and returns the Variables of its results."""
    recorder = _Recorder(apply)
    # In inference mode composite ops, such as linear, reach the recorder whole.
    with fake_mode, torch.inference_mode():
        args, kwargs = pytree.tree_map_only(Variable, recorder.stand_in, (args, kwargs))
        with recorder:
            results = function(*args, **kwargs)
    if results is NotImplemented:
        raise UnsupportedError
    return recorder.variables(results)
