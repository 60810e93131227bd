"""Runs torch.export, keeping clear of the cases in which it is silently wrong."""

import contextlib
import itertools
import threading
import traceback
from collections import UserList
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from shardwright.errors import Error
from shardwright.guards import Guards
from shardwright.importer.ambient import Ambient
from shardwright.importer.arguments import Inputs
from shardwright.importer.assertions import TraceAssertions
from shardwright.importer.autograd_functions import Backwards, UnneededBackwardError
from shardwright.importer.checkpointing import marking_checkpoints
from shardwright.importer.cond import marking_branches
from shardwright.importer.effects import Change, Effects
from shardwright.importer.experts import advise_on_loops, routing_experts
from shardwright.importer.explicit_f32 import MarkExplicitF32
from shardwright.importer.fake_results import remembering_results
from shardwright.importer.fixed_shapes import FixShapes
from shardwright.importer.grad_mode import keeping_grad_modes
from shardwright.importer.gradient_traps import (
    RefuseGradientTricks,
    find_dependents,
    refuse_custom_backward,
    refuse_hooks,
)
from shardwright.importer.hidden_inputs import refusing_hidden_inputs
from shardwright.importer.layer_drop import marking_coin_flips
from shardwright.importer.lean_export import skipping_summaries, writing_no_code
from shardwright.importer.meta import keeping_literals
from shardwright.importer.module_casts import skipping_idle_casts
from shardwright.importer.results import Loss, Template, flatten_result, select_loss
from shardwright.importer.sources import current_line, is_infrastructure, line_of
from shardwright.importer.stack_traces import locating_ops
from shardwright.importer.trees import named_leaves
from shardwright.importer.watcher import Watcher
from shardwright.importer.wrappers import refuse_wrapper

# What the exported program calls the user's module.
ROOT = "root"

# A trace patches classes for the whole process.
_TRACING = threading.RLock()


@dataclass(frozen=True)
class Purpose:
    """What a module is traced for."""

    # Whether the results are the loss that `loss` chooses, and the metrics.
    selects_loss: bool = False
    loss: Loss = None
    # Whether to refuse a module if the graph's gradient would not be its own.
    for_gradients: bool = False
    # Whether the tensors that forward() stores in Python objects are results too.
    returns_stored: bool = False
    # What torch.is_grad_enabled() is to say.
    enables_grad: bool = True
    # If given, it is traced in place of the module's call, for a caller that PyTorch's autograd
    # follows. PyTorch then runs the hooks of the module itself, and those of its parameters.
    forward: Callable[..., Any] | None = None
    # The inputs that need a gradient.
    differentiated_inputs: Collection[str] = ()


@dataclass
class Trace:
    """`program` is a function from the inputs' examples to a flat list of tensors."""

    guards: Guards
    # The real tensors that forward() reached other than as members of the module, by their ids.
    outside_tensors: dict[int, torch.Tensor]
    # For an attribute or a variable, a line that reaches it; and where forward() is.
    lines: dict[str, str]
    forward_line: str
    program: torch.export.ExportedProgram = field(init=False)
    result_names: list[str] = field(init=False)
    # The results that have a gradient, with their ranks.
    differentiable: dict[str, int] = field(default_factory=dict)
    dependents: dict[str, set[str]] = field(default_factory=dict)
    # None if the loss was selected.
    result: Template | None = None
    changes: list[Change] = field(init=False)
    effects: Effects = field(init=False)
    # The lines that read a clock.
    clock_reads: list[str] = field(init=False)
    reads_grad_mode: bool = field(init=False)
    # The real tensors whose values Python code read.
    read_tensors: list[torch.Tensor] = field(default_factory=list)


def user_name(exported_name: str) -> str:
    """The user's name for a parameter or submodule of the exported program."""
    return "" if exported_name == ROOT else exported_name.removeprefix(ROOT + ".")


def trace(
    module: torch.nn.Module, inputs: Inputs, purpose: Purpose, blank: Collection[int] = ()
) -> Trace:
    """Leaves the module as it was. `blank` has the ids of tensors whose values are not there."""
    try:
        return _trace(module, inputs, purpose, blank, Backwards(skipped=()))
    except UnneededBackwardError as unneeded:
        return _trace(module, inputs, purpose, blank, Backwards(unneeded.numbers))


