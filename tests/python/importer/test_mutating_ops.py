"""Ops that write to an `out=`, or change a view in place, against PyTorch."""

import copy

import pytest
import torch
from support import Function, assert_close, count_traces
from torch import nn

import shardwright as sw


def test_results_go_to_out():
    def function(m, x):
        rows, values, indices = x.clone(), x.new_empty(3), x.new_empty(3, dtype=torch.int64)
        torch.mul(x[0], x[1], out=rows[2])
        torch.max(x, 1, out=(values, indices))
        grown = x.new_empty(0)
        torch.cat([x, rows], out=grown)
        counts = torch.sum(x > 0, 0, out=x.new_empty(4))
        return rows, values, indices, grown + 1, counts, torch.arange(4, out=x.new_empty(4))

    x = torch.randn(3, 4)
    torch.testing.assert_close(sw.compile(Function(function), (x,))(x), function(None, x))


def test_a_view_changes_in_place():
    def function(m, x):
        y = 2 * x
        earlier = y[0]
        y.transpose_(0, 1).unsqueeze_(0).swapaxes_(0, 2).swapdims_(0, 1).squeeze_(2).t_()
        y[:, 1] += 1
        return y, earlier

    x = torch.randn(3, 4)
    torch.testing.assert_close(sw.compile(Function(function), (x,))(x), function(None, x))


def test_a_buffer_keeps_its_strides():
    model = Function(lambda m, x: x + m.table.transpose_(0, 1))
    model.register_buffer("table", torch.randn(2, 2))
    with pytest.raises(sw.Error, match="the strides of 'table' in place; use a view"):
        sw.compile(model, (torch.ones(2),))


@pytest.mark.parametrize("wrap", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm_trains(wrap):
    def make():
        torch.manual_seed(0)
        model = Function(lambda m, x: m.layer(x).sin().mean())
        model.layer = wrap(nn.Conv1d(2, 4, 3))
        return model, torch.optim.SGD(model.parameters(), 0.1)

    (model, optimizer), (reference, reference_optimizer) = make(), make()
    x = torch.randn(2, 2, 5)
    step = sw.compile(model, (x,), optimizer=optimizer)
    for _ in range(3):
        reference_optimizer.zero_grad()
        (loss := reference(x)).backward()
        reference_optimizer.step()
        assert_close(step(x), loss)
    assert_close(dict(model.state_dict()), dict(reference.state_dict()))


def test_a_write_to_a_diagonal_serves_many_sizes(monkeypatch):
    def function(m, x):
        y = x * m.w
        y.diagonal().mul_(2)
        return y.sin().sum()

    model = Function(function, w=torch.tensor(1.5))
    reference = copy.deepcopy(model)
    step = sw.compile(model, (torch.randn(6, 12),), grad=True)
    traces = count_traces(monkeypatch)
    for shape in [(5, 9), (4, 10), (6, 11)]:
        x = torch.randn(shape)
        loss, gradients = step(x)
        assert_close(loss, expected := reference(x))
        assert_close(gradients["w"], torch.autograd.grad(expected, reference.w)[0])
    assert len(traces) == 1


def test_a_refusal_names_the_line_of_a_hook():
    def hook(module, inputs, output):
        return output.lgamma()

    model = nn.Linear(2, 2)
    model.register_forward_hook(hook)
    line = hook.__code__.co_firstlineno + 1
    with pytest.raises(sw.Error, match=rf"at .*test_mutating_ops\.py:{line}"):
        sw.compile(model, (torch.ones(2),))
