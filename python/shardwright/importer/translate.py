"""Walks an exported graph, with its subgraphs and skippable layers."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from shardwright.errors import Error
from shardwright.importer import markers
from shardwright.importer.aliases import Variable
from shardwright.importer.apply import SYMBOLIC, OpApplier, has_known_shape
from shardwright.importer.branches import Branches
from shardwright.importer.builder import Builder, Value
from shardwright.importer.experts import advise_on_loops
from shardwright.importer.locations import Location, locate
from shardwright.importer.ops.elementwise import overwrite_unseen
from shardwright.importer.recomputed_spans import RecomputedSpans
from shardwright.importer.syntax import UnsupportedError
from shardwright.importer.vmap import Vmap, fold_vmaps
from shardwright.importer.written_gradients import WrittenGradients

_aten = torch.ops.aten
_higher_order = torch.ops.higher_order

# Stands for what an unsupported op gives, if not even its shape is known.
_UNKNOWN = object()

_SELECTIONS = (_aten.masked_select.default, _aten.index.Tensor)
_SIZE_CHECKS = (_aten._assert_scalar.default, _aten.sym_constrain_range_for_size.default)


def _selects_labels(node: Node) -> bool:
    """A CTC loss takes the operands of such an op in place of its result; see fixed_shapes.py."""
    return node.target in _SELECTIONS and not node.meta["val"].is_floating_point()


def _is_only_measured(node: Node) -> bool:
    """Whether its size depends on the data, and only export's own checks of that size use it."""
    if node.target in _SIZE_CHECKS:
        return True
    return not has_known_shape(node.meta.get("val")) and all(map(_is_only_measured, node.users))


