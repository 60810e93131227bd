"""sw.compile and sw.export."""

import json
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from shardwright.errors import Error
from shardwright.importer import Inputs, Model, Purpose, import_module
from shardwright.importer.results import Loss
from shardwright.native.compiler import matches
from shardwright.native.gpus import architectures_at_hand
from shardwright.program import Target
from shardwright.runner import Runner, RunOptions, named_tensors
from shardwright.state.generator import Seed
from shardwright.state.optimizer import OptimizerLink, Optimizers
from shardwright.step import Layout, PathLike, Step
from shardwright.tp_plan import TpPlan, add_tp_plan
from shardwright.variants import Tracer, Variants, to_json

# A rule file, or rules by op name.
Rules = PathLike | Mapping[str, str]

# The steps of a module take turns. By the module's id, and kept alive by the steps.
_locks: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()


def compile(
    module: torch.nn.Module,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    mesh: Mapping[str, int] | None = None,
    shard: Mapping[str, Any] | None = None,
    tp_plan: TpPlan | None = None,
    tp_axis: str | None = None,
    fsdp: str | Sequence[str] | None = None,
    stages: str | Mapping[str, Any] | None = None,
    regather: bool = True,
    grad: bool = False,
    loss: Loss = None,
    optimizer: Optimizers | None = None,
    clip_norm: float | None = None,
    microbatches: int = 1,
    precision: str | torch.dtype | Mapping[str, str | torch.dtype] | None = None,
    rules: Rules | Sequence[Rules] | None = None,
    recompute: bool | str | Sequence[str] | None = None,
    weights: PathLike | None = None,
    state: Step | None = None,
    inputs: str = "whole",
    seed: int | None = None,
    target: str = "cpu",
    architectures: Sequence[str] = (),
    runtime: Mapping[str, Any] | None = None,
    **plan: Any,
) -> Step:
    """Compiles `module`, called like `module(*args, **kwargs)`, for a mesh.

    docs/pytorch.md describes the arguments. Further keywords are the other keys of a plan.
    """
    _check_module(module)
    _check_choice("inputs", inputs, ("whole", "local"))
    _check_choice("target", target, ("cpu", "cuda"))
    if grad and optimizer is not None:
        raise Error("grad=True returns gradients and optimizer= applies them; choose one")
    _check_type("state", state, Step, "another step")
    _check_type("mesh", mesh, Mapping, "a dictionary")
    _check_type("loss", loss, (str, Callable), "a result's name or a function")
    _check_type("shard", shard, Mapping, "a dictionary")
    _check_type("runtime", runtime, Mapping, "a dictionary")
    _check_type("weights", weights, (str, os.PathLike), "a path")
    if weights is not None and state is not None:
        raise Error("weights= would overwrite the parameters that state= shares; give only state=")
    if weights is not None and not Path(weights).exists():
        raise Error(f"weights= names '{weights}', which does not exist")

    mesh = mesh or (state.report()["mesh"] if state else mesh)
    split = {"mesh": mesh, "shard": shard, "fsdp": fsdp, "stages": stages}
    shard = add_tp_plan(module, split, tp_plan, tp_axis)["shard"]
    link = None if optimizer is None else OptimizerLink(optimizer, module)
    if link:
        link.plan()  # Its refusals come before the time that a trace takes.
    training = grad or link is not None
    purpose = Purpose(training or loss is not None, loss, training, returns_stored=True)
    source = state._runner if state else None
    lock = source.lock if source else _locks.setdefault(id(module), threading.RLock())
    with lock:
        tracer = Tracer(module, purpose)
        model = tracer.trace((args, kwargs or {}))
    if state is not None:
        _check_state(state._runner.options.module, module, trains=link is not None)
        report = state.report()
        if list((mesh or {}).items()) == list(report["mesh"].items()):
            shard = _follow(state, {t["name"] for t in report["tensors"]}, model, shard or {})
            stages = _follow_stages(report, stages)
    plan |= {
        "mesh": mesh,
        "shard": shard,
        "fsdp": fsdp,
        "stages": stages,
        "regather": regather,
        "grad": grad,
        "clip_norm": clip_norm,
        "microbatches": microbatches,
        "precision": precision,
        "recompute": recompute,
        "rules": rules,
        "seed": seed,
    }
    if target == "cuda" and not architectures:
        architectures = architectures_at_hand()
    gpus = architectures if isinstance(architectures, str) else ",".join(map(str, architectures))
    variants = Variants(tracer, model, link, plan, Target(target, gpus))
    options = RunOptions(
        module=module,
        optimizer=link,
        runtime=json.loads(to_json(runtime or {}, "runtime")),
        hardware=(tuple((mesh or {}).items()), target),
        local_inputs=inputs == "local",
        seed=Seed.choose(None if seed is None else int(seed)),
        weights=None if weights is None else Path(weights).absolute(),
        state=source,
    )
    return Step(Runner(variants, options, lock), returns_gradients=grad)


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
    _check_module(module)
    model = import_module(module, Inputs(module, args, kwargs or {}), Purpose(for_gradients=True))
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


