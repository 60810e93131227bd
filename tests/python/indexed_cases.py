"""Sorts, scatters, scans and views, as functions of `x [rows, 6, 5]` and `ids [rows, 6, 4]`.

The ids are below 5, and repeat within a row.
"""

import functools
from unittest import mock

import torch
from support import Function, assert_close
from torch.nn import functional

import shardwright as sw


def rough(x):
    """With ties, and with the gradient of `x`."""
    return x - x.detach() + (2 * x.detach()).round()


def reduce_into(kind, includes_self, x, ids):
    return x.scatter_reduce(2, ids, x[..., 1:].cos(), kind, include_self=includes_self)


def reduce_integers(kind, x, ids):
    start = (3 * x).to(torch.int16)
    return start.scatter_reduce(2, ids, start.flip(2), kind, include_self=kind != "amax")


def count_experts(x, ids):
    """As a router's balancing loss does."""
    chosen = x.flatten(0, 1).topk(2).indices.reshape(-1)
    weights = x[..., :2].reshape(-1)
    sums = torch.zeros(5).scatter_add_(0, chosen, weights) + chosen.bincount(weights.detach(), 5)
    return sums * chosen.bincount(minlength=5) + torch.histc(chosen.float(), 5, 0, 4)


def add_at_pairs(x, ids):
    rows = torch.arange(x.shape[0])[:, None]
    return x.index_put((rows, ids[:, 0] - 6), x[:, :4].sin(), accumulate=True)


def every_third(x):
    return (torch.arange(x.shape[1]) % 3 == 0).expand(x.shape[:2])


def put_by_mask(x, ids):
    y = x.clone()
    y[:, torch.arange(6) % 3 == 0] = x[:, :2].sin()
    y[ids[..., 0] > 2] = x[0, 0].cos()
    return y


def write_through_parts(x, ids):
    y = x.clone()
    y.diagonal(-1, 1, 2).mul_(3)
    y.detach().split([2, 4], 1)[1].add_(1)
    y.narrow(2, 1, 3).diagonal(1, 2, 1)[:, 1] = x[:, 0, 0].sin()
    return y


def write_through_overlaps(x, ids):
    y = x.clone()
    y.unfold(1, 3, 1)[:, 1].mul_(2)
    y[:, None].expand(-1, 2, -1, -1)[:, 0, 5].add_(1)
    y[:, 2:].as_strided((2, 3), (5, 2)).neg_()
    return y


def ctc(reduction, x, ids):
    """Some rows have too few frames."""
    frames, counts = 3 + ids[:, 1, 0] % 4, ids[:, 2, 0]
    log_probs = x.log_softmax(2).transpose(0, 1)
    labels = ids[:, 0] % 4 + 1
    return functional.ctc_loss(log_probs, labels, frames, counts, 0, reduction, True)


def ctc_of_selected(x, ids):
    """As speech models call it, with negative labels for padding."""
    labels = ids[:, :3, 0] - 1
    mask = labels >= 0
    frames = torch.full(x.shape[:1], 6)
    log_probs = x.log_softmax(2).transpose(0, 1)
    return functional.ctc_loss(log_probs, labels.masked_select(mask), frames, mask.sum(1), blank=4)


def solve(x, ids, **options):
    matrix = x[:, :5] / 4 + 2 * torch.eye(5)
    return torch.linalg.solve_triangular(matrix, x[:, 1:].cos(), **options)


def branch(x, ids):
    def scale(y):
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)) * x, ids + 1

    y, n = torch.cond(ids.sum() % 2 == 0, scale, lambda y: (y.flip(1), ids * 2), (x.tanh(),))
    return y * n[..., :1]


def bytes_wrap(x, ids):
    pixels = (40 * x.abs()).to(torch.uint8) * 7 + 200
    nibbles = torch.stack([pixels >> 4, pixels & 15])
    return x * (pixels / 255) + (pixels > 127) + nibbles.sum(0) + pixels.amax(1, keepdim=True) // 3


REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")

