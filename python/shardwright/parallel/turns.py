"""Chooses one program for the sizes of all processes' batches, or as few as possible.

The processes of a job gather weights and average gradients together, so they must run the same
program. With bounds that cover them all, each passes its own real sizes to it. But no one trace may
fit them all, as when one batch has a single row. All then run each of the programs *in turn*, and a
process that a turn is not for computes on another's batch, and adds nothing to the gradients.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from shardwright.bounds import SizeHistory, crop_results, pad_inputs, shapes_of
from shardwright.importer import Model
from shardwright.importer.sizes.symbols import Shapes, Values


@dataclass(frozen=True, eq=False)
class Traced:
    model: Model
    # Of the IR and the plan.
    digest: str
    # For this call, without the key `autograd`.
    plan: Mapping[str, Any]
    # The inputs that need a gradient.
    differentiated: tuple[str, ...]
    # What it was traced in, apart from what the model's guards check.
    modes: object
    # Those that calls have used so far.
    bounds: list[Values] = field(default_factory=list)

    def admit(self, shapes: Shapes) -> Values | None:
        """The sizes that vary, if the trace is right for inputs of these shapes."""
        if self.model.symbols:
            return self.model.symbols.admit(shapes)
        return () if shapes == shapes_of(self.model.inputs.examples) else None

    def guess_roots(self, last: tuple[str, ...]) -> tuple[str, ...]:
        """The results that backward() will start from: those of `last` time; or else the loss, or
        all scalars, or the first result."""
        ranks = self.model.differentiable
        if last and all(name in ranks for name in last):
            return last
        scalars = tuple(name for name, rank in ranks.items() if rank == 0)
        return ("loss",) if "loss" in ranks else scalars or tuple(ranks)[:1]


@dataclass(frozen=True)
class Turn:
    traced: Traced
    bounds: Values
    # The real sizes of the batches that it is for, by their ranks.
    reals: Mapping[int, Values]

    @property
    def ir(self) -> str:
        model = self.traced.model
        return model.symbols.fill(model.ir, self.bounds) if model.symbols else model.ir

    def digest(self, *more: object) -> str:
        facts = self.traced.digest, self.traced.differentiated, self.bounds, more
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]

    def pad(self, inputs: Mapping[str, torch.Tensor]) -> Mapping[str, torch.Tensor]:
        symbols = self.traced.model.symbols
        return pad_inputs(inputs, symbols, self.bounds) if symbols else inputs

    def crop(self, results: dict[str, torch.Tensor], rank: int) -> dict[str, torch.Tensor]:
        symbols = self.traced.model.symbols
        return crop_results(results, symbols, self.reals[rank]) if symbols else results


def arrange_turns(
    traces: Sequence[Traced], batches: Sequence[Shapes], history: SizeHistory
) -> list[Turn]:
    """Each of `batches` must fit one of `traces`. The first turn is for the first batch."""
    turns, waiting = [], dict(enumerate(batches))
    while waiting:
        offers = ((traced, *_cover(traced, waiting)) for traced in traces)
        traced, reals, largest = max(offers, key=lambda offer: len(offer[1]))
        symbols = traced.model.symbols
        bounds = history.choose_bounds(symbols, largest, traced.bounds) if symbols else ()
        if bounds not in traced.bounds:
            traced.bounds.append(bounds)
        turns.append(Turn(traced, bounds, reals))
        waiting = {rank: shapes for rank, shapes in waiting.items() if rank not in reals}
    return sorted(turns, key=lambda turn: min(turn.reals))


def _cover(traced: Traced, batches: Mapping[int, Shapes]) -> tuple[dict[int, Values], Values]:
    """The real sizes of the batches that one program of the trace can take, and the largest."""
    symbols = traced.model.symbols
    reals: dict[int, Values] = {}
    largest: Values = ()
    for rank, shapes in batches.items():
        if (real := traced.admit(shapes)) is None:
            continue
        wider = tuple(map(max, real, largest or real))
        joined = {real, *reals.values()}
        if not symbols or len(joined) == 1 or all(symbols.can_pad(x, wider) for x in joined):
            reals[rank], largest = real, wider
    return reals, largest
