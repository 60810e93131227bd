"""Gives a `torch.library` op a sharding rule, a meaning and, optionally, its own kernels."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from shardwright.errors import Error
from shardwright.importer import syntax
from shardwright.importer.aliases import Variable
from shardwright.importer.arguments import Inputs
from shardwright.importer.builder import Builder, Value, list_names, list_types
from shardwright.importer.gradient_traps import KNOWN_BACKWARDS
from shardwright.importer.ops import TRANSLATIONS, Result
from shardwright.importer.sizes.size import varies
from shardwright.importer.stack_traces import spell_frame
from shardwright.importer.trace import Purpose, trace
from shardwright.importer.translate import Translator

# From a target to a shared library and a symbol in it.
Kernels = Mapping[str, tuple[str | os.PathLike[str], str]]


def register_op(
    op: CustomOpDef | OpOverload | OpOverloadPacket[Any, Any] | str,
    rule: str,
    reference: Callable[..., Any],
    *,
    kernels: Kernels | None = None,
    gradient_kernels: Kernels | None = None,
) -> None:
    """Lets later compilations import `op`; a second call for it replaces the first.

    `rule` lists the op's tensor arguments and results. `reference` takes the op's arguments and
    computes it in ordinary PyTorch; it also defines the gradient. docs/custom_ops.md has more.
    """
    overload = _resolve(op)
    name = overload.name()
    if overload._schema.is_mutable or any(r.alias_info for r in overload._schema.returns):
        raise Error(f"'{name}' modifies or aliases its arguments; only a pure op can be registered")
    if not isinstance(rule, str) or not callable(reference):
        raise Error(f"'{name}' needs a rule as a string, and a function as its reference")
    clauses = f"rule {syntax.string(rule)}"
    clauses += _spell_kernels("kernels", kernels) + _spell_kernels("gradients", gradient_kernels)
    TRANSLATIONS[overload] = _Translation(overload, clauses, reference)
    parts = (overload._namespace, overload._opname, overload._overloadname)
    KNOWN_BACKWARDS.add("_".join(("GeneratedBackwardFor", *parts)))


def _resolve(op: object) -> OpOverload:
    if isinstance(op, CustomOpDef):
        op = op._opoverload
    elif isinstance(op, str):
        try:
            op = torch._library.utils.lookup_op(op)
        except (AttributeError, ValueError):
            raise Error(f"torch.library has no op '{op}'; name it as in 'acme::snake'") from None
    elif isinstance(op, OpOverloadPacket) and len(overloads := op.overloads()) == 1:
        op = getattr(op, overloads[0])
    if not isinstance(op, OpOverload):
        raise Error(f"expected one overload of a torch.library op, not {op!r}")
    return op


def _spell_kernels(keyword: str, kernels: Kernels | None) -> str:
    entries = []
    for target, place in (kernels or {}).items():
        if target not in ("cpu", "cuda") or not isinstance(place, tuple | list) or len(place) != 2:
            raise Error(f"expected {{'cpu' or 'cuda': (library, symbol)}}, not {kernels!r}")
        library = Path(place[0]).absolute()
        if not library.is_file():
            raise Error(f"the kernel library '{library}' does not exist")
        entries.append(f"{target} = [{syntax.string(str(library))}, {syntax.string(place[1])}]")
    return f" {keyword} {{{', '.join(entries)}}}" if entries else ""


def _spell_numbers(arguments: Mapping[str, Any]) -> str:
    entries = []
    for name, value in arguments.items():
        if isinstance(value, int | float):
            number = syntax.real(value) if isinstance(value, float) else int(value)
            entries.append(f"{syntax.string(name)} = {number}")
    return f" attributes {{{', '.join(entries)}}}" if entries else ""


class _Translation:
    """Writes a call of the op as a `nn.custom`, whose body is the traced reference."""

    def __init__(self, op: OpOverload, clauses: str, reference: Callable[..., Any]):
        self._op = op
        self._clauses = clauses
        self._reference = reference
        # The layers of a model call the op alike.
        self._traces: dict[str, torch.export.ExportedProgram] = {}

    def __call__(self, ir: Builder, _: Result, /, *args: Any, **kwargs: Any) -> list[Value]:
        arguments = self._name_arguments(args, kwargs)
        operands = [x for x in pytree.tree_leaves(arguments) if isinstance(x, Value)]
        sizes = [*pytree.tree_leaves(arguments), *(size for x in operands for size in x.shape)]
        if varies(*sizes):
            raise syntax.UnsupportedError("with a size that varies")
        program = self._trace(arguments, operands)
        examples = [node.meta["val"] for node in program.graph.output_node().args[0]]
        results = [ir.new_value(x.shape, x.dtype) for x in examples]
        name = syntax.string(self._op.name().replace("::", "."))
        location = ir.location
        with ir.region(
            f"{list_names(results)} = nn.custom {name}({list_names(operands)}) {self._clauses}"
            f"{_spell_numbers(arguments)} : ({list_types(operands)}) -> ({list_types(results)})"
        ):
            yielded = _write_body(ir, program, operands)
            ir.location = location
            ir.write(f"nn.yield {list_names(yielded)} : {list_types(yielded)}")
        ir.write("}")
        return results

    def _name_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """In the schema's order, with its defaults."""
        declared = self._op._schema.arguments
        given = dict(zip((argument.name for argument in declared), args, strict=False), **kwargs)
        return {each.name: given.get(each.name, each.default_value) for each in declared}

    def _trace(
        self, arguments: dict[str, Any], operands: Sequence[Value]
    ) -> torch.export.ExportedProgram:
        key = repr(pytree.tree_map_only(Value, lambda x: x.type, arguments))
        if key not in self._traces:
            module = _Reference(self._op, self._reference, arguments)
            examples = [torch.empty(x.shape, dtype=x.dtype) for x in operands]
            try:
                traced = trace(module, Inputs(module, examples, {}), Purpose(for_gradients=True))
            except Error as error:
                raise Error(f"in the reference of '{self._op.name()}': {error}") from error
            if self._op in {node.target for node in traced.program.graph.nodes}:
                raise Error(f"the reference of '{self._op.name()}' calls the op itself")
            _locate_at(self._reference, traced.program)
            self._traces[key] = traced.program
        return self._traces[key]


