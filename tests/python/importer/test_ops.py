"""Each kind of ATen op against PyTorch. One program holds all the cases of a kind."""

import functools

import pytest
import torch
from support import Function, assert_close
from torch.nn import functional

import shardwright as sw


def write_through_views(x, ids):
    y = x.clone()
    rows = y[1:]
    y[:, 0] = 7
    rows.transpose(0, 1)[2].mul_(2)
    y[..., 1::3] = x[..., 0:3:2] - 1
    y.view(-1)[5:9] += 1
    y[y > 1.5] = -3
    return y + rows.sum(0)


def distinct(ids):
    """Three different indices below 5 for each of `ids`."""
    return (ids[..., None] + torch.arange(3)) % 5


def write_at_indices(x, ids):
    y, columns = x.clone(), distinct(ids)[0, 0]
    y[:, :, columns - 5] = x[:1, :, :3].sin()
    y[torch.arange(3), ids[:, 0]] = x[0, 0]
    y[torch.arange(2)[:, None], :, columns] = x[1, :, 0].cos()
    return y


def write_under_no_grad(x, ids):
    y = x * 2
    with torch.no_grad():
        y.clamp_(-1, 1)
    return y * x


def read_under_no_grad(x, ids):
    with torch.no_grad():
        scale = x.abs().sum()
    return x * scale


def attention(x, **options):
    return functional.scaled_dot_product_attention(x, x.cos(), x.sin(), **options)


# x is f32 [3, 4, 5], and ids is i64 [3, 4] with values from 0 to 3.
CASES = {
    "elementwise": {
        "alpha": lambda x, ids: torch.add(x, x.exp(), alpha=3) - torch.sub(x, 1, alpha=2),
        "reversed": lambda x, ids: (2 - x) * (1 / (x * x + 1)) + 2**x,
        "promotion": lambda x, ids: ids / 3 + (ids > 1.5) + ids[:, :1].int() ** 2,
        "rounding": lambda x, ids: (3 * x).floor() + (5 * x).ceil() * (7 * x).trunc() + x.sign(),
        "division": lambda x, ids: (
            (ids - 2) // 3 + (ids - 2) % 3 * (ids - 9).div(2, rounding_mode="trunc")
        ),
        "logic": lambda x, ids: (~(x > 0) | (x < -1)) ^ torch.logical_and(x, ids[..., None]),
        "where": lambda x, ids: torch.where(x > 0, x, 0.5).masked_fill(x < -1, -torch.inf).exp(),
        "clamp at a bound": lambda x, ids: (x - x.detach()).clamp(0, 1) + x.clamp(max=0.5),
        "log1p": lambda x, ids: (1e-9 * x).log1p(),
        "activations": lambda x, ids: functional.gelu(x) + functional.silu(x) * x.relu(),
        "gelu by hand": lambda x, ids: 0.5 * x * (1 + torch.erf(x / 2**0.5)),
        "no_grad": read_under_no_grad,
        "write under no_grad": write_under_no_grad,
    },
    "decomposed": {
        "softplus": lambda x, ids: functional.softplus(x),
        "leaky_relu": lambda x, ids: functional.leaky_relu(x, 0.2) + functional.hardtanh(x),
        "normalize": lambda x, ids: functional.normalize(x, dim=1),
        "std": lambda x, ids: x.std(1) + x.var(),
        "logsumexp": lambda x, ids: x.logsumexp(2),
        "mse": lambda x, ids: functional.mse_loss(x, x.sin()),
        "nll": lambda x, ids: functional.nll_loss(x[:, 0].log_softmax(1), ids[:, 0]),
        "soft labels": lambda x, ids: functional.cross_entropy(x[0], x[1].softmax(1)),
        "stack": lambda x, ids: torch.stack(x.unbind(1)[::-1], -1).roll(2, 1),
        "repeat_interleave": lambda x, ids: x.repeat_interleave(2, dim=1),
        "group_norm": lambda x, ids: functional.group_norm(x, 2),
        "three operands": lambda x, ids: torch.einsum("...i,ji,j->...", x, x[0], x[1, :, 0]),
    },
    "layout": {
        "slices": lambda x, ids: x[-2:, ::3, 1:-1].permute(2, 0, 1)[-1],
        "split": lambda x, ids: torch.cat([*x.split([1, 3], 1)[::-1], *x.split(3, 1)], 1),
        "pad": lambda x, ids: functional.pad(x, (2, -1, 0, 1), value=0.5),
        "repeat": lambda x, ids: x[0].repeat(2, 1, 3).flip(0, 2),
        "triangles": lambda x, ids: x.tril(1) - x.triu(-1).mT.mT,
        "creation": lambda x, ids: torch.arange(2, 12, 2) * torch.full_like(x, 3) + x.new_ones(5),
        "eye": lambda x, ids: x * torch.eye(*x.shape[-2:]) + torch.eye(x.shape[-1])[1],
        "constant": lambda x, ids: x * torch.tensor([1.0, -2.0, 0.0, 1e-3, 5.0]),
        "write through views": write_through_views,
    },
    "indexing": {
        "one index": lambda x, ids: x[:, ids - 2],
        "adjacent indices": lambda x, ids: x[:, ids, ids[0] - 1],
        "separate indices": lambda x, ids: x[ids % 3, :, ids],
        "grid": lambda x, ids: x[ids[:, :1] % 3, :, ids[0]],
        "scatter": lambda x, ids: x.scatter(2, distinct(ids)[:2, :3, :2], x[:2, :3, :2].cos()),
        "scatter of a number": lambda x, ids: x.scatter(-1, distinct(ids), 2.0),
        "index_copy": lambda x, ids: x.index_copy(2, distinct(ids)[0, 0], x[..., 1:4].cos()),
        "index_fill": lambda x, ids: x.index_fill(1, ids[0] - 4, 3.0),
        "index_fill twice": lambda x, ids: x.index_fill(1, ids[0].repeat(2), x[0, 0, 0].cos()),
        "assignment by indices": write_at_indices,
        "index_select": lambda x, ids: x.index_select(-1, ids[1]),
        "gather": lambda x, ids: x.gather(2, ids[:2, :, None]),
        "embedding": lambda x, ids: functional.embedding(ids, x[0], padding_idx=1),
        "one_hot": lambda x, ids: functional.one_hot(ids, 5) * x,
    },
    "reductions": {
        "sums": lambda x, ids: x.sum((0, -1), keepdim=True) + x.mean() + (ids > 1).sum(),
        "extremes": lambda x, ids: x.amax(1) + x.min(1).values + x.max(),
        "indices": lambda x, ids: x.argmax(1) + x.argmin() + ids.min(1, keepdim=True).indices,
        "any and all": lambda x, ids: ids.all(1) ^ (x > 2).any(),
        "along": lambda x, ids: x.cumsum(1) + x.softmax(0) + x.log_softmax(-1),
    },
    "layers": {
        "vectors": lambda x, ids: x @ x[0, 0] + (x[0, :, 0] @ x)[:, :4] + x[0, 0] @ x[1, 1],
        "baddbmm": lambda x, ids: torch.baddbmm(x[0, 0], x.mT, x, beta=0.5, alpha=2),
        "einsum": lambda x, ids: torch.einsum("abc,dbc->da", x, x.cos()),
        "norms": lambda x, ids: (
            functional.layer_norm(x, (4, 5), x[0]) + functional.rms_norm(x, (5,))
        ),
        "attention": lambda x, ids: attention(x[0], is_causal=True, scale=0.3),
        "causal by hand": lambda x, ids: attention(x, attn_mask=torch.ones(4, 4).tril().bool()),
        "nearly causal": lambda x, ids: attention(x, attn_mask=torch.ones(4, 4).tril(1).bool()),
        "classes in the middle": lambda x, ids: functional.cross_entropy(
            x.mT, ids, ignore_index=2, label_smoothing=0.1, reduction="none"
        ),
    },
}


