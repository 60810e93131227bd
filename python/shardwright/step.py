"""The object that sw.compile returns."""

import json
import os
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import torch

from shardwright.errors import Error, suggest_spelling
from shardwright.importer import Model
from shardwright.native.compiler import ShardedProgram
from shardwright.native.runtime import DTYPES, LoadedProgram
from shardwright.optimizer import OptimizerLink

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
    """

    dtype: torch.dtype
    shape: tuple[int, ...]
    view_shape: tuple[int, ...]
    sharding: tuple[tuple[str, ...], ...]
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class RunOptions:
    """What sw.compile's arguments say about running the program, as against compiling it."""

    runtime: Mapping[str, Any]
    local_inputs: bool
    returns_gradients: bool
    optimizer: OptimizerLink | None
    weights: Path | None
    state: "Step | None"


class Step:
    """A module compiled for a mesh. It owns a copy of the module's parameters and buffers.

    Kernels are generated, and device memory is allocated, by the first use that needs them. Threads
    take turns at a step, and at steps that share state.
    """

    def __init__(self, model: Model, sharded: ShardedProgram, options: RunOptions):
        self._inputs, self._outputs = model.inputs, model.outputs
        self._state_names = model.state_dict_names
        self._import_seconds = model.seconds
        self._sharded = sharded
        self._options = options
        self._program: LoadedProgram | None = None
        self._initial_values = self._snapshot(model)
        self._has_values = False
        self._closed = False
        self._lock: threading.RLock = options.state._lock if options.state else threading.RLock()
        self.metrics: dict[str, float] = {}
        """The last call's `grad_norm`, `lr` and `loss_scale`, where the program has them."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs = self._inputs.flatten(args, kwargs)
        with self._lock:
            program = self._loaded()
            if optimizer := self._options.optimizer:
                optimizer.write_settings(program)
            results = program.run(inputs, local=self._options.local_inputs)
        if not (optimizer or self._options.returns_gradients):
            return self._outputs.unflatten(results)
        self.metrics = {name: x.item() for name, x in _with_prefix("metrics.", results).items()}
        return results["loss"] if optimizer else (results["loss"], _with_prefix("grad.", results))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise Error("a step cannot be copied or pickled; use save() and save_checkpoint()")

    @property
    def _optimizer_link(self) -> OptimizerLink | None:
        """The optimizer whose state this step has or shares."""
        state = self._options.state
        return self._options.optimizer or (state._optimizer_link if state else None)

    def report(self) -> dict[str, Any]:
        """Collectives, bytes, arithmetic, memory and compile times; see docs/report.md."""
        report: dict[str, Any] = json.loads(self.format_report("json"))
        report["seconds"]["import"] += self._import_seconds
        return report

    def format_report(self, form: str = "table") -> str:
        """The report as a "table" for the terminal, or as an "html" page."""
        with self._lock:
            return self._sharded.report(form)

    def explain(self, name: str) -> str:
        """The chain from an annotation to the sharding of an input, a parameter or a result."""
        with self._lock:
            return self._sharded.explain(name)

    def save(self, path: PathLike) -> None:
        """Writes the bundle, which holds the program and no weights."""
        with self._lock:
            self._sharded.write_bundle(Path(path))

    def save_weights(self, path: PathLike) -> None:
        """Writes the whole parameters and buffers as one safetensors file."""
        with self._lock:
            self._loaded().save_weights(Path(path))

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Whole copies of the tensors in the module's state_dict(), under all their names."""
        names = dict.fromkeys(self._state_names.values())
        with self._lock:
            program = self._loaded()
            values = {name: program.read(name) for name in names}
        return {alias: values[name] for alias, name in self._state_names.items()}

    def layout(self, name: str) -> Layout:
        """The type and sharding of an input, a result or state, and the shards in this process."""
        with self._lock:
            program = self._loaded(needs_values=False)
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
        )

    def read_shard(self, name: str, rank: int) -> torch.Tensor:
        """A copy of what one of this process's ranks holds of a parameter or other state."""
        with self._lock:
            return self._loaded().read_shard(name, rank)

    def save_checkpoint(self, folder: PathLike, extra: Any = None) -> None:
        """Saves all state, and the JSON value `extra`, whole or not at all."""
        try:
            text = json.dumps(extra, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise Error(f"a checkpoint's extra must be JSON data: {error}") from None
        with self._lock:
            self._loaded().save_checkpoint(Path(folder), text)

    def load_checkpoint(self, folder: PathLike) -> Any:
        """Loads a checkpoint that was saved on any mesh, and returns its `extra`."""
        with self._lock:
            return json.loads(self._loaded(needs_values=False).load_checkpoint(Path(folder)))

    def close(self) -> None:
        """Frees the devices' memory now, and completes the trace if there is one."""
        with self._lock:
            self._closed = True
            self._initial_values.clear()
            if self._program:
                self._program.close()

    def _snapshot(self, model: Model) -> dict[str, torch.Tensor]:
        """The values to load, copied now because the module may change before the first call."""
        values = {tensor.name: tensor.value for tensor in model.tensors}
        if self._options.weights:
            values = {t.name: t.value for t in model.tensors if t.role != "parameter"}
        values |= model.recreated
        if self._options.optimizer:
            values |= self._options.optimizer.initial_state()
        return {name: value.detach().clone() for name, value in values.items() if not value.is_meta}

    def _loaded(self, *, needs_values: bool = True) -> LoadedProgram:
        if self._closed or (self._program and not self._program.close.alive):
            raise Error("the step is closed")
        if self._program is None:
            self._program = self._load()
        if needs_values and not self._has_values:
            if unset := self._program.uninitialized():
                raise Error(
                    f"'{min(unset)}' is a meta tensor, which has no values; pass weights= to "
                    "sw.compile, load a checkpoint, or give the module a real tensor"
                )
            self._has_values = True
        return self._program

    def _load(self) -> LoadedProgram:
        options = self._options
        if options.state and options.state._closed:
            raise Error("the step given as state= was closed before this one's first use")
        shared = options.state._loaded(needs_values=False) if options.state else None
        with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
            self.save(Path(folder, "bundle"))
            program = LoadedProgram(Path(folder, "bundle"), options.runtime, shared)
        for name, value in self._initial_values.items():
            # The optimizer may have state for a parameter that is no longer trained.
            unused = name.startswith("optimizer.") and name not in program.tensors
            if not (unused or (shared and name in shared.tensors)):
                program.write(name, value)
        if options.weights:
            program.load_weights(options.weights)
        self._initial_values.clear()
        return program


def _with_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
