"""Runs a step's current program on the user's state."""

import contextlib
import hashlib
import itertools
import json
import math
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from shardwright.complex_views import as_real, refuse_meta_views
from shardwright.errors import Error
from shardwright.guards import Guards
from shardwright.importer.sizes.symbols import Dimension, Shapes
from shardwright.job_sizes import agree_on_sizes
from shardwright.modes import unobserved
from shardwright.native.devices import Ranks
from shardwright.native.runtime import LoadedProgram
from shardwright.native.runtime_library import count_launched_processes
from shardwright.program import Program, Target
from shardwright.state.binding import Binding
from shardwright.state.cell import Cell, holding
from shardwright.state.generator import SEED, Generator, Seed
from shardwright.state.initialization import initialize_on_devices
from shardwright.state.optimizer import GROUPS, OptimizerLink
from shardwright.state.weights_file import WeightsFile
from shardwright.variants import Variant, Variants

# The options of the runtime that belong to the ranks, and not to a program on them.
_RANK_OPTIONS = ("threads", "devices", "timeout", "processes")

# A job keeps its ranks. Were they freed by the garbage collector, its processes might disagree on
# whether to make new ones.
_ranks_of_job: dict[str, Ranks] = {}


@dataclass(frozen=True)
class RunOptions:
    """What sw.compile's arguments say about running the program, as against compiling it."""

    module: torch.nn.Module
    optimizer: OptimizerLink | None
    runtime: Mapping[str, Any]
    # The mesh and the target.
    hardware: tuple[tuple[tuple[str, int], ...], str]
    local_inputs: bool
    seed: Seed
    weights: Path | None
    state: "Runner | None"


@dataclass
class _Bound:
    """A loaded program's binding, which is right for `variant` while `guards` hold."""

    binding: Binding
    variant: Variant
    guards: Guards = field(default_factory=Guards)
    written_settings: dict[str, float] = field(default_factory=dict)


