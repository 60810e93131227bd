"""A job of two processes, of which only the first may search."""

import copy
import json
import os

import pytest
import torch
from torch import nn

import shardwright as sw
from shardwright.native import compiler

RANK = int(os.environ["OMPI_COMM_WORLD_RANK"])
# The processes disagree on the hardware, as two machines' measurements do.
HARDWARE = {"preset": "h100", "flops": {"f32": 1e8 if RANK == 0 else 1e15}}


def count_searches():
    searches, shard = [], compiler.ShardedProgram.__init__

    def note(self, *args, **kwargs):
        shard(self, *args, **kwargs)
        searches.extend(["search"] * ("search" in json.loads(self.report("json"))))

    compiler.ShardedProgram.__init__ = note
    return searches


def main():
    torch.manual_seed(0)
    searches = count_searches()
    plain = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    x = torch.randn(64, 8)
    expected = torch.autograd.grad(plain(x).sum(), plain[0].weight)[0]

    with pytest.raises(sw.Error, match="in the first process" if RANK else "fit"):
        sw.compile(plain, (x,), devices=2, hardware=HARDWARE | {"memory": 1})

    step = sw.compile(plain, (x,), grad=True, loss=torch.sum, devices=2, hardware=HARDWARE)
    torch.testing.assert_close(step(x)[1]["0.weight"], expected)
    assert len(step.layout("input").shards) == 1
    step(x[:5])

    with pytest.raises(sw.Error, match="the job's number of processes, 2"):
        sw.parallelize(copy.deepcopy(plain), devices=4)
    model = sw.parallelize(copy.deepcopy(plain), devices=2, hardware="h100")
    model(x.chunk(2)[RANK]).sum().backward()
    torch.testing.assert_close(2 * model[0].weight.grad.full_tensor(), expected)
    assert len(searches) == (0 if RANK else 2)


if __name__ == "__main__":
    main()
