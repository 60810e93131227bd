"""Functions of a split dimension whose shards need only the edges of their neighbours."""

import torch
import torch.nn.functional as F
from support import Function

# Each takes [rows, length]. With it comes how many columns a device may send for it.
EDGES = {
    "slice": (lambda x: x[:, 1:], 1),
    "strided slice": (lambda x: x[:, 1::2], 0),
    "label shift": (lambda x: F.pad(x, (0, 1), value=-100.0)[:, 1:], 1),
    "delay": (lambda x: torch.cat([torch.zeros(len(x), 2), x[:, :-2]], 1), 2),
    "pad": (lambda x: F.pad(x, (2, 2), value=0.5), 1),
    "roll": (lambda x: x.roll(1, 1), 2),
    "roll back": (lambda x: x.roll(-5, 1), 10),
    "differences": (lambda x: x[:, 1:] - x[:, :-1], 1),
    "cumsum": (lambda x: x.cumsum(1), 3),
}


def make_model(function, x):
    """A loss in which every element of `function(w * x)` has a weight of its own."""

    def loss(m, x):
        y = function(m.w * x)
        return (y.sin() * torch.arange(1, y.shape[1] + 1)).sum()

    return Function(loss, w=torch.randn_like(x))


def everything(x):
    for function, _ in EDGES.values():
        x = function(x).tanh()
    return x


def split_columns(**mesh):
    return {"mesh": mesh, "shard": {"inputs.0": [None, list(mesh)]}}
