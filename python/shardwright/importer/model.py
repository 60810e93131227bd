"""Imports a module, and says for how long the result stays right."""

import ctypes
import dataclasses
import itertools
import operator
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from shardwright.complex_views import as_real, original_of
from shardwright.errors import Error
from shardwright.guards import Guards
from shardwright.importer.arguments import Inputs
from shardwright.importer.effects import Effects
from shardwright.importer.function import Function, PersistentTensor, can_inline
from shardwright.importer.garbage import deferring_full_collections
from shardwright.importer.gradient_traps import count_hooks
from shardwright.importer.meta import mixing_devices, recreate_buffers
from shardwright.importer.results import Template
from shardwright.importer.sizes.symbols import Symbols
from shardwright.importer.trace import Purpose, Trace, trace
from shardwright.overlap import refuse_overlaps
from shardwright.state.cell import as_plain_tensors

_get_facts = operator.attrgetter("requires_grad", "dtype", "shape")


@dataclass
class Model:
    """`ir` computes what the module does for as long as `guards` hold.

    With `symbols`, sizes vary, and `ir` is a program only once those have filled in its bounds.
    """

    ir: str
    inputs: Inputs
    # The structure of the module's result, unless the loss was selected.
    result: Template | None
    tensors: list[PersistentTensor]
    # The module's meta buffers with their values, as far as it can compute any.
    recreated: list[tuple[torch.Tensor, torch.Tensor]]
    # The tensors whose values are part of `ir`, and their bytes.
    compiled_in: list[tuple[torch.Tensor, bytes]]
    guards: Guards
    effects: Effects
    symbols: Symbols | None
    # The results that have a gradient, with their ranks.
    differentiable: dict[str, int]
    # For those from which others are computed, the names of the others.
    dependents: dict[str, set[str]]
    # The names of the results, the buffers that `ir` updates, and the modules that compute in it.
    result_names: list[str]
    written: list[str]
    scopes: set[str]
    # The shapes and types of the cache tensors, by their names.
    caches: dict[str, tuple[tuple[int, ...], torch.dtype]]
    seconds: float = 0

    @property
    def modules(self) -> set[str]:
        """The paths of `scopes`, and of the modules around them."""
        paths = (scope.split(".") for scope in self.scopes)
        return {".".join(x[:end]) for x in paths for end in range(1, len(x) + 1)}

    def edited_constants(self) -> set[int]:
        """The ids of the tensors that were compiled in, and now have other values."""
        return _find_edited(self.compiled_in)


@deferring_full_collections()
def import_module(
    module: torch.nn.Module, inputs: Inputs, purpose: Purpose, changing: Collection[int] = ()
) -> Model:
    """Changes nothing. `changing` has the ids of tensors that are not to be compiled in."""
    start = time.perf_counter()

    def import_once(inputs: Inputs) -> tuple[Model, Trace]:
        tensors = [*module.parameters(), *module.buffers()]
        with as_plain_tensors(tensors) as blank, mixing_devices(module):
            traced = trace(module, inputs, purpose, blank)
            return _build(module, inputs, traced, purpose, {*changing, *blank}), traced

    model, first = import_once(inputs)
    if first.reads_grad_mode and not purpose.for_gradients:
        is_enabled = torch.is_grad_enabled()
        if not is_enabled:
            purpose = dataclasses.replace(purpose, enables_grad=False)
            model, first = import_once(inputs)
        model.guards.add_check(lambda: torch.is_grad_enabled() == is_enabled, "the grad mode")
    # forward() may prepare something at its first call, but all later calls must give one program.
    with first.effects.tried():
        if first.clock_reads or (first.effects and first.guards.find_broken()):
            is_same_state = not first.guards.find_broken()
            copied = Inputs(module, *inputs.call, varying=inputs.varying, forward=purpose.forward)
            again, second = import_once(copied)
            _refuse_unsteady(second)
            if first.clock_reads and is_same_state and again.ir != model.ir:
                raise Error(
                    f"{first.clock_reads[0]}: forward() computes with the time, which a compiled "
                    "step would read only once; pass it as a tensor argument"
                )
    model.seconds = time.perf_counter() - start
    return model


