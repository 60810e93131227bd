"""Convolutions, pools and interpolation on split batches, channels and images, against PyTorch."""

import copy

import pytest
import torch
from support import Function, assert_close, count_collectives, perturbed
from torch import nn
from window_cases import assert_cases_train, small_network

import shardwright as sw

CHANNELS, LENGTH = 2, 512

# With each layer comes how many columns a device's windows reach beyond its shard. They are sent
# for the result, and again for each gradient.
EDGES = {
    "convolution": (lambda: nn.Conv1d(CHANNELS, CHANNELS, 5, padding=4, dilation=2), 8),
    "strided": (lambda: nn.Conv1d(CHANNELS, CHANNELS, 3, stride=2, padding=1), 1),
    "transposed": (lambda: nn.ConvTranspose1d(CHANNELS, CHANNELS, 4, stride=2, padding=1), 2),
    # Padding moves the bounds between shards, and so does its gradient.
    "reflected": (lambda: nn.Conv1d(CHANNELS, CHANNELS, 3, padding=1, padding_mode="reflect"), 8),
    "maximum": (lambda: nn.MaxPool1d(3, 2, 1), 1),
    "average": (lambda: nn.AvgPool1d(3, 1, 1), 2),
    "linear": (lambda: nn.Upsample(scale_factor=2, mode="linear"), 2),
}


@pytest.mark.parametrize("case", EDGES)
def test_only_edges_are_sent(case):
    make, columns = EDGES[case]
    plan = {"mesh": {"s": 4}, "shard": {"inputs.0": [None, None, "s"]}}
    step = assert_cases_train([(make(), (1, CHANNELS, LENGTH))], **plan)
    sent = [x for x in step.report()["collectives"] if x["kind"] != "all_reduce"]
    assert {x["kind"] for x in sent} <= {"shift", "permute"}
    assert 0 < sum(x["bytes_sent"] for x in sent) <= 3 * columns * CHANNELS * 4


@pytest.mark.parametrize(
    "plan",
    [
        {"mesh": {"h": 3, "w": 2}, "shard": {"inputs.0": [None, None, "h", "w"]}},
        {
            "mesh": {"data": 2, "model": 2},
            "shard": {
                "inputs.0": ["data", None, None, None],
                "layers.0.0.weight": ["model", None, None, None],
            },
            "fsdp": "data",
        },
    ],
    ids=["uneven image", "batch and channels"],
)
def test_a_network(plan):
    assert_cases_train([(small_network(), (3, 4, 20, 12))], **plan)


def test_split_filters_and_then_split_channels_take_one_reduction():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 5, 3))
    x = torch.randn(2, 3, 9, 9)
    step = sw.compile(
        model, (x,), mesh={"model": 2}, shard={"0.weight": ["model", None, None, None]}
    )
    assert_close(step(x), model(x))
    assert count_collectives(step) == {"all_reduce": 1}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_report_counts_each_product_once(target):
    with torch.device("meta"):
        model = Function(lambda m, x: m.second(m.first(x)).sum())
        model.first = nn.Conv2d(4, 4, 3, padding=1, groups=4)
        model.second = nn.Conv2d(4, 6, 3, stride=2, padding=1)
        x = torch.randn(8, 4, 16, 16)
    plan = {"mesh": {"data": 2}, "shard": {"inputs.0": ["data", None, None, None]}}
    report = sw.compile(model, (x,), grad=True, target=target, **plan).report()
    first, second = 2 * 8 * 4 * 9 * 16**2, 2 * 8 * 4 * 6 * 9 * 8**2
    assert report["flops_per_device"] == (2 * first + 3 * second) / 2


def test_batch_norm_sees_the_whole_batch():
    model = Function(lambda m, x: m.layers(x).sin().mean())
    model.layers = perturbed(nn.Sequential(nn.Conv1d(2, 3, 3, bias=False), nn.BatchNorm1d(3)))
    reference, batches = copy.deepcopy(model), torch.randn(3, 5, 2, 9)
    optimizers = [torch.optim.SGD(x.parameters(), lr=0.1) for x in (model, reference)]
    plan = {"mesh": {"data": 2}, "shard": {"inputs.0": ["data", None, None]}, "microbatches": 2}
    step = sw.compile(model, (batches[0],), optimizer=optimizers[0], **plan)
    for x in batches:
        step(x)
        reference(x).backward()
        optimizers[1].step()
        optimizers[1].zero_grad()
    assert_close(dict(model.state_dict()), dict(reference.state_dict()))
