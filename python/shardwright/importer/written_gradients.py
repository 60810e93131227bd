"""Writes what lies between the markers of a backward() as the body of a `nn.with_gradient`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.importer.aliases import Variable
from shardwright.importer.builder import Builder, list_names, list_types
from shardwright.importer.regions import Regions


class WrittenGradients:
    """The body runs later than the ops that follow it, so none of those may see what it does."""

    def __init__(self, ir: Builder, arguments: Sequence[Variable]):
        self._ir = ir
        self._arguments = arguments
        self._regions = Regions(
            ir,
            "the backward() of a torch.autograd.Function stores a tensor, which a compiled step "
            "would not do; return it as the gradient of an extra parameter",
        )

    def note_operands(self, operands: Any) -> None:
        """To be called before each node is translated."""
        self._regions.note_operands(operands)

    def begin(
        self, examples: Sequence[torch.Tensor], values: list[Variable], inputs: list[Variable]
    ) -> list[Variable]:
        """Gives the gradients of `values`."""
        ir = self._ir
        self._values = [ir.settled(x.read()) for x in values]
        self._inputs = [ir.settled(x.read()) for x in inputs]
        self._before = [x.read() for x in self._arguments]
        self._grads = [ir.new_gradient(x) for x in self._values]
        self._regions.begin()
        return [Variable(*pair) for pair in zip(examples, self._grads, strict=True)]

    def end(
        self, examples: Sequence[torch.Tensor], numbers: Sequence[int], gradients: list[Variable]
    ) -> list[Variable]:
        """`numbers` says which of the inputs have the `gradients`. Gives the values again."""
        ir = self._ir
        if any(x.read() is not old for x, old in zip(self._arguments, self._before, strict=True)):
            raise Error(
                f"{ir.location}: the backward() of a torch.autograd.Function writes to an input, a "
                "parameter or a buffer; let it write to a clone()"
            )
        inputs = [self._inputs[number] for number in numbers]
        yielded = [
            ir.as_gradient(ir.cast(grad.read(), x.dtype))
            for grad, x in zip(gradients, inputs, strict=True)
        ]
        ir.write(
            f"nn.yield {list_names(yielded)} : {list_types(yielded)}" if yielded else "nn.yield"
        )
        body = self._regions.end()
        self._regions.hidden.update(map(str, self._grads))
        results = [replace(x, name=ir.new_value(x.shape, x.dtype).name) for x in self._values]
        operands = f"({list_names(self._values)}) of ({list_names(inputs)})"
        types = f"({list_types([*self._values, *inputs])}) -> ({list_types(results)})"
        with ir.region(f"{list_names(results)} = nn.with_gradient {operands} : {types}"):
            ir.lines.append(f"  ^bb0({', '.join(f'{x}: {x.type}' for x in self._grads)}):")
            ir.lines += body
        ir.write("}")
        return [Variable(*pair) for pair in zip(examples, results, strict=True)]
