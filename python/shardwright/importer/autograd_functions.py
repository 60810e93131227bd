"""Traces the backward() of each torch.autograd.Function, of which torch.export sees only forward().

backward() runs right after forward(), on stand-ins for the gradients, between two marker ops.
written_gradients.py makes what lies between them the body of a `nn.with_gradient`. PyTorch runs
backward() later, so it is refused if what it reads has changed by the end of the forward pass.
"""

import contextlib
import inspect
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import Function, FunctionCtx, _SingleLevelFunction
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from shardwright.errors import Error
from shardwright.importer.backward_runs import BackwardRun
from shardwright.importer.gradient_traps import KNOWN_BACKWARDS
from shardwright.importer.markers import BEGIN_BACKWARD, END_BACKWARD
from shardwright.importer.sources import line_of


class UnneededBackwardError(Error):
    """No gradient reaches these calls, so their backward() must not count against the module."""

    def __init__(self, numbers: set[int]):
        super().__init__("a backward() that never runs was traced")
        self.numbers = numbers


class _Context(FunctionCtx):
    """What the function gets as `ctx`."""

    to_save: tuple[Any, ...] = ()
    dirty_tensors: tuple[Any, ...] = ()
    non_differentiable: tuple[Any, ...] = ()
    materialize_grads = True

    def __init__(self, needs_input_grad: tuple[bool, ...]):
        self.needs_input_grad = needs_input_grad

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save

    saved_variables = saved_tensors


@dataclass
class _Call:
    # The start of an error about its backward().
    preamble: str
    # What autograd made for its results.
    node: object = None
    run: BackwardRun | None = None
    # Why its backward() cannot be imported.
    failure: object = None