class Runner:
    """Only the current variant's programs stay loaded. They share the state, and one arena."""

    def __init__(self, variants: Variants, options: RunOptions, lock: threading.RLock):
        self.variants = variants
        self.options = options
        self.lock = lock
        self.is_closed = False
        self._loaded: list[Program] = []
        self._ranks: Ranks | None = None
        self._generator: Generator | None = None
        self._locks: set[threading.RLock] = set()
        self._bound: dict[LoadedProgram, _Bound] = {}
        self._weights = options.weights and WeightsFile(
            options.weights, options.module, lock, self._load_weights_for_reading
        )

    def load(self) -> LoadedProgram:
        """The current program, whose persistent tensors may have no memory yet."""
        program = self.variants.current.program
        if self.is_closed or (program.loaded and not program.loaded.close.alive):
            raise Error("the step is closed")
        if program.loaded:
            return program.loaded
        ranks = self._ranks or self._find_ranks()
        wanted = self.variants.current.programs.values()
        for other in self._loaded:
            if other not in wanted:
                other.unload()
        self._loaded = [x for x in wanted if x.loaded or x is program]
        loaded = program.load(self.options.runtime, ranks)
        if ranks is None:
            loaded.ranks.key = self._ranks_key()
            if loaded.ranks.is_job:
                _ranks_of_job[loaded.ranks.key] = loaded.ranks
        self._ranks = loaded.ranks
        return loaded

    def agree_on_sizes(self, shapes: Shapes) -> tuple[Shapes, Collection[Dimension]]:
        """The whole inputs' shapes, and the dimensions that processes pass in parts."""
        if not (self._ranks.is_job if self._ranks else self._is_job()):
            return shapes, ()
        program = next((x.loaded for x in self._loaded if x.loaded), None)
        if program is None:
            if not self.options.local_inputs:
                return shapes, ()
            self.variants.select()
            program = self.load()
        return agree_on_sizes(program, shapes, local=self.options.local_inputs)

    @contextlib.contextmanager
    def prepared(
        self, call: str, *, needs_values: bool = True, draws: bool = False
    ) -> Iterator[tuple[LoadedProgram, Binding]]:
        """The program with the newest state. All processes enter this together, for `call`."""
        program = self.load()
        binding = self._bind(program)
        with holding(self._locks):
            link = self.options.optimizer
            settings = link.settings() if link else {}
            start = self.generator().begin_call() if draws and SEED in program.tensors else None
            weights = self._pending_weights()
            is_settled = self._meet(
                program, call, settings, start, binding.is_settled and not weights
            )
            if weights:
                weights.load(program, binding, self.generator().seed.value)
            if not (is_settled and binding.is_settled):
                binding.settle()
                if needs_values:
                    self._initialize(binding)
            self._write_settings(self._bound[program], settings)
            yield program, binding

    @contextlib.contextmanager
    def prepared_alone(self, call: str) -> Iterator[LoadedProgram]:
        """The same for reading what this process holds, without the others once it has run."""
        program = self.load()
        if not (program.ranks.is_job and self._bound) or self._pending_weights():
            with self.prepared(call):
                yield program
            return
        binding = self._bind(program)
        with holding(self._locks):
            binding.settle(alone=True)
            yield program

    def run(self, inputs: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        # An input may be one of the module's tensors. As an alias it stays readable.
        inputs = {name: x.detach() for name, x in inputs.items()}
        with self.prepared("step()", draws=True) as (program, binding):
            binding.before_run()
            if link := self.options.optimizer:
                link.note_step()
            try:
                return program.run(inputs, local=self.options.local_inputs)
            finally:
                binding.after_run()
                if link and link.publish():
                    self._bound[program].guards = self._guard_state()

    def optimizer(self) -> OptimizerLink | None:
        """The optimizer whose state belongs in this step's checkpoints."""
        options = self.options
        if options.optimizer is None and options.state:
            return options.state.optimizer()
        return options.optimizer or OptimizerLink.find(options.module)

    def generator(self) -> Generator:
        """An optimizer's steps share one, so that its run goes on with new masks on any mesh."""
        link, state, seed = self.options.optimizer, self.options.state, self.options.seed
        if self._generator is None:
            shared = link.companion.generator if link else None
            if shared and not (seed.follows_pytorch or state or seed == shared.seed):
                shared.seed = seed
                shared.restart(seed.value)
            self._generator = shared or (state.generator() if state else Generator(seed))
            if link:
                link.companion.generator = self._generator
        return self._generator

    def close(self) -> None:
        self.is_closed = True
        if self._weights:
            self._weights.cancel()
        # The arena goes first, to make room for the values that come back.
        try:
            for variant in self.variants.all:
                for program in variant.programs.values():
                    program.unload()
        finally:
            with holding(self._locks):
                for bound in self._bound.values():
                    bound.binding.release()
            self._bound, self._ranks = {}, None

    def _meet(
        self,
        program: LoadedProgram,
        call: str,
        settings: Mapping[str, float],
        start: tuple[int, int] | None,
        is_settled: bool,
    ) -> bool:
        """Says whether all processes are settled. The first one's seeding counts for all."""
        notes: list[Any] = [[None, None, start, is_settled]]
        if program.ranks.is_job:
            digest = hashlib.sha1(repr(settings).encode(), usedforsecurity=False).hexdigest()[:16]
            notes = program.ranks.meet(call, [program.fingerprint, digest, start, is_settled])
        for rank, (fingerprint, digest, *_) in enumerate(notes):
            if fingerprint != notes[0][0]:
                raise Error(
                    f"rank {rank} has come to {call} with another program than rank 0; all "
                    "processes must use the same step, and freeze or change the module alike"
                )
            if digest != notes[0][1]:
                raise Error(
                    f"the optimizer's param_groups differ between rank 0 and rank {rank}; "
                    "step the scheduler in every process, and on the same values"
                )
        if notes[0][2] is not None:
            self.generator().restart(*notes[0][2])
        return all(note[3] for note in notes)

    def _initialize(self, binding: Binding) -> None:
        """Sets the tensors that are still meta."""
        if unset := {name: x.tensor for name, x in binding.cells.items() if not x.has_value}:
            WeightsFile.refuse_awaited(unset)
            seed = self.generator().seed.value
            initialize_on_devices(self._source_module(), binding, unset, seed)
            binding.after_load(unset)
            binding.settle()

    def _bind(self, program: LoadedProgram) -> Binding:
        variant = self.variants.current
        bound = self._bound.get(program)
        if bound and bound.variant is variant and not bound.guards.find_broken():
            return bound.binding
        for buffer, value in variant.model.recreated:
            if buffer.is_meta:
                Cell.of(buffer, self.lock).give_value(value)
        tensors = self._module_tensors()
        refuse_meta_views(tensors)
        if link := self.options.optimizer:
            link.read_names()
        for entry in program.persistent:
            name = entry["name"]
            if entry["role"] == "state" and name.startswith("rng."):
                tensors[name] = self.generator().tensors[name]
            elif entry["role"] == "state" and link and not name.startswith(GROUPS):
                tensors[name] = link.tensor_for(entry)
        cells = {name: Cell.of(tensor, self.lock) for name, tensor in tensors.items()}
        if not (bound and cells == bound.binding.cells):
            self._locks = {cell.lock for cell in cells.values()}
            with holding(self._locks):
                bound = _Bound(Binding(program, cells, trains=link is not None), variant)
            # Those of other tensors would keep the old ones' memory.
            self._bound = {
                other: each
                for other, each in self._bound.items()
                if other.close.alive and each.binding.cells == cells
            }
        bound.variant, bound.guards = variant, self._guard_state()
        self._bound[program] = bound
        return bound.binding

    def _guard_state(self) -> Guards:
        guards = Guards()
        if self.options.optimizer:
            self.options.optimizer.guard_state(guards)
        if self._source_module() is not self.options.module:
            ids = list(map(id, self._module_tensors().values()))
            guards.add_check(
                lambda: ids == list(map(id, self._module_tensors().values())), "state="
            )
        return guards

    def _module_tensors(self) -> dict[str, torch.Tensor]:
        """By the program's names. Those of `state=` count, if that is a step of another module."""
        tensors = {t.name: t.value for t in self.variants.current.model.tensors}
        if (source := self._source_module()) is not self.options.module:
            theirs = named_tensors(source)
            tensors |= {name: as_real(theirs[name]) for name in tensors.keys() & theirs.keys()}
        return tensors

    def _source_module(self) -> torch.nn.Module:
        return self.options.state._source_module() if self.options.state else self.options.module

    def _is_job(self) -> bool:
        is_split = math.prod(size for _, size in self.options.hardware[0]) > 1
        default = is_split and count_launched_processes() > 1
        return bool(self.options.runtime.get("processes", default))

    def _load_weights_for_reading(self) -> None:
        if self._is_job():
            raise Error(
                "the module's values are yet to be loaded from weights=, which takes all "
                "processes; first call the step, or its state_dict(), in every process"
            )
        with self.lock, self.prepared("reading the module"):
            pass

    def _pending_weights(self) -> WeightsFile | None:
        return WeightsFile.pending_for(self._source_module())

    def _write_settings(self, bound: _Bound, settings: Mapping[str, float]) -> None:
        binding = bound.binding
        for name, value in settings.items():
            if name in binding.places and bound.written_settings.get(name) != value:
                with unobserved():
                    binding.places[name].write(torch.tensor(value, dtype=torch.float64))
                bound.written_settings[name] = value

    def forget_settings(self) -> None:
        """For when a checkpoint has overwritten them."""
        for bound in self._bound.values():
            bound.written_settings.clear()

    def _ranks_key(self) -> str:
        return repr([self.options.hardware, *map(self.options.runtime.get, _RANK_OPTIONS)])

    def _find_ranks(self) -> Ranks | None:
        """Those that hold the module's tensors already, so that no copy is needed."""
        state, key = self.options.state, self._ranks_key()
        if state and state.is_closed:
            raise Error("the step given as state= was closed before this one's first use")
        if state and state.options.hardware == self.options.hardware:
            return state.load().ranks
        cells = filter(None, map(Cell.find, self._module_tensors().values()))
        known = (place.ranks for cell in cells for place in cell.places)
        return _ranks_of_job.get(key) or next((x for x in known if x.key == key), None)


def join_job(count: int, target: Target, runtime: Mapping[str, Any]) -> Ranks | None:
    """Ranks on which a job of `count` processes can meet before it has a mesh, if this is one."""
    if count == 1 or count != count_launched_processes() or not runtime.get("processes", True):
        return None
    options = {key: runtime[key] for key in _RANK_OPTIONS if key in runtime}
    if (key := repr([target.name, options])) not in _ranks_of_job:
        ir = f'func.func @main(%x: tensor<{count}xf32> {{spmd.name = "x"}}) {{\n  return\n}}\n'
        plan = {"mesh": {"all": count}, "shard": {"x": ["all"]}}
        program = Program(ir, json.dumps(plan), target)
        _ranks_of_job[key] = program.load(options, None).ranks
        program.unload()
    return _ranks_of_job[key]


def named_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The parameters and buffers, under all their names."""
    parameters = module.named_parameters(remove_duplicate=False)
    return dict(itertools.chain(parameters, module.named_buffers(remove_duplicate=False)))
