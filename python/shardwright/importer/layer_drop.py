"""Marks, in the exported graph, the layers that training skips at random.

torch.export cannot follow a random branch. So the layer is always traced, between two marker ops,
and the translation turns what lies between them into a region.
"""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shardwright.errors import Error
from shardwright.importer.hidden_inputs import DRAW
from shardwright.importer.markers import ENTER_LAYER, LEAVE_LAYER
from shardwright.importer.patches import replacing
from shardwright.importer.sources import current_line


def enter_layer(x: torch.Tensor, p: float, seed: int | None) -> torch.Tensor:
    """Returns the tensor that the layer must take in place of `x`."""
    entered: torch.Tensor = ENTER_LAYER(x, float(p), seed)
    return entered


def leave_layer(entered: torch.Tensor, result: object) -> torch.Tensor:
    """Returns the layer's result if it ran, and else its input."""
    expected = (entered.shape, entered.dtype)
    if not isinstance(result, torch.Tensor) or (result.shape, result.dtype) != expected:
        raise Error(
            "a layer under LayerDrop must return one tensor with the shape and type of its input, "
            f"{list(entered.shape)} and {entered.dtype}"
        )
    left: torch.Tensor = LEAVE_LAYER(entered, result)
    return left


class _CoinFlips(TorchFunctionMode):
    """Answers False to `torch.rand([]) < p`, and marks the next module call as skippable."""

    def __init__(self) -> None:
        super().__init__()
        self.pending_rate: float | None = None
        self._draw: torch.Tensor | None = None
        self._calls: list[torch.Tensor | None] = []

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        is_less = func in (torch.Tensor.lt, torch.Tensor.__lt__)
        if is_less and args[0] is self._draw and isinstance(args[1], int | float):
            self.pending_rate = args[1] or None
            return False
        result = func(*args, **(kwargs or {}))
        if func is torch.rand and result.dim() == 0:
            self._draw = result
        return result

    def before_call(self, module: torch.nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        rate, self.pending_rate = self.pending_rate, None
        if rate is None:
            self._calls.append(None)
            return args
        if not args or not isinstance(args[0], torch.Tensor):
            raise Error("a layer under LayerDrop must take a tensor as its first argument")
        self._calls.append(enter_layer(args[0], rate, None))
        return (self._calls[-1], *args[1:])

    def after_call(self, module: torch.nn.Module, args: tuple[Any, ...], result: object) -> object:
        entered = self._calls.pop()
        return result if entered is None else leave_layer(entered, result)


class _PythonDraw:
    """What `random.uniform(0, 1)` gives. It is no number, so any use but `< p` stops the trace."""

    def __init__(self, flips: _CoinFlips):
        self._flips = flips

    def __lt__(self, rate: float) -> bool:
        self._flips.pending_rate = float(rate) or None
        return False

    def __bool__(self) -> bool:
        raise TypeError("a draw of random.uniform() can only decide whether to skip a layer")


def _standing_in_for_draws(flips: _CoinFlips) -> contextlib.AbstractContextManager[object]:
    def uniform(a: float, b: float) -> object:
        if (a, b) != (0, 1):
            raise Error(f"{current_line()}: forward() {DRAW}")
        return _PythonDraw(flips)

    return replacing(random, "uniform", uniform)


@contextlib.contextmanager
def marking_coin_flips(module: torch.nn.Module) -> Iterator[None]:
    """Marks the LayerDrop of Hugging Face's and fairseq's models, which have a `layerdrop` rate.

    In any other model `torch.rand([]) < p` may guard something else, and export refuses it.
    """
    owners, flips = list(filter(_has_rate, module.modules())), _CoinFlips()
    with contextlib.ExitStack() as stack:
        if owners:  # They draw in evaluation too.
            stack.enter_context(_standing_in_for_draws(flips))
        if any(owner.training for owner in owners):
            stack.enter_context(flips)
            for child in module.modules():
                stack.enter_context(child.register_forward_pre_hook(flips.before_call))
                stack.enter_context(child.register_forward_hook(flips.after_call))
        yield
    if flips.pending_rate is not None:
        raise Error("'torch.rand([]) < p' is not followed by the call of a layer")


def _has_rate(module: torch.nn.Module) -> bool:
    return hasattr(module, "layerdrop") or hasattr(getattr(module, "config", None), "layerdrop")
