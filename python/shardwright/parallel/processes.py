"""What differs between running all ranks in one process and running one in each."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from shardwright.importer import Model
from shardwright.importer.sizes.symbols import Shapes
from shardwright.native.devices import Ranks
from shardwright.native.runtime import LoadedProgram
from shardwright.native.runtime_library import count_launched_processes
from shardwright.program import Target
from shardwright.searching import Found, may_search
from shardwright.state.generator import Seed

# The prefixes of the backward call's results and inputs.
GRAD, HAS_GRAD, COTANGENT = "grad.", "has_grad.", "cotangent."


@dataclass(frozen=True)
class Settings:
    """The arguments of sw.parallelize, as JSON data."""

    plan: Mapping[str, Any]
    target: Target
    runtime: Mapping[str, Any]
    seed: int | None

    @property
    def initial_seed(self) -> int:
        """From which meta tensors are initialized."""
        return Seed.choose(self.seed).value


def count_processes() -> int:
    has_group = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if has_group else count_launched_processes()


class OneProcess:
    """The module's tensors are whole, and there is nobody to agree with. job.py overrides this."""

    def __init__(self, settings: Settings, found: Found | None = None):
        self.settings = settings
        # None until the first call has searched.
        self.found = found or (None if may_search(settings.plan) else Found({}))
        # Made by the first program that is loaded.
        self.ranks: Ranks | None = None
        self.rank = 0

    @property
    def plan(self) -> Mapping[str, Any]:
        """The user's keys, and those that the first call has found."""
        assert self.found
        return self.found.added_to(self.settings.plan)

    @property
    def is_job(self) -> bool:
        return self.ranks is not None and self.ranks.is_job

    def meet(self, call: str, note: Any) -> list[Any]:
        """Each process's `note`, which is JSON data."""
        return self.ranks.meet(call, note) if self.ranks else [note]

    def for_copy(self) -> "OneProcess":
        """What a deep copy of the module runs on."""
        return OneProcess(self.settings, self.found)

    def traceable(self, module: torch.nn.Module) -> contextlib.AbstractContextManager[object]:
        """To be entered while the module is traced, or a trace's guards are checked."""
        return contextlib.nullcontext()

    def tensors_of(self, model: Model) -> dict[str, torch.Tensor]:
        """The user's parameters and buffers, by the program's names."""
        return {tensor.name: tensor.value for tensor in model.tensors}

    def complete_plan(self, model: Model, plan: Mapping[str, Any]) -> dict[str, Any]:
        return dict(plan)

    def share_shapes(self, shapes: Shapes) -> list[Shapes]:
        """Those of each process's inputs."""
        return [shapes]

    def batch_for(
        self, ranks: Collection[int], inputs: Mapping[str, torch.Tensor]
    ) -> Mapping[str, torch.Tensor]:
        """`inputs` in the processes of `ranks`, and in the others those of one of them."""
        return inputs

    def agree(self, call: str, program: str, inputs: Mapping[str, torch.Tensor]) -> None:
        """All processes are about to run the program with this digest."""

    def share_within_replica[Note](self, call: str, note: Note) -> Note:
        """That of the first of the processes that split one copy of the module."""
        return note

    def on_load(self, program: LoadedProgram) -> None:
        self.ranks = program.ranks

    def own_part(self, tensor: torch.Tensor, entry: Mapping[str, Any]) -> tuple[torch.Tensor, bool]:
        """What this process holds of the tensor that `entry` describes, and if that is a shard."""
        return tensor, False

    def share_buffer(self, value: torch.Tensor) -> None:
        """Gives all processes the first one's new value of a buffer."""

    def find_absent(self, absent: set[str]) -> set[str]:
        """Of the parameters that got no gradient in this process, those that got none in any."""
        return absent

    def as_gradient(self, value: torch.Tensor, owner: torch.Tensor) -> torch.Tensor:
        return value.to(owner.device, owner.dtype)
