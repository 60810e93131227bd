"""The cache that generate() holds, whose tensors are on the devices."""

from typing import Any, NoReturn

import torch
from transformers.cache_utils import Cache

from shardwright.errors import Error
from shardwright.generation.reorder import Lineage
from shardwright.generation.step import CacheTypes, Geometry
from shardwright.parallel.executable import Residuals


class _Layer:
    """Stands where the library, or a user, looks for a layer's tensors."""

    is_compileable = is_sliding = supports_early_init = False
    is_croppable = True

    @property
    def keys(self) -> NoReturn:
        _refuse("be read")

    values = keys


class DeviceCache(Cache):
    """A row's keys fill its first `length` slots. The first call of the model gives it memory."""

    def __init__(self, owner: object, layers: int, beams: int, needed: int, chosen: int | None):
        """Each `beams` adjacent rows continue one prompt, up to `needed` tokens.

        `chosen` is the user's capacity, if any.
        """
        stand_ins: list[Any] = [_Layer() for _ in range(layers)]
        super().__init__(layers=stand_ins)
        self.owner, self.layer_count, self.beams = owner, layers, beams
        self.needed, self.chosen = needed, chosen
        self.length = 0
        self.lineage = Lineage()
        # All that follows is set by the first call. The geometry has at least the real `rows`.
        self.rows = 0
        self.geometry: Geometry | None = None
        self.tensors: Residuals = {}
        self.types: CacheTypes = ()
        self.has_source = False

    def __repr__(self) -> str:
        return f"<a cache on the devices, with {self.length} tokens>"

    def __iter__(self) -> NoReturn:
        _refuse("be read")

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def get_max_length(self, layer_idx: int | None = None) -> int:
        return self.geometry.capacity if self.geometry else -1

    def reset(self) -> None:
        self.length, self.lineage, self.has_source = 0, Lineage(), False

    def crop(self, tokens_to_remove: int) -> None:
        """A positive number is, as in the base class, the length to keep."""
        count = int(tokens_to_remove)
        self.length = min(count, self.length) if count > 0 else max(self.length + count, 0)
        self.lineage.crop(self.length)

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        """The rows move at the model's next call, which all processes of a job make together."""
        order = beam_idx.to("cpu", torch.int64)
        if not torch.equal(
            order // self.beams, torch.arange(self.rows, device="cpu") // self.beams
        ):
            _refuse("move rows other than among the beams of one prompt")
        self.lineage.reorder(order)

    def update(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse("be filled by anything but its module's generate()")

    def batch_repeat_interleave(self, repeats: int) -> NoReturn:
        _refuse("change its number of rows")

    def batch_select_indices(self, indices: torch.Tensor) -> NoReturn:
        _refuse("change its number of rows")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        _refuse("be copied or pickled")


def _refuse(action: str) -> NoReturn:
    raise Error(
        f"the cache of a parallelized module is on the devices, and cannot {action}; pass the "
        "whole sequence to generate() without it"
    )
