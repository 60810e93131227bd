"""Cuts a call of forward() into steps of fixed shapes, and joins their results."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional

from shardwright.errors import Error
from shardwright.generation.step import (
    CACHE_LENGTH,
    SOURCE,
    SOURCE_LENGTH,
    TOKEN_COUNT,
    Geometry,
    Step,
)
from shardwright.guards import is_plain

# The arguments that have something for each new token, with their ranks.
_PER_TOKEN = {"input_ids": 2, "inputs_embeds": 3, "position_ids": 2, "token_type_ids": 2}
_ATTENTIONS = re.compile(r"(\w+_)?attentions\b")


class Tokens:
    """The keyword arguments of one call, apart from the cache."""

    def __init__(self, arguments: Mapping[str, Any], *, has_encoder: bool):
        given = {name: x for name, x in arguments.items() if x is not None}
        given.pop("return_dict", None)
        prefix = "decoder_" if has_encoder else ""
        self._mask_name = f"{prefix}attention_mask"
        self._mask: torch.Tensor | None = given.pop(self._mask_name, None)
        self.new: dict[str, torch.Tensor] = {
            prefix + name: given.pop(prefix + name)
            for name, rank in _PER_TOKEN.items()
            if getattr(given.get(prefix + name), "ndim", None) == rank
        }
        self._source: torch.Tensor | None = None
        self._source_mask: torch.Tensor | None = None
        if has_encoder:
            self._source = given.pop("encoder_outputs")[0]
            self._source_mask = given.pop("attention_mask", None)
        for name, value in given.items():
            if not is_plain(value):
                _refuse(name)
        # A type may make tokens see later ones, which a step does not have yet.
        if (types := self.new.get(f"{prefix}token_type_ids")) is not None and types.any():
            _refuse("token_type_ids")
        for name, mask in (self._mask_name, self._mask), ("attention_mask", self._source_mask):
            if mask is not None and getattr(mask, "ndim", None) != 2:
                _refuse(name)

        first = next(iter(self.new.values()))
        self.rows, self.count = first.shape[:2]
        self._device = first.device
        self.source_length = 0 if self._source is None else self._source.shape[1]
        self._logits_to_keep: int = given.pop("logits_to_keep", 0)
        self.keeps_last = self._logits_to_keep == 1
        self.options = tuple(given.items())

    def cut(self, step: Step, length: int, start: int, count: int) -> dict[str, torch.Tensor]:
        """The inputs for `count` tokens from `start` on, which follow `length` cached ones.

        With a count of 0 the step changes nothing.
        """
        geometry, inputs = step.geometry, {}
        for name, x in self.new.items():
            x = x[:, start : start + count] if count < x.shape[1] else x
            inputs[name] = _pad(x, geometry, step.width)
        length = length if count else 0
        inputs[self._mask_name] = self._pad_mask(
            self._mask, length + count, geometry, geometry.capacity
        )
        inputs[CACHE_LENGTH] = torch.tensor(length, device="cpu")
        inputs[TOKEN_COUNT] = torch.tensor(count, device="cpu")
        if self._source is not None:
            inputs["attention_mask"] = self._pad_mask(
                self._source_mask, self.source_length, geometry, geometry.source_capacity
            )
            inputs[SOURCE_LENGTH] = torch.tensor(self.source_length, device="cpu")
            if not step.stored:
                inputs[SOURCE] = _pad(self._source, geometry, geometry.source_capacity)
        return inputs

    def join(
        self, steps: Sequence[tuple[Step, int, Mapping[str, torch.Tensor]]], length: int
    ) -> dict[str, torch.Tensor]:
        """The call's results, from each step's count and results. `length` includes the call's."""
        joined = {}
        for name, last in steps[-1][2].items():
            if name == "logits" and self.keeps_last:
                joined[name] = last[: self.rows]
                continue
            dim, parts = 2 if _ATTENTIONS.match(name) else 1, []
            for step, count, results in steps:
                x = results[name]
                if x.dim() <= dim or (len(x), x.shape[dim]) != (step.geometry.rows, step.width):
                    raise Error(
                        f"the result '{name}' does not have a row for each token; do not ask for "
                        "it, or pass use_cache=False to generate()"
                    )
                parts.append(x[: self.rows].narrow(dim, 0, count))
            x = torch.cat(parts, dim) if len(parts) > 1 else parts[0]
            if dim == 2:
                x = x[..., : self.source_length if name.startswith("cross") else length].clone()
            joined[name] = x[:, -self._logits_to_keep :] if name == "logits" else x
        return joined

    def _pad_mask(
        self, mask: torch.Tensor | None, length: int, geometry: Geometry, capacity: int
    ) -> torch.Tensor:
        if mask is None:
            mask = torch.ones(geometry.rows, length, dtype=torch.int64, device=self._device)
        elif mask.shape[1] < length:
            raise Error(
                f"the attention mask has {mask.shape[1]} columns for {length} tokens; it must "
                "cover those in the cache too. To go on from a cache, pass the whole sequence, "
                "with at least one token that the cache lacks"
            )
        return _pad(functional.pad(mask[:, :length], (0, capacity - length)), geometry, capacity)


def _pad(x: torch.Tensor, geometry: Geometry, width: int) -> torch.Tensor:
    """Further columns are 0, a valid token and position. Further rows repeat the first."""
    if x.shape[1] < width:
        x = functional.pad(x, (0, 0) * (x.dim() - 2) + (0, width - x.shape[1]))
    if missing := geometry.rows - x.shape[0]:
        x = torch.cat([x, x[:1].expand(missing, *x.shape[1:])])
    return x


def _refuse(name: str) -> None:
    raise Error(
        f"generate() passes '{name}' to the model, which cannot be cut into steps of a few tokens "
        "with a cache; pass use_cache=False"
    )
