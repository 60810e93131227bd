"""Applies one ATen op to variables: by its translation, or else by its decomposition."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from shardwright.importer.aliases import Variable, View
from shardwright.importer.builder import Builder, Value
from shardwright.importer.complex_numbers import apply_to_complex, has_complex
from shardwright.importer.decompose import decompose, record
from shardwright.importer.markers import AUTOCAST_KEYS
from shardwright.importer.mutating_ops import out_of_place, without_out
from shardwright.importer.operands import list_operands, map_operands
from shardwright.importer.ops import TRANSLATIONS, WRITE_BACKS, Result
from shardwright.importer.ops.views import address_memory, write_through
from shardwright.importer.syntax import UnsupportedError

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# Beside the pointwise ops, those whose lone numbers are elements and not sizes.
_FILLS = ("full", "full_like", "new_full", "fill", "scalar_tensor", "masked_fill", "where")
_DROPOUTS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")


def _read(tree: Any) -> Any:
    return map_operands(Variable, Variable.read, tree)


def _is_autocast(op: OpOverload, args: Sequence[Any]) -> bool:
    """Whether the torch.autocast that is in force may cast the op's operands."""
    for device, key in AUTOCAST_KEYS.items():
        if torch.is_autocast_enabled(device) and (
            torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)
        ):
            operands = [x for x in list_operands(args) if isinstance(x, Variable)]
            devices = {x.example.device.type for x in operands}
            if "meta" in devices:
                raise UnsupportedError(
                    "under torch.autocast, which skips meta tensors; use precision= instead"
                )
            if device in devices:
                return True
    return False


