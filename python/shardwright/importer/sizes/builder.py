"""Writes a function whose tensors are padded to bounds.

Padding never reaches a real element, since it is masked wherever a dimension is reduced. Its
gradient is therefore zero. But the backward pass multiplies that zero by what the padding holds, so
that must be as harmless as real data: it repeats the first element of its dimension. Inputs come
so, and most ops keep it so. Where one does not, the value is *stale* until an op needs it clean.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy
import torch

from shardwright.importer.builder import Builder, Padding, Shape, Value, resized
from shardwright.importer.sizes import scalars
from shardwright.importer.sizes.size import Size, atoms_of, compacted, factors_of, varies
from shardwright.importer.sizes.symbols import Symbols, has_bounds, name_real_size
from shardwright.importer.sizes.written_op import WrittenOp
from shardwright.importer.syntax import Scalar, UnsupportedError

Handler = Callable[["PaddedBuilder", WrittenOp], list[Value]]


@dataclass(frozen=True)
class Signature:
    """The scalars that hold real sizes, by their names."""

    inputs: dict[str, Value]
    results: dict[str, Value]


def stale_in(x: Value, *sizes: int) -> Value:
    """`x`, whose padding along dimensions of these sizes is stale too."""
    stale = stale_sizes(x) | {atom for atom in atoms_of(*sizes) if varies(atom)}
    return replace(x, padding=Padding(stale))


def stale_sizes(*values: Value) -> frozenset[int]:
    zeroed = [x.shape[x.padding.zero_dim] for x in values if x.padding.zero_dim is not None]
    return frozenset(filter(varies, atoms_of(*zeroed))).union(*(x.padding.stale for x in values))


class PaddedBuilder(Builder):
    """`handlers` has, by name, the ops that may have a dimension that varies."""

    def __init__(self, symbols: Symbols, handlers: dict[str, Handler]):
        super().__init__()
        self.symbols = symbols
        self._handlers = handlers
        self._real_sizes = {
            place: Value(f"%size{index}", (), torch.int64)
            for index, place in enumerate(symbols.varying)
        }
        self._scalars = {x: self._real_sizes[place] for x, place in symbols.sources.items()}
        self._is_plain = False

    def convert(self, size: Any) -> Any:
        if isinstance(size, torch.SymFloat | torch.SymBool):
            raise UnsupportedError("with a number that depends on a size")
        return self.symbols.convert(size)

    def compute(self, number: Any) -> Value:
        expression = number.expression if isinstance(number, Size) else number.node.expr
        return scalars.compute(self, expression, self._scalars)

    def new_value(self, shape: Sequence[int], dtype: torch.dtype) -> Value:
        value = super().new_value(list(map(self.convert, shape)), dtype)
        for size in value.shape:
            for part in (size, *factors_of(size)):
                if isinstance(part, Size) and part not in self.symbols.extents:
                    self.symbols.extents[part] = None
                    if part < 1:
                        raise UnsupportedError("with an empty dimension that varies")
        return value

    def ops(
        self, text: str, operands: Sequence[Value], *types: tuple[Shape, torch.dtype]
    ) -> list[Value]:
        shapes = [*(x.shape for x in operands), *(shape for shape, _ in types)]
        if self._is_plain or not (has_bounds(text) or any(varies(*shape) for shape in shapes)):
            return super().ops(text, operands, *types)
        op = WrittenOp(text, tuple(operands), types)
        if op.name not in self._handlers or (has_bounds(text) and op.name != "pad"):
            raise UnsupportedError("with a size that varies")
        return self._handlers[op.name](self, self._align(op))

    def emit(self, op: WrittenOp, *operands: Value, padding: Padding | None = None) -> list[Value]:
        """Writes `op` with these operands, whose layouts its results take."""
        merged = {size: size for x in operands for size in x.shape if factors_of(size)}
        types = [
            (tuple(merged.get(size, compacted(size)) for size in shape), dtype)
            for shape, dtype in op.types
        ]
        results = super().ops(op.spell(operands), operands, *types)
        return [replace(x, padding=padding) if padding else x for x in results]

    @contextlib.contextmanager
    def plainly(self) -> Iterator[None]:
        """Ops treat the padding like any other element."""
        before, self._is_plain = self._is_plain, True
        try:
            yield
        finally:
            self._is_plain = before

    def constant(self, value: Scalar, dtype: torch.dtype, shape: Sequence[int] = ()) -> Value:
        if isinstance(value, Size):
            result = self.broadcast(self.cast(self.compute(value), dtype), shape)
        else:
            result = super().constant(value, dtype, shape)
        return replace(result, padding=Padding(is_uniform=True))

    def bound_of(self, size: int) -> Value:
        result = self.new_value((), torch.int64)
        self.write(f"{result} = nn.constant dense<{size}> : {result.type}")
        return result

    def iota(self, shape: Sequence[int], dim: int) -> Value:
        x = super().iota(resized(tuple(shape), dim, compacted(shape[dim])), dim)
        if not varies(shape[dim]):
            return x
        return replace(x, padding=replace(stale_in(x, x.shape[dim]).padding, counted_dim=dim))

    def check(self, condition: Value, message: str) -> None:
        super().check(self.masked(condition, range(condition.rank), True), message)

    def slice(self, x: Value, dim: int, start: int, stop: int, step: int = 1) -> Value:
        size = x.shape[dim]
        if self._is_plain or not varies(start, stop, size) or (start, stop, step) == (0, size, 1):
            with contextlib.nullcontext() if not varies(stop) else self.plainly():
                return super().slice(x, dim, start, stop, step)
        if varies(step):
            raise UnsupportedError("with a step that varies")
        x = self.compact(x, [dim])
        count = (stop - start + step - 1) // step
        with self.plainly():
            if varies(start):
                indices = self.map("add", self.map("mul", self.iota([count], 0), step), start)
                part = self._take(x, dim, self.map("minimum", indices, size - 1))
            else:
                part = super().slice(x, dim, start, stop, step)
        return stale_in(replace(part, padding=Padding(stale_sizes(x))), count)

    def conform(self, x: Value, shape: Shape) -> Value | None:
        if x.shape == shape:
            return x
        if list(map(self.symbols.traced_value, x.shape)) != list(
            map(self.symbols.traced_value, shape)
        ):
            return None
        for own, wanted in zip(x.shape, shape, strict=True):
            if own != wanted:
                _ = own <= wanted <= own  # Makes it a condition.
        x = self.compact(x)
        return stale_in(replace(x, shape=shape), *(shape if stale_sizes(x) else ()))

    def settled(self, x: Value) -> Value:
        return self.cleaned(self.compact(x))

    def new_gradient(self, x: Value) -> Value:
        return stale_in(super().new_gradient(x), *x.shape)

    def as_gradient(self, x: Value) -> Value:
        return self.masked(self.compact(x), range(x.rank), 0)

    def compact(self, x: Value, dims: Collection[int] | None = None) -> Value:
        """`x` with the real elements first along `dims`, by default along all."""
        for dim, size in enumerate(x.shape):
            if factors_of(size) and (dims is None or dim in dims):
                with self.plainly():
                    indices = self.map("minimum", self.iota([size], 0), size - 1)
                    moved = self._take(x, dim, self.place(indices, size))
                x = stale_in(replace(moved, padding=Padding(stale_sizes(x))), compacted(size))
        return x

    def place(self, indices: Value, size: int) -> Value:
        """Where the real elements with these numbers lie in a dimension of `size`."""
        if not factors_of(size):
            return indices
        with self.plainly():
            rest, places, stride = self.cast(indices, torch.int64), [], 1
            for factor in reversed(factors_of(size)):
                places.append(self.map("mul", self.map("rem", rest, factor), self.bound_of(stride)))
                rest, stride = self.map("floor_div", rest, factor), stride * factor
            total = functools.reduce(functools.partial(self.map, "add"), places)
        return replace(total, shape=indices.shape)

    def cleaned(self, x: Value, *, apart_from: Collection[int] = ()) -> Value:
        """`x` with no stale padding, other than along the dimensions `apart_from`."""
        shape, zero_dim = x.shape, x.padding.zero_dim
        if not stale_sizes(x):
            return x
        clean = x
        for dim, size in enumerate(shape):
            atoms = atoms_of(size)
            stale = [
                index
                for index, atom in enumerate(atoms, dim)
                if atom in x.padding.stale or (dim == zero_dim and varies(atom))
            ]
            if stale and dim not in apart_from:
                with self.plainly():
                    apart = self.reshape(clean, (*shape[:dim], *atoms, *shape[dim + 1 :]))
                    for index in stale:
                        first = self.slice(apart, index, 0, 1)
                        apart = self.select(self._is_real(apart.shape, index), apart, first)
                    clean = self.reshape(apart, shape)
        return replace(clean, shape=shape, intent=x.intent, padding=Padding())

    def masked(self, x: Value, dims: Collection[int], fill: Scalar) -> Value:
        """`x` with `fill` for its padding along `dims`, and clean along the others."""
        dims = [dim for dim in dims if varies(x.shape[dim])]
        is_done = fill == 0 and dims == [x.padding.zero_dim]
        result = self.cleaned(x, apart_from=dims)
        for dim in () if is_done else dims:
            with self.plainly():
                filler = self.constant(fill, x.dtype)
                result = self.select(self._is_real(x.shape, dim), result, filler)
        return replace(result, shape=x.shape, intent=x.intent, padding=Padding())

    def is_real(self, shape: Sequence[int], dim: int) -> Value:
        """Booleans that broadcast to `shape`, and are false in the padding of `dim`."""
        with self.plainly():
            return replace(self._is_real(tuple(shape), dim), padding=Padding())

    def finish(self, results: dict[str, Value], *, gives_sizes: bool) -> Signature:
        """Has the program check its sizes, for callers that do not know the conditions."""
        symbols = self.symbols
        symbols.close()
        symbols.results = {name: x.shape for name, x in results.items() if varies(*x.shape)}
        for (name, dim), size in symbols.varying.items():
            equal = self.compare("eq", self._real_sizes[name, dim], size)
            self.check(equal, f"dimension {dim} of '{name}' does not fit the other inputs' sizes")
        for size in list(symbols.extents):
            self.check(self.compare("le", self.compute(size), self.bound_of(size)), _BEYOND)
        names = {x: sympy.Symbol(name_real_size(*place)) for x, place in symbols.sources.items()}
        for condition in symbols.conditions:
            holds = scalars.compute(self, condition, self._scalars)
            self.check(holds, f"the program is for sizes with {condition.xreplace(names)}")
        return Signature(
            {name_real_size(*place): value for place, value in self._real_sizes.items()},
            {
                name_real_size(name, dim): self.compute(size)
                for name, shape in symbols.results.items()
                for dim, size in enumerate(shape)
                if gives_sizes and varies(size)
            },
        )

    def _is_real(self, shape: Shape, dim: int) -> Value:
        factors = factors_of(shape[dim]) or (shape[dim],)
        masks = [
            self.compare("lt", self.iota(_line(factors, index), 0), factor)
            for index, factor in enumerate(factors)
            if varies(factor)
        ]
        mask = functools.reduce(functools.partial(self.map, "and"), masks)
        return self.reshape(self.broadcast(mask, factors), _line(shape, dim))

    def _take(self, x: Value, dim: int, indices: Value) -> Value:
        shape = resized(x.shape, dim, indices.shape[0])
        indices = self.broadcast(indices, shape, [dim])
        return self.op(f"gather {x}, {indices} dim {dim}", [x, indices], shape)

    def _align(self, op: WrittenOp) -> WrittenOp:
        """Compacts the dimensions that may have one size, but not one layout."""
        if op.name == "reshape":
            return op
        traced = self.symbols.traced_value
        sizes = [size for x in op.operands for size in x.shape if varies(size)]
        results = [size for shape, _ in op.types for size in shape if varies(size)]

        def clashes(size: int) -> bool:
            others = [x for x in sizes if (x, factors_of(x)) != (size, factors_of(size))]
            others += [x for x in results if x != size]
            return traced(size) in map(traced, others)

        operands = [
            self.compact(
                x, [d for d, size in enumerate(x.shape) if factors_of(size) and clashes(size)]
            )
            for x in op.operands
        ]
        return replace(op, operands=tuple(operands))

    def rearrange(self, x: Value, shape: Shape) -> Value:
        """A reshape that has to move elements, since padding lies between them."""
        shape = tuple(map(compacted, shape))
        count: Any = math.prod(x.shape)
        flat = Size(count.expression, count.scope, atoms_of(*x.shape))
        with self.plainly():
            index = self.constant(0, torch.int64)
            for dim, size in enumerate(shape):
                position = self.iota(_line(shape, dim), 0)
                index = self.map("add", self.map("mul", index, size), position)
            index = self.reshape(self.map("minimum", index, count - 1), [count])
            moved = self._take(self.reshape(x, [flat]), 0, self.place(index, flat))
            moved = self.reshape(moved, shape)
        return stale_in(replace(moved, shape=shape, padding=Padding()), *shape)


_BEYOND = "the inputs' sizes are beyond the program's bounds"


def _line(shape: Sequence[int], dim: int) -> Shape:
    """What broadcasts to `shape`, and varies along `dim` alone."""
    return (shape[dim], *[1] * (len(shape) - dim - 1))
