"""Convolutions as products with their windows, and pools. test_cuda.py runs these."""

import pytest
import torch
from support import Function
from torch import nn
from window_cases import assert_cases_train, convolution, draw, small_network

import shardwright as sw


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_random_convolutions():
    assert_cases_train(draw(convolution, 6, seed=1), target="cuda")


@pytest.mark.multigpu
def test_a_network_on_a_split_image():
    plan = {"mesh": {"h": 2}, "shard": {"inputs.0": [None, None, "h", None]}}
    assert_cases_train([(small_network(), (2, 4, 12, 8))], target="cuda", **plan)


def test_a_long_filter_runs_in_tiles():
    assert_cases_train([(nn.Conv1d(8, 2, 128, padding=64), (1, 8, 4200))], target="cuda")


def test_temporaries_do_not_grow_with_the_taps():
    def count_temporaries(taps):
        with torch.device("meta"):
            model = Function(lambda m, x: m.layers(x).square().sum())
            model.layers = nn.Sequential(*(nn.Conv1d(64, 64, taps, padding="same") for _ in "abc"))
            x = torch.randn(4, 64, 16384)
        return sw.compile(model, (x,), grad=True, target="cuda").report()[
            "temporary_bytes_per_device"
        ]

    assert count_temporaries(31) < 1.5 * count_temporaries(5)
