"""Traces the steps of one model, and keeps a cache in one layout for all of them."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.generation.step import Geometry, Step, run_step
from shardwright.importer import markers
from shardwright.native.compiler import matches
from shardwright.parallel.processes import OneProcess
from shardwright.parallel.programs import Pair
from shardwright.parallel.replicas import dimensions_of
from shardwright.parallel.traces import Traces
from shardwright.parallel.turns import Traced
from shardwright.program import Program

_MAX_STEPS = 64
# The tokens of a prompt that one call takes: enough for its products to be bound by arithmetic.
_PROMPT_WIDTHS = {"cpu": 64, "cuda": 256}


class Steps:
    """`forward` is that of `root`, or of a module within it."""

    def __init__(self, root: torch.nn.Module, processes: OneProcess):
        self._root = root
        self._processes = processes
        # The last used comes last. Each has, for its traces, the same with the cache's layout.
        self._all: dict[Step, tuple[Traces, dict[Traced, Traced]]] = {}
        # What the compiler inferred for each cache tensor, in the first program that had it.
        self._layouts: dict[Geometry, dict[str, Any]] = {}

    def choose_prompt_width(self, geometry: Geometry) -> int:
        return min(_PROMPT_WIDTHS[self._processes.settings.target.name], geometry.capacity)

    def select(
        self, forward: Callable[..., Any], step: Step, inputs: Mapping[str, torch.Tensor]
    ) -> Pair:
        """The program that is right for the module as it is now."""
        known = self._all.pop(step, None) or (
            Traces(self._root, self._processes, is_of_part=True),
            {},
        )
        traces, planned = self._all[step] = known
        if len(self._all) > _MAX_STEPS:
            del self._all[next(iter(self._all))]
        (turn,), _ = traces.select(functools.partial(run_step, forward, step), ((), inputs))
        if (traced := turn.traced) not in planned:
            if written := traced.model.written:
                raise Error(
                    f"forward() changes the buffer '{written[0]}', which the padding of a step "
                    "would change too; call eval(), or pass use_cache=False to generate()"
                )
            shard = {**self._split_batch(inputs), **traced.plan["shard"]}
            shard |= self.layouts_for(step.geometry, traced.model.caches)
            digest = hashlib.sha256(f"{traced.digest}{shard}".encode()).hexdigest()
            plan = {**traced.plan, "shard": shard}
            planned[traced] = dataclasses.replace(traced, plan=plan, digest=digest)
        turn = dataclasses.replace(turn, traced=planned[traced])
        return Pair(turn, (), self._processes.settings.target.allows_tf32())

    def note_layouts(self, geometry: Geometry, program: Program) -> None:
        if "mesh" in self._processes.plan:
            layouts = self._layouts.setdefault(geometry, {})
            for tensor in json.loads(program.sharded.report("json"))["tensors"]:
                if tensor["name"].startswith(markers.CACHE):
                    layouts.setdefault(tensor["name"], tensor["sharding"])

    def layouts_for(self, geometry: Geometry, names: Mapping[str, object]) -> dict[str, Any]:
        """As entries of a plan's `shard`."""
        return {name: x for name, x in self._layouts.get(geometry, {}).items() if name in names}

    def _split_batch(self, inputs: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        """The decoder's tokens, or embeddings, take the plan's split of the rows of `input_ids`."""
        shard = self._processes.plan.get("shard", {})
        name, tokens = next(iter(inputs.items()))
        rows = [dimensions_of(x)[:1] for key, x in shard.items() if matches(key, "input_ids")]
        if not rows or any(matches(key, name) for key in shard):
            return {}
        return {name: rows[0] + ["?"] * (tokens.dim() - 1)}