def _trace(
    module: torch.nn.Module,
    inputs: Inputs,
    purpose: Purpose,
    blank: Collection[int],
    backwards: Backwards,
) -> Trace:
    refuse_wrapper(module)
    if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise Error("the module has a lazy layer without a size; call it once before compiling it")
    if purpose.for_gradients:
        refuse_hooks(module, only_inner=purpose.forward is not None)
    watcher = Watcher(module)
    forward_line = line_of(purpose.forward or module.forward)
    traced = Trace(watcher.guards, watcher.tensors, watcher.lines, forward_line)
    value_reads = _NoteValueReads(traced.read_tensors, blank)
    after_forward = contextlib.ExitStack()

    def call(root: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        args, kwargs, records = inputs.unflatten(tensors, watcher.follow)
        before = inputs.leaves_of(args, kwargs)
        reads = {name: watcher.record_reads(record) for name, record in records.items()}
        watcher.follow("loss=", purpose.loss)
        watcher.follow("forward", purpose.forward)
        ambient = Ambient(watcher)
        with ambient.watching(), refusing_hidden_inputs() as traced.clock_reads:
            result = (purpose.forward or root)(*args, **kwargs)
            reads = {name: set(names) for name, names in reads.items()}
            selected = select_loss(result, purpose.loss, root) if purpose.selects_loss else None
        traced.reads_grad_mode = ambient.reads_grad_mode
        inputs.refuse_changes(before, inputs.leaves_of(args, kwargs))
        for name, record in records.items():
            inputs.ignore_unread(name, record, reads[name])
        if selected is None:
            selected, traced.result = flatten_result(result)
        return selected

    class Flat(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.add_module(ROOT, module)

        def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
            named = dict(zip(inputs.examples, tensors, strict=True))
            for (first, at), *others in inputs.varying:
                for name, dim in others:
                    torch._check(named[name].shape[dim] == named[first].shape[at])
            buffers = dict(module.named_buffers(remove_duplicate=False))
            with contextlib.ExitStack() as stack:
                stack.enter_context(_refusing_branches(module))
                stack.enter_context(_refusing_new_layouts(module))
                # A part of the module may be under torch.compile, which cannot run within a trace.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
                stack.enter_context(marking_coin_flips(module))
                stack.enter_context(marking_branches())
                stack.enter_context(keeping_literals(module))
                stack.enter_context(skipping_idle_casts(module))
                stack.enter_context(routing_experts())
                stack.enter_context(FixShapes())
                stack.enter_context(MarkExplicitF32())
                stack.enter_context(TraceAssertions())
                stack.enter_context(value_reads)
                if purpose.for_gradients:
                    stack.enter_context(RefuseGradientTricks())
                    stack.enter_context(backwards.tracing())
                stack.enter_context(
                    marking_checkpoints(module, for_gradients=purpose.for_gradients)
                )
                traced.changes = stack.enter_context(watcher.watching())
                results = call(getattr(self, ROOT), tensors)
                backwards.note_late_changes()
                assigned = _take_assignments(module, buffers)
            _refuse_new_members(module, traced.changes)
            _refuse_stored_sizes(traced.changes)
            traced.effects = Effects(traced.changes)
            if purpose.returns_stored:
                stored = traced.effects.stored.items()
                results |= {name: x if purpose.forward else x.detach() for name, x in stored}
            if purpose.for_gradients:
                backwards.check(refuse_custom_backward(list(results.values())))
                traced.differentiable = {k: x.dim() for k, x in results.items() if x.requires_grad}
                traced.dependents = find_dependents(results)
            traced.result_names = list(results)
            # A result may be a view of a buffer's old value.
            flat = [x.clone() if assigned else x for x in results.values()]
            for old, new in assigned:
                old.copy_(new)
            after_forward.enter_context(writing_no_code())
            return flat

    try:
        with (
            _TRACING,
            _keeping_attributes(module),
            torch.set_grad_enabled(purpose.enables_grad),
            keeping_grad_modes(),
            locating_ops(),
            skipping_summaries(),
            remembering_results(),
            after_forward,
        ):
            for name in purpose.differentiated_inputs:
                inputs.examples[name].requires_grad_()
            examples = tuple(inputs.examples.values())
            traced.program = torch.export.export(
                Flat(), examples, dynamic_shapes=_mark_varying(inputs), strict=False
            )
    except Error:
        raise
    except Exception as error:
        if value_reads.data_line and "fake tensor in the exported program constant" in str(error):
            raise Error(
                f"{value_reads.data_line}: forward() computes with a tensor's .data, which cannot "
                "be imported; use detach(), and change parameters between calls"
            ) from error
        raise _cannot_trace(module, error, str(error)) from error
    return traced


def _cannot_trace(module: torch.nn.Module, error: Exception, cause: str) -> Error:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"{x.filename}:{x.lineno}: " for x in frames if not is_infrastructure(x.filename)]
    return Error(f"{''.join(lines[-1:])}torch.export cannot trace {type(module).__name__}: {cause}")


@contextlib.contextmanager
def _refusing_branches(module: torch.nn.Module) -> Iterator[None]:
    """Within the trace, since torch.export would print its whole graph on seeing the exception."""
    try:
        yield
    except GuardOnDataDependentSymNode as error:
        cause = (
            "a branch or a shape depends on a tensor's value; compute both sides and choose with "
            "torch.where, or turn off the setting that leads there"
        )
        advice = advise_on_loops(f"{path} {type(x).__name__}" for path, x in module.named_modules())
        raise _cannot_trace(module, error, cause + advice) from error


@contextlib.contextmanager
def _refusing_new_layouts(module: torch.nn.Module) -> Iterator[None]:
    """The graph does not show that the next call would find a member transposed."""
    members = (*module.named_parameters(), *module.named_buffers())
    before = [(name, x, x.shape, x.stride()) for name, x in members]
    yield
    for name, x, shape, strides in before:
        if (x.shape, x.stride()) != (shape, strides):
            raise Error(
                f"forward() changes the shape or the strides of '{name}' in place; use a view of "
                "it, such as transpose() for transpose_()"
            )


def _mark_varying(inputs: Inputs) -> Any:
    marks: dict[str, dict[int, Any]] = {name: {} for name in inputs.examples}
    for name, dim in itertools.chain.from_iterable(inputs.varying):
        marks[name][dim] = torch.export.Dim.AUTO
    return (tuple(marks.values()),) if inputs.varying else None


def _refuse_stored_sizes(changes: Sequence[Change]) -> None:
    for change in changes:
        stored = list(change.after) if isinstance(change.after, UserList | dict) else []
        for _, leaf in named_leaves([change.key, change.after, stored]):
            if isinstance(leaf, torch.SymInt | torch.SymFloat | torch.SymBool):
                name = f"{change.label}.{change.key}".strip(".")
                raise Error(f"forward() stores a size in '{name}'")


@contextlib.contextmanager
def _keeping_attributes(module: torch.nn.Module) -> Iterator[None]:
    """torch.export replaces each list, tuple and dictionary among them with a copy."""
    before = [(vars(child), dict(vars(child))) for child in module.modules()]
    try:
        yield
    finally:
        for attributes, values in before:
            attributes.update(values)


def _take_assignments(
    module: torch.nn.Module, before: dict[str, torch.Tensor]
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Undoes `self.buffer = new`, which torch.export forgets in a submodule, and gives both."""
    assigned = []
    for name, old in before.items():
        path, _, attribute = name.rpartition(".")
        buffers = module.get_submodule(path)._buffers
        if (new := buffers.get(attribute)) is old:
            continue
        if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
            raise Error(
                f"forward() gives the buffer '{name}' another shape or type; if it is a table that "
                "grows, build it for the longest input"
            )
        buffers[attribute] = old
        assigned.append((old, new.detach().clone()))
    return assigned


def _refuse_new_members(module: torch.nn.Module, changes: Sequence[Change]) -> None:
    members = {id(part) for x in module.modules() for part in (x._parameters, x._modules)}
    for change in changes:
        if id(change.mapping) in members:
            name = f"{change.label}.{change.key}".lstrip(".")
            raise Error(
                f"forward() replaces the parameter or submodule '{name}'; make it in __init__(), "
                "or call the module once before compiling it"
            )


class _NoteValueReads(TorchFunctionMode):
    """Notes the real tensors whose values become Python's, and so constants of the graph."""

    _READS = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__)

    def __init__(self, read: list[torch.Tensor], blank: Collection[int]):
        super().__init__()
        self._read, self._blank = read, blank
        # The first line that reads a `.data`, which torch.export loses track of.
        self.data_line: str | None = None

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if getattr(func, "__self__", None) is torch.Tensor.data:
            self.data_line = self.data_line or current_line()
        if func in self._READS and not is_fake(args[0]):
            if id(args[0]) in self._blank:
                raise Error(
                    f"{current_line()}: forward() reads a trained tensor's values in Python"
                )
            self._read.append(args[0])
        return func(*args, **(kwargs or {}))
