"""Writes the body of a function, op by op."""

import contextlib
import enum
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from shardwright.importer import syntax, unsigned
from shardwright.importer.locations import Location
from shardwright.importer.syntax import Scalar

Shape = tuple[int, ...]


# The products, with the number of operands that they multiply. A mask or a bias may follow.
_FACTOR_COUNTS = {"matmul": 2, "einsum": 2, "linear_cross_entropy": 2, "attention": 3}
_FACTOR_COUNTS |= {"convolution": 2, "convolution_transpose": 2, "routed_einsum": 2}


class Intent(enum.IntEnum):
    """Why a value is f32."""

    NONE = 0  # Because the model is.
    PROMOTED = 1  # It is computed from an explicit value and from others.
    EXPLICIT = 2  # The model asks for f32, or computes it from such values alone.


@dataclass(frozen=True)
class Padding:
    """What is known of a value whose sizes vary; see sizes/builder.py."""

    # The sizes of the dimensions whose padding does not repeat their first element.
    stale: frozenset[int] = frozenset()
    # A dimension whose padding is zeros.
    zero_dim: int | None = None
    # A dimension along which each element is its own index.
    counted_dim: int | None = None
    is_uniform: bool = False


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    shape: Shape
    dtype: torch.dtype
    intent: Intent = Intent.NONE
    padding: Padding = Padding()

    def meant_as(self, intent: Intent) -> "Value":
        return self if intent == self.intent else replace(self, intent=intent)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return syntax.tensor_type(self.shape, self.dtype)

    def __str__(self) -> str:
        return self.name


def list_names(values: Sequence[Value]) -> str:
    return ", ".join(map(str, values))


def list_types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def resized(shape: Shape, dim: int, size: int) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


