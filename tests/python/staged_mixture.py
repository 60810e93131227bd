"""Two layers of experts in two stages, with several routings in flight at a time."""

import torch
from support import assert_close, count_collectives, perturbed, pytorch_gradients

import shardwright as sw

EXPERTS, WIDTH = 4, 8


class _Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.router = torch.nn.Linear(WIDTH, EXPERTS)
        self.experts = torch.nn.Parameter(0.3 * torch.randn(EXPERTS, WIDTH, WIDTH))

    def forward(self, x):
        weights, ids = self.router(x).softmax(-1).topk(1)
        rows = torch.einsum("th,tkih->tki", x, self.experts[ids])
        return x + (rows.tanh() * weights[..., None]).sum(1)


class _Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(_Layer(), _Layer())

    def forward(self, x):
        return self.layers(x).square().mean()


def assert_staged_mixture_trains(**options):
    """Returns the step."""
    model, batches = perturbed(_Stack()), torch.randn(3, 48, WIDTH)
    shard = {"x": ["data", None], "*.experts": ["data", None, None]}
    plan = {"mesh": {"stage": 2, "data": 2}, "stages": "stage", "microbatches": 4, "shard": shard}
    step = sw.compile(model, (batches[0],), grad=True, **plan | options)
    assert count_collectives(step)["ragged_all_to_all"]
    for x in batches:
        for actual, expected in zip(step(x), pytorch_gradients(model, x), strict=True):
            assert_close(actual, expected)
    return step
