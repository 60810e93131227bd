"""One IR with one plan: sharded at once, and given kernels and devices when first needed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from shardwright.cached_program import CachedProgram, structure_of
from shardwright.errors import Error
from shardwright.native.compiler import copy_bundle
from shardwright.native.devices import Ranks
from shardwright.native.gpus import architectures_at_hand
from shardwright.native.runtime import LoadedProgram


@dataclass(frozen=True)
class Target:
    name: str
    architectures: str

    @classmethod
    def choose(cls, name: str, gpus: Sequence[str]) -> Self:
        """From the keywords `target` and `architectures`."""
        if name not in ("cpu", "cuda"):
            raise Error(f"target= must be 'cpu' or 'cuda', not {name!r}")
        if name == "cuda" and not gpus:
            gpus = architectures_at_hand()
        return cls(name, gpus if isinstance(gpus, str) else ",".join(map(str, gpus)))

    def allows_tf32(self) -> bool:
        """Whether PyTorch's setting asks for TF32. The plan's own key overrides it."""
        # All of PyTorch's ways to say it end in this one, and only it can always be read.
        return self.name == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"


class Program:
    def __init__(self, ir: str, plan: str, target: Target):
        """`plan` is JSON."""
        self.ir = ir
        self.sharded = CachedProgram(ir, plan, target.name, target.architectures)
        self.loaded: LoadedProgram | None = None
        self._plan = plan
        self._target = target

    def load(self, options: Mapping[str, Any], ranks: Ranks | None) -> LoadedProgram:
        """Loading again after `unload` generates no kernels."""
        with self.sharded.unpacked() as bundle:
            self.loaded = LoadedProgram(bundle, options, ranks, unbound=True)
        return self.loaded

    def unload(self) -> None:
        loaded, self.loaded = self.loaded, None
        if loaded:
            loaded.close()

    def write_bundle(self, path: Path, settings: Mapping[str, Any]) -> None:
        """`settings` overrides keys of the plan that give initial values, such as the seed."""
        plan = json.dumps(json.loads(self._plan) | dict(settings), ensure_ascii=False)
        if structure_of(plan) != structure_of(self._plan):
            settled = json.dumps(self.sharded.settled_plan() | dict(settings), ensure_ascii=False)
            Program(self.ir, settled, self._target).write_bundle(path, {})
            return
        with self.sharded.unpacked() as bundle:
            copy_bundle(bundle, self._plan, path, plan)
