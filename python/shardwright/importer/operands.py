"""Walks an op's arguments and results, for each op several times, where pytree would be slow."""

from collections.abc import Callable
from typing import Any

from torch.fx.immutable_collections import immutable_dict, immutable_list

_MAPPINGS = (dict, immutable_dict)
_SEQUENCES = (list, tuple, immutable_list)


def map_operands(kind: Any, function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree`, with `function` applied to its instances of `kind`."""
    container = type(tree)
    if container in _SEQUENCES:
        return container([map_operands(kind, function, x) for x in tree])
    if container in _MAPPINGS:
        return container({key: map_operands(kind, function, x) for key, x in tree.items()})
    return function(tree) if isinstance(tree, kind) else tree


def list_operands(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for x in tree for leaf in list_operands(x)]
    return [tree]
