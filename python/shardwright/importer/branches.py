"""Writes what lies between the markers of a torch.cond as the sides of a `scf.if`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload

from shardwright.errors import Error
from shardwright.importer.aliases import Variable
from shardwright.importer.builder import Builder, Value, list_names, list_types
from shardwright.importer.markers import BEGIN_BRANCH, SWITCH_BRANCH
from shardwright.importer.regions import Regions


@dataclass
class _Branch:
    condition: Value
    first_side: Sequence[str] = ()


class Branches:
    def __init__(self, ir: Builder):
        self._ir = ir
        self._regions = Regions(
            ir,
            "a side of a torch.cond keeps a tensor in Python's state; return the tensor instead",
        )
        self._open: list[_Branch] = []

    def note_operands(self, operands: Any) -> None:
        """To be called before each node is translated."""
        self._regions.note_operands(operands)

    def follow(self, marker: OpOverload, args: Sequence[Any], examples: Any) -> Any:
        """Gives the marker's results."""
        ir = self._ir
        if marker is BEGIN_BRANCH:
            test = ir.reshape(ir.cast(args[0].read(), torch.bool), ())
            self._open.append(_Branch(ir.new_value((), torch.bool)))
            # PyTorch gives a parameter of the side that does not run zeros, and not None.
            text = f"tensor.extract {test}[] {{nn.zero_gradients}} : {test.type}"
            ir.write(f"{self._open[-1].condition} = {text}")
        else:
            values = [ir.settled(x.read()) for x in args[1]]
            side = self._end_side(values)
            if marker is not SWITCH_BRANCH:
                results = self._write(self._open.pop(), side, values)
                return [Variable(*pair) for pair in zip(examples, results, strict=True)]
            self._open[-1].first_side = side
        self._regions.begin()
        return Variable(examples, self._open[-1].condition)

    def _end_side(self, values: Sequence[Value]) -> list[str]:
        ir = self._ir
        if self._regions.has_written_outside():
            raise Error(
                f"{ir.location}: a side of a torch.cond changes a tensor from outside it in place; "
                "change a clone(), and return that"
            )
        ir.write(
            f"scf.yield {list_names(values)} : {list_types(values)}" if values else "scf.yield"
        )
        return self._regions.end()

    def _write(self, branch: _Branch, second: Sequence[str], like: Sequence[Value]) -> list[Value]:
        ir = self._ir
        results = [ir.new_value(x.shape, x.dtype).meant_as(x.intent) for x in like]
        opening = f"scf.if {branch.condition}"
        if results:
            opening = f"{list_names(results)} = {opening} -> ({list_types(results)})"
        for text, side in ((opening, branch.first_side), ("} else", second)):
            with ir.region(text):
                ir.lines += side
        ir.write("}")
        return results
