"""What the tests of the schedule `zero_bubble` share."""

import torch
from torch import nn

STAGES = {"axis": "stage", "schedule": "zero_bubble"}


class Stack(nn.Module):
    """Equal layers, whose three passes have equal arithmetic."""

    def __init__(self, layers, width, expansion=None):
        super().__init__()
        torch.manual_seed(0)

        def make():
            if expansion is None:
                return nn.Sequential(nn.Linear(width, width), nn.Tanh())
            inner = expansion * width
            parts = nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width)
            return nn.Sequential(*parts)

        self.layers = nn.Sequential(*(make() for _ in range(layers)))

    def forward(self, x):
        return self.layers(x).square().mean()


def count_deferred(step):
    """For each stage, the most microbatches whose deferred pass is due."""
    return [stage.get("deferred_microbatches", 0) for stage in step.report()["stages"]]