def _build(
    module: torch.nn.Module,
    inputs: Inputs,
    traced: Trace,
    purpose: Purpose,
    changing: Collection[int],
) -> Model:
    saved = {id(x) for x in module.state_dict(keep_vars=True).values()}
    tensors, recreated = persistent_tensors(module), recreate_buffers(module)
    constants = {
        t.name: value
        for t in tensors
        if t.role == "buffer" and id(t.value) not in saved and id(t.value) not in changing
        if can_inline(value := recreated.get(t.name, t.value))
    }
    outside = list(traced.outside_tensors.values())
    symbols = _find_symbols(inputs, traced.program)
    while True:
        function = Function(tensors, constants, inputs, outside, changing, symbols)
        ir = function.build(
            traced.program, traced.result_names, gives_sizes=not purpose.selects_loss
        )
        if not (written := function.written_constants()):
            break
        constants = {name: x for name, x in constants.items() if name not in written}

    trained = {t.name: t.value for t in tensors if purpose.for_gradients and t.value.requires_grad}
    refuse_overlaps({t.name: t.value for t in tensors}, {*trained, *function.written})
    compiled_in = [(t.value, _bytes_of(constants[t.name])) for t in tensors if t.name in constants]
    compiled_in += [(x, _bytes_of(x)) for x in (*function.inlined_outside, *traced.read_tensors)]
    views = [(t, x) for t in function.tensors if (x := original_of(t.value)) is not t.value]
    traced.guards.add_check(
        lambda: all(as_real(x) is t.value for t, x in views), "the memory of a complex tensor"
    )
    used = [*(original_of(t.value) for t in function.tensors), *(x for x, _ in compiled_in)]
    _allow_new_tensors(traced, {id(x) for x in used})
    _guard_tensors(traced.guards, used, list(trained.values()), compiled_in)
    made = [(t.value, recreated[t.name]) for t in tensors if t.name in recreated]
    made += [(t.value, as_real(recreated[t.name])) for t, _ in views if t.name in recreated]
    return Model(
        ir,
        inputs,
        traced.result,
        function.tensors,
        made,
        compiled_in,
        traced.guards,
        traced.effects,
        symbols,
        traced.differentiable,
        traced.dependents,
        traced.result_names,
        function.written,
        function.scopes,
        function.caches,
    )


def _find_symbols(inputs: Inputs, program: torch.export.ExportedProgram) -> Symbols | None:
    if not inputs.varying:
        return None
    fakes = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
    examples = [fakes[str(name)] for name in program.graph_signature.user_inputs]
    shapes = {name: tuple(x.shape) for name, x in inputs.examples.items()}
    environment = examples[0].fake_mode.shape_env
    return Symbols(dict(zip(shapes, examples, strict=True)), shapes, environment)


def persistent_tensors(module: torch.nn.Module) -> list[PersistentTensor]:
    """Merges shared tensors by identity: on the meta device all have the address 0."""
    names: dict[torch.Tensor, list[str]] = {}
    for name, tensor in itertools.chain(
        module.named_parameters(remove_duplicate=False),
        module.named_buffers(remove_duplicate=False),
    ):
        names.setdefault(tensor, []).append(name)
    # A wrapper may hide itself from state_dict(), whose keys are those of the user's files.
    taken = set(itertools.chain.from_iterable(names.values()))
    for key, value in module.state_dict(keep_vars=True).items():
        if key not in taken and isinstance(value, torch.Tensor) and value in names:
            names[value].append(key)
    parameters = set(module.parameters())
    return [
        PersistentTensor(name, tuple(aliases), "parameter" if x in parameters else "buffer", x)
        for x, (name, *aliases) in names.items()
    ]


def _guard_tensors(
    guards: Guards,
    tensors: Sequence[torch.Tensor],
    trained: Sequence[torch.Tensor],
    compiled_in: Sequence[tuple[torch.Tensor, bytes]],
) -> None:
    def read_facts() -> object:
        with torch._C.DisableTorchFunctionSubclass():
            return list(map(_get_facts, tensors)), count_hooks(trained)

    facts = read_facts()
    guards.add_check(lambda: read_facts() == facts, "a tensor's requires_grad, type or hooks")
    guards.add_check(lambda: not _find_edited(compiled_in), "a small tensor that was compiled in")


def _allow_new_tensors(traced: Trace, used: Collection[int]) -> None:
    """Where forward() only replaces a stored tensor, it does not matter which one was there."""
    for change in traced.changes:
        old = change.before
        if isinstance(old, torch.Tensor) and id(old) not in used:
            kind = old.dtype, old.shape

            def is_alike(x: object, kind: object = kind) -> bool:
                return isinstance(x, torch.Tensor) and (x.dtype, x.shape) == kind

            traced.guards.loosen_entry(change.mapping, change.key, is_alike)


def _refuse_unsteady(traced: Trace) -> None:
    with traced.effects.tried():
        broken = traced.guards.find_broken()
    if broken:
        # The line is known for an attribute or a variable, and `broken` may name a part of one.
        holders = [name for name in traced.lines if re.match(rf"'{re.escape(name)}\b", broken)]
        line = traced.lines[max(holders, key=len)] if holders else traced.forward_line
        raise Error(
            f"{line}: forward() changes {broken} at every "
            "call, which a compiled step cannot follow; keep a number or a tensor in a buffer "
            "(register_buffer), and return what is only collected, or store it under a fixed key"
        )


def _find_edited(compiled_in: Sequence[tuple[torch.Tensor, bytes]]) -> set[int]:
    return {id(x) for x, before in compiled_in if not x.is_meta and _bytes_of(x) != before}


def _bytes_of(tensor: torch.Tensor) -> bytes:
    values = tensor.cpu().contiguous()
    return ctypes.string_at(values.data_ptr(), values.nbytes)