def _check_state(source: torch.nn.Module, module: torch.nn.Module, *, trains: bool) -> None:
    """The tensors of another module than `source` stand for those of the same names there."""
    theirs = named_tensors(source)
    own = dict(module.named_parameters())
    if own and own.keys().isdisjoint(theirs):
        raise Error(
            f"state= has none of this module's parameters, such as '{next(iter(own))}'; "
            "they are matched by name"
        )
    for name, parameter in own.items():
        if trains and theirs.get(name, parameter) is not parameter:
            raise Error(
                f"state= is a step of another module, whose '{name}' this optimizer would train "
                "in place of its own; compile that module, with an optimizer of its parameters"
            )


def _follow(state: Step, known: set[str], model: Model, shard: Mapping[str, Any]) -> dict[str, Any]:
    """`shard`, with the tensors that `state` has pinned to the shardings that they have there."""
    shared = [tensor for tensor in model.tensors if tensor.name in known]
    names = [name for tensor in shared for name in (tensor.name, *tensor.aliases)]
    own = {key: dims for key, dims in shard.items() if not any(matches(key, n) for n in names)}
    return own | {tensor.name: _user_sharding(state.layout(tensor.name)) for tensor in shared}


def _follow_stages(
    report: Mapping[str, Any], stages: str | Mapping[str, Any] | None
) -> str | Mapping[str, Any] | None:
    """`stages` if it maps the layers itself, and else the mapping in another step's `report`."""
    maps_layers = isinstance(stages, Mapping) and isinstance(stages.get("layers"), Mapping)
    if maps_layers or "stages" not in report:
        return stages
    layers = {name: i for i, stage in enumerate(report["stages"]) for name in stage["layers"]}
    given = stages if isinstance(stages, Mapping) else {}
    return {**given, "axis": report["stage_axis"], "layers": layers}


def _user_sharding(layout: Layout) -> list[list[str] | None]:
    """Of the two dimensions that a fused one is viewed as, keeps the one that annotations name."""
    dims = [list(axes) or None for axes in layout.sharding]
    if layout.view_shape != layout.shape:
        pairs = zip(layout.shape, layout.view_shape, strict=False)
        fused = next(dim for dim, (size, viewed) in enumerate(pairs) if size != viewed)
        del dims[fused + 1 if layout.parts else fused]
    return dims


def _check_module(module: object) -> None:
    if not isinstance(module, torch.nn.Module):
        raise Error(f"expected a torch.nn.Module, not a {type(module).__name__}")


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise Error(f"{name}= must be {' or '.join(map(repr, choices))}, not {value!r}")


def _check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise Error(f"{name}= takes {wanted}, not a {type(value).__name__}")
