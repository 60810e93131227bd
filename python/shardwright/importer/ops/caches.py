"""The markers with which a step of generation reads and writes its cache."""

from collections.abc import Sequence
from typing import Any

from shardwright.importer import markers
from shardwright.importer.builder import Builder, Intent, Value
from shardwright.importer.ops.indexing import scatter
from shardwright.importer.ops.table import Result, translates


@translates(markers.READ_CACHE.name())
def _read(
    ir: Builder, result: Result, _: Value, name: str, shape: Sequence[int], *__: Any
) -> Value:
    return ir.read_cache(name, *result)


@translates(markers.WRITE_CACHE.name())
def _write(ir: Builder, result: Result, new: Value, slots: Value, name: str, _: int) -> Value:
    dim = new.rank - 2
    indices = ir.broadcast(slots, new.shape, [dim])
    # Were the keys f32 on purpose, a plan's precision would cast the whole cache to that and back.
    new = new.meant_as(Intent.NONE)
    whole = scatter(ir, ir.read_cache(name, *result), dim, indices, new, is_checked=False)
    ir.write_cache(name, whole)
    return whole


@translates(markers.CACHE_PREFIX.name())
def _prefix(ir: Builder, result: Result, cache: Value, length: Value) -> Value:
    return ir.op(f"cache_prefix {cache}, {length}", [cache, length], result.shape)
