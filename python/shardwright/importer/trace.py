"""Runs torch.export, keeping clear of the cases in which it is silently wrong."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shardwright.errors import Error
from shardwright.importer.call_signature import Inputs, Outputs, select_loss
from shardwright.importer.layer_drop import marking_coin_flips
from shardwright.importer.meta import keeping_literals

# What the exported program calls the user's module.
ROOT = "root"

# The names of the autograd.Functions behind registered ops, whose references give the gradient.
KNOWN_BACKWARDS: set[str] = set()


@dataclass(frozen=True)
class Trace:
    program: torch.export.ExportedProgram
    outputs: Outputs


def user_name(exported_name: str) -> str:
    """The user's name for a parameter or submodule of the exported program."""
    return "" if exported_name == ROOT else exported_name.removeprefix(ROOT + ".")


def trace(
    module: torch.nn.Module, inputs: Inputs, *, only_loss: bool, for_gradients: bool
) -> Trace:
    """Exports `module` as a function from `inputs.examples` to a flat list of tensors."""
    seen: list[Outputs] = []
    hooks = _RefuseGradientHooks() if for_gradients else contextlib.nullcontext()
    if for_gradients:
        _refuse_parameter_hooks(module)

    class Flat(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.add_module(ROOT, module)

        def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
            args, kwargs = inputs.unflatten(tensors)
            with marking_coin_flips(module), hooks, keeping_literals(module):
                result = getattr(self, ROOT)(*args, **kwargs)
            if only_loss:
                result = {"loss": select_loss(result)}
            seen.append(Outputs(result))
            results = seen[-1].flatten(result)
            if for_gradients:
                _refuse_custom_backward(results)
            return results

    try:
        with _caches_off(module), torch.enable_grad():
            program = torch.export.export(Flat(), tuple(inputs.examples.values()), strict=False)
    except Error:
        raise
    except Exception as error:
        raise Error(f"torch.export cannot trace {type(module).__name__}: {error}") from error
    return Trace(program, seen[-1])


@contextlib.contextmanager
def _caches_off(module: torch.nn.Module) -> Iterator[None]:
    """Keeps Hugging Face models from returning a key-value cache, which is not a tensor."""
    configs = [getattr(child, "config", None) for child in module.modules()]
    caching: list[Any] = [config for config in configs if getattr(config, "use_cache", 0) is True]
    for config in caching:
        config.use_cache = False
    try:
        yield
    finally:
        for config in caching:
            config.use_cache = True


def _refuse_custom_backward(results: Sequence[torch.Tensor]) -> None:
    """torch.export records the forward of an autograd.Function and forgets its backward."""
    pending: list[Any] = [result.grad_fn for result in results]
    visited = {None}
    while pending:
        node = pending.pop()
        if node in visited:
            continue
        visited.add(node)
        function = getattr(node, "_forward_cls", None)
        if function and function.__name__ not in KNOWN_BACKWARDS:
            code = inspect.unwrap(function.forward).__code__
            raise Error(
                f"{code.co_filename}:{code.co_firstlineno}: '{function.__name__}' is a "
                "torch.autograd.Function, whose own backward cannot be imported; write it with "
                "ordinary ops, using detach() to shape the gradient"
            )
        pending += [source for source, _ in node.next_functions]


def _refuse_parameter_hooks(module: torch.nn.Module) -> None:
    for name, parameter in module.named_parameters():
        if parameter._backward_hooks:
            raise Error(f"'{name}' has a gradient hook, which cannot be imported")


class _RefuseGradientHooks(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.Tensor.register_hook:
            raise Error("forward() registers a gradient hook, which cannot be imported")
        return func(*args, **(kwargs or {}))
