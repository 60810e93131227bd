"""A program that runs on the user's own tensors."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.importer.markers import CACHE
from shardwright.native.devices import DeviceTensor
from shardwright.native.runtime import LoadedProgram
from shardwright.parallel.processes import OneProcess
from shardwright.program import Program

_KEPT = ("residual:", CACHE)

# What a forward call keeps for its backward call, or a step of generation for the next, by name.
# It starts empty.
Residuals = dict[str, DeviceTensor]


@dataclass
class Copies:
    """For the tensors that ranks cannot use where they are: one copy in each layout."""

    by_name: dict[str, weakref.WeakSet[DeviceTensor]] = field(default_factory=dict)
    # The call that has last written each.
    sources: weakref.WeakKeyDictionary[DeviceTensor, object] = field(
        default_factory=weakref.WeakKeyDictionary
    )


@dataclass(frozen=True)
class State:
    """The values of a program's persistent tensors, apart from the residuals."""

    # The user's tensors, whose memory the ranks may use.
    tensors: Mapping[str, torch.Tensor]
    # What the forward call changes, as it was before: the generator and some buffers.
    snapshot: Mapping[str, torch.Tensor]


class Executable:
    def __init__(self, program: Program, processes: OneProcess, copies: Copies):
        self.program = program
        self._processes = processes
        self._copies = copies
        self._own_copies: dict[str, DeviceTensor] = {}
        # For each tensor, where it was last seen, and the shards there if the ranks can use them.
        self._lent: dict[str, tuple[object, DeviceTensor | None]] = {}
        self._bound: dict[str, DeviceTensor | None] | None = None
        # The `call` of the last complete run, and its residuals.
        self._last: tuple[object, Residuals] | None = None

    def load(self) -> LoadedProgram:
        if self.program.loaded:
            return self.program.loaded
        processes = self._processes
        loaded = self.program.load(processes.settings.runtime, processes.ranks)
        processes.on_load(loaded)
        return loaded

    def unload(self) -> None:
        self._own_copies, self._lent, self._bound, self._last = {}, {}, None, None
        self.program.unload()

    def release_residuals(self) -> None:
        if self._bound and any(name.startswith(_KEPT) for name in self._bound):
            self.load().unbind()
            self._bound = self._last = None

    def run(
        self,
        inputs: Mapping[str, torch.Tensor],
        state: State,
        residuals: Residuals,
        call: object,
    ) -> dict[str, torch.Tensor]:
        """`call` is one object for a call's forward and backward run, which can share copies.

        Any other run copies again, since an edit through `.data` leaves no sign.
        """
        program, self._last = self.load(), None
        gpu = next((x.device for x in inputs.values() if x.is_cuda), None)
        places: dict[str, DeviceTensor | None] = {}
        to_copy: dict[str, tuple[torch.Tensor, bool]] = {}
        for entry in program.persistent:
            name = entry["name"]
            if name.startswith(_KEPT):
                places[name] = residuals.get(name)
                continue
            if name in state.snapshot:
                part, lent = (state.snapshot[name], False), None
            else:
                part = self._processes.own_part(state.tensors[name], entry)
                lent = self._lend(program, name, *part, gpu)
            places[name] = lent or self._own_copies.get(name)
            if not lent:
                to_copy[name] = part
        if places != self._bound:
            self._bind(program, places, to_copy, residuals)
        for name, (value, is_shard) in to_copy.items():
            place = self._own_copies[name]
            source = None if name in state.snapshot else call
            if source is None or self._copies.sources.get(place) is not source:
                (place.write_own if is_shard else place.write)(value)
                self._copies.sources[place] = source
        self._last = call, residuals
        return program.run(inputs, local=False)

    def repeat(
        self, inputs: Mapping[str, torch.Tensor], residuals: Residuals, call: object
    ) -> dict[str, torch.Tensor] | None:
        """Runs on the state as it is, if the last `run` had these residuals and this `call`."""
        if not (self._last and self._last[0] is call and self._last[1] is residuals):
            return None
        return self.load().run(inputs, local=False)

    def read(self, name: str) -> torch.Tensor:
        """The new value of a buffer that the last run has updated."""
        return self._own_copies[name].read(together=True)

    def _lend(
        self,
        program: LoadedProgram,
        name: str,
        value: torch.Tensor,
        is_shard: bool,
        gpu: torch.device | None,
    ) -> DeviceTensor | None:
        # Only a call with an input on a GPU waits for the work that PyTorch has queued there.
        is_usable = value.is_contiguous() and (value.is_cpu or value.device == gpu)
        where = value.data_ptr(), value.dtype, value.shape, is_usable and not value.is_neg()
        if name not in self._lent or self._lent[name][0] != where:
            lent = program.lend(name, value, is_shard=is_shard) if where[-1] else None
            self._lent[name] = where, lent
        return self._lent[name][1]

    def _bind(
        self,
        program: LoadedProgram,
        places: Mapping[str, DeviceTensor | None],
        copied: Mapping[str, Any],
        residuals: Residuals,
    ) -> None:
        self._bound = None
        shared = self._copies.by_name
        offers = [[x] if x else list(shared.get(name, ())) for name, x in places.items()]
        bound = dict(zip(places, program.bind(offers), strict=True))
        if any(bound.get(name, x) is not x for name, x in residuals.items()):
            raise Error(
                "the program does not fit what an earlier call has kept for it; if the module's "
                "type has changed since, start anew, and if a file of rules has, build it again"
            )
        residuals.update({name: x for name, x in bound.items() if name.startswith(_KEPT)})
        self._own_copies = {name: bound[name] for name in copied}
        for name, place in self._own_copies.items():
            shared.setdefault(name, weakref.WeakSet()).add(place)
        self._bound = dict(bound)


def identify(tensor: torch.Tensor) -> tuple[int, int]:
    """Changes when the tensor is replaced, or when autograd would notice an edit."""
    return id(tensor), 0 if tensor.is_inference() else tensor._version
