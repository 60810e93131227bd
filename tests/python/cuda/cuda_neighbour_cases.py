"""Shifts and permutes of pairs over NCCL. test_cuda.py runs these."""

import pytest
import torch
from neighbour_cases import everything, make_model, split_columns
from support import assert_close, count_collectives, pytorch_gradients

import shardwright as sw


@pytest.mark.multigpu
def test_edges_and_their_gradients():
    model = make_model(everything, x := torch.randn(3, 61))
    step = sw.compile(model, (x,), target="cuda", grad=True, **split_columns(s=4))
    assert {"shift", "permute"} <= set(count_collectives(step))
    for x in torch.randn(3, 3, 61):
        for actual, expected in zip(step(x), pytorch_gradients(model, x), strict=True):
            assert_close(actual, expected)