class Translator:
    """Carries on past an unsupported op, so that one error can list them all."""

    def __init__(self, ir: Builder, fake_mode: FakeTensorMode):
        self._ir = ir
        self._ops = OpApplier(ir, fake_mode)
        self._branches = Branches(ir)
        self._results: dict[Node, Any] = {}
        self._unsupported: dict[str, list[Location]] = {}
        # The layers under LayerDrop that have been entered: their results, inputs and regions,
        # and the values that the function's arguments had before.
        self._layers: list[tuple[Value, Value, contextlib.ExitStack, list[Value]]] = []
        self._arguments: Sequence[Variable] = ()

    def translate(self, module: GraphModule, arguments: Sequence[Variable]) -> list[Value]:
        fold_vmaps(module)
        self._arguments = arguments
        self._spans = RecomputedSpans(self._ir, module.graph, arguments, self._results)
        self._gradients = WrittenGradients(self._ir, arguments)
        self._ops.arguments = set(arguments)
        results = self._walk(module, arguments)
        if self._unsupported:
            message = self._describe_unsupported()
            if any("depend" in cause for cause in self._unsupported):
                message += advise_on_loops(locate(node).module for node in module.graph.nodes)
            raise Error(message)
        return [result.read() for result in results]

    def _walk(self, module: GraphModule, arguments: Sequence[Any]) -> Any:
        self._results.update(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in module.graph.nodes:
            if node.op == "call_function":
                self._gradients.note_operands([self._results[x] for x in node.all_input_nodes])
            self._branches.note_operands([self._results[x] for x in node.all_input_nodes])
            self._spans.advance_to(node)
            if node.op == "get_attr":
                self._results[node] = getattr(module, node.target)
            elif node.op == "call_function":
                self._ir.location = locate(node)
                self._results[node] = self._call_or_record(node)
        return self._look_up(module.graph.output_node().args[0])

    def _look_up(self, argument: Any) -> Any:
        return torch.fx.node.map_arg(argument, self._results.__getitem__)

    def _call_or_record(self, node: Node) -> Any:
        args, kwargs = self._look_up(node.args), self._look_up(node.kwargs)
        if _selects_labels(node) and _is_only_measured(node):
            return _UNKNOWN
        if not any(self._results[source] is _UNKNOWN for source in node.all_input_nodes):
            try:
                return self._call(node, args, kwargs)
            except UnsupportedError as error:
                places = self._unsupported.setdefault(f"{node.target} {error}".strip(), [])
                places.append(locate(node))
        examples = node.meta.get("val")
        if not all(map(has_known_shape, pytree.tree_leaves(examples))):
            return _UNKNOWN
        return pytree.tree_map_only(
            torch.Tensor, lambda x: Variable(x, self._ir.new_value(x.shape, x.dtype)), examples
        )

    def _call(self, node: Node, args: Any, kwargs: Any) -> Any:
        target = node.target
        examples: Any = node.meta.get("val")
        if target is operator.getitem:
            return args[0][args[1]]
        if isinstance(examples, (*SYMBOLIC, int, float)) and has_known_shape(examples):
            return examples
        if target is _aten._assert_scalar.default and has_known_shape(args[0]):
            return bool(args[0])  # Makes it a guard.
        if target is _aten._assert_tensor_metadata.default:
            return None
        if target is _aten.set_.source_Tensor and args[0] is args[1]:
            return args[0]  # As registering a parametrization does.
        if target in (_aten._assert_async.msg, _aten._assert_async.default):
            message = args[1] if len(args) > 1 else "an assertion failed"
            self._ir.check(self._ir.cast(args[0].read(), torch.bool), message)
            return None
        if target is _higher_order.wrap_with_set_grad_enabled:
            return self._call_with_grad_mode(*args)
        if target is _higher_order.wrap_with_autocast:
            return self._call_with_autocast(*args)
        if target is markers.ENTER_LAYER:
            return Variable(examples, self._enter_layer(examples, *args))
        if target is markers.LEAVE_LAYER:
            return Variable(examples, self._leave_layer(*args))
        if isinstance(target, Vmap):
            return self._ops.follow(target, args)
        if target is markers.BEGIN_BACKWARD:
            return self._gradients.begin(examples, *args)
        if target is markers.END_BACKWARD:
            return self._gradients.end(examples, *args[2:])
        if target in markers.BRANCH_MARKS:
            return self._branches.follow(target, args, examples)
        if not isinstance(target, OpOverload) or examples is None:
            raise UnsupportedError
        results = self._ops.apply(target, args, kwargs, examples)
        if isinstance(results, Variable) and results.example.dtype != examples.dtype:
            raise UnsupportedError(f"with a result of {examples.dtype}; cast its operands to that")
        return results

    def _call_with_autocast(
        self,
        device: str,
        dtype: torch.dtype | None,
        enabled: bool,
        _: bool | None,
        module: GraphModule,
        *arguments: Any,
    ) -> Any:
        before, self._ir.keeps_types = self._ir.keeps_types, True
        with torch.autocast(device, dtype, enabled):
            results = self._walk(module, arguments)
        self._ir.keeps_types = before
        return results

    def _call_with_grad_mode(self, enabled: bool, module: GraphModule, *arguments: Any) -> Any:
        ir = self._ir
        before = {x: x.read() for x in arguments if isinstance(x, Variable)}
        results = self._walk(module, arguments)
        if enabled:
            return results
        for variable, old in before.items():
            if old.dtype.is_floating_point and (new := variable.read()) is not old:
                variable.write(overwrite_unseen(ir, new, old))

        def detach(variable: Variable) -> Variable:
            if variable in before or not variable.read().dtype.is_floating_point:
                return variable
            return Variable(variable.example, ir.map("detach", variable.read()))

        return pytree.tree_map_only(Variable, detach, results)

    def _enter_layer(self, example: torch.Tensor, x: Variable, p: float, seed: int | None) -> Value:
        ir, entering = self._ir, self._ir.settled(x.read())
        options = "" if seed is None else f" {{seed = {seed}}}"
        kept = ir.compare("ge", ir.op(f"uniform{options}", [], (), torch.float32), p)
        condition, result = ir.new_value((), torch.bool), ir.new_value(example.shape, example.dtype)
        ir.write(f"{condition} = tensor.extract {kept}[] : {kept.type}")
        region = contextlib.ExitStack()
        region.enter_context(ir.region(f"{result} = scf.if {condition} -> ({result.type})"))
        self._layers.append((result, entering, region, [x.read() for x in self._arguments]))
        return entering

    def _leave_layer(self, _: Variable, output: Variable) -> Value:
        ir = self._ir
        result, skipped, region, before = self._layers.pop()
        if any(x.read() is not old for x, old in zip(self._arguments, before, strict=True)):
            raise Error(f"{ir.location}: a layer under LayerDrop cannot write to a buffer")
        with region:
            ir.write(f"scf.yield {ir.settled(output.read())} : {result.type}")
        with ir.region("} else"):
            ir.write(f"scf.yield {skipped} : {result.type}")
        ir.write("}")
        return result

    def _describe_unsupported(self) -> str:
        lines = ["the module uses ops that cannot be imported:"]
        for op, places in self._unsupported.items():
            lines.append(f"  {op}")
            # The layers of a stack share their source lines.
            first_uses = {(place.file, place.line): place for place in reversed(places)}
            lines += [f"    at {place}" for place in reversed(first_uses.values())]
        return "\n".join(lines)
