"""Has the compiler search for a plan once, and gives what it found to all later programs."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from shardwright.errors import Error
from shardwright.importer import Model
from shardwright.native.compiler import matches
from shardwright.native.devices import Ranks
from shardwright.parallel.replicas import fits_any

_ANNOTATIONS = ("shard", "fsdp", "shard_optimizer", "stages", "replicas")
# The keys that mean something for any trace of a module.
_GENERAL = ("mesh", "shard", "fsdp", "regather")


def count_devices(plan: Mapping[str, Any]) -> int:
    """A malformed plan is left to the compiler."""
    sizes = [plan["devices"]] if "devices" in plan else plan.get("mesh", {}).values()
    try:
        return math.prod(int(float(size)) for size in sizes)
    except (TypeError, ValueError, OverflowError):
        return 1


def may_search(plan: Mapping[str, Any]) -> bool:
    """False only if the compiler is sure not to. It need not be loaded for the answer."""
    if "devices" in plan or "auto" in plan:
        return "devices" in plan or plan["auto"] is not False
    return count_devices(plan) > 1 and not any(map(plan.get, _ANNOTATIONS))


@dataclass(frozen=True)
class Found:
    """The keys that a search has decided. Its `shard` lacks the user's own entries."""

    keys: Mapping[str, Any]

    @classmethod
    def beside(cls, plan: Mapping[str, Any], decided: Mapping[str, Any]) -> Self:
        """`decided` is what the compiler has changed in `plan`."""
        keys = dict(decided)
        if "shard" in keys:
            own = plan.get("shard", {})
            keys["shard"] = {k: x for k, x in keys["shard"].items() if own.get(k) != x}
        return cls(keys)

    def added_to(self, plan: Mapping[str, Any]) -> dict[str, Any]:
        """A plan that starts no search."""
        own = {key: value for key, value in plan.items() if key not in ("auto", "devices")}
        whole = {**self.keys, **own, **self.keys}
        if "shard" in whole:
            whole["shard"] = {**own.get("shard", {}), **self.keys.get("shard", {})}
        # The key also says that an idle axis is meant, and needs no warning.
        is_meant = self.keys or "auto" in plan
        return whole | {"auto": False} if is_meant or may_search(whole) else whole

    def fitted_to(self, model: Model) -> "Found":
        """Without the patterns for what this trace lacks, such as `labels`, or some layers."""
        ranks = {name: x.dim() for name, x in model.inputs.examples.items()}
        ranks |= {name: x.value.dim() for x in model.tensors for name in (x.name, *x.aliases)}
        keys, paths = dict(self.keys), model.modules
        if "shard" in keys:
            keys["shard"] = {k: x for k, x in keys["shard"].items() if fits_any(k, x, ranks)}
        if isinstance(layers := keys.get("recompute"), list):
            keys["recompute"] = [x for x in layers if any(matches(x, path) for path in paths)]
        return Found(keys)

    def reduced(self) -> "Found":
        """Only how the tensors are split, for a trace that the rest does not suit."""
        return Found({key: value for key, value in self.keys.items() if key in _GENERAL})


def search_in_first(
    ranks: Ranks | None, plan: Mapping[str, Any], search: Callable[[], Mapping[str, Any]]
) -> Found:
    """With the `ranks` of a job, all its processes call this, and only the first one `search`."""
    if ranks is None:
        return Found.beside(plan, search())
    call = "the search for a plan"
    try:
        decided = search() if ranks.is_first else None
    except Exception as error:
        ranks.meet(call, {"error": str(error)})
        raise
    note = ranks.meet(call, {"decided": decided})[0]
    if "error" in note:
        raise Error(f"the search for a plan failed in the first process:\n{note['error']}")
    return Found.beside(plan, note["decided"])


def copy_plan(plan: Mapping[str, Any], found: Found | None) -> dict[str, Any]:
    """For the user, who passes `grad=` again, as they do `optimizer=`."""
    keys = {key: copy.deepcopy(x) for key, x in plan.items() if key not in ("auto", "grad")}
    # The key also says that an idle axis is meant.
    is_meant = (found.keys if found else plan).get("auto") is False
    return keys | {"auto": False} if may_search(keys) or is_meant else keys
