"""The sizes that a trace left open, and what it assumes of them."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, free_unbacked_symbols
from torch.utils._sympy.printers import PythonPrinter

from shardwright.errors import Error
from shardwright.importer.sizes.size import Size, expression_of, make_size

Shapes = Mapping[str, tuple[int, ...]]
# An input's name, and one of its dimensions.
Dimension = tuple[str, int]
# A value for each symbol, in their order.
Values = tuple[int, ...]

# No other IR has these marks, since its strings are escaped to ASCII.
_BOUND = re.compile("«(.*?)»")
# PyTorch treats the sizes 0 and 1 apart, without a guard that says so.
SMALLEST_VARYING = 2


def name_real_size(tensor: str, dim: int) -> str:
    """Of the scalar beside a padded input or result. The runtime's tools know it by this name."""
    return f"size({tensor},{dim})"


def has_bounds(text: str) -> bool:
    return _BOUND.search(text) is not None


class Symbols:
    """`examples` has the inputs as they were traced, and `sizes` the shapes that they stand for.

    The IR is written once, with marks in place of the sizes. Filled with any sizes that meet the
    conditions, it is a valid program, which takes all smaller ones that meet them too.
    """

    def __init__(self, examples: Mapping[str, torch.Tensor], sizes: Shapes, environment: Any):
        self._environment = environment
        self._replaced = {x: environment.replace(x) for x in environment.replacements}
        self.inputs = {name: tuple(map(self.convert, x.shape)) for name, x in examples.items()}
        self.results: dict[str, tuple[int, ...]] = {}
        self.varying = {
            (name, dim): size
            for name, shape in self.inputs.items()
            for dim, size in enumerate(shape)
            if isinstance(size, Size)
        }
        # For each symbol, the first dimension that has it as its size.
        self.sources: dict[Any, Dimension] = {}
        for place, size in self.varying.items():
            if size.expression.is_Symbol:
                self.sources.setdefault(size.expression, place)
        self.conditions: dict[Any, None] = {}
        # The sizes of all dimensions in the IR.
        self.extents: dict[Size, None] = {}
        self._traced = self._read(sizes)
        self._compile = functools.cache(self._compile_anew)
        self._print = functools.cache(PythonPrinter().doprint)
        for size in self.varying.values():
            self.decide(sympy.Ge(size.expression, SMALLEST_VARYING))

    def convert(self, size: int | torch.SymInt) -> int:
        return make_size(size.node.expr, self) if isinstance(size, torch.SymInt) else size

    def decide(self, condition: Any) -> bool:
        outcome = bool(self.evaluate(condition, self._traced))
        self.conditions[condition if outcome else sympy.Not(condition)] = None
        return outcome

    def spell_bound(self, expression: Any) -> str:
        return f"«{self._print(expression)}»"

    def traced_value(self, size: int) -> int:
        return int(self.evaluate(expression_of(size), self._traced))

    def close(self) -> None:
        """Takes over PyTorch's guards, to which decompositions have added."""
        environment = self._environment
        asserted = [x for some in environment.deferred_runtime_asserts.values() for x in some]
        for guard in (*environment.guards, *asserted):
            # A size that depends on the data is in the trace only if nothing uses it.
            if not free_unbacked_symbols(guard.expr):
                self.conditions[guard.expr.xreplace(self._replaced)] = None
        self.conditions.pop(sympy.true, None)

    def explain_pinned(self, name: str, dim: int) -> str:
        """For a dimension that was to vary, but got one size."""
        places = self._environment.replacements_slocs
        pinned = [places[x] for x, size in self._replaced.items() if size == self.inputs[name][dim]]
        line = next((f", at {x.maybe_user_loc}" for x in pinned if x.maybe_user_loc), "")
        return f"forward() takes the size of dimension {dim} of '{name}' as a plain int{line}"

    def admit(self, shapes: Shapes) -> Values | None:
        """The symbols' values for inputs of these shapes, if the trace is right for them."""
        values = self._read(shapes)
        fits = self.allow(values) and all(
            self.shape_at(shape, values) == shapes[name] for name, shape in self.inputs.items()
        )
        return values if fits else None

    def allow(self, values: Values) -> bool:
        return all(self.evaluate(x, values) for x in self.conditions)

    def can_pad(self, real: Values, bounds: Values) -> bool:
        """Whether the program for `bounds` takes the `real` sizes, which are allowed."""
        return self.allow(bounds) and all(
            self.evaluate(x.expression, real) <= self.evaluate(x.expression, bounds)
            for x in self.extents
        )

    def shape_at(self, shape: Sequence[int], values: Values) -> tuple[int, ...]:
        return tuple(
            self.evaluate(x.expression, values) if isinstance(x, Size) else x for x in shape
        )

    def fill(self, ir: str, bounds: Values) -> str:
        return _BOUND.sub(lambda mark: str(self._compile(mark[1])(*bounds)), ir)

    def evaluate(self, expression: Any, values: Values) -> Any:
        try:
            return self._compile(self._print(expression))(*values)
        except ZeroDivisionError:
            return False  # Of a condition that an earlier one would have kept these sizes from.
        except NameError:
            raise Error(f"'{expression}' is no function of the inputs' sizes") from None

    def _read(self, shapes: Shapes) -> Values:
        return tuple(shapes[name][dim] for name, dim in self.sources.values())

    def _compile_anew(self, text: str) -> Callable[..., Any]:
        parameters = ", ".join(map(str, self.sources))
        function: Callable[..., Any] = eval(f"lambda {parameters}: {text}", dict(SYMPY_INTERP))
        return function
