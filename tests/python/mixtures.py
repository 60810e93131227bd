"""Tiny mixtures of experts, and their plans."""

import torch
from support import BATCH, LENGTH

EXPERTS, SLOTS, WIDTH, INNER = 6, 2, 8, 10


class Mixture(torch.nn.Module):
    """As a user writes one. `ids` take the place of the router's choice."""

    def __init__(self, slots=SLOTS, experts=EXPERTS):
        super().__init__()
        self.slots = slots
        self.norm = torch.nn.LayerNorm(WIDTH)
        self.router = torch.nn.Linear(WIDTH, experts)
        self.up = torch.nn.Parameter(0.3 * torch.randn(experts, 2 * INNER, WIDTH))
        self.down = torch.nn.Parameter(0.3 * torch.randn(experts, WIDTH, INNER))

    def forward(self, x, ids=None):
        rows = self.norm(x).flatten(0, 1)
        scores = self.router(rows).softmax(-1)
        ids = scores.topk(self.slots).indices if ids is None else ids.flatten(0, 1)
        gate, up = torch.einsum("th,tkih->tki", rows, self.up[ids]).chunk(2, -1)
        inner = torch.nn.functional.silu(gate) * up * scores.gather(1, ids)[..., None]
        y = torch.einsum("tki,tkhi->th", inner, self.down[ids])
        return (x + y.view_as(x)).square().mean()


def mixture_plan(mesh, experts="data", **keys):
    inner = "model" if "model" in mesh else None
    shard = {"up": [experts, inner, None], "down": [experts, None, inner]}
    return {"mesh": mesh, "shard": shard | {"x": ["data", None, None]}, **keys}


def mixture_input():
    return torch.randn(BATCH, LENGTH, WIDTH, generator=torch.Generator().manual_seed(0))
