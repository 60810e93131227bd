"""One call of a parallelized module, as one node of PyTorch's autograd graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.parallel.inner_results import InnerResults
from shardwright.parallel.passes import Passes, Shared
from shardwright.parallel.traces import Traces
from shardwright.parallel.turns import Turn
from shardwright.variants import Call


def call_module(shared: Shared, traces: Traces, forward: Callable[..., Any], given: Call) -> Any:
    """What `forward` gives, computed on the devices."""
    with shared.lock:
        call = ModuleCall(shared, *traces.select(forward, given))
        results = call.run()
        call.model.effects.apply(results)
    assert call.model.result
    return call.model.result.fill(results)


class ModuleCall:
    """`model` is the trace that fits this process's `inputs`."""

    def __init__(self, shared: Shared, turns: Sequence[Turn], inputs: Mapping[str, torch.Tensor]):
        self._shared = shared
        processes = shared.processes
        self._turns = [Passes(shared, x, processes.batch_for(x.reals, inputs)) for x in turns]
        traced, self._own = next(
            (turn.traced, passes)
            for turn, passes in zip(turns, self._turns, strict=True)
            if passes.is_own
        )
        self.model = traced.model
        trained = {name: x for name, x in self._own.tensors.items() if x.requires_grad}
        self._differentiated = trained | {name: inputs[name] for name in traced.differentiated}
        self._result_names: list[str] = []

    def run(self) -> dict[str, torch.Tensor]:
        if not self._own.has_gradients:
            return self._forward()
        results = _Node.apply(self, *self._differentiated.values())  # type: ignore[no-untyped-call]
        named = dict(zip(self._result_names, results, strict=True))
        self._inner_results = InnerResults(self.model.dependents, named)
        return named

    def _forward(self) -> dict[str, torch.Tensor]:
        results: dict[str, torch.Tensor] = {}
        # The first process's turn comes last, since all keep its buffers.
        for passes in reversed(self._turns):
            results |= passes.forward(updates_buffers=passes is self._turns[0])
        self._result_names = list(results)
        # Autograd would forbid writing to a result that is a view of the padded one.
        return {name: x.detach() for name, x in results.items()}

    def _backward(self, cotangents: Mapping[str, torch.Tensor]) -> list[torch.Tensor | None]:
        self._inner_results.on_backward()
        if torch.is_grad_enabled():
            raise Error(
                "a parallelized module has no second derivative; leave out create_graph=True, "
                "or compute that term with a copy of the module that is not parallelized"
            )
        sums: dict[str, torch.Tensor] = {}
        for passes in self._turns:
            for name, x in passes.backward(cotangents).items():
                sums[name] = sums[name].add_(x) if name in sums else x
        as_gradient = self._shared.processes.as_gradient
        gradients = [
            as_gradient(sums[name], owner) if name in sums else None
            for name, owner in self._differentiated.items()
        ]
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            self._differentiated = {}
        return gradients


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: ModuleCall, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.call = call
        context.set_materialize_grads(False)
        results = call._forward()
        differentiable = call.model.differentiable
        context.mark_non_differentiable(*(x for k, x in results.items() if k not in differentiable))
        return tuple(results.values())

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        call: ModuleCall = context.call
        named = zip(call._result_names, cotangents, strict=True)
        given = {name: x for name, x in named if x is not None}
        if not given:
            return (None,) * len(context.needs_input_grad)
        with call._shared.lock:
            return None, *call._backward(given)
