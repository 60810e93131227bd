"""Puts the imported function together, with the signature that names its tensors."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export.graph_signature import InputKind

from shardwright.complex_views import as_real
from shardwright.errors import Error
from shardwright.importer import syntax, unsigned
from shardwright.importer.aliases import Variable
from shardwright.importer.arguments import Inputs
from shardwright.importer.builder import Builder, Shape, Value
from shardwright.importer.locations import Location
from shardwright.importer.sizes.builder import PaddedBuilder
from shardwright.importer.sizes.ops import HANDLERS
from shardwright.importer.sizes.symbols import Symbols
from shardwright.importer.trace import user_name
from shardwright.importer.translate import Translator

# A tensor that is not in state_dict() is compiled in, unless it is larger or changes.
_MAX_INLINE_ELEMENTS = 1024


@dataclass(frozen=True)
class PersistentTensor:
    """A parameter or a buffer. A shared one has the name that named_parameters() gives it."""

    name: str
    aliases: tuple[str, ...]
    role: str
    value: torch.Tensor

    def as_real(self) -> "PersistentTensor":
        """A complex parameter stays as it is, and is refused."""
        return replace(self, value=as_real(self.value)) if self.role == "buffer" else self


def can_inline(tensor: torch.Tensor) -> bool:
    return tensor.numel() <= _MAX_INLINE_ELEMENTS and not tensor.is_meta


def _locate_memory(tensor: torch.Tensor) -> object:
    """Equal for a tensor and for the detached form in which torch.export keeps it."""
    place = tensor.untyped_storage()._cdata, tensor.storage_offset()
    return place, tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj()


def _name_literal(value: torch.Tensor) -> str:
    """By its contents: programs that share a checkpoint may number their literals differently."""
    data = value.detach().contiguous().flatten().view(torch.uint8).numpy().tobytes()
    digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode() + data)
    return f"literal.{digest.hexdigest()[:16]}"


class Function:
    def __init__(
        self,
        tensors: Sequence[PersistentTensor],
        constants: Mapping[str, torch.Tensor],
        inputs: Inputs,
        outside: Collection[torch.Tensor],
        changing: Collection[int],
        symbols: Symbols | None = None,
    ):
        """`constants` has the values of those of `tensors` that are to be compiled in.

        `outside` has the user's other tensors, and `changing` the ids of those not to compile in.
        With `symbols`, the inputs' sizes vary.
        """
        # The user's tensors outside the module that were compiled in.
        self.inlined_outside: list[torch.Tensor] = []
        self.written: list[str] = []
        self._changing = changing
        self._outside = {_locate_memory(x): x for x in outside}
        self._names_by_memory = {_locate_memory(t.value): t.name for t in tensors}
        self.tensors = [tensor.as_real() for tensor in tensors if tensor.name not in constants]
        self._constants = constants
        self._inlined: dict[str, Value] = {}
        self._ir = PaddedBuilder(symbols, HANDLERS) if symbols else Builder()
        self._input_names = list(inputs.examples)
        self._declarations: list[str] = []
        self._arguments: dict[str, Value] = {}
        self._variables: dict[str, Variable] = {}
        self._canonical = {alias: t.name for t in tensors for alias in t.aliases}
        for name, example in inputs.examples.items():
            self._declare(name, example, [], symbols.inputs[name] if symbols else None)
        for tensor in self.tensors:
            self._declare_persistent(tensor)

    def build(
        self,
        program: torch.export.ExportedProgram,
        result_names: Sequence[str],
        *,
        gives_sizes: bool = False,
    ) -> str:
        """With `gives_sizes`, the real sizes of padded results are results too."""
        examples = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]
        translator = Translator(self._ir, detect_fake_mode(examples) or FakeTensorMode())
        values = translator.translate(program.graph_module, self._bind(program, examples))
        results = dict(zip(result_names, values, strict=True))
        if isinstance(self._ir, PaddedBuilder):
            results = self._add_real_sizes(self._ir, results, gives_sizes=gives_sizes)
        returned = [(x, f"spmd.name = {syntax.string(name)}") for name, x in results.items()]
        returned += [(x, f"spmd.updates = {index}") for index, x in self._updates()]
        returned += declare_caches(self._ir, self._declarations)
        return spell_function(self._ir, self._declarations, returned)

    @property
    def caches(self) -> dict[str, tuple[Shape, torch.dtype]]:
        return {name: (x.shape, x.dtype) for name, (x, _) in self._ir.caches.items()}

    @property
    def scopes(self) -> set[str]:
        """The paths of the innermost modules that ops come from."""
        return {location.module for location in self._ir.location_aliases}

    def written_constants(self) -> set[str]:
        """If there are any, the function that was built loses those writes."""
        return {name for name, x in self._inlined.items() if self._variables[name].read() is not x}

    def _add_real_sizes(
        self, ir: PaddedBuilder, results: Mapping[str, Value], *, gives_sizes: bool
    ) -> dict[str, Value]:
        ir.location = Location()
        compact = {name: ir.compact(x) for name, x in results.items()}
        try:
            signature = ir.finish(compact, gives_sizes=gives_sizes)
        except syntax.UnsupportedError as error:
            raise Error(f"the trace has a condition {error}") from None
        for name, size in signature.inputs.items():
            self._declarations.append(f"{size}: {size.type} {{spmd.name = {syntax.string(name)}}}")
        return compact | signature.results

    def _declare(
        self,
        name: str,
        tensor: torch.Tensor,
        attributes: Sequence[str],
        shape: tuple[int, ...] | None = None,
    ) -> None:
        if name in self._arguments:
            raise Error(f"'{name}' names both an argument of forward() and a tensor of the module")
        if tensor.is_conj():
            raise Error(f"'{name}' is a view that conj() gave; replace it by its resolve_conj()")
        if tensor.is_complex():
            raise Error(
                f"'{name}' is complex; give its torch.view_as_real() in its place, and call "
                "torch.view_as_complex() in forward()"
            )
        value = Value(f"%arg{len(self._arguments)}", shape or tuple(tensor.shape), tensor.dtype)
        described = ", ".join([f"spmd.name = {syntax.string(name)}", *attributes])
        described += unsigned.mark(tensor.dtype)
        try:
            self._declarations.append(f"{value}: {value.type} {{{described}}}")
        except syntax.UnsupportedError:
            raise Error(
                f"'{name}' has the type {tensor.dtype}; the supported ones are float32, float16, "
                "bfloat16, bool, uint8 and the signed integers"
            ) from None
        self._arguments[name] = value

    def _declare_persistent(self, tensor: PersistentTensor) -> None:
        attributes = [f'spmd.role = "{tensor.role}"']
        if tensor.aliases:
            attributes.append(f"spmd.aliases = [{', '.join(map(syntax.string, tensor.aliases))}]")
        if tensor.role == "parameter" and not tensor.value.requires_grad:
            attributes.append("spmd.frozen")
        self._declare(tensor.name, tensor.value, attributes)

    def _bind(
        self, program: torch.export.ExportedProgram, examples: Sequence[torch.Tensor]
    ) -> list[Variable]:
        """A variable for each placeholder. The names of a shared tensor get the same one."""
        input_names = iter(self._input_names)
        variables = []
        for spec, example in zip(program.graph_signature.input_specs, examples, strict=True):
            target = spec.target or ""
            name = next(input_names) if spec.kind is InputKind.USER_INPUT else user_name(target)
            name = self._canonical.get(name, name)
            if name not in self._constants and name not in self._arguments:
                constant = program.constants.get(target)
                if not isinstance(constant, torch.Tensor):
                    raise Error(f"the module's attribute '{name}' is not a tensor")
                known = self._names_by_memory.get(_locate_memory(constant))
                original = self._outside.get(_locate_memory(constant), constant)
                if not known and can_inline(constant) and id(original) not in self._changing:
                    self.inlined_outside.append(original)
                    variables.append(Variable(example, self._inline(name, constant)))
                    continue
                name = known or self._declare_constant(name, original)
            if name in self._constants and name not in self._inlined:
                self._inlined[name] = self._inline(name, self._constants[name])
            variable = Variable(example, self._inlined.get(name) or self._arguments[name])
            variables.append(self._variables.setdefault(name, variable))
        return variables

    def _declare_constant(self, name: str, constant: torch.Tensor) -> str:
        """Gives its name. Equal literals are one tensor, but the user's may come to differ."""
        place = _locate_memory(constant)
        if name.rpartition(".")[2].startswith("lifted_tensor") and not constant.is_meta:
            name = _name_literal(constant)
            while place in self._outside and name in self._arguments:
                name += "'"
        if name not in self._arguments:
            self.tensors.append(PersistentTensor(name, (), "buffer", constant).as_real())
            self._declare_persistent(self.tensors[-1])
        self._names_by_memory[place] = name
        return name

    def _inline(self, name: str, constant: torch.Tensor) -> Value:
        try:
            return self._ir.dense(as_real(constant.resolve_conj()))
        except syntax.UnsupportedError:
            raise Error(
                f"the constant '{name}' has the unsupported type {constant.dtype}"
            ) from None

    def _updates(self) -> list[tuple[int, Value]]:
        """The buffers that forward() writes to, by argument number, with their next values."""
        buffers = {tensor.name for tensor in self.tensors if tensor.role == "buffer"}
        updates = []
        for index, (name, value) in enumerate(self._arguments.items()):
            if name in self._variables and (written := self._variables[name].read()) is not value:
                if name not in buffers:
                    raise Error(f"forward() modifies '{name}' in place; only buffers may change")
                updates.append((index, written))
                self.written.append(name)
        return updates


