"""Maps a call of a module to a flat list of named tensors, and flat results back."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from shardwright.errors import Error

_ABSENT = inspect.Parameter.empty


def _named_leaves(tree: object) -> list[tuple[str, Any]]:
    """The leaves of a nest of containers, under names such as `batch.ids` and `pair.0`."""

    def spell(key: object) -> str:
        return str(next(iter(vars(key).values())))

    leaves, _ = pytree.tree_flatten_with_path(tree)
    return [(".".join(map(spell, path)), leaf) for path, leaf in leaves]


def _tensors(leaves: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}


def _describe(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {value.dtype} tensor of shape {list(value.shape)}"
    return repr(value)


class Inputs:
    """The arguments of an example call. Tensors are inputs; anything else is compiled in."""

    def __init__(self, module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]):
        if not isinstance(args, tuple | list):
            raise Error(f"args must be a tuple of forward's arguments, not a {type(args).__name__}")
        self._signature = inspect.signature(module.forward)
        # torch.export takes tensors that alias, as in `labels=input_ids`, for one input.
        device = next((parameter.device for parameter in module.parameters()), None)
        self._call = pytree.tree_map_only(
            torch.Tensor,
            lambda tensor: torch.empty(tensor.shape, dtype=tensor.dtype, device=device),
            (tuple(args), dict(kwargs)),
        )
        self._leaves = self._bind(*self._call)
        self.examples = _tensors(self._leaves)

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        """The tensors of a call, whose other arguments must be those of the example."""
        leaves = self._bind(args, kwargs)
        for name in self.examples:
            if not isinstance(leaves.get(name), torch.Tensor):
                raise Error(f"'{name}' must be {_describe(self.examples[name])}")
        for name, leaf in leaves.items():
            if name in self.examples:
                continue
            if name not in self._leaves:
                raise Error(f"the step was compiled without the argument '{name}'")
            if (given := _describe(leaf)) != (expected := _describe(self._leaves[name])):
                raise Error(f"'{name}' is {given}, but the step was compiled for {expected}")
        for name, leaf in self._leaves.items():
            default = getattr(self._signature.parameters.get(name), "default", _ABSENT)
            if name not in leaves and _describe(default) != _describe(leaf):
                raise Error(f"'{name}' is missing, but the step was compiled for {_describe(leaf)}")
        return {name: leaves[name] for name in self.examples}

    def unflatten(self, tensors: Sequence[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The example call, with `tensors` in the places of `examples`."""
        places = dict(zip(map(id, self.examples.values()), tensors, strict=True))
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: places[id(x)], self._call)
        return args, kwargs

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            arguments = dict(self._signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise Error(f"the arguments do not fit forward(): {error}") from None
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= arguments.pop(name, {})
        return dict(_named_leaves(arguments))


class Outputs:
    """The structure of a module's result. `names` has one entry for each tensor in it."""

    def __init__(self, result: object):
        self._structure = pytree.tree_structure(result)
        self._leaves: list[object] = []
        self._positions: dict[str, int] = {}
        for path, leaf in _named_leaves(result):
            if isinstance(leaf, torch.Tensor):
                name = path if path[:1].isalpha() else f"result{len(self._positions)}"
                if name in self._positions:
                    raise Error(f"two of the module's results have the name '{name}'")
                self._positions[name] = len(self._leaves)
                leaf = None
            elif not isinstance(leaf, bool | int | float | str | None):
                raise Error(
                    f"the module's result '{path}' is a {type(leaf).__name__}; "
                    "results must be tensors, or tuples, lists and dictionaries of them"
                )
            self._leaves.append(leaf)
        if not self._positions:
            raise Error("the module returns no tensor")
        self.names = list(self._positions)

    def flatten(self, result: object) -> list[torch.Tensor]:
        leaves = pytree.tree_leaves(result)
        return [leaves[position] for position in self._positions.values()]

    def unflatten(self, tensors: Mapping[str, torch.Tensor]) -> Any:
        leaves = list(self._leaves)
        for name, position in self._positions.items():
            leaves[position] = tensors[name]
        return pytree.tree_unflatten(leaves, self._structure)


def select_loss(result: object) -> torch.Tensor:
    """The result itself, or its `loss` field, or its first element."""
    loss = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
    if loss is None:
        loss = next(iter(pytree.tree_leaves(result)), None)
    if not (isinstance(loss, torch.Tensor) and loss.is_floating_point() and loss.numel() == 1):
        raise Error(
            f"training needs a scalar loss, but the module returns {_describe(loss)}; "
            "does it need labels?"
        )
    return loss.reshape(())
