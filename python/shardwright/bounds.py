"""Chooses which sizes may vary, and the bounds to which a call's inputs are padded.

The choice follows from the sizes of the calls alone, so the processes of a job make the same one.
"""

import math
from collections.abc import Collection, Mapping

import torch

from shardwright.importer.sizes.symbols import (
    SMALLEST_VARYING,
    Dimension,
    Shapes,
    Symbols,
    Values,
    name_real_size,
)

# No bound is smaller than this part of the largest, which keeps the programs few.
_FINEST_PART = 8


def shapes_of(tensors: Mapping[str, torch.Tensor]) -> Shapes:
    return {name: tuple(x.shape) for name, x in tensors.items()}


class SizeHistory:
    """Of one step, which was compiled for inputs of the shapes `example`."""

    def __init__(self, example: Shapes):
        self._example = _by_dimension(example)
        # The sizes of the example, and of the calls that needed a trace.
        self._traced = [self._example]
        self._largest = dict(self._example)
        self._wanted_before: set[tuple[tuple[Dimension, ...], Values]] = set()
        # How many traces could not leave the sizes open.
        self.failures = 0

    def find_varying(self, shapes: Shapes, fixed: Collection[Dimension]) -> list[list[Dimension]]:
        """The dimensions to leave open in a trace for `shapes`, in groups of one size.

        They are those that have changed, and then also the first of each input, which a last short
        batch will change.
        """
        now = _by_dimension(shapes)
        groups: dict[tuple[int, ...], list[Dimension]] = {}
        for place, size in now.items():
            sizes = tuple(each.get(place, size) for each in (*self._traced, now))
            can_vary = size >= SMALLEST_VARYING and place not in fixed
            if can_vary and (len(set(sizes)) > 1 or place[1] == 0):
                groups.setdefault(sizes, []).append(place)
        return list(groups.values()) if any(len(set(sizes)) > 1 for sizes in groups) else []

    def has_changed(self, place: Dimension) -> bool:
        return len({each.get(place) for each in self._traced}) > 1

    def note_trace(self, shapes: Shapes) -> None:
        if (now := _by_dimension(shapes)) not in self._traced:
            self._traced.append(now)

    def choose_bounds(self, symbols: Symbols, real: Values, compiled: Collection[Values]) -> Values:
        """One of `compiled`, or new bounds.

        Tighter ones are compiled only when they are wanted a second time.
        """
        wanted = real
        for index, place in enumerate(symbols.sources.values()):
            self._largest[place] = max(self._largest.get(place, 0), real[index])
            for bound in range(self._round_up(real[index], place), real[index], -1):
                candidate = (*wanted[:index], bound, *wanted[index + 1 :])
                if symbols.can_pad(real, candidate):
                    wanted = candidate
                    break
        best = min((x for x in compiled if symbols.can_pad(real, x)), key=math.prod, default=None)
        wish = tuple(symbols.sources.values()), wanted
        is_wanted_again = wish in self._wanted_before
        self._wanted_before.add(wish)
        if best is None or (is_wanted_again and math.prod(wanted) < math.prod(best)):
            return wanted
        return best

    def _round_up(self, size: int, place: Dimension) -> int:
        """The example's size is a bound for as long as no call goes beyond it."""
        largest = self._largest[place]
        top = largest if largest == self._example.get(place) else round_to_step(largest)
        unit = max(1, (1 << top.bit_length() - 1) // _FINEST_PART)
        return min(top, round_to_step(-(-size // unit) * unit))


def pad_inputs(
    inputs: Mapping[str, torch.Tensor], symbols: Symbols, bounds: Values
) -> dict[str, torch.Tensor]:
    """With their real sizes as further inputs. Padding repeats a dimension's first element."""
    padded = dict(inputs)
    for (name, dim), size in symbols.varying.items():
        x = padded[name]
        padded[name_real_size(name, dim)] = torch.tensor(x.shape[dim], device="cpu")
        if missing := symbols.shape_at([size], bounds)[0] - x.shape[dim]:
            shape = (*x.shape[:dim], missing, *x.shape[dim + 1 :])
            padded[name] = torch.cat([x, x.narrow(dim, 0, 1).expand(shape)], dim)
    return padded


def crop_results(
    results: Mapping[str, torch.Tensor], symbols: Symbols, real: Values
) -> dict[str, torch.Tensor]:
    cropped = dict(results)
    for name in results.keys() & symbols.results.keys():
        shape = symbols.shape_at(symbols.results[name], real)
        cropped[name] = results[name][tuple(map(slice, shape))].contiguous()
    return cropped


def round_to_step(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, ..."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if size <= power * 3 // 4 else power


def _by_dimension(shapes: Shapes) -> dict[Dimension, int]:
    return {(name, dim): size for name, shape in shapes.items() for dim, size in enumerate(shape)}
