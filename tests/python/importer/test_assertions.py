"""A branch on a tensor that only raises becomes a check of the program."""

import pytest
import torch
from support import Function, assert_close

import shardwright as sw


def raises_if(m, x):
    if x.min() < 0 or x.max() > 5:
        raise ValueError(f"values must lie from 0 to {5}")
    return 2 * x


def raises_otherwise(m, x):
    if x.max().item() <= 5:
        return 2 * x
    raise ValueError("values must lie from 0 to 5")


def checks(m, x):
    torch._check_tensor_all(x <= 5)
    return 2 * x


def compares(m, x):
    if x.equal(x[1:]) or not torch.equal(x, x.abs()):
        raise ValueError
    if not torch.allclose(x, x.clamp(max=4.75), atol=0.5):
        raise ValueError(f"max {x.max().item():.3f} of {vars(m)['training']!r}")
    return 2 * x


def equals(m, x):
    if not x.equal(x.clamp(max=5)):
        raise ValueError("not equal")
    return 2 * x


def validates(m, x):
    return 2 * torch.distributions.Normal(x, 5.5 - x).mean


def asserts(m, x):
    torch._assert((x <= 5).all(), "at most 5")
    return 2 * x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (raises_if, "must lie from 0"),
        (raises_otherwise, "must lie from 0"),
        (checks, "a check"),
        (compares, r"\(max \.\.\. of \.\.\.\)"),
        (equals, "not equal"),
        (asserts, "at most 5"),
        (validates, "a check"),
    ],
)
def test_a_call_fails_where_python_would_raise(function, message):
    x = torch.arange(6.0)
    step = sw.compile(Function(function), (x,), mesh={"data": 2}, shard={"inputs.0": ["data"]})
    assert_close(step(x), 2 * x)
    with pytest.raises(sw.Error, match=rf"{message}.*\.py:\d+"):
        step(x + 1)


def test_a_branch_that_may_go_on_is_refused():
    def function(m, x):
        if x.max() > 5:
            if len(x) > 9:
                raise ValueError
            x = x / 2
        return x

    with pytest.raises(sw.Error, match="a branch or a shape depends on a tensor's value"):
        sw.compile(Function(function), (torch.ones(3),))
