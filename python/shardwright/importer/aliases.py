"""Gives PyTorch's views and in-place ops a meaning in an IR whose values never change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from shardwright.importer.builder import Value


@dataclass(frozen=True)
class View:
    """How a variable derives from the one whose memory it shares."""

    base: "Variable"
    read: Callable[[Value], Value]
    # From the base's value and the view's new one, makes the base's new value.
    write: Callable[[Value, Value], Value]
    # Given if the view may show an element twice, so that its new value would not tell which of
    # the two was written. It takes the place of `write`, also for writes to views of this view.
    write_through: Callable[[Value, Sequence["View"], Value], Value] | None = None
    # Whether `read` does nothing but move elements.
    only_moves: bool = False

    @staticmethod
    def of_all(base: "Variable") -> "View":
        """Another name for `base`."""
        return View(base, lambda x: x, lambda _, new: new, only_moves=True)


class Variable:
    """A tensor of the traced program. `example` is a fake tensor with its type and strides.

    A write to a view goes through to its base. Other views of that base notice at their next read.
    """

    def __init__(self, example: torch.Tensor, value: Value, view: View | None = None):
        self.example = example
        self._value = value
        self._view = view
        self._base_value = view.base.read() if view else None

    def read(self) -> Value:
        if self._view and (base := self._view.base.read()) is not self._base_value:
            self._value, self._base_value = self._view.read(base), base
        return self._value

    def write(self, value: Value) -> None:
        views = [x._view for x in reversed(self.lineage) if x._view]
        for first, view in enumerate(views):
            if view.write_through:
                return view.base.write(view.write_through(view.base.read(), views[first:], value))
        if self._view:
            self._view.base.write(self._view.write(self._view.base.read(), value))
            self._base_value = self._view.base.read()
        self._value = value
        return None

    @property
    def owner(self) -> "Variable":
        """The variable whose memory this one is, or is a view of."""
        return self._view.base.owner if self._view else self

    @property
    def lineage(self) -> list["Variable"]:
        """This variable and its bases, which are all that reading or writing it changes."""
        return [self, *(self._view.base.lineage if self._view else ())]

    def shares_memory_with(self, example: torch.Tensor) -> bool:
        return self.example.untyped_storage() is example.untyped_storage()
