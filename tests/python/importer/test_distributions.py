"""Normal, uniform and categorical draws in forward()."""

import math

import pytest
import torch
from support import Function, assert_drawn_alike, assert_gradients_match

import shardwright as sw

X = torch.linspace(1, 2, 211 * 97).view(211, 97)
DRAWS = {
    "randn": lambda x: torch.randn(x.shape),
    "randn_like": torch.randn_like,
    "half": lambda x: torch.randn_like(x, dtype=torch.bfloat16),
    "normal_": lambda x: torch.empty_like(x).normal_(2, 0.5),
    "normal": lambda x: (torch.normal(x, x.square()) - x) / x.square(),
    "sized": lambda x: torch.normal(1.0, 3.0, x.shape),
    "uniform_": lambda x: x.clone().uniform_(-1, 3),
    "view": lambda x: torch.zeros(2, *x.shape)[1].uniform_(),
}


def test_draws_have_pytorchs_distributions_and_are_the_same_on_every_mesh():
    model = Function(lambda _, x: {name: draw(x) for name, draw in DRAWS.items()})
    step = sw.compile(model, (X,), seed=1)
    drawn, again = step(X), step(X)
    keys = {"mesh": {"a": 2, "b": 3}, "shard": {"*": ["a", "b"]}}
    torch.testing.assert_close(sw.compile(model, (X,), seed=1, **keys)(X), drawn, rtol=0, atol=0)
    for name, expected in model(X).items():
        assert drawn[name].dtype == expected.dtype
        assert_drawn_alike(drawn[name], expected, name)
    rows = torch.stack([x.flatten().float() for x in (*drawn.values(), *again.values())])
    assert (rows.corrcoef() - torch.eye(len(rows))).abs().max() < 5 / math.sqrt(X.numel())


def test_a_narrow_uniform_number_stays_below_its_end():
    model = Function(lambda _, x: x.bfloat16().uniform_(0.5, 1))
    drawn = sw.compile(model, (X,))(X)
    assert drawn.min() == 0.5 and drawn.max() < 1


def test_a_draw_passes_no_gradient():
    def loss(m, x):
        noise = torch.normal(m.w, m.w) + (2 * m.w).normal_() + (3 * m.w).uniform_()
        return (m.w * x + (noise - noise.detach())).sum()

    assert_gradients_match(Function(loss, w=X[0].clone()), (X,))


def test_a_negative_deviation_fails_the_call():
    step = sw.compile(Function(lambda _, x: torch.normal(0.0, x)), (X,))
    with pytest.raises(sw.Error, match="standard deviation is negative"):
        step(-X)


def test_draws_for_sizes_that_vary_are_those_of_an_exact_program():
    draws = DRAWS | {"merged": lambda x: torch.randn_like(x.flatten(0, 1)).view_as(x)}
    model = Function(lambda _, x: {name: draw(x) for name, draw in draws.items()})
    keys = {"mesh": {"a": 2, "b": 3}, "shard": {"inputs.0": ["a", "b", None]}}
    step = sw.compile(model, (torch.ones(7, 13, 4),), **keys)
    for seed, shape in enumerate([(5, 9, 4), (3, 11, 4)]):
        x, drawn = torch.rand(shape) + 1, []
        for function in (step, sw.compile(model, (x,))):
            torch.manual_seed(seed)
            drawn.append(function(x))
        torch.testing.assert_close(*drawn, rtol=0, atol=0)
        assert step.layout("size(inputs.0,1)").shape == (), "the length was compiled in"


WEIGHTS = torch.tensor([0.5, 0, 4, 1, 0, 2.5, 0.02])
CHOICES = {
    "one": lambda w: torch.multinomial(w, 1),
    "distinct": lambda w: torch.multinomial(w, 3),
    "replaced": lambda w: torch.multinomial(w, 2, replacement=True),
    "of a vector": lambda w: torch.multinomial(w[0], len(w), replacement=True)[:, None],
}
CHOOSE = Function(lambda _, w: {name: choose(w) for name, choose in CHOICES.items()})


def test_categorical_draws_have_pytorchs_distribution_on_every_mesh():
    weights = WEIGHTS.repeat(20001, 1)
    step = sw.compile(CHOOSE, (weights,), seed=1)
    drawn = step(weights)
    keys = {"mesh": {"a": 2, "b": 3}, "shard": {"*": ["a", "b"]}}
    torch.testing.assert_close(sw.compile(CHOOSE, (weights,), seed=1, **keys)(weights), drawn)
    assert not torch.equal(step(weights)["one"], drawn["one"])
    for name, expected in CHOOSE(weights).items():
        assert (WEIGHTS[drawn[name]] > 0).all()
        # As the digits of one number, a row's draws show how they depend on each other.
        digits = len(WEIGHTS) ** torch.arange(expected.shape[1])
        assert_drawn_alike(drawn[name] @ digits, expected @ digits, name)

    for spoiled, message in (-weights, "negative, infinite or NaN"), (0 * weights, "a row are 0"):
        with pytest.raises(sw.Error, match=message):
            step(spoiled)


def test_categorical_draws_for_sizes_that_vary_are_those_of_an_exact_program():
    model = Function(lambda _, w: (torch.multinomial(w, 1), torch.multinomial(w, 3)))
    step = sw.compile(model, (torch.ones(7, 13),))
    for seed, shape in enumerate([(5, 9), (3, 11)]):
        weights, drawn = torch.rand(shape), []
        for function in (step, sw.compile(model, (weights,))):
            torch.manual_seed(seed)
            drawn.append(function(weights))
        torch.testing.assert_close(*drawn)
    assert step.layout("size(inputs.0,1)").shape == (), "the length was compiled in"