class OpApplier:
    """Follows the torch.autocast that is in force when an op is applied."""

    def __init__(self, ir: Builder, fake_mode: FakeTensorMode):
        # The arguments of the function, among which are its parameters.
        self.arguments: Collection[Variable] = ()
        self._ir = ir
        self._fake_mode = fake_mode
        self._decomposing: list[OpOverload] = []

    def apply(
        self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], examples: Any
    ) -> Any:
        """Returns Variables in the structure of `examples`, the op's result in fake tensors."""
        if not all(map(has_known_shape, list_operands(examples))):
            raise UnsupportedError("whose result's shape, or Python value, depends on the data")
        if op._schema.is_mutable and (function := without_out(op)):
            with torch._C._DisableAutocast():
                return record(function, args, kwargs, self._fake_mode, self.apply)
        in_place = op._schema.is_mutable and isinstance(examples, torch.Tensor)
        if in_place and (functional := out_of_place(op)):
            if torch.Tag.inplace_view in op.tags:  # Later ops use its result, not its operand.
                return self.apply(functional, args, kwargs, examples)
            with torch._C._DisableAutocast():
                return self._apply_in_place(functional, args, kwargs, examples)
        if op.overloadpacket.__name__ in _DROPOUTS and not (args[1] and args[2]):
            # A dropout that is off returns its very input, though torch.export traces a copy.
            return Variable(examples, args[0].read(), View.of_all(args[0]))
        if op is torch.ops.aten.as_strided.default:
            args, kwargs = address_memory(*args, **kwargs)
        if _is_autocast(op, args):
            return record(op, args, kwargs, self._fake_mode, self._apply_for_autocast)
        if has_complex(args, kwargs, examples):
            results = apply_to_complex(op, args, kwargs, examples, self._fake_mode, self.apply)
            if results is not NotImplemented:
                return results
        elif op in TRANSLATIONS:
            with torch._C._DisableAutocast():
                results = self._translate(op, args, kwargs, examples)
            if results is not NotImplemented:
                return results
        if self._decomposing.count(op) > 2:  # Some decompositions call each other for ever.
            raise UnsupportedError
        self._decomposing.append(op)
        try:
            return decompose(op, args, kwargs, self._fake_mode, self.apply)
        except UnsupportedError as error:
            if len(self._decomposing) > 1 and not error.args:
                raise UnsupportedError(f"which needs {op}") from None
            raise
        except Exception as error:
            raise UnsupportedError(f"whose decomposition fails: {error}") from error
        finally:
            self._decomposing.pop()

    def follow(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Applies the ops that `function` calls."""
        return record(function, args, {}, self._fake_mode, self.apply)

    def _apply_for_autocast(
        self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], examples: Any
    ) -> Any:
        """Takes the casts that autocast makes, and then the op that it makes them for."""
        if op is torch.ops.aten.to.dtype and args[0].owner in self.arguments:
            x = args[0].read()
            if x.dtype == torch.float32 != examples.dtype:
                # As in PyTorch, the gradient of an f32 parameter is reduced in f32.
                text = f"cast {x} {{keeps_partial}}"
                return Variable(examples, self._ir.op(text, [x], x.shape, examples.dtype))
        with torch._C._DisableAutocast():
            return self.apply(op, args, kwargs, examples)

    def _apply_in_place(
        self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any
    ) -> Variable:
        """Writes the result of the out-of-place `op` to its first argument."""
        target: Variable = args[0]
        with self._fake_mode:
            fresh = torch.empty_like(example)
        result = self.apply(op, args, kwargs, fresh).read()
        old = target.read()
        target.write(self._ir.cast(result, old.dtype).meant_as(old.intent))
        return target

    def _translate(
        self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], examples: Any
    ) -> Any:
        tensors, structure = pytree.tree_flatten(examples)
        shapes = [tuple(map(self._ir.convert, x.shape)) for x in tensors]
        result = Result(shapes[0], tensors[0].dtype)
        operands, keywords = self._convert_numbers(op, *_read((list(args), dict(kwargs))))

        def evaluate(*leading: Value) -> Any:
            values = TRANSLATIONS[op](
                self._ir, result, *leading, *operands[len(leading) :], **keywords
            )
            return [values] if isinstance(values, Value) else values

        def read(index: int, base: Value) -> Value:
            value: Value = evaluate(base)[index]
            return value

        values = evaluate()
        if values is NotImplemented:
            return values
        variables = []
        for index, (example, given) in enumerate(zip(tensors, values, strict=True)):
            value = self._ir.conform(given, shapes[index])
            if value is None or value.dtype != example.dtype:
                raise UnsupportedError(f"with a result of {list(example.shape)}, {example.dtype}")
            view = None
            if args and isinstance(args[0], Variable) and args[0].shares_memory_with(example):
                options = (
                    keywords | {"part": index} if isinstance(examples, list | tuple) else keywords
                )
                view = (
                    View.of_all(args[0])
                    if value is operands[0]
                    else self._view(
                        op, args[0], functools.partial(read, index), operands[1:], options
                    )
                )
            variables.append(Variable(example, value, view))
        return pytree.tree_unflatten(variables, structure)

    def _convert_numbers(self, op: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A number that varies becomes a scalar where it is an element, and else a size."""
        ir = self._ir
        if torch.Tag.pointwise in op.tags or op.overloadpacket.__name__ in _FILLS:
            args = [ir.compute(x) if isinstance(x, SYMBOLIC) else x for x in args]
        return map_operands(SYMBOLIC, ir.convert, (args, kwargs))

    def _view(
        self,
        op: OpOverload,
        base: Variable,
        read: Callable[[Value], Value],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> View:
        def write(old: Value, view: Value) -> Value:
            updated: Value = WRITE_BACKS[op](self._ir, view, old, *args, **kwargs)
            return updated

        through = None if op in WRITE_BACKS else functools.partial(write_through, self._ir)
        return View(base, read, write, through, only_moves=op is not torch.ops.aten.detach.default)


def has_known_shape(example: object) -> bool:
    """Whether its shape, or its value if it is a number, follows from the inputs' sizes."""
    sizes = example.shape if isinstance(example, torch.Tensor) else [example]
    return not any(isinstance(x, SYMBOLIC) and free_unbacked_symbols(x) for x in sizes)
