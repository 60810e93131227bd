"""Ops give PyTorch's results at the edges of their types, or an error where it raises one."""

from math import inf, nan

import pytest
import torch
from edge_sweep import DIVISIONS, sweep
from support import Function, assert_close, assert_gradients_match
from torch.nn import functional

import shardwright as sw

LOWEST = torch.iinfo(torch.int64).min


def run(function, *inputs, **plan):
    return sw.compile(Function(lambda _, *x: function(*x)), inputs, **plan)(*inputs)


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        (torch.float32, [0, -2, 0.5, inf, nan]),
        (torch.bfloat16, [0.1]),
        (torch.int64, [3, -(2**40), 0.5]),
        (torch.int8, [-2, 300]),
        (torch.uint8, [3, -2]),
        (torch.bool, [True]),
    ],
    ids=str,
)
def test_every_op_agrees_with_pytorch(dtype, numbers):
    assert sweep(dtype, numbers=numbers) == []


def test_fmod_by_the_lowest_integer():
    x, y = torch.tensor([1, -1, LOWEST, LOWEST]), torch.tensor([LOWEST, LOWEST, 3, -1])
    assert run(torch.fmod, x, y).tolist() == [1, -1, -2, 0]


def test_a_bound_of_nan_gives_nan():
    def clamp(x, bound):
        return torch.stack([x.clamp(min=nan), x.clamp(max=nan), x.clamp(0, nan), x.clamp(bound)])

    assert run(clamp, torch.randn(3), torch.tensor(nan)).isnan().all()


@pytest.mark.parametrize("name", DIVISIONS)
def test_an_integer_divided_by_zero_is_an_error_but_padding_is_not(name):
    class Divide(torch.nn.Module):
        def forward(self, x, y):
            return DIVISIONS[name](x, y)

    x, y = torch.arange(-9, 16, 5), torch.tensor([2, -3, 4, -5, 6])
    step = sw.compile(Divide(), (x, y), mesh={"rows": 4}, shard={"x": ["rows"], "y": ["rows"]})
    line = Divide.forward.__code__.co_firstlineno + 1
    with pytest.raises(sw.Error, match=rf"test_edge_values.py:{line}\b") as raised:
        step(x, y.masked_fill(y == 6, 0))
    assert "an integer is divided by 0" in str(raised.value)
    assert_close(step(x, y), Divide()(x, y))


def test_a_divisor_that_is_padded_with_zeros():
    x = torch.arange(1, 6)
    plan = {"mesh": {"rows": 4}, "shard": {"inputs*": ["rows"]}}
    assert_close(run(lambda x: 60 // (x > 0).cumsum(0).mul(x > 0), x, **plan), 60 // x)


@pytest.mark.parametrize("number", [0, 2**32])
def test_an_integer_divided_by_a_number_that_is_zero_in_its_type(number):
    with pytest.raises(sw.Error, match="an integer is divided by 0"):
        run(lambda x: x // number, torch.arange(3, dtype=torch.int32))


def test_a_division_by_zero_updates_nothing():
    module = Function(lambda m, n: (m.w * (6 // n)).sum(), w=torch.ones(2))
    n = torch.tensor([2, 3])
    step = sw.compile(module, (n,), optimizer=torch.optim.SGD(module.parameters(), lr=1))
    with pytest.raises(sw.Error, match="an integer is divided by 0"):
        step(torch.tensor([2, 0]))
    assert step(n) == 5


@pytest.mark.parametrize(
    "function", [lambda x: x.clamp(min=300), lambda x: x.masked_fill(x > 0, 300)]
)
def test_a_number_does_not_wrap_around_where_pytorch_refuses_it(function):
    with pytest.raises(sw.Error, match=r" 300\b.* torch\.int8"):
        run(function, torch.ones(2, dtype=torch.int8))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_binary_cross_entropy_of_a_saturated_sigmoid(reduction):
    def loss(module, target):
        weight = torch.arange(1.0, 6.0)
        return functional.binary_cross_entropy(
            module.w.sigmoid(), target, weight, reduction=reduction
        )

    module = Function(loss, w=torch.tensor([40, -200, 0.5, 40, -1]))
    target = torch.tensor([1, 0, 1, 0, 0.25])
    step = assert_gradients_match(module, (target,), mesh={"rows": 2}, shard={"w": ["rows"]})
    with pytest.raises(sw.Error, match="takes numbers from 0 to 1"):
        step(2 * target)


def test_padding_keeps_the_sign_of_zero():
    model, x = Function(lambda _, x: torch.nn.functional.pad(x, (1, 1), value=-0.0)), torch.ones(2)
    assert torch.equal(sw.compile(model, (x,))(x).signbit(), model(x).signbit())
