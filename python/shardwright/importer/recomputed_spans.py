"""Puts `nn.begin_recompute` and `nn.end_recompute` around the nodes of each checkpointed call."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from torch.fx import Graph, GraphModule, Node
from torch.utils import _pytree as pytree

from shardwright.importer.aliases import Variable
from shardwright.importer.builder import Builder, Value
from shardwright.importer.checkpointing import CALLS, IS_RESULT, Call


class RecomputedSpans:
    """Follows the translation of `graph`. `results` has the nodes that are translated."""

    def __init__(
        self, ir: Builder, graph: Graph, arguments: Sequence[Variable], results: dict[Node, Any]
    ):
        self._ir = ir
        self._calls = _find_calls([*_get_ops(graph), graph.output_node()])
        self._arguments = arguments
        self._results = results
        # The calls that have begun, each with the values that the arguments had before it.
        self._open: list[tuple[Call, list[Value]]] = []
        # Values that have a gradient only within a reentrant call, since it does not return them.
        self._confined: dict[Value, Call] = {}
        # The last node, if it is in a reentrant call, and the values that it read.
        self._previous: tuple[Node, list[Value]] | None = None

    def advance_to(self, node: Node) -> None:
        """To be called before each node, also of a subgraph, is translated."""
        if node not in self._calls:
            return
        if self._previous:
            self._confine(*self._previous)
        calls = self._calls[node]
        self._write_marks(calls)
        if self._confined:
            for source in node.all_input_nodes:
                self._results[source] = pytree.tree_map_only(
                    Variable, lambda x: self._as_seen_from(calls, x), self._results[source]
                )
        is_reentrant = any(call.is_reentrant for call in calls)
        self._previous = (node, self._read(node.all_input_nodes)) if is_reentrant else None

    def _write_marks(self, calls: Sequence[Call]) -> None:
        while self._open and self._open[-1][0] not in calls:
            call, before = self._open.pop()
            if any(x.read() is not old for x, old in zip(self._arguments, before, strict=True)):
                call.refuse_buffer_write()
            self._ir.write("nn.end_recompute")
        for call in calls[len(self._open) :]:
            self._ir.write("nn.begin_recompute")
            self._open.append((call, [x.read() for x in self._arguments]))

    def _confine(self, node: Node, operands: Sequence[Value]) -> None:
        *outer, call = (call for call in self._calls[node] if call.is_reentrant)
        for value in self._read([node]):
            if not node.meta.get("custom", {}).get(IS_RESULT):
                if value not in operands:
                    self._confined[value] = call
            elif self._confined.get(value, call) == call:
                was_confined = self._confined.pop(value, None) or value not in operands
                if outer and was_confined:
                    self._confined[value] = outer[-1]

    def _as_seen_from(self, calls: Sequence[Call], variable: Variable) -> Variable:
        call = self._confined.get(variable.read())
        if call is None or call in calls:
            return variable
        return Variable(variable.example, self._ir.map("detach", variable.read()))

    def _read(self, nodes: Sequence[Node]) -> list[Value]:
        leaves = pytree.tree_leaves([self._results[node] for node in nodes])
        return [x.read() for x in leaves if isinstance(x, Variable)]


def _get_ops(graph: Graph) -> Iterator[Node]:
    """In the order of execution. Export cuts subgraphs, such as that of torch.no_grad(), without
    regard to the calls, so their ops stand in their place."""
    for node in graph.nodes:
        if node.op != "call_function" or node.target is operator.getitem:
            continue
        names = [str(source.target) for source in node.all_input_nodes if source.op == "get_attr"]
        attributes = [getattr(graph.owning_module, name) for name in names]
        subgraphs = [x.graph for x in attributes if isinstance(x, GraphModule)]
        for subgraph in subgraphs:
            yield from _get_ops(subgraph)
        if not subgraphs:
            yield node


def _find_calls(nodes: Sequence[Node]) -> dict[Node, tuple[Call, ...]]:
    """A call has all nodes from its first to its last. Those that export adds have no note."""
    noted = [() if x.op == "output" else x.meta.get("custom", {}).get(CALLS, ()) for x in nodes]
    last = {call: index for index, calls in enumerate(noted) for call in calls}
    found: dict[Node, tuple[Call, ...]] = {}
    current: tuple[Call, ...] = ()
    for index, (node, calls) in enumerate(zip(nodes, noted, strict=True)):
        found[node] = current = calls or tuple(call for call in current if last[call] > index)
    return found
