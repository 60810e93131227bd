"""Maps a call of a module to a flat list of named tensors."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy
import torch

from shardwright.errors import Error
from shardwright.guards import is_plain, is_same
from shardwright.importer.trees import Record, attribute_name, map_leaves, named_leaves

_NO_DEFAULT = inspect.Parameter.empty
# The leaves that the caller could refill after the example was given.
_REFILLABLE = (numpy.ndarray, set, bytearray)


def describe(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {value.dtype} tensor of shape {list(value.shape)}"
    return f"a {value.kind.__name__}" if isinstance(value, Record) else repr(value)


class Inputs:
    """The arguments of an example call. Tensors are inputs; anything else is compiled in.

    `shapes` overrides those of the tensors. `varying` has the dimensions whose sizes are left open,
    in groups of one size. The arguments are for `forward`, by default the module's.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        shapes: Mapping[str, Sequence[int]] | None = None,
        varying: Sequence[Sequence[tuple[str, int]]] = (),
        forward: Callable[..., Any] | None = None,
    ):
        self.varying = varying
        if not isinstance(args, tuple | list):
            raise Error(f"args must be a tuple of forward's arguments, not a {type(args).__name__}")
        self._signature = inspect.signature(forward or module.forward)
        device = next((parameter.device for parameter in module.parameters()), None)

        def stand_in(_: str, leaf: Any) -> Any:
            # torch.export takes tensors that alias, as in `labels=input_ids`, for one input.
            if isinstance(leaf, torch.Tensor):
                example = torch.empty(leaf.shape, dtype=leaf.dtype, device=device)
                vars(example).update(_settings_of(leaf))
                return example
            return copy.copy(leaf) if isinstance(leaf, _REFILLABLE) else leaf

        self.call: tuple[Sequence[Any], Mapping[str, Any]]
        self.call = map_leaves(stand_in, (tuple(args), dict(kwargs)))
        self._leaves = self.leaves_of(*self.call)
        self.examples = {k: x for k, x in self._leaves.items() if isinstance(x, torch.Tensor)}
        for name, shape in (shapes or {}).items():
            if name in self.examples:
                self.examples[name].resize_(shape)
        self._settings = {name: _settings_of(x) for name, x in self.examples.items()}
        self._records = tuple(f"{k}." for k, x in self._leaves.items() if isinstance(x, Record))
        # The attributes of records that make no difference.
        self._ignored: set[str] = set()

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, torch.Tensor] | None:
        """The tensors of a call, or None if it has data that needs another trace.

        That is the data in arrays and records. Any other argument must be that of the example.
        """
        leaves = self.leaves_of(args, kwargs, self._ignored)
        fits = _nested_names(leaves) == _nested_names(self._leaves)
        for name in {**self._leaves, **leaves}:
            if complaint := self._compare(name, leaves):
                is_data = isinstance(self._leaves.get(name), _REFILLABLE)
                if not (is_data or name.startswith(self._records)):
                    raise Error(complaint)
                fits = False
        if not fits or any(_settings_of(leaves[k]) != x for k, x in self._settings.items()):
            return None
        return {name: leaves[name] for name in self.examples}

    def unflatten(
        self, tensors: Sequence[torch.Tensor], on_leaf: Callable[[str, Any], None]
    ) -> tuple[Sequence[Any], Mapping[str, Any], dict[str, object]]:
        """A copy of the example call with `tensors` in the places of `examples`, and its records.

        `on_leaf` sees the other arguments that are not copies.
        """
        places = dict(zip(map(id, self.examples.values()), tensors, strict=True))
        records: dict[str, object] = {}

        def replace(name: str, leaf: Any) -> Any:
            if isinstance(leaf, torch.Tensor):
                vars(places[id(leaf)]).update(_settings_of(leaf))
                return places[id(leaf)]
            if isinstance(leaf, _REFILLABLE):
                return copy.copy(leaf)
            on_leaf(name, leaf)
            return leaf

        args, kwargs = self.call
        names = [*self._positional_names(len(args)), *kwargs]
        values = [
            map_leaves(replace, value, records.__setitem__, name)
            for name, value in zip(names, [*args, *kwargs.values()], strict=True)
        ]
        return values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True)), records

    def ignore_unread(self, name: str, record: object, read: Collection[str]) -> None:
        """Lets calls differ in the attributes of a record that the trace did not read.

        A tokenizer's batch, for one, also holds each text's encoding.
        """
        for field in getattr(record, "__dict__", {}).keys() - read:
            part = attribute_name(name, record, field)
            inner = [k for k in self._leaves if k == part or k.startswith(f"{part}.")]
            if part != name and not any(k in self.examples for k in inner):
                self._ignored.add(part)
                for k in inner:
                    del self._leaves[k]

    def refuse_changes(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        """The caller would not see them. Taking an entry out, as `pop` does, loses nothing."""
        for name, leaf in after.items():
            if name not in before or not _is_same_leaf(leaf, before[name]):
                raise Error(
                    f"forward() changes its argument '{name}', which the caller of a compiled "
                    "step would not see; work on a copy of it, and return what the caller needs"
                )

    def leaves_of(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], skip: Collection[str] = ()
    ) -> dict[str, Any]:
        try:
            arguments = dict(self._signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise Error(f"the arguments do not fit forward(): {error}") from None
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= arguments.pop(name, {})
        if all(isinstance(value, torch.Tensor) for value in arguments.values()):
            return arguments
        return dict(named_leaves(arguments, skip))

    def _compare(self, name: str, leaves: Mapping[str, Any]) -> str | None:
        """What is wrong with the call's leaf of that name, which either side may lack."""
        if name in self.examples:
            is_tensor = isinstance(leaves.get(name), torch.Tensor)
            return None if is_tensor else f"'{name}' must be {describe(self.examples[name])}"
        if name not in self._leaves:
            return f"the step was compiled without the argument '{name}'"
        default = getattr(self._signature.parameters.get(name), "default", _NO_DEFAULT)
        expected = self._leaves[name]
        if _is_same_leaf(leaves.get(name, default), expected):
            return None
        given = describe(leaves[name]) if name in leaves else "missing"
        if given == describe(expected):
            given = "another object"
        return f"'{name}' is {given}, but the step was compiled for {describe(expected)}"

    def _positional_names(self, count: int) -> list[str]:
        names: list[str] = []
        for name, parameter in self._signature.parameters.items():
            is_rest = parameter.kind is parameter.VAR_POSITIONAL
            names += [f"{name}.{i}" for i in range(count)] if is_rest else [name]
        return names[:count]


def _settings_of(tensor: torch.Tensor) -> dict[str, Any]:
    """The plain values that the user has attached to a tensor."""
    return {k: x for k, x in vars(tensor).items() if not k.startswith("_") and is_plain(x)}


def _nested_names(leaves: Mapping[str, Any]) -> list[str]:
    """In each argument's own order, which forward() sees when it iterates."""
    return sorted((name for name in leaves if "." in name), key=lambda name: name.split(".")[0])


def _is_same_leaf(a: Any, b: Any) -> bool:
    if is_same(a, b):
        return True
    has_other_equality = is_plain(a) or isinstance(a, torch.Tensor | numpy.ndarray)
    return type(a) is type(b) and not has_other_equality and (a == b) is True
