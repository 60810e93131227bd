"""What a trace spares torch.export changes no result, and no other thread's export."""

import gc
import inspect
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import Function, assert_close
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import shardwright as sw
from shardwright.importer.fake_results import remembering_results
from shardwright.importer.lean_export import skipping_summaries, writing_no_code
from shardwright.importer.stack_traces import locating_ops

X = torch.linspace(-1, 1, 8).reshape(2, 4)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        x = self.linear(x)
        return x.sin()


def find_location(ir, op):
    alias = re.search(rf"nn\.{op} .* loc\((#loc\d+)\)", ir)[1]
    module, file, line = re.search(rf'{alias} = loc\("(.*)"\("(.*)":(\d+):0', ir).groups()
    return module, file, int(line)


def test_an_op_has_its_innermost_module_and_the_users_line(tmp_path):
    model = nn.Sequential(nn.Identity(), nn.Sequential(Block()))
    sw.export(model, (X,), tmp_path / "model.mlir")
    ir, first = (tmp_path / "model.mlir").read_text(), inspect.getsourcelines(Block.forward)[1]
    assert find_location(ir, "add") == ("1.0.linear", __file__, first + 1)
    assert find_location(ir, "sin") == ("1.0", __file__, first + 2)


def describe_results():
    """Of a few ops, on operands that each differ from another in one respect."""
    x, ids = torch.zeros(4, 4), torch.zeros(4, 4, dtype=torch.long)
    rows = torch.zeros(8, 4)
    operands = [x, x.t(), x.half(), x[:2], x[:1].expand(4, 4), rows[:4], rows[4:], ids, ids.bool()]
    operands += [x.to("meta"), x.cfloat(), x.cfloat().conj()]
    ops = [torch.t, torch.clone, torch.sum, lambda x: x[1], lambda x: x.reshape(-1)]
    ops += [lambda x, n=n: x * n for n in (1, 1.0, True)]
    ops += [lambda x, dim=dim: x.sum(dim=dim) for dim in (0, 1)]
    ops += [lambda x: torch.ones_like(x, dtype=torch.int8), lambda x: x + x]
    found = []
    for default in (torch.float32, torch.float64, torch.float32):
        torch.set_default_dtype(default)
        for operand, op in itertools.product(operands, ops):
            y = op(operand)
            is_view = y.untyped_storage() is operand.untyped_storage()
            layout = y.shape, y.stride(), y.storage_offset(), is_view
            found.append((*layout, y.dtype, y.device, y.is_conj()))
    return found


def test_a_remembered_result_is_the_one_that_the_op_gives():
    with FakeTensorMode():
        expected = describe_results()
    with remembering_results(), FakeTensorMode():
        assert describe_results() == expected


def test_layers_of_one_class_keep_their_differences():
    class Layer(nn.Module):
        def __init__(self, width=4, scale=1):
            super().__init__()
            self.up, self.down, self.scale = nn.Linear(4, width), nn.Linear(width, 4), scale

        def forward(self, x):
            hidden = self.up(x)
            hidden[0].mul_(self.scale)
            return x + self.down(hidden)

    model = nn.Sequential(Layer(), Layer(), Layer(width=6), Layer(scale=3), Layer(), Layer())
    model[4].up.weight = model[0].up.weight
    model[5].up.register_forward_hook(lambda _, args, result: -result)
    assert_close(sw.compile(model, (X,))(X), model(X))


def test_forward_may_build_a_graph_and_call_it():
    def forward(_, x):
        graph = torch.fx.Graph()
        graph.output(graph.call_function(torch.sin, (graph.placeholder("x"),)))
        return torch.fx.GraphModule({}, graph)(x)

    assert_close(sw.compile(Function(forward), (X,))(X), X.sin())


def test_a_graph_among_the_submodules_still_runs_afterwards():
    model = nn.Sequential(torch.fx.symbolic_trace(Block()))
    expected, code = model(X), model[0].code
    assert_close(sw.compile(model, (X,))(X), expected)
    assert_close(model(X), expected)
    assert model[0].code == code


def test_another_threads_export_is_whole():
    model = Block()
    with locating_ops(), skipping_summaries(), writing_no_code(), ThreadPoolExecutor(1) as pool:
        program = pool.submit(torch.export.export, model, (X,)).result()
    (sine,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
    assert "return x.sin()" in sine.stack_trace
    assert sine.meta["tensor_meta"].shape == X.shape
    assert "aten.sin" in program.graph_module.code


def test_a_failed_trace_leaves_the_garbage_collector_as_it_was(monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)
    before = gc.get_threshold()
    with pytest.raises(sw.Error, match="a branch or a shape depends"):
        sw.compile(Function(lambda _, x: x if x.sum() > 0 else -x), (X,))
    assert gc.get_threshold() == before


def test_other_threads_keep_their_garbage_collector():
    model = Function(lambda _, x: x * float(gc.get_threshold()[2]))
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(sw.compile, model, (X,)).result()
    assert_close(step(X), model(X))
