"""Refuses what changes a gradient in PyTorch, and leaves no mark in an exported graph."""

import collections
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch.nn.modules import module as nn_module
from torch.overrides import TorchFunctionMode

from shardwright.errors import Error
from shardwright.importer.sources import current_line, line_of

# The names of the autograd.Functions behind registered ops, whose references give the gradient.
KNOWN_BACKWARDS: set[str] = set()

_WAY_OUT = (
    "which a compiled step would not run; remove it, and shape the gradient with detach(), "
    "or apply it yourself to what grad=True returns"
)
_get_hooks = operator.attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")
_REGISTRATIONS = (
    torch.Tensor.register_hook,
    torch.Tensor.register_post_accumulate_grad_hook,
    torch.Tensor.retain_grad,
)


def _refuse_hook(hooks: Any, owner: str) -> NoReturn:
    raise Error(
        f"{line_of(next(iter(hooks.values())))}: {owner} has this gradient hook, {_WAY_OUT}"
    )


def refuse_hooks(module: torch.nn.Module, *, only_inner: bool) -> None:
    """Those that were registered before the trace. `only_inner` leaves all but the submodules'."""
    for hooks in (nn_module._global_backward_pre_hooks, nn_module._global_backward_hooks):
        if hooks:
            _refuse_hook(hooks, "every module")
    for path, child in module.named_modules():
        for hooks in (child._backward_pre_hooks, child._backward_hooks):
            if hooks and (path or not only_inner):
                _refuse_hook(hooks, f"'{path}'" if path else "the module")
    for name, parameter in module.named_parameters():
        if only_inner or not parameter.requires_grad:
            continue
        for hooks in filter(None, _get_hooks(parameter)):
            _refuse_hook(hooks, f"'{name}'")
        if not parameter.is_inference():
            _refuse_node_hooks(torch.autograd.graph.get_gradient_edge(parameter).node, f"'{name}'")


def count_hooks(parameters: Iterable[torch.Tensor]) -> int:
    return sum(len(hooks) for pair in map(_get_hooks, parameters) for hooks in pair if hooks)


def refuse_custom_backward(results: Sequence[torch.Tensor]) -> set[Any]:
    """torch.export records no op's own backward, and no hook of a grad_fn. Gives all grad_fns."""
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
                f"{code.co_filename}:{code.co_firstlineno}: '{function.__name__}' has a "
                "backward that cannot be imported, since it is PyTorch's own, under torch.vmap, or "
                "called through a saved `apply`; write Function.apply(...) in forward(), give a "
                "torch.library op a reference with sw.register_op, or use ordinary ops"
            )
        _refuse_node_hooks(node, f"the node {node.name()}")
        pending += [source for source, _ in node.next_functions]
    return visited


def find_dependents(results: Mapping[str, torch.Tensor]) -> dict[str, set[str]]:
    """For each result whose gradient others contribute to, the names of those."""
    names = collections.defaultdict(list)
    for name, result in results.items():
        if result.grad_fn:
            names[result.grad_fn, result.output_nr].append(name)
    dependents: dict[str, set[str]] = collections.defaultdict(set)
    for edge, roots in names.items():
        pending: list[Any] = [edge]
        visited = set()
        while pending and len(results) > 1:
            if (edge := pending.pop())[0] and edge not in visited:
                visited.add(edge)
                pending += edge[0].next_functions
                for name in names.get(edge, ()):
                    dependents[name] |= set(roots) - {name}
    return {name: roots for name, roots in dependents.items() if roots}


def _refuse_node_hooks(node: Any, owner: str) -> None:
    """A node does not list its hooks, but one more goes into the dictionary that has them."""
    for register in (node.register_prehook, node.register_hook):
        with register(print) as handle:
            others = {key: x for key, x in handle.hooks_dict_ref().items() if key != handle.id}
        if others:
            _refuse_hook(others, owner)


class RefuseGradientTricks(TorchFunctionMode):
    """To be entered while a module is traced for its gradients."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if complaint := _find_complaint(func, args, kwargs):
            raise Error(f"{current_line()}: forward() {complaint}")
        return func(*args, **kwargs)


def _find_complaint(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
    assigned = func.__self__ if getattr(func, "__name__", "") == "__set__" else None
    if torch.is_inference_mode_enabled():
        return "uses torch.inference_mode(); use torch.no_grad() instead"
    if assigned is torch.Tensor.data:
        return "assigns to a tensor's .data, which cannot be imported"
    if func in _REGISTRATIONS:
        return f"registers a gradient hook, {_WAY_OUT}"
    if assigned is torch.Tensor.requires_grad or func is torch.Tensor.requires_grad_:
        wanted = next(iter((*args[1:], *kwargs.values())), True)
        if isinstance(args[0], torch.nn.Parameter) and args[0].requires_grad != wanted:
            return (
                "changes a parameter's requires_grad, which cannot be imported; change it between "
                "calls, or use detach() on the parameter, as torch.func.functional_call() allows"
            )
    return None
