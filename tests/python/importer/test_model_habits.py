"""Habits of published models that torch.export alone does not carry through."""

import random

import pytest
import torch
import transformers
from support import Function, assert_close, assert_gradients_match
from torch import nn
from transformers.masking_utils import create_causal_mask

import shardwright as sw

SPLIT = {"mesh": {"data": 2}, "shard": {"inputs.0": ["data", "?"]}}


def test_vmap():
    def forward(m, x):
        pairs = torch.vmap(torch.vmap(lambda a, b: (a * m.w).dot(b).sin(), (None, 0)), (0, None))
        rows, sums = torch.vmap(lambda row: (row.sin(), row.sum()))(x * m.w)
        return (pairs(x, x + 1) * sums).sum() + rows[1].sum()

    assert_gradients_match(Function(forward, w=torch.randn(4)), (torch.randn(5, 4),), **SPLIT)


def test_a_mask_that_transformers_builds_with_vmap():
    config = transformers.LlamaConfig(attn_implementation="sdpa")

    def forward(_, groups, x):
        def same_group(row, head, query, key):
            return groups[row, query] == groups[row, key]

        with torch.no_grad():  # Export then moves the constants of the vmap out of it.
            x = x + 1
        return create_causal_mask(config, x, groups > 0, None, or_mask_function=same_group)

    model, inputs = Function(forward), (torch.randint(3, (3, 6)), torch.randn(3, 6, 2))
    assert torch.equal(sw.compile(model, inputs, **SPLIT)(*inputs), model(*inputs))


def test_a_refusal_within_vmap_leaves_pytorch_as_it_was():
    model = Function(lambda _, x: torch.vmap(torch.linalg.inv)(x))
    with pytest.raises(sw.Error, match=r"torch\.vmap"):
        sw.compile(model, (torch.randn(2, 3, 3),))
    assert not torch._C._are_functorch_transforms_active()


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    model = Function(lambda m, x: m.layer(x[..., None])[0].sin().sum())
    model.layer = kind(1, 4, batch_first=True, bidirectional=True)
    assert_gradients_match(model, (torch.randn(5, 3),), **SPLIT)


def test_a_layer_is_cast_only_to_its_own_type():
    model = Function(lambda m, x: m.layer.to(x.dtype)(x).sum())
    model.layer = nn.Linear(3, 2)
    assert_gradients_match(model, (torch.randn(5, 3),))
    with pytest.raises(sw.Error, match=r"habits.py:\d+: forward\(\) changes the type"):
        sw.compile(model, (torch.randn(5, 3).half(),))


def test_data_is_refused_at_its_line():
    model = Function(lambda m, x: (x * m.w.data.clamp_(0, 1) * m.w).sum(), w=torch.randn(3))
    with pytest.raises(
        sw.Error, match=r"habits.py:\d+: forward\(\) computes with a tensor's .data"
    ):
        sw.compile(model, (torch.randn(3),), grad=True)


def test_layer_drop_that_draws_from_python():
    def forward(m, x):
        draw = random.uniform(0, 1)
        return x if m.training and draw < m.layerdrop else m.layer(x)

    model, x = Function(forward), torch.randn(3)
    model.layer, model.layerdrop = nn.Tanh(), 0.5
    step = sw.compile(model, (x,))
    assert {torch.equal(step(x), x) for _ in range(32)} == {True, False}
    assert_close(sw.compile(model.eval(), (x,))(x), x.tanh())
    model.function = lambda _, x: x * random.uniform(0, 1)
    with pytest.raises(sw.Error, match="cannot trace"):
        sw.compile(model, (x,))