class Builder:
    """Ops take the current `location`. Methods that would change nothing return their operand.

    Dimension numbers are never negative here.
    """

    def __init__(self) -> None:
        self.location = Location()
        # Set within the model's own torch.autocast, enabled or not, which overrides a plan's.
        self.keeps_types = False
        self.lines: list[str] = []
        self.location_aliases: dict[Location, str] = {}
        # By their names: the function's arguments for them, and their latest values.
        self.caches: dict[str, tuple[Value, Value]] = {}
        # For the name of a mask that is expanded, the mask.
        self.unexpanded: dict[str, Value] = {}
        self._numbers = itertools.count()
        self._indent = "  "

    def new_value(self, shape: Sequence[int], dtype: torch.dtype) -> Value:
        return Value(f"%{next(self._numbers)}", tuple(shape), dtype)

    def convert(self, size: Any) -> Any:
        """A number of the traced program, as translations take it."""
        return size

    def compute(self, number: Any) -> Value:
        """A number that depends on sizes which vary, as a scalar."""
        raise syntax.UnsupportedError("with a number that depends on the data")

    def conform(self, x: Value, shape: Shape) -> Value | None:
        """`x`, if it has that shape."""
        return x if x.shape == shape else None

    def settled(self, x: Value) -> Value:
        """`x` with its padding as an input has it, for where nothing else is known of it."""
        return x

    def new_gradient(self, x: Value) -> Value:
        """A name for the gradient of the settled `x`."""
        return self.new_value(x.shape, x.dtype)

    def as_gradient(self, x: Value) -> Value:
        """`x` with its padding as the gradient of a settled value has it."""
        return x

    def read_cache(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> Value:
        argument = Value(f"%cache{len(self.caches)}", tuple(shape), dtype)
        return self.caches.setdefault(name, (argument, argument))[1]

    def write_cache(self, name: str, value: Value) -> None:
        self.caches[name] = self.caches[name][0], value

    def write(self, text: str) -> None:
        """Adds the last line of an op."""
        aliases = self.location_aliases
        alias = aliases.setdefault(self.location, f"#loc{len(aliases)}")
        self.lines.append(f"{self._indent}{text} loc({alias})")

    @contextlib.contextmanager
    def region(self, opening: str) -> Iterator[None]:
        self.lines.append(f"{self._indent}{opening} {{")
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]

    def ops(
        self, text: str, operands: Sequence[Value], *types: tuple[Shape, torch.dtype]
    ) -> list[Value]:
        """An nn op with several results. `text` is all that precedes its functional type."""
        if unsigned.needs_widening(text.partition(" ")[0], operands, [x for _, x in types]):
            return unsigned.write_widened(self, self._write_op, text, operands, types)
        return self._write_op(text, operands, *types)

    def _write_op(
        self, text: str, operands: Sequence[Value], *types: tuple[Shape, torch.dtype]
    ) -> list[Value]:
        results = [self.new_value(*result_type) for result_type in types]
        intent = _derive_intent(text.partition(" ")[0], operands)
        if intent or (self.keeps_types and any(x.dtype.is_floating_point for x in operands)):
            text = _with_attribute(text, "nn.keeps_type")
        results = [x.meant_as(intent) if x.dtype == torch.float32 else x for x in results]
        inputs, outputs = (", ".join(v.type for v in values) for values in (operands, results))
        outputs = outputs if len(results) == 1 else f"({outputs})"
        self.write(f"{', '.join(map(str, results))} = nn.{text} : ({inputs}) -> {outputs}")
        return results

    def op(
        self,
        text: str,
        operands: Sequence[Value],
        shape: Sequence[int],
        dtype: torch.dtype | None = None,
    ) -> Value:
        """An nn op with one result, by default of its first operand's element type."""
        return self.ops(text, operands, (tuple(shape), dtype or operands[0].dtype))[0]

    def constant(self, value: Scalar, dtype: torch.dtype, shape: Sequence[int] = ()) -> Value:
        result = self.new_value(shape, dtype)
        self.write(f"{result} = nn.constant dense<{syntax.literal(value, dtype)}> : {result.type}")
        return result

    def dense(self, tensor: torch.Tensor) -> Value:
        if tensor.numel() == 0:
            return self.constant(0, tensor.dtype, tensor.shape)
        result = self.new_value(tensor.shape, tensor.dtype)
        self.write(f"{result} = nn.constant dense<{syntax.elements(tensor)}> : {result.type}")
        return result

    def iota(self, shape: Sequence[int], dim: int) -> Value:
        result = self.new_value(shape, torch.int64)
        self.write(f"{result} = nn.iota dim {dim} : {result.type}")
        return result

    def cast(self, x: Value | Scalar, dtype: torch.dtype) -> Value:
        if not isinstance(x, Value):
            return self.constant(x, dtype)
        return x if x.dtype == dtype else self.op(f"cast {x}", [x], x.shape, dtype)

    def map(self, name: str, first: Value, *rest: Value | Scalar) -> Value:
        """An elementwise op. Further operands are converted to the first one's type."""
        operands = [first, *(self.cast(x, first.dtype) for x in rest)]
        return self.op(f"{name} {', '.join(map(str, operands))}", operands, _common(operands))

    def compare(self, predicate: str, lhs: Value, rhs: Value | Scalar) -> Value:
        rhs = self.cast(rhs, lhs.dtype)
        text = f"compare {predicate} {lhs}, {rhs}"
        return self.op(text, [lhs, rhs], _common([lhs, rhs]), torch.bool)

    def select(self, condition: Value, on_true: Value, on_false: Value) -> Value:
        operands = [condition, on_true, on_false]
        text = f"select {condition}, {on_true}, {on_false}"
        return self.op(text, operands, _common(operands), on_true.dtype)

    def check(self, condition: Value, message: str) -> None:
        """Fails the call, with the current source line, unless `condition` holds everywhere."""
        if self.location.file:
            message = f"{message}, at {self.location.file}:{self.location.line}"
        self.write(f"nn.check {condition}, {syntax.string(message)} : {condition.type}")

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return x if x.shape == tuple(shape) else self.op(f"reshape {x}", [x], shape)

    def broadcast(self, x: Value, shape: Sequence[int], dims: Sequence[int] | None = None) -> Value:
        """Without `dims`, aligns the last dimensions."""
        dims = range(len(shape) - x.rank, len(shape)) if dims is None else dims
        text = f"broadcast {x} dims {list(dims)}"
        return x if x.shape == tuple(shape) else self.op(text, [x], shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return self.op(f"transpose {x} {list(order)}", [x], [x.shape[dim] for dim in order])

    def slice(self, x: Value, dim: int, start: int, stop: int, step: int = 1) -> Value:
        shape = resized(x.shape, dim, (stop - start + step - 1) // step)
        text = f"slice {x} dim {dim} from {start} to {stop}{f' step {step}' if step != 1 else ''}"
        return x if shape == x.shape else self.op(text, [x], shape)

    def concat(self, parts: Sequence[Value], dim: int) -> Value:
        parts = [part for part in parts if part.shape[dim]] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        shape = resized(parts[0].shape, dim, sum(part.shape[dim] for part in parts))
        return self.op(f"concat {', '.join(map(str, parts))} dim {dim}", parts, shape)

    def reduce(self, kind: str, x: Value, dims: Sequence[int]) -> Value:
        shape = [size for dim, size in enumerate(x.shape) if dim not in dims]
        return self.op(f"reduce {kind} {x} dims {sorted(dims)}", [x], shape) if dims else x


def _derive_intent(op: str, operands: Sequence[Value]) -> Intent:
    """Follows PyTorch's promotion, in which a scalar does not decide the type of a tensor."""
    floats = [x for x in operands[: _FACTOR_COUNTS.get(op)] if x.dtype.is_floating_point]
    intents = {x.intent for x in [x for x in floats if x.rank] or floats}
    if op == "cast" or not any(intents):
        return Intent.NONE
    # A product of a promoted value and an ordinary one is ordinary. Otherwise one `mask.float()` in
    # the residual stream would keep all later layers in f32.
    if op in _FACTOR_COUNTS and intents == {Intent.NONE, Intent.PROMOTED}:
        return Intent.NONE
    return Intent.EXPLICIT if intents == {Intent.EXPLICIT} else Intent.PROMOTED


def _with_attribute(text: str, attribute: str) -> str:
    """An op's text ends in its attributes, if it has any."""
    text = text.removesuffix(" {}")
    return f"{text[:-1]}, {attribute}}}" if text.endswith("}") else f"{text} {{{attribute}}}"


def _common(values: Sequence[Value]) -> Shape:
    columns = itertools.zip_longest(*(reversed(value.shape) for value in values), fillvalue=1)
    return tuple(next((x for x in sizes if x != 1), 1) for sizes in columns)[::-1]