class Backwards:
    """For one trace. The calls are numbered, and those in `skipped` get no gradient."""

    def __init__(self, skipped: Collection[int]):
        self._skipped = skipped
        self._count = 0
        self._calls: dict[int, _Call] = {}

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """Replaces `apply`, and what it calls in turn where users keep `F.apply` in a variable."""
        tracing_thread = threading.get_ident()

        def replace(theirs: Any) -> Any:
            def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
                if function.setup_context is not _SingleLevelFunction.setup_context:
                    bound = inspect.signature(function.forward).bind(*args, **kwargs)
                    bound.apply_defaults()
                    args, kwargs = bound.args, bound.kwargs
                # PyTorch's own stand for ops that the tracer has, or serve its checkpointing.
                is_known = function.__module__.startswith("torch.")
                is_known |= function.__name__ in KNOWN_BACKWARDS
                is_ours = threading.get_ident() == tracing_thread and not kwargs
                if is_known or not is_ours or torch._C._are_functorch_transforms_active():
                    return theirs.__get__(None, function)(*args, **kwargs)
                return self._apply(function, args)

            return classmethod(apply)

        outer, inner = (
            replace(inspect.getattr_static(owner, "apply"))
            for owner in (Function, _SingleLevelFunction)
        )
        with (
            mock.patch.object(Function, "apply", outer),
            mock.patch.object(_SingleLevelFunction, "apply", inner),
        ):
            yield

    def note_late_changes(self) -> None:
        """To be called when forward() has ended, which is when PyTorch would run backward()."""
        runs = [(call, call.run) for call in self._calls.values() if call.run]
        # All versions come first, since running one again may write to tensors.
        overwritten = [run.is_overwritten() for _, run in runs]
        for (call, run), is_overwritten in zip(runs, overwritten, strict=True):
            if not call.failure and (is_overwritten or run.would_differ()):
                call.failure = (
                    "it reads something that changes after its own forward(); keep a copy of the "
                    "value in ctx, or change it before the function is applied"
                )

    def check(self, reached: Collection[object]) -> None:
        """`reached` has the nodes of autograd to which a gradient flows."""
        for call in self._calls.values():
            if call.failure and call.node in reached:
                cause = call.failure if isinstance(call.failure, Exception) else None
                raise Error(f"{call.preamble}: {call.failure}") from cause
        if unneeded := {key for key, call in self._calls.items() if call.node not in reached}:
            raise UnneededBackwardError(unneeded)

    def _apply(self, function: Any, args: tuple[Any, ...]) -> Any:
        self._count += 1
        number = self._count
        needs = tuple(isinstance(x, torch.Tensor) and x.requires_grad for x in args)
        is_recorded = torch.is_grad_enabled() and any(needs) and number not in self._skipped
        # Copies, since forward() may write to its arguments.
        inputs = {i: x.clone() for i, x in enumerate(args) if is_recorded and needs[i]}
        context = _Context(needs)
        with torch.no_grad():
            if function.setup_context is _SingleLevelFunction.setup_context:
                result = function.forward(context, *args)
            else:
                result = function.forward(*args)
                function.setup_context(context, args, result)
        outputs = list(result) if isinstance(result, tuple) else [result]
        places = [i for i, x in enumerate(outputs) if _has_gradient(x, context)]
        # An argument that is returned as it is must not carry its own gradient along.
        results = [x.detach() if getattr(x, "requires_grad", False) else x for x in outputs]
        if is_recorded and places:
            linked = self._link(number, function, context, inputs, outputs, places)
            for place, x in zip(places, linked, strict=True):
                is_dirty = any(outputs[place] is dirty for dirty in context.dirty_tensors)
                results[place] = outputs[place].copy_(x) if is_dirty else x
            if run := self._calls[number].run:
                run.settle()
        return tuple(results) if isinstance(result, tuple) else results[0]

    def _link(
        self,
        number: int,
        function: Any,
        context: _Context,
        inputs: dict[int, torch.Tensor],
        outputs: list[Any],
        places: list[int],
    ) -> list[torch.Tensor]:
        """The outputs at `places`, with the gradient that backward() computes."""
        values = [outputs[place].detach() for place in places]
        incoming = BEGIN_BACKWARD(values, list(inputs.values()))
        backward = function.backward if function.vjp is Function.vjp else function.vjp
        where = line_of(function.forward if backward is Function.backward else backward)
        call = self._calls[number] = _Call(f"{where}: cannot import {function.__name__}.backward()")
        found = {}
        try:
            if any(x.is_complex() for x in (*values, *inputs.values())):
                raise Error("it takes or gives complex numbers; pass their torch.view_as_real()")
            given = dict(zip(places, incoming, strict=True))
            grads = [given.get(i, _absent_gradient(x, context)) for i, x in enumerate(outputs)]
            call.run = BackwardRun(backward, context, grads)
            with torch.no_grad():
                found = _fit(call.run.result, len(context.needs_input_grad), inputs)
        except GuardOnDataDependentSymNode:
            call.failure = "a branch or a shape depends on a tensor's value"
        except Exception as error:
            call.failure = error
        numbers = [i for i, key in enumerate(inputs) if key in found]
        linked: list[torch.Tensor] = END_BACKWARD(
            incoming, list(inputs.values()), numbers, list(found.values())
        )
        call.node = linked[0].grad_fn
        return linked


def _has_gradient(output: object, context: _Context) -> bool:
    return (
        isinstance(output, torch.Tensor)
        and (output.is_floating_point() or output.is_complex())
        and not any(output is x for x in context.non_differentiable)
    )


def _absent_gradient(output: object, context: _Context) -> torch.Tensor | None:
    if isinstance(output, torch.Tensor) and context.materialize_grads:
        return torch.zeros_like(output)
    return None


def _fit(result: Any, count: int, inputs: dict[int, torch.Tensor]) -> dict[int, torch.Tensor]:
    """The gradients of those `inputs` that have one, brought to their shapes as autograd does."""
    grads = result if isinstance(result, tuple) else (result,)
    if len(grads) < count or any(x is not None for x in grads[count:]):
        raise Error(f"it returns {len(grads)} gradients for {count} arguments")
    return {i: grads[i].sum_to_size(x.shape) for i, x in inputs.items() if grads[i] is not None}
