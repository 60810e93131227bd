"""Moves a cache's rows for beam search.

The beams of a prompt differ mostly in their last few tokens. So the host notes where each slot's
content came from, and a program moves only the slots in which a row changes, a few at a time.
"""

from collections.abc import Mapping, Sequence

import torch

from shardwright.importer import markers
from shardwright.importer.builder import Builder, Value, resized
from shardwright.importer.function import declare_caches, spell_function
from shardwright.importer.ops.indexing import gather, scatter

# That one run of the program moves.
SLOTS = 16


class Lineage:
    def __init__(self) -> None:
        # For each row and each of the first slots, the row for which its content was computed.
        self._origins: torch.Tensor | None = None
        # Row i is yet to get the content of row `_order[i]`.
        self._order: torch.Tensor | None = None

    def reorder(self, order: torch.Tensor) -> None:
        self._order = order.clone() if self._order is None else self._order[order]

    def crop(self, length: int) -> None:
        if self._origins is not None:
            self._origins = self._origins[:, :length]

    def take_moves(self, length: int) -> tuple[list[int], list[int]]:
        """Each row's source, and the slots below `length` to move, which the caller now must."""
        order, self._order = self._order, None
        if order is None:
            return [], []
        own = torch.arange(len(order), device="cpu")[:, None]
        known = own[:, :0] if self._origins is None else self._origins
        before = torch.cat([known, own.expand(-1, length - known.shape[1])], 1)
        self._origins = before[order]
        return order.tolist(), (self._origins != before).any(0).nonzero().flatten().tolist()


def make_inputs(
    rows: int, beams: int, order: Sequence[int], slots: Sequence[int]
) -> dict[str, torch.Tensor]:
    """For up to SLOTS `slots`. The rows beyond `order` stay."""
    sources = [source % beams for source in (*order, *range(len(order), rows))]
    return {
        "sources": torch.tensor(sources, device="cpu").view(-1, beams),
        "slots": torch.tensor([*slots, *[-1] * (SLOTS - len(slots))], device="cpu"),
    }


def write_program(types: Mapping[str, tuple[Sequence[int], torch.dtype]], beams: int) -> str:
    """`types` has the cache tensors to move, by their names."""
    ir = Builder()
    rows = next(iter(types.values()))[0][0]
    sources = Value("%sources", (rows // beams, beams), torch.int64)
    slots = Value("%slots", (SLOTS,), torch.int64)
    readable = ir.map("maximum", slots, 0)
    for name, (shape, dtype) in types.items():
        assert name.startswith(markers.CACHE)
        cache, dim = ir.read_cache(name, shape, dtype), len(shape) - 2
        part_shape = resized(cache.shape, dim, SLOTS)
        part = gather(ir, cache, dim, ir.broadcast(readable, part_shape, [dim]))
        part = ir.reshape(part, (*sources.shape, *part_shape[1:]))
        part = ir.reshape(
            gather(ir, part, 1, ir.broadcast(sources, part.shape, [0, 1])), part_shape
        )
        places = ir.broadcast(slots, part_shape, [dim])
        ir.write_cache(name, scatter(ir, cache, dim, places, part, is_checked=False))
    arguments = [f'{x}: {x.type} {{spmd.name = "{x.name[1:]}"}}' for x in (sources, slots)]
    return spell_function(ir, arguments, declare_caches(ir, arguments))
