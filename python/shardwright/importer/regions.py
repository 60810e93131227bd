"""Keeps the ops of a region apart from those around it, while a flat graph is translated."""

from dataclasses import dataclass, field
from typing import Any

from torch.utils import _pytree as pytree

from shardwright.errors import Error
from shardwright.importer.aliases import Variable
from shardwright.importer.builder import Builder, Value


@dataclass
class _Region:
    first_line: int
    # The variables that it uses, as they were before their first use.
    states: dict[Variable, dict[str, Any]] = field(default_factory=dict)
    # The owners of their memory, with the values that those had.
    owners: dict[Variable, Value] = field(default_factory=dict)


class Regions:
    """Regions may nest. `leak` is the error if an op uses a value of one that has ended."""

    def __init__(self, ir: Builder, leak: str):
        self._ir, self._leak = ir, leak
        self._open: list[_Region] = []
        # The names of the values in the regions that have ended.
        self.hidden: set[str] = set()

    def note_operands(self, operands: Any) -> None:
        """To be called before each node is translated."""
        if not (self._open or self.hidden):
            return
        for variable in (x for x in pytree.tree_leaves(operands) if isinstance(x, Variable)):
            for region in self._open:
                region.owners.setdefault(variable.owner, variable.owner.read())
                for each in variable.lineage:
                    region.states.setdefault(each, dict(vars(each)))
            if variable.read().name in self.hidden:
                raise Error(self._leak)

    def begin(self) -> None:
        self._open.append(_Region(len(self._ir.lines)))

    def has_written_outside(self) -> bool:
        """Whether the innermost region has changed a variable that is not its own."""
        own = self._list_defined()
        owners = self._open[-1].owners.items()
        return any(x.read() is not old and old.name not in own for x, old in owners)

    def end(self) -> list[str]:
        """Takes the innermost region's lines from the builder, and undoes what it has done.

        That includes reading a view anew, which gives the view a value of the region.
        """
        self.hidden |= self._list_defined()
        region, lines = self._open.pop(), self._ir.lines
        for variable, state in region.states.items():
            vars(variable).update(state)
        body, lines[region.first_line :] = lines[region.first_line :], []
        return [f"  {line}" for line in body]

    def _list_defined(self) -> set[str]:
        parts = (line.partition(" = ") for line in self._ir.lines[self._open[-1].first_line :])
        return {name for names, equals, _ in parts if equals for name in names.strip().split(", ")}
