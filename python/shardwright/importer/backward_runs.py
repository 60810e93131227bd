"""Runs a backward() and notes what it does, so that a second run can be compared with it."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from shardwright.errors import Error
from shardwright.importer.markers import AUTOCAST_KEYS


class BackwardRun(TorchFunctionMode):
    """One run, in the modes that autograd gives it."""

    def __init__(self, backward: Callable[..., Any], context: object, grads: Sequence[Any]):
        super().__init__()
        self._call = backward, context, grads
        self._log: list[object] = []
        # By their ids: the tensors that it made, with their numbers, and the others that it read.
        self._made: dict[int, tuple[int, torch.Tensor]] = {}
        self._read: dict[int, torch.Tensor] = {}
        self._versions: list[int] = []
        self._note_made(grads)
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            for device in filter(torch.is_autocast_enabled, AUTOCAST_KEYS):
                stack.enter_context(torch.autocast(device, enabled=False))
            stack.enter_context(self)
            # It may delete what the context holds.
            self.result = backward(copy.copy(context), *grads)
        self._note_used(self.result)

    def settle(self) -> None:
        """From now on, a write to a tensor that it read makes it outdated."""
        self._versions = [x._version for x in self._read.values()]

    def is_overwritten(self) -> bool:
        return self._versions != [x._version for x in self._read.values()]

    def would_differ(self) -> bool:
        """Whether it would now apply other ops, or to other tensors or numbers."""
        backward, context, grads = self._call
        try:
            with disable_proxy_modes_tracing():
                return BackwardRun(backward, context, grads)._log != self._log
        except Exception:
            return True

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in (torch.autograd.backward, torch.autograd.grad, torch.Tensor.backward):
            raise Error(
                "it runs autograd itself; write the gradient with ordinary ops, or use "
                "torch.utils.checkpoint if it only saves memory"
            )
        self._log.append(func)
        self._note_used((args, kwargs))
        result = func(*args, **(kwargs or {}))
        self._note_made(result)
        return result

    def _note_made(self, tree: Any) -> None:
        for x in pytree.tree_leaves(tree):
            if isinstance(x, torch.Tensor) and id(x) not in self._read:
                self._made.setdefault(id(x), (len(self._made), x))

    def _note_used(self, tree: Any) -> None:
        for x in pytree.tree_leaves(tree):
            if not isinstance(x, torch.Tensor):
                self._log.append(repr(x))
            elif id(x) in self._made:
                self._log.append(("made", self._made[id(x)][0]))
            else:
                self._log.append(("read", id(self._read.setdefault(id(x), x))))
