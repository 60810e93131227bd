"""What the tests of the schedule `zero_bubble` share."""

import random

import torch
from support import assert_gradients_match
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


class _Graph(nn.Module):
    """Each layer joins its result with any earlier one. Some are frozen, or share a weight."""

    def __init__(self, dice, layers, width=48):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        functions = [torch.tanh, torch.sin, nn.functional.gelu, lambda x: x]
        joins = [torch.add, torch.mul, lambda x, _: x]
        self.wiring = [
            (dice.choice(functions), dice.choice(joins), dice.randint(0, i)) for i in range(layers)
        ]
        for layer in self.layers[:-1]:
            layer.requires_grad_(dice.random() > 0.2)
            if dice.random() < 0.2:
                layer.weight = dice.choice(self.layers).weight

    def forward(self, x):
        values = [x]
        for layer, (function, join, other) in zip(self.layers, self.wiring, strict=True):
            values.append(join(function(layer(values[-1])), values[other]))
        return values[-1].square().mean()


def assert_random_graph_trains(seed, **options):
    """Returns the step."""
    dice = random.Random(seed)
    torch.manual_seed(seed)
    stages, each, microbatches = dice.randint(2, 4), dice.randint(1, 3), dice.randint(2, 7)
    layers = {f"layers.{i}": i // each for i in range(stages * each)}
    plan = {"mesh": {"stage": stages}, "stages": STAGES | {"layers": layers}}
    plan |= {"microbatches": microbatches, "recompute": dice.random() < 0.3}
    x = torch.randn(dice.randint(2 * microbatches, 40), 48)
    return assert_gradients_match(_Graph(dice, len(layers)), (x,), **plan, **options)
