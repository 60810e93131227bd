"""Translates Hugging Face's `tp_plan` into entries of a plan's `shard`.

A style says which dimension of a weight is split, and which collectives surround its module. Only
the first is taken: the compiler finds the collectives, as for any other annotation.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from shardwright.errors import Error, suggest_spelling
from shardwright.native.compiler import matches
from shardwright.parallel.replicas import dimensions_of, fits_any, name_axes

# A dictionary from names to styles, or "auto" for the module's own.
TpPlan = Mapping[str, str] | str

_OUTPUTS, _INPUTS, _EXPERTS = "outputs", "inputs", "experts"
# What each style splits, if anything.
_STYLES: dict[str, str | None] = {
    **dict.fromkeys(("colwise", "colwise_gather_output", "colwise_rep"), _OUTPUTS),
    **dict.fromkeys(("rowwise", "rowwise_split_input", "rowwise_rep"), _INPUTS),
    **dict.fromkeys(("packed_colwise", "unit_colwise", "embedding_colwise"), _OUTPUTS),
    **dict.fromkeys(("packed_rowwise", "unit_rowwise", "embedding_rowwise"), _INPUTS),
    "grouped_gemm": _EXPERTS,
    **dict.fromkeys(("all_reduce", "mla_kv_a_proj", "replicated_with_grad_allreduce")),
    **dict.fromkeys(("ep_router", "megamoe_router", "sequence_parallel")),
    **dict.fromkeys(("ep_dispatch_experts", "local_params", "replicate")),
    **dict.fromkeys(("megamoe_experts", "moe_identity_expert", "moe_tp_experts")),
}


def add_tp_plan(
    module: torch.nn.Module, plan: Mapping[str, Any], tp_plan: TpPlan | None, axis: str | None
) -> dict[str, Any]:
    """`plan`, whose `shard` has an entry for each weight that `tp_plan` splits and it does not."""
    if tp_plan is None:
        if axis is not None:
            raise Error("tp_axis= needs a tp_plan=")
        return dict(plan)
    if tp_plan != "auto" and not isinstance(tp_plan, Mapping):
        raise Error(f"tp_plan= takes a model's tp_plan or 'auto', not {tp_plan!r}")
    styles = {
        f"{path}.{key}".lstrip("."): style
        for path, model in list(_find_models(module, "")) or [("", module)]
        for key, style in (_own_plan(model) if isinstance(tp_plan, str) else tp_plan).items()
    }
    splits = _find_splits(module, styles)
    if not splits:
        raise Error(
            f"tp_plan= splits no weight of {type(module).__name__}; not every model has a plan, "
            "so name its weights in shard="
        )
    ranks = {name: x.dim() for name, x in module.named_parameters(remove_duplicate=False)}
    axis, shard = _choose_axis(plan, axis, ranks), dict(plan.get("shard") or {})
    names: dict[torch.Tensor, list[str]] = {}
    for name, parameter in module.named_parameters(remove_duplicate=False):
        names.setdefault(parameter, []).append(name)
    own = [(key, len(dimensions_of(x))) for key, x in shard.items()]
    for weight, split in splits.items():
        patterns = [key for key, rank in own if rank == weight.dim()]
        if not any(matches(key, name) for key in patterns for name in names[weight]):
            shard[names[weight][0]] = [axis if i == split else None for i in range(weight.dim())]
    return {**plan, "shard": shard}


def _find_models(module: torch.nn.Module, path: str) -> Iterator[tuple[str, torch.nn.Module]]:
    """The outermost Hugging Face models, to which a plan's names are relative."""
    if hasattr(type(module), "tp_plan"):
        yield path, module
    else:
        for name, child in module.named_children():
            yield from _find_models(child, f"{path}.{name}")


def _own_plan(model: torch.nn.Module) -> Mapping[str, str]:
    return getattr(model, "tp_plan", None) or {}


def _find_splits(module: torch.nn.Module, styles: Mapping[str, str]) -> dict[torch.Tensor, int]:
    """A key names a weight or its module, with `*` for each number, and without peft's wrapper."""
    for key, style in styles.items():
        if not isinstance(style, str) or style not in _STYLES:
            hint = suggest_spelling(str(style), list(_STYLES))
            raise Error(f"tp_plan= gives '{key}' the unknown style {style!r}{hint}")
    splits: dict[torch.Tensor, int] = {}
    for path, owner in module.named_modules(remove_duplicate=False):
        path = path.removesuffix(".base_layer")
        for name, weight in owner.named_parameters(recurse=False):
            keys = [f"{path}.{name}".lstrip("."), path]
            keys = [x for key in keys for x in (key, re.sub(r"(?<![^.])\d+(?![^.])", "*", key))]
            role = next((_STYLES[styles[key]] for key in keys if key in styles), None)
            if role and (dim := _find_dimension(role, owner, weight.dim())) is not None:
                splits.setdefault(weight, dim)
    return splits


def _find_dimension(role: str, owner: torch.nn.Module, rank: int) -> int | None:
    """A bias follows the outputs, and so is whole where the inputs are split."""
    if rank == 0 or (rank == 1 and role == _INPUTS):
        return None
    if role == _EXPERTS or rank == 1:
        return 0
    is_last = (role == _INPUTS) != isinstance(owner, torch.nn.Embedding)
    return rank - 1 if is_last else rank - 2


def _choose_axis(plan: Mapping[str, Any], axis: str | None, weights: Mapping[str, int]) -> str:
    """By default the mesh's only axis, or the only one that is not for inputs, FSDP or stages."""
    mesh = list(plan.get("mesh") or ())
    if not mesh:
        raise Error("tp_plan= needs a mesh= with an axis to split over; devices= needs no tp_plan=")
    if axis is not None:
        if axis not in mesh:
            raise Error(f"tp_axis= is {axis!r}, but the mesh has the axes {mesh}")
        return axis
    stages = plan.get("stages")
    uses = [plan.get("fsdp"), plan.get("shard_optimizer")]
    uses += [stages.get("axis") if isinstance(stages, Mapping) else stages]
    shard = plan.get("shard") or {}
    uses += [dimensions_of(x) for key, x in shard.items() if not fits_any(key, x, weights)]
    free = mesh if len(mesh) == 1 else [x for x in mesh if x not in set(name_axes(uses))]
    if len(free) != 1:
        raise Error(f"say with tp_axis= over which of the mesh's axes {mesh} tp_plan= splits")
    return str(free[0])