@functools.cache
def run(kind):
    """For each case, the result and the gradient of its weighted sum: ours, then PyTorch's."""
    torch.manual_seed(0)
    cases, x, ids = CASES[kind], torch.randn(3, 4, 5), torch.randint(4, (3, 4))

    def results(module, ids):
        return {name: case(getattr(module, name), ids) for name, case in cases.items()}

    def loss(module, ids):
        flat = [y.flatten() for y in results(module, ids).values()]
        return sum((y * torch.arange(len(y)).cos()).sum() for y in flat)

    forward, backward = (
        Function(f, **{name: x.clone() for name in cases}) for f in (results, loss)
    )
    backward(ids).backward()
    gradients = {
        name: torch.zeros_like(x) if parameter.grad is None else parameter.grad
        for name, parameter in backward.named_parameters()
    }
    ours = sw.compile(forward, (ids,))(ids), sw.compile(backward, (ids,), grad=True)(ids)[1]
    return ours, (forward(ids), gradients)


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in CASES for name in CASES[kind]])
def test_value_and_gradient(kind, name):
    for what, actual, expected in zip(("value", "gradient"), *run(kind), strict=True):
        assert_close(actual[name], expected[name], 1e-5, what)


def test_f16_op_keeps_a_number_that_f16_lacks():
    module, x = Function(lambda _, x: x * 1e5), torch.tensor([0.25, -1e-3]).half()
    assert_close(sw.compile(module, (x,))(x), module(x), tolerance=0)


@pytest.mark.parametrize("op", [torch.mul, torch.div, torch.add, torch.remainder, torch.fmod])
@pytest.mark.parametrize("number", [1e5, 0.1])
def test_f16_op_rounds_a_wider_scalar_where_pytorch_does(op, number):
    x, y = torch.tensor([0.25, -1e-3, 100, -6e4]).half(), torch.tensor(number)
    actual = sw.compile(Function(lambda _, x, y: op(x, y)), (x, y))(x, y)
    torch.testing.assert_close(actual, op(x, y), rtol=1e-3, atol=0, equal_nan=True)