def declare_caches(ir: Builder, declarations: list[str]) -> list[tuple[Value, str]]:
    """Appends an argument for each cache that `ir` uses, and gives the results that update them."""
    updates = []
    for name, (argument, latest) in ir.caches.items():
        if latest is not argument:
            updates.append((latest, f"spmd.updates = {len(declarations)}"))
        attributes = f'spmd.name = {syntax.string(name)}, spmd.role = "state", spmd.cache'
        declarations.append(f"{argument}: {argument.type} {{{attributes}}}")
    return updates


def spell_function(
    ir: Builder, declarations: Sequence[str], results: Sequence[tuple[Value, str]]
) -> str:
    """Ends the body that `ir` has written. Each result comes with its attributes."""
    values = [value for value, _ in results]
    ir.write(f"return {', '.join(map(str, values))} : {', '.join(v.type for v in values)}")
    arguments = ",".join(f"\n    {declaration}" for declaration in declarations)
    types = ", ".join(f"{x.type} {{{given}{unsigned.mark(x.dtype)}}}" for x, given in results)
    lines = [f"func.func @main({arguments}\n) -> ({types}) {{", *ir.lines, "}"]
    aliases = (f"{alias} = loc({_spell(at)})" for at, alias in ir.location_aliases.items())
    return "\n".join([*lines, *aliases, ""])


def _spell(location: Location) -> str:
    source = f"{syntax.string(location.file)}:{location.line}:0" if location.file else "unknown"
    return f"{syntax.string(location.module)}({source})" if location.module else source