class _Reference(torch.nn.Module):
    """Calls `function` with `arguments`, whose values the given tensors replace."""

    def __init__(self, op: OpOverload, function: Callable[..., Any], arguments: dict[str, Any]):
        super().__init__()
        self._keywords = {each.name for each in op._schema.arguments if each.kwarg_only}
        # In a list, a module among them does not become a submodule.
        self._call = [function, arguments]

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        function: Any = self._call[0]
        remaining = iter(tensors)
        given = pytree.tree_map_only(Value, lambda _: next(remaining), self._call[1])
        keywords = {name: given.pop(name) for name in self._keywords}
        return pytree.tree_leaves(function(*given.values(), **keywords))


def _locate_at(function: Callable[..., Any], program: torch.export.ExportedProgram) -> None:
    """torch.export records only the frames of `forward` methods."""
    if code := getattr(function, "__code__", None):
        for node in program.graph.nodes:
            node.meta["stack_trace"] = spell_frame(code.co_filename, code.co_firstlineno)


def _write_body(
    ir: Builder, program: torch.export.ExportedProgram, operands: Sequence[Value]
) -> list[Value]:
    parameters = [ir.new_value(x.shape, x.dtype) for x in operands]
    ir.lines.append(f"  ^bb0({', '.join(f'{x}: {x.type}' for x in parameters)}):")
    examples = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]
    remaining = iter(parameters)
    variables = []
    for spec, example in zip(program.graph_signature.input_specs, examples, strict=True):
        is_operand = spec.kind is InputKind.USER_INPUT
        constant: Any = None if is_operand else program.constants[spec.target or ""]
        variables.append(Variable(example, next(remaining) if is_operand else ir.dense(constant)))
    translator = Translator(ir, detect_fake_mode(examples) or FakeTensorMode())
    return translator.translate(program.graph_module, variables)
