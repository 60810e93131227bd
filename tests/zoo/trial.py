"""Compiles one architecture under each plan, and compares it with PyTorch."""

import copy
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from batches import ROWS
from catalog import NAMED, find_kind, list_architectures
from specimen import NotBuiltError, Specimen, build, compute_loss, find_outputs

import shardwright as sw

RIGHT, WRONG, REFUSED, FAILED, NOT_BUILT = "right", "wrong", "refused", "failed", "not built"

MESHES = {"fsdp": {"data": 2}, "tensor": {"model": 2}, "2 x 2": {"data": 2, "model": 2}}

_OPENS_A_BLOCK = r"q|q_\w+|query\w*|.*qkv.*|c_attn|c_fc|in_proj|fc1|wi(_0)?|(up|gate)_proj"


def try_architecture(name: str, *, imports_only: bool = False) -> Iterator[dict[str, Any]]:
    """Yields what is known after each stage, so that a crash in the next loses none of it."""
    architecture = list_architectures()[name]
    kind = getattr(transformers, architecture.class_name, None)
    record = {"kind": find_kind(architecture, getattr(kind, "input_modalities", "text"))}
    yield record | {"verdict": NOT_BUILT}
    try:
        specimen = build(architecture)
    except NotBuiltError as error:
        yield record | {"verdict": NOT_BUILT, "cause": str(error), "is_done": True}
        return
    record |= {"inputs": list(specimen.batch), "trains": specimen.model.training, "errors": {}}
    record |= {"has_tp_plan": bool(specimen.model.tp_plan)}
    for plan in ["import"] if imports_only else list(MESHES)[: 3 if name in NAMED else 2]:
        yield record | {"verdict": FAILED, "plan": plan}
        try:
            error, tensor = _import(specimen) if imports_only else _compare(specimen, MESHES[plan])
        except sw.Error as refusal:
            yield record | {
                "verdict": REFUSED,
                "plan": plan,
                "cause": str(refusal),
                "is_done": True,
            }
            return
        record["errors"][plan] = round(error, 3)
        if error > 1:
            cause = f"'{tensor}' is off by {error:.3g} tolerances"
            yield record | {"verdict": WRONG, "plan": plan, "cause": cause, "is_done": True}
            return
    yield record | {"verdict": "imported" if imports_only else RIGHT, "is_done": True}


def _import(specimen: Specimen) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        sw.export(specimen.model, (), f"{folder}/model.mlir", specimen.batch)
    return 0, ""


def _keep_outputs(model: Any, _: Any, result: Any) -> None:
    model.kept_outputs = find_outputs(result)


def _compare(specimen: Specimen, mesh: dict[str, int]) -> tuple[float, str]:
    model, batch = copy.deepcopy(specimen.model), specimen.batch
    # A step that must return its logits computes the loss in another way, so one plan does not.
    if len(mesh) == 1:
        model.register_forward_hook(_keep_outputs)
    plan = make_plan(model, batch, mesh)
    with sw.compile(model, (), batch, grad=True, loss=compute_loss, **plan) as step:
        loss, gradients = step(**batch)
        used = {x.partition(":")[0] for each in step.report()["collectives"] for x in each["axes"]}
    assert used == set(mesh), f"the step communicates only over {used}"
    actual = {"loss": loss, **gradients, **getattr(model, "kept_outputs", {})}
    missing = [x for x in specimen.expected if x not in actual]
    assert all(len(mesh) > 1 and x.startswith("output ") for x in missing), f"no {missing}"
    return specimen.find_worst(actual)


def make_plan(model: Any, batch: dict[str, Any], mesh: dict[str, int]) -> dict[str, Any]:
    plan: dict[str, Any] = {"mesh": mesh, "shard": {}, "runtime": {"threads": 1}}
    if "data" in mesh:
        plan["fsdp"] = "data"
        for name, x in batch.items():
            if isinstance(x, torch.Tensor) and len(x) % ROWS == 0:
                plan["shard"][name] = ["data", *[None] * (x.dim() - 1)]
    if "model" in mesh and model.tp_plan:
        plan["tp_plan"] = model.tp_plan
    if "model" in mesh and len(model.tp_plan or ()) < 3:  # It may have only the embeddings.
        plan["shard"] |= _split_weights(model)
    return plan


def _split_weights(model: torch.nn.Module) -> dict[str, list[str | None]]:
    """The outputs of the layers that open a block or widen, or else of every other layer."""
    layers = {
        name: x
        for name, x in model.named_modules()
        if isinstance(x, torch.nn.Linear | torch.nn.modules.conv._ConvNd | transformers.Conv1D)
        and "weight" in x._parameters
        and not name.endswith("lm_head")
    }
    dims = {name: int(isinstance(x, transformers.Conv1D)) for name, x in layers.items()}
    chosen = [
        name
        for name, x in layers.items()
        if re.fullmatch(_OPENS_A_BLOCK, name.rpartition(".")[2])
        or x.weight.shape[dims[name]] > x.weight.shape[1 - dims[name]]
    ]
    return {
        f"{name}.weight": [
            "model" if dim == dims[name] else "?" for dim in range(layers[name].weight.dim())
        ]
        for name in chosen or list(layers)[::2]
    }
