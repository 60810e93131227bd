"""What a compiled program assumes about Python's state, checked again before each call."""

import itertools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy
import torch

# Stands for an entry or an attribute that does not exist.
ABSENT: Any = object()

_PLAIN = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device, range)


def is_plain(value: object) -> bool:
    """Whether the value is immutable, and says all about itself in its repr."""
    if type(value) in (tuple, torch.Size, frozenset):
        return all(map(is_plain, value))  # type: ignore[call-overload]
    # isinstance() would also read `__class__`, which is slow for an object that a trace watches.
    return issubclass(type(value), (*_PLAIN, numpy.generic))


def is_same(a: object, b: object) -> bool:
    """Whether a trace could tell them apart. So 1 is not 1.0, and NaN is NaN."""
    if a is b:
        return True
    if isinstance(a, numpy.ndarray) and isinstance(b, numpy.ndarray):
        return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
    return type(a) is type(b) and is_plain(a) and is_plain(b) and repr(a) == repr(b)


class Guards:
    """A model has thousands, so the usual kinds are kept in flat lists that C code compares.

    Each has a label, which names what it guards for the user.
    """

    def __init__(self) -> None:
        self._getters: list[Callable[[Any, Any], Any]] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._entry_labels: list[str] = []
        self._entry_places: dict[tuple[int, Any], int] = {}
        self._collections: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._elements: list[Any] = []
        self._collection_labels: list[str] = []
        self._checks: list[tuple[Callable[[], bool], str]] = []

    def add_entry(self, mapping: Mapping[Any, Any], key: Any, label: str) -> None:
        """The entry keeps its present value, or stays absent."""
        if self._entry_places.setdefault((id(mapping), key), len(self._keys)) == len(self._keys):
            self._getters.append(mapping.get)
            self._keys.append(key)
            self._values.append(mapping.get(key, ABSENT))
            self._entry_labels.append(label)

    def add_elements(self, collection: Collection[Any], label: str) -> None:
        """Iterating over it keeps giving the same objects."""
        self._collections.append(collection)
        self._sizes.append(len(collection))
        self._elements += collection
        self._collection_labels.append(label)

    def add_mapping(self, mapping: Mapping[Any, Any], label: str) -> None:
        self.add_elements(mapping.keys(), label)
        for key in mapping:
            self.add_entry(mapping, key, label)

    def add_check(self, holds: Callable[[], bool], label: str) -> None:
        self._checks.append((holds, label))

    def loosen_entry(
        self, mapping: Mapping[Any, Any], key: Any, allows: Callable[[Any], bool]
    ) -> None:
        """If the entry is guarded, it may from now on have any value that `allows` takes."""
        if (index := self._entry_places.get((id(mapping), key))) is not None:
            self._getters[index] = lambda *lookup: allows(mapping.get(*lookup))
            self._values[index] = True

    def find_broken(self) -> str | None:
        """The label of a guard that no longer holds."""
        values = list(map(operator.call, self._getters, self._keys, itertools.repeat(ABSENT)))
        if not all(map(operator.is_, values, self._values)):
            for now, before, label in zip(values, self._values, self._entry_labels, strict=True):
                if not is_same(now, before):
                    return label
        elements = itertools.chain.from_iterable(self._collections)
        if list(map(len, self._collections)) != self._sizes or not all(
            map(operator.is_, elements, self._elements)
        ):
            remaining = iter(self._elements)
            for now, size, label in zip(
                self._collections, self._sizes, self._collection_labels, strict=True
            ):
                before = list(itertools.islice(remaining, size))
                if len(now) != size or not all(map(is_same, now, before)):
                    return label
        return next((label for holds, label in self._checks if not holds()), None)
