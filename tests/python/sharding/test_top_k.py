"""torch.topk, beside a stable sort."""

import math

import pytest
import torch
from support import Function, assert_gradients_match

import shardwright as sw

# Each is k, the dimension, and whether the largest are picked. The rows are long enough for two
# rounds of groups, and a k of 200 is more than a group or a shard of the first dimension holds.
PICKS = [(1, 1, True), (50, 1, True), (7, 1, False), (200, 1, False), (4, 0, True), (0, 1, True)]
PICK = Function(lambda _, *xs: [tuple(x.topk(*pick)) for x in xs for pick in PICKS])


def edgy_rows():
    """Many ties, and rows in which infinities or NaNs are all or most."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(5, 2003, generator=generator)
    edges = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0])
    x[1] = edges[torch.randint(len(edges), (2003,), generator=generator)]
    x[2, 3:], x[3, :-5], x[4] = -math.inf, math.nan, x[4].round()
    integers = torch.randint(-128, 128, x.shape, generator=generator, dtype=torch.int8)
    integers[0], integers[1] = -128, 127
    return x, integers


@pytest.mark.parametrize("layout", [None, ["a", "b"], [None, ["a", "b"]]])
def test_picks_what_a_stable_sort_puts_first(layout):
    inputs = edgy_rows()
    plan = {"mesh": {"a": 2, "b": 3}, "shard": {"inputs.*": layout}} if layout else {}
    expected = [
        tuple(part.narrow(dim, 0, k) for part in x.sort(stable=True, dim=dim, descending=largest))
        for x in inputs
        for k, dim, largest in PICKS
    ]
    picked = sw.compile(PICK, inputs, **plan)(*inputs)
    torch.testing.assert_close(picked, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("size", [50304, 50257])
def test_a_split_row_sends_only_its_candidates(size):
    rows, k, devices = 2, 50, 4
    model = Function(lambda _, x: tuple(x.topk(k)))
    plan = {"mesh": {"model": devices}, "shard": {"inputs.0": [None, "model"]}}
    report = sw.compile(model, (torch.empty(rows, size, device="meta"),), **plan).report()
    values = rows * k * (devices - 1) * 4
    indices = rows * k * (devices - 1) * 8
    assert 0 < report["bytes_sent_per_device"] <= values + indices


def test_the_picked_values_get_the_gradient():
    def loss(m, x):
        scores, experts = (x @ m.w).topk(3)
        return (scores.softmax(-1) * experts).sum() + m.w.topk(
            2, 0, largest=False
        ).values.exp().sum()

    model = Function(loss, w=torch.randn(6, 11))
    plan = {"mesh": {"a": 2, "b": 3}, "shard": {"w": [None, "b"], "inputs.0": ["a", None]}}
    assert_gradients_match(model, (torch.randn(5, 6),), **plan)


def test_padding_of_sizes_that_vary_is_never_picked():
    model = Function(lambda _, x: (*x.topk(3), *x.topk(2, largest=False)))
    step = sw.compile(model, (torch.ones(7, 13),))
    for shape in (5, 9), (3, 11), (6, 4):
        x = torch.randn(shape)
        x[:, 0] = torch.tensor([9.0, -9.0]).repeat(3)[: len(x)]
        torch.testing.assert_close(step(x), model(x))
    assert step.layout("size(inputs.0,1)").shape == (), "the length was compiled in"
