"""Runs a model on a mesh with the installed package, and prints the libraries that it loaded."""

from pathlib import Path

import torch

import shardwright as sw

model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 4))
x = torch.randn(5, 8)
step = sw.compile(
    model,
    (x,),
    mesh={"data": 2, "model": 2},
    shard={"input": ["data", None], "0.weight": ["model", None]},
)
torch.testing.assert_close(step(x), model(x))
print(sw.__file__)
print(Path("/proc/self/maps").read_text())
