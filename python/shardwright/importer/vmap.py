"""Folds each call of torch.vmap in an exported graph into one node.

Export records the ops of one element, between marks. Running those again under the dispatcher,
which applies PyTorch's batching rules, gives the ops of the whole batch.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch import predispatch
from torch.fx import GraphModule, Node

from shardwright.importer.syntax import UnsupportedError

_DEPTHS: dict[object, int] = {
    predispatch._vmap_increment_nesting: 1,
    predispatch._vmap_decrement_nesting: -1,
}


class Vmap:
    """The target of such a node. It takes the values of `sources`, and gives those of `results`."""

    __name__ = "vmap"

    def __init__(self, module: GraphModule, nodes: Sequence[Node]):
        inside = set(nodes)
        self.sources = list({x: 0 for n in nodes for x in n.all_input_nodes if x not in inside})
        self.results = [node for node in nodes if not inside.issuperset(node.users)]
        self._module = module
        self._steps: list[Any] = [(node, node.args, node.kwargs) for node in nodes]

    def __call__(self, *arguments: Any) -> list[Any]:
        values, depth = dict(zip(self.sources, arguments, strict=True)), 0
        try:
            for node, *given in self._steps:
                target: Any = node.target
                if node.op == "get_attr":
                    values[node] = getattr(self._module, target)
                elif target is not torch.ops.aten._assert_tensor_metadata.default:
                    args, kwargs = torch.fx.node.map_arg(tuple(given), values.__getitem__)
                    values[node] = target(*args, **kwargs)
                    depth += _DEPTHS.get(target, 0)
        except (RuntimeError, TypeError) as error:
            raise UnsupportedError(f"whose batching fails: {error}") from error
        finally:
            for _ in range(depth):
                predispatch._vmap_decrement_nesting()
        return [values[node] for node in self.results]

    def __str__(self) -> str:
        return "torch.vmap"


def fold_vmaps(module: GraphModule) -> None:
    """Changes `module` and its subgraphs. A call that spans several is left, and refused."""
    for part in module.modules():
        if not isinstance(part, GraphModule):
            continue
        span: list[Node] = []
        depth = 0
        for node in list(part.graph.nodes):
            change = _DEPTHS.get(node.target, 0)
            depth += change
            if node.target is predispatch.lazy_load_decompositions:
                part.graph.erase_node(node)
            elif depth > 0 or (span and change):
                span.append(node)
            if span and depth == 0:
                _fold(part, span)
                span = []


def _fold(module: GraphModule, span: list[Node]) -> None:
    graph, function = module.graph, Vmap(module, span)
    with graph.inserting_before(span[0]):
        call = graph.create_node("call_function", function, tuple(function.sources), name="vmap")
        call.meta = span[-2].meta | {"val": [node.meta.get("val") for node in function.results]}
        for index, node in enumerate(function.results):
            result = graph.call_function(operator.getitem, (call, index))
            result.meta = dict(node.meta)
            node.replace_all_uses_with(result)
    for node in reversed(span):
        graph.erase_node(node)
