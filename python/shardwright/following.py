"""`state=`: a plan that lays the shared tensors out as another step does."""

from collections.abc import Mapping
from typing import Any

from shardwright.importer import Model
from shardwright.native.compiler import matches
from shardwright.searching import Found
from shardwright.step import Layout, Step


def follow_step(
    state: Step, model: Model, plan: Mapping[str, Any], *, updates: bool
) -> tuple[dict[str, Any], Found | None]:
    """The plan, and what it takes over from the search of `state`. Only on the same mesh.

    `updates` says whether the new step has an optimizer.
    """
    report = state.report()
    if "devices" in plan or list(plan.get("mesh", {}).items()) != list(report["mesh"].items()):
        return dict(plan), None
    known = {tensor["name"] for tensor in report["tensors"]}
    shared = [tensor for tensor in model.tensors if tensor.name in known]
    names = [name for tensor in shared for name in (tensor.name, *tensor.aliases)]

    def without_shared(shard: Mapping[str, Any]) -> dict[str, Any]:
        return {key: x for key, x in shard.items() if not any(matches(key, n) for n in names)}

    pins = {tensor.name: _user_sharding(state.layout(tensor.name)) for tensor in shared}
    followed = {"auto": False, **plan, "shard": without_shared(plan.get("shard", {})) | pins}
    found = state._runner.variants.found
    keys = {key: x for key, x in (found.keys if found else {}).items() if key not in plan}
    if "shard" in keys:
        keys["shard"] = without_shared(keys["shard"])
    if not updates:
        keys.pop("shard_optimizer", None)
    elif "shard_optimizer" in (theirs := state._runner.variants.plan):
        followed.setdefault("shard_optimizer", theirs["shard_optimizer"])
    owner = keys if "stages" in keys else followed
    if "stages" in report:
        owner["stages"] = _follow_stages(report, owner.get("stages"))
    return followed, Found(keys) if found else None


def _follow_stages(report: Mapping[str, Any], stages: object) -> object:
    """`stages` if it is none or maps the layers itself, and else the mapping in `report`."""
    own = stages if isinstance(stages, Mapping) else {}
    if stages == [] or isinstance(own.get("layers"), Mapping):
        return stages
    layers = {name: i for i, stage in enumerate(report["stages"]) for name in stage["layers"]}
    return {**own, "axis": report["stage_axis"], "layers": layers}


def _user_sharding(layout: Layout) -> list[list[str] | None]:
    """Of the two dimensions that a fused one is viewed as, keeps the one that annotations name."""
    dims = [list(axes) or None for axes in layout.sharding]
    if layout.view_shape != layout.shape:
        pairs = zip(layout.shape, layout.view_shape, strict=False)
        fused = next(dim for dim, (size, viewed) in enumerate(pairs) if size != viewed)
        del dims[fused + 1 if layout.parts else fused]
    return dims
