"""Which processes of a job pass a batch of their own, as the plan has it."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright.native.compiler import matches


def find_replica_axes(plan: Mapping[str, Any], weights: Mapping[str, int]) -> list[str]:
    """The FSDP axes, and all that split nothing but the first dimension of inputs and results.

    `weights` has the ranks of the parameters and buffers. A malformed plan is left to the compiler.
    """
    splitting: set[str] = set()
    for pattern, annotation in plan.get("shard", {}).items():
        dims = dimensions_of(annotation)
        splitting |= set(name_axes(dims if fits_any(pattern, annotation, weights) else dims[1:]))
    splitting -= set(name_axes(plan.get("fsdp")))
    return [axis for axis in plan["mesh"] if axis not in splitting]


def fits_any(pattern: str, annotation: object, ranks: Mapping[str, int]) -> bool:
    """Whether the entry of `shard` is for those tensors, and not for their modules' outputs."""
    entries = len(dimensions_of(annotation))
    return any(rank == entries and matches(pattern, name) for name, rank in ranks.items())


def dimensions_of(annotation: object) -> list[Any]:
    dims = annotation.get("dims") if isinstance(annotation, Mapping) else annotation
    return dims if isinstance(dims, list) else []


def name_axes(value: object) -> Iterator[str]:
    """The mesh's axes that a name, or nested lists of names, refer to, whole or in part."""
    if isinstance(value, str):
        yield value.partition(":(")[0]
    elif isinstance(value, list):
        for item in value:
            yield from name_axes(item)