CASES = {
    "sorts": {
        "stable": lambda x, ids: rough(x).sort(dim=1, descending=True, stable=True).values,
        "rows": lambda x, ids: x.sort(0).values * rough(x).argsort(dim=0, stable=True),
        "ranks": lambda x, ids: x.kthvalue(2, 1).values + x.median(1).values * rough(x).median(),
        "searches": lambda x, ids: (
            torch.bucketize(x, torch.tensor([-1, 0, 0, 0.5]))
            + torch.searchsorted(ids, ids, right=True, sorter=ids.argsort())[..., :1]
        ),
    },
    "scans": {
        "cumprod": lambda x, ids: rough(x).cumprod(1) + x.cumprod(0),
        "prod": lambda x, ids: rough(x).prod(2)[0] + x.prod(0)[:, 0] + x[:2, :2].prod(),
        "logcumsumexp": lambda x, ids: x.logcumsumexp(0),
        "cummax": lambda x, ids: rough(x).cummax(0).values * rough(x).cummin(1).indices,
        "solve": functools.partial(solve, upper=False, unitriangular=True),
        "solve from the right": functools.partial(solve, upper=True, left=False),
    },
    "scatters": {
        **{
            f"{kind} {includes_self}": functools.partial(reduce_into, kind, includes_self)
            for kind in REDUCTIONS
            for includes_self in (True, False)
        },
        **{f"integer {kind}": functools.partial(reduce_integers, kind) for kind in REDUCTIONS},
        "ties": lambda x, ids: rough(x).scatter_reduce(2, ids, rough(x[..., 1:]), "amax"),
        "booleans": lambda x, ids: (x > 1).scatter_add(2, ids, x < -1),
        "corner": lambda x, ids: x.scatter_add(1, ids[:, :3, :2], x[:, :3, :2].sin()),
        "index_add": lambda x, ids: x[0].T.index_add(0, ids[:, 0, 0], x[:, :, 1], alpha=2),
        "index_reduce": lambda x, ids: x.index_reduce(1, ids[0, 0], x[:, 2:].cos(), "amin"),
        "put": lambda x, ids: x[0].put(ids[:, 0] - 9, x[:, 1, :4], accumulate=True),
        "accumulate": add_at_pairs,
        "counts": count_experts,
        "histogram": lambda x, ids: x.detach().histc(7) + x.detach().histc(7, -1, 0.5),
        "by a mask": put_by_mask,
        "masked_scatter": lambda x, ids: x.masked_scatter(x > 0.5, x.cos()),
        "masked_scatter of rows": lambda x, ids: x.masked_scatter(
            every_third(x)[..., None].expand_as(x), x[:, :2].sin()
        ),
    },
    "views": {
        "diagonals": lambda x, ids: (
            x.diagonal(1, 1, 2).diag_embed(-1) + x[0].trace() * x[0, 0].diag()
        ),
        "diagonal_scatter": lambda x, ids: x.diagonal_scatter(x[:, 0, :4].sin(), -2, 1, 2),
        "unfold": lambda x, ids: x.unfold(1, 3, 2),
        "as_strided": lambda x, ids: x.sin().as_strided((4, 3), (2, 7), 1),
        "writes through parts": write_through_parts,
        "writes through overlaps": write_through_overlaps,
    },
    "others": {
        **{f"ctc {kind}": functools.partial(ctc, kind) for kind in ("none", "mean", "sum")},
        "ctc of selected labels": ctc_of_selected,
        "cond": branch,
        "bytes": bytes_wrap,
    },
}


def make_inputs(rows, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(rows, 6, 5, generator=generator)
    return x, torch.randint(5, (rows, 6, 4), generator=generator)


def make_model(cases):
    """Each case has a parameter of its own, and is a metric beside the loss."""

    def run(module, x, ids):
        terms = {}
        for name, case in cases.items():
            y = case(x * getattr(module, name), ids).flatten()
            terms[name] = (y * (torch.arange(y.shape[0], device=y.device) % 7 - 2.5)).sum()
        return {"loss": sum(terms.values()), **terms}

    return Function(run, **{name: 1 + torch.randn(6, 5) / 4 for name in cases})


def plain_cond():
    """Python's own `if`, as the oracle of torch.cond."""
    return mock.patch("torch.cond", lambda test, yes, no, xs: (yes if test else no)(*xs))


def assert_step_matches(step, model, inputs):
    _, gradients = step(*inputs)
    with plain_cond():
        expected = model(*inputs)
        expected.pop("loss").backward()
    for name, term in expected.items():
        assert_close(torch.tensor(step.metrics[name]), term.detach(), name=name)
    for name, parameter in model.named_parameters():
        wanted = torch.zeros(6, 5) if parameter.grad is None else parameter.grad
        assert_close(gradients[name], wanted, name=name)
    model.zero_grad()


def assert_kind_matches(kind, shard, **options):
    """Returns the step and the model."""
    model, inputs = make_model(CASES[kind]), make_inputs(5)
    shardings = {"inputs.0": shard, "inputs.1": shard}
    mesh = {axis: 2 for axis in shard if axis}
    step = sw.compile(model, inputs, grad=True, mesh=mesh, shard=shardings, **options)
    assert_step_matches(step, model, inputs)
    return step, model


def assert_long_rows_match(dtype, **options):
    """Rows for a sorting network, and for a scatter in bands."""

    def run(_, x, ids):
        table = torch.zeros(2, 7, dtype=dtype)
        return [
            *x.sort(stable=True),
            *x.sort(dim=1, descending=True, stable=True),
            x.topk(400).values,
            *x.roll(-1, 1).cummax(1),
            table.scatter_reduce(1, ids, x.nan_to_num(), "amin"),
            table.long().scatter_add(1, ids, ids),
            table.byte().scatter_reduce(1, ids, 40 * ids.byte(), "amax"),
        ]

    x, ids = (9 * torch.randn(2, 1100)).round().to(dtype), torch.randint(7, (2, 1100))
    x[:, ::97], x[:, 5::101] = torch.nan, torch.inf
    model = Function(run)
    actual = sw.compile(model, (x, ids), **options)(x, ids)
    torch.testing.assert_close(actual, model(x, ids), rtol=0, atol=0, equal_nan=True)
