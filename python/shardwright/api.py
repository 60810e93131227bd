"""sw.compile and sw.export."""

import json
import numbers
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from shardwright.errors import Error
from shardwright.importer import Model, import_module
from shardwright.native.compiler import ShardedProgram
from shardwright.optimizer import OptimizerLink
from shardwright.step import Layout, PathLike, RunOptions, Step

# A rule file, or rules by op name.
Rules = PathLike | Mapping[str, str]

_PRECISIONS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


def compile(
    module: torch.nn.Module,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    mesh: Mapping[str, int] | None = None,
    shard: Mapping[str, Any] | None = None,
    fsdp: str | None = None,
    stages: str | Mapping[str, Any] | None = None,
    regather: bool = True,
    grad: bool = False,
    optimizer: torch.optim.Optimizer | None = None,
    clip_norm: float | None = None,
    microbatches: int = 1,
    precision: str | torch.dtype | Mapping[str, str | torch.dtype] | None = None,
    rules: Rules | Sequence[Rules] | None = None,
    recompute: bool | str | Sequence[str] | None = None,
    weights: PathLike | None = None,
    state: Step | None = None,
    inputs: str = "whole",
    seed: int = 0,
    target: str = "cpu",
    architectures: Sequence[str] = (),
    runtime: Mapping[str, Any] | None = None,
    **plan: Any,
) -> Step:
    """Compiles `module`, called like `module(*args, **kwargs)`, for a mesh.

    docs/pytorch.md describes the arguments. Further keywords are the other keys of a plan.
    """
    _check_choice("inputs", inputs, ("whole", "local"))
    _check_choice("target", target, ("cpu", "cuda"))
    if grad and optimizer is not None:
        raise Error("grad=True returns gradients and optimizer= applies them; choose one")
    _check_type("state", state, Step, "another step")
    _check_type("shard", shard, Mapping, "a dictionary")
    _check_type("runtime", runtime, Mapping, "a dictionary")
    _check_type("weights", weights, (str, os.PathLike), "a path")
    if weights is not None and state is not None:
        raise Error("weights= would overwrite the parameters that state= shares; give only state=")
    if weights is not None and not Path(weights).exists():
        raise Error(f"weights= names '{weights}', which does not exist")

    link = None if optimizer is None else OptimizerLink(optimizer, module)
    training = grad or link is not None
    model = import_module(module, args, kwargs or {}, only_loss=training, for_gradients=training)
    if state is not None:
        if link and state._optimizer_link and not link.trains_like(state._optimizer_link):
            raise Error("state= shares the optimizer's state too, so both need the same groups")
        report = state.report()
        mesh = mesh or report["mesh"]
        shard = _follow(state, {t["name"] for t in report["tensors"]}, model, shard or {})
        stages = _follow_stages(report, stages)
    plan |= {
        "mesh": mesh,
        "shard": shard,
        "fsdp": fsdp,
        "stages": stages,
        "regather": regather,
        "grad": grad,
        "optimizer": link.plan() if link else None,
        "clip_norm": clip_norm,
        "microbatches": microbatches,
        "precision": precision,
        "recompute": recompute,
        "rules": rules,
        "seed": seed,
    }
    options = RunOptions(
        runtime=json.loads(_to_json("runtime=", runtime or {})),
        local_inputs=inputs == "local",
        returns_gradients=grad,
        optimizer=link,
        weights=None if weights is None else Path(weights).absolute(),
        state=state,
    )
    gpus = architectures if isinstance(architectures, str) else ",".join(map(str, architectures))
    return Step(model, ShardedProgram(model.ir, _to_json("the plan", plan), target, gpus), options)


def export(
    module: torch.nn.Module,
    args: Sequence[Any],
    path: PathLike,
    kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Writes `module` as nn IR to `path`, and its weights beside it, with the suffix .safetensors.

    Meta tensors are left out, and a module with no other gets no weights file.
    """
    path = Path(path)
    weights = path.with_suffix(".safetensors")
    if weights == path:
        raise Error(f"'{path}' is where the weights go; name the model's file *.mlir")
    model = import_module(module, args, kwargs or {}, only_loss=False, for_gradients=True)
    values = {
        tensor.name: tensor.value.detach().to(
            "cpu", memory_format=torch.contiguous_format, copy=True
        )
        for tensor in model.tensors
        if not tensor.value.is_meta
    }
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as staging:
            Path(staging, path.name).write_text(model.ir, encoding="utf-8")
            if values or not model.tensors:
                safetensors.torch.save_file(values, Path(staging, weights.name), {"format": "pt"})
                os.replace(Path(staging, weights.name), weights)
            os.replace(Path(staging, path.name), path)
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"cannot write '{path}': {error}") from None


def _follow(state: Step, known: set[str], model: Model, shard: Mapping[str, Any]) -> dict[str, Any]:
    """`shard`, with the tensors that `state` has pinned to the shardings that they have there."""
    shared = [tensor for tensor in model.tensors if tensor.name in known]
    for tensor in model.tensors:
        if tensor.role == "parameter" and not shared:
            raise Error(
                f"state= has none of this module's parameters, such as '{tensor.name}'; "
                "they are matched by name"
            )
    names = [name for tensor in shared for name in (tensor.name, *tensor.aliases)]

    def names_shared_tensor(pattern: str) -> bool:
        expression = re.compile(".*".join(map(re.escape, pattern.split("*"))))
        return any(map(expression.fullmatch, names))

    own = {pattern: dims for pattern, dims in shard.items() if not names_shared_tensor(pattern)}
    return own | {tensor.name: _user_sharding(state.layout(tensor.name)) for tensor in shared}


def _follow_stages(
    report: Mapping[str, Any], stages: str | Mapping[str, Any] | None
) -> str | Mapping[str, Any] | None:
    """`stages` if it maps the layers itself, and else the mapping in another step's `report`."""
    maps_layers = isinstance(stages, Mapping) and isinstance(stages.get("layers"), Mapping)
    if maps_layers or "stages" not in report:
        return stages
    layers = {name: i for i, stage in enumerate(report["stages"]) for name in stage["layers"]}
    return {"axis": report["stage_axis"], "layers": layers}


def _user_sharding(layout: Layout) -> list[list[str] | None]:
    """Drops the dimension that numbers the parts of a fused weight."""
    dims = [list(axes) or None for axes in layout.sharding]
    if layout.view_shape != layout.shape:
        pairs = zip(layout.shape, layout.view_shape, strict=False)
        del dims[next(dim for dim, (size, viewed) in enumerate(pairs) if size != viewed)]
    return dims


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise Error(f"{name}= must be {' or '.join(map(repr, choices))}, not {value!r}")


def _check_type(name: str, value: object, kind: type | tuple[type, ...], wanted: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise Error(f"{name}= takes {wanted}, not a {type(value).__name__}")


def _to_json(what: str, entries: Mapping[str, Any]) -> str:
    """Leaves out the entries that are None."""

    def convert(value: object) -> object:
        if isinstance(value, torch.dtype):
            return _PRECISIONS.get(value, str(value))
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, numbers.Real):
            return int(value) if isinstance(value, numbers.Integral) else float(value)
        raise TypeError(f"{value!r} is not a number, a string, a list or a dictionary")

    given = {key: value for key, value in entries.items() if value is not None}
    try:
        return json.dumps(given, indent=1, ensure_ascii=False, default=convert)
    except TypeError as error:
        raise Error(f"{what} is malformed: {error}") from None
