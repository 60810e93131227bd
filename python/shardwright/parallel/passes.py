"""The forward and the backward program of one turn, run on one batch."""

import dataclasses
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch

from shardwright.bounds import shapes_of
from shardwright.errors import Error
from shardwright.importer.results import with_prefix
from shardwright.parallel.executable import Executable, Residuals, State, identify
from shardwright.parallel.processes import COTANGENT, GRAD, HAS_GRAD, OneProcess
from shardwright.parallel.programs import Pair, Programs
from shardwright.parallel.turns import Turn
from shardwright.state.generator import SEED, STEP


@dataclass
class Shared:
    """What all calls of one module have in common."""

    processes: OneProcess
    programs: Programs
    lock: threading.RLock = field(default_factory=threading.RLock)
    # The results that the last backward call started from.
    last_roots: tuple[str, ...] = ()
    # Those that backward() may still go through.
    pending: weakref.WeakSet["Passes"] = field(default_factory=weakref.WeakSet)


class Passes:
    """The forward pass must keep what the backward pass needs, before it is known which results
    that will start from. So it guesses, and after a wrong guess it runs again for the right ones.
    """

    def __init__(self, shared: Shared, turn: Turn, inputs: Mapping[str, torch.Tensor]):
        self._shared = shared
        self._turn = turn
        processes = shared.processes
        self.is_own = processes.rank in turn.reals
        roots = turn.traced.guess_roots(shared.last_roots)
        self._pair = Pair(turn, roots, processes.settings.target.allows_tf32())
        self.has_gradients = bool(self._pair.results)
        self.tensors = processes.tensors_of(turn.traced.model)
        # The caller may refill its tensors before the backward pass.
        keep = torch.clone if self.has_gradients else torch.detach
        self._shapes = shapes_of(inputs)
        self._inputs = turn.pad({name: keep(x.detach()) for name, x in inputs.items()})
        self._snapshot: dict[str, torch.Tensor] = {}
        self._versions: dict[str, object] = {}
        self._residuals: Residuals | None = None
        self._call = object()

    def forward(self, *, updates_buffers: bool) -> dict[str, torch.Tensor]:
        """The results, if the turn is this process's own."""
        shared = self._shared
        executable = shared.programs.get(self._pair, "forward", self._inputs)
        entries = executable.load().tensors
        updated = [name for name in self.tensors if entries[name]["updated"]]
        self._snapshot = {name: self.tensors[name].detach().clone() for name in updated}
        if SEED in entries:
            self._snapshot |= draw_generator(shared.processes)
        results = self._run_forward(executable)
        for name in updated if updates_buffers else ():
            for other in shared.pending:
                other._keep_old_value(name, self.tensors[name], self._snapshot[name])
            shared.processes.share_buffer(value := executable.read(name))
            self.tensors[name].detach().copy_(value)
        if self.has_gradients:
            self._versions = {k: identify(x) for k, x in self.tensors.items() if k not in updated}
            shared.pending.add(self)
        return self._turn.crop(results, shared.processes.rank) if self.is_own else {}

    def backward(self, cotangents: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The gradients that exist, by the names of parameters and inputs."""
        self._refuse_stale()
        programs, roots = self._shared.programs, tuple(cotangents)
        self._shared.last_roots = roots
        if roots != self._pair.results:
            pair, self._residuals = dataclasses.replace(self._pair, results=roots), {}
            # If that fails, no pair has residuals, and the next attempt starts over.
            self._pair = dataclasses.replace(pair, results=())
            self._run_forward(programs.get(pair, "forward", self._inputs))
            self._pair = pair
        given = {COTANGENT + name: x for name, x in cotangents.items()}
        executable = programs.get(self._pair, "backward", given if self.is_own else {})
        for name, x in given.items():
            given[name] = self._pad_cotangent(x, executable.load().inputs[name]["shape"])
        assert self._residuals is not None
        state = State(self.tensors, self._snapshot)
        results = executable.run({**self._inputs, **given}, state, self._residuals, self._call)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            programs.return_residuals(self._residuals)
            self._residuals, self._inputs, self._snapshot = None, {}, {}
            self._shared.pending.discard(self)
        return self._pick_gradients(results)

    def _run_forward(self, executable: Executable) -> dict[str, torch.Tensor]:
        residuals = self._shared.programs.take_residuals()
        state = State(self.tensors, self._snapshot)
        results = executable.run(self._inputs, state, residuals, self._call)
        self._residuals = residuals
        return results

    def _keep_old_value(self, name: str, buffer: torch.Tensor, old: torch.Tensor) -> None:
        """Another call is about to update a buffer, which this one may only have read."""
        if self._versions.get(name) == identify(buffer):
            del self._versions[name]
            self._snapshot[name] = old

    def _pad_cotangent(self, cotangent: torch.Tensor, shape: list[int]) -> torch.Tensor:
        if self.is_own and list(cotangent.shape) == shape:
            return cotangent
        padded = cotangent.new_zeros(shape)
        if self.is_own:
            padded[tuple(map(slice, cotangent.shape))] = cotangent
        return padded

    def _pick_gradients(self, results: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        flags, gradients = (with_prefix(prefix, results) for prefix in (HAS_GRAD, GRAD))
        if flags:
            skipped = {name for name, flag in flags.items() if not (flag and self.is_own)}
            for name in self._shared.processes.find_absent(skipped):
                del gradients[name]
        for name in gradients.keys() & self._shapes.keys():
            padded = gradients.pop(name)
            if self.is_own:
                gradients[name] = padded[tuple(map(slice, self._shapes[name]))]
        return gradients

    def _refuse_stale(self) -> None:
        if self._residuals is None:
            raise Error(
                "backward() has freed what this call of the module kept; to go through it again, "
                "pass retain_graph=True the first time"
            )
        for name, version in self._versions.items():
            if identify(self.tensors[name]) != version:
                raise Error(
                    f"'{name}' was changed in place between the module's call and its backward(); "
                    "call backward() before the optimizer's step, or call the module again"
                )


def draw_generator(processes: OneProcess) -> dict[str, torch.Tensor]:
    """A state for a program's generator, from PyTorch's."""
    drawn = torch.randint(2**63 - 1, (), device="cpu")
    seed = processes.share_within_replica("drawing a seed", int(drawn))
    return {SEED: torch.full_like(drawn, seed), STEP: torch.zeros_like(drawn)}
