"""The object that sw.compile returns."""

import contextlib
import copy
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import torch

from shardwright.errors import Error, suggest_spelling
from shardwright.importer.effects import STORED
from shardwright.importer.results import METRICS, with_prefix
from shardwright.native.host_tensors import DTYPES
from shardwright.runner import Runner
from shardwright.searching import copy_plan
from shardwright.state import checkpoint, extras
from shardwright.state.generator import SEED, Generator
from shardwright.state.optimizer import OptimizerLink
from shardwright.variants import Variant

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Shard:
    """The part of a tensor that one rank holds, without padding."""

    rank: int
    device: str
    offset: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """Where a tensor lives. `sharding` and `shards` describe `view_shape`.

    That is `shape`, unless the tensor is a fused weight: [768, 2304] is split as [768, 3, 768].
    Unequal `parts` are interleaved: (64, 16, 16) become [2, 48], each row with half of every part.
    """

    dtype: torch.dtype
    shape: tuple[int, ...]
    view_shape: tuple[int, ...]
    sharding: tuple[tuple[str, ...], ...]
    shards: tuple[Shard, ...]
    parts: tuple[int, ...] = ()


class Step:
    """A module compiled for a mesh. The module and its optimizer stay the handle on the state.

    Kernels are generated, and device memory is allocated, by the first use that needs them. Threads
    take turns at a step, and at steps that share state.
    """

    def __init__(self, runner: Runner, *, returns_gradients: bool):
        self._runner = runner
        self._returns_gradients = returns_gradients
        self._metrics: dict[str, torch.Tensor] = {}

    @property
    def metrics(self) -> dict[str, float]:
        """The last call's other scalar results, and its `grad_norm`, `lr` and `loss_scale`."""
        # Reading a GPU's tensor waits for the step, so it is left to those who ask.
        return {name: value.item() for name, value in self._metrics.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        runner = self._runner
        with runner.lock:
            if runner.is_closed:
                raise Error("the step is closed")
            inputs = runner.variants.select((args, kwargs), runner.agree_on_sizes)
            if self._returns_gradients or runner.options.optimizer:
                _refuse_trained_inputs(inputs)
            variant = runner.variants.current
            results = variant.crop(runner.run(variant.pad(inputs)))
            model = variant.model
            model.effects.apply(results)
        if model.result:
            return model.result.fill(results)
        self._metrics = {
            name.removeprefix(METRICS): value
            for name, value in results.items()
            if name.startswith(METRICS) and not name.startswith(STORED)
        }
        loss = results["loss"]
        return (loss, with_prefix("grad.", results)) if self._returns_gradients else loss

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise Error("a step cannot be copied or pickled; use save() and save_checkpoint()")

    def report(self) -> dict[str, Any]:
        """Collectives, bytes, arithmetic, memory and compile times; see docs/report.md."""
        with self._current() as variant:
            report: dict[str, Any] = json.loads(variant.program.sharded.report("json"))
        report["seconds"]["import"] += variant.model.seconds
        return report

    def format_report(self, form: str = "table") -> str:
        """The report as a "table" for the terminal, or as an "html" page."""
        with self._current() as variant:
            return variant.program.sharded.report(form)

    def explain(self, name: str) -> str:
        """The chain from an annotation to the sharding of an input, a parameter or a result."""
        with self._current() as variant:
            return variant.program.sharded.explain(name)

    def plan(self) -> dict[str, Any]:
        """The plan's keys, with those that the search has found, as keywords of `sw.compile`."""
        variants = self._runner.variants
        return copy_plan(variants.plan, variants.found)

    def compare(self) -> str:
        """The step's time and memory beside those of the search's plan, and the lines to change."""
        with self._current() as variant:
            return variant.program.sharded.compare()

    def save(self, path: PathLike) -> None:
        """Writes the bundle, which holds the program and no weights."""
        options = self._runner.options
        with self._current() as variant:
            settings: dict[str, Any] = {}
            if any(tensor["name"] == SEED for tensor in self.report()["tensors"]):
                settings["seed"] = options.seed.value % 2**64
            if options.optimizer:
                settings["optimizer"] = options.optimizer.plan()
            variant.program.write_bundle(Path(path), settings)

    def save_weights(self, path: PathLike) -> None:
        """Writes the whole parameters and buffers as one safetensors file."""
        call = "step.save_weights()"
        with self._current():
            entries = [e for e in self._runner.load().persistent if e["role"] != "state"]
            if any(any(entry["sharding"]) or entry["stages"] for entry in entries):
                with self._runner.prepared(call) as (program, _):
                    program.save_weights(Path(path))
            else:
                with self._runner.prepared_alone(call) as program:
                    program.save_weights(Path(path))

    def state_dict(self) -> dict[str, Any]:
        """A copy of the module's state_dict(), in the types that the devices have."""
        with self._current() as variant, self._runner.prepared("step.state_dict()") as (_, binding):
            entries = self._runner.options.module.state_dict(keep_vars=True)
            saved = set(map(id, entries.values()))
            copies = {
                id(tensor.value): binding.places[tensor.name].read(together=True)
                for tensor in variant.model.tensors
                if id(tensor.value) in saved
            }
        return {k: copies[id(x)] if id(x) in copies else _copy(x) for k, x in entries.items()}

    def layout(self, name: str) -> Layout:
        """The type and sharding of an input, a result or state, and the shards in this process."""
        with self._current():
            program = self._runner.load()
        entry = program.inputs.get(name) or program.tensors.get(name) or program.results.get(name)
        if not entry:
            hint = suggest_spelling(name, [*program.inputs, *program.tensors, *program.results])
            raise Error(f"the step has no tensor named '{name}'{hint}")
        return Layout(
            DTYPES[entry["type"]],
            tuple(entry["shape"]),
            tuple(entry["view_shape"]),
            tuple(map(tuple, entry["sharding"])),
            tuple(
                Shard(shard["rank"], shard["device"], tuple(shard["offset"]), tuple(shard["shape"]))
                for shard in entry["shards"]
            ),
            tuple(entry["parts"]),
        )

    def read_shard(self, name: str, rank: int) -> torch.Tensor:
        """A copy of what one of this process's ranks holds of a parameter or other state."""
        with self._current(), self._runner.prepared_alone("step.read_shard()") as program:
            return program.read_shard(name, rank)

    def save_checkpoint(self, folder: PathLike, extra: Any = None) -> None:
        """Saves all state, and the value `extra`, whole or not at all."""
        runner = self._runner
        text = extras.encode(extra, runner.options.module)
        with self._current(), runner.prepared("step.save_checkpoint()") as (program, binding):
            link, generator = self._saved_with()
            if link and not runner.options.optimizer:
                checkpoint.refuse_rounding(binding, link)
            checkpoint.save(program, link, generator, Path(folder), text)

    def load_checkpoint(self, folder: PathLike) -> Any:
        """Loads a checkpoint that was saved on any mesh, and returns its `extra`."""
        runner, call = self._runner, "step.load_checkpoint()"
        with self._current(), runner.prepared(call, needs_values=False) as (program, binding):
            runner.forget_settings()
            link, generator = self._saved_with()
            text = checkpoint.load(program, binding, link, generator, Path(folder))
        return extras.restore(text, runner.options.module)

    def close(self) -> None:
        """Frees the devices' memory now, and completes the trace if there is one."""
        with self._runner.lock:
            self._runner.close()

    @contextlib.contextmanager
    def _current(self) -> Iterator[Variant]:
        """The variant for the module as it is now."""
        with self._runner.lock:
            if not self._runner.is_closed:
                self._runner.variants.select()
            yield self._runner.variants.current

    def _saved_with(self) -> tuple[OptimizerLink | None, Generator]:
        """A step that draws nothing passes on the generator of the module's training."""
        link = self._runner.optimizer()
        draws = SEED in self._runner.load().tensors
        shared = link.companion.generator if link and not draws else None
        return link, shared or self._runner.generator()


def _refuse_trained_inputs(inputs: Mapping[str, torch.Tensor]) -> None:
    """In PyTorch, the loss's gradient would go on through them."""
    for name, tensor in inputs.items():
        if tensor.requires_grad and (tensor.grad_fn or isinstance(tensor, torch.nn.Parameter)):
            raise Error(
                f"the input '{name}' is, or is computed from, a tensor that is being trained, and "
                "a step passes no gradient to its inputs; compute it within the module, or pass "
                "its detach()"
            )


def _copy(value: object) -> object:
    return value.detach().clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)
