"""Layers that slide windows, drawn at random, and a loss in which each of their elements counts."""

import functools
import random

import torch
import torch.nn.functional as F
from support import assert_close, perturbed, pytorch_gradients
from torch import nn

import shardwright as sw


class Branches(nn.Module):
    """Applies each layer to its own input, which it first scales by a parameter of that shape."""

    def __init__(self, cases):
        super().__init__()
        self.functions = [layer for layer, _ in cases]
        self.layers = nn.ModuleList(x for x in self.functions if isinstance(x, nn.Module))
        self.scales = nn.ParameterList(torch.randn(shape) for _, shape in cases)

    def draw_inputs(self):
        return tuple(torch.randn_like(scale) for scale in self.scales)

    def forward(self, *inputs):
        loss = 0
        for layer, scale, x in zip(self.functions, self.scales, inputs, strict=True):
            y = layer(scale * x)
            phases = sum(
                torch.arange(size).view(-1, *[1] * dim) * (0.7 + dim)
                for dim, size in enumerate(reversed(y.shape))
            )
            loss = loss + (y + phases).sin().square().mean()
        return loss


def assert_cases_train(cases, **plan):
    """Returns the step. A case is a layer and its input's shape."""
    model = perturbed(Branches(cases))
    inputs = model.draw_inputs()
    expected_loss, expected = pytorch_gradients(model, *inputs)
    step = sw.compile(model, inputs, grad=True, **plan)
    loss, gradients = step(*inputs)
    assert set(gradients) == set(expected)
    for name, gradient in gradients.items():
        kind, number, *_ = name.split(".")
        layer = (model.layers if kind == "layers" else cases)[int(number)]
        assert_close(gradient, expected[name], name=f"{name} of {layer}")
    assert_close(loss, expected_loss)
    return step


def draw(maker, count, seed=0):
    dice = random.Random(seed)
    return [maker(dice) for _ in range(count)]


def _numbers(dice, rank, *choices):
    return tuple(dice.choice(choices) for _ in range(rank))


def convolution(dice):
    rank, groups = dice.choice([1, 1, 2, 2, 3]), dice.choice([1, 1, 2, 4])
    channels = [groups * dice.choice([1, 2, 3]) for _ in range(2)]
    options = {
        "kernel_size": _numbers(dice, rank, 1, 2, 3, 4),
        "stride": _numbers(dice, rank, 1, 1, 2, 3),
        "dilation": _numbers(dice, rank, 1, 1, 2),
        "padding": _numbers(dice, rank, 0, 1, 2),
        "groups": groups,
        "bias": dice.random() < 0.5,
    }
    shape = (dice.choice([1, 2, 3]), channels[0], *_numbers(dice, rank, 7, 8, 9))
    if dice.random() < 0.3:
        options["output_padding"] = tuple(dice.randrange(x) for x in options["stride"])
        return getattr(nn, f"ConvTranspose{rank}d")(*channels, **options), shape
    if dice.random() < 0.2:
        options |= {"padding": "same", "stride": 1}
    options["padding_mode"] = dice.choice(["zeros"] * 3 + ["reflect", "replicate", "circular"])
    return getattr(nn, f"Conv{rank}d")(*channels, **options), shape


def pool(dice):
    rank, kind = dice.choice([1, 2, 2, 3]), dice.choice(["Max", "Avg"])
    shape = (2, 2, *_numbers(dice, rank, 7, 8, 9))
    if dice.random() < 0.3:
        return getattr(nn, f"Adaptive{kind}Pool{rank}d")(_numbers(dice, rank, 1, 3, 4, 10)), shape
    taps = _numbers(dice, rank, 1, 2, 3, 4)
    options = {
        "stride": dice.choice([None, _numbers(dice, rank, 1, 2, 3)]),
        "padding": tuple(dice.randint(0, x // 2) for x in taps),
        "ceil_mode": dice.random() < 0.5,
    }
    if kind == "Max":
        options["dilation"] = _numbers(dice, rank, 1, 1, 2)
    else:
        options["count_include_pad"] = dice.random() < 0.5
    return getattr(nn, f"{kind}Pool{rank}d")(taps, **options), shape


def interpolation(dice):
    ranks = {"nearest": 1, "nearest-exact": 2, "linear": 1, "bilinear": 2, "bicubic": 2}
    mode, rank = dice.choice([*ranks.items(), ("nearest", 2), ("trilinear", 3)])
    options = {"size": _numbers(dice, rank, 1, 3, 4, 6, 12, 13)}
    if dice.random() < 0.4:
        options = {"scale_factor": _numbers(dice, rank, 0.5, 0.7, 1.0, 1.6, 2.0, 3.0)}
    if "nearest" not in mode:
        options["align_corners"] = dice.random() < 0.4
        # PyTorch 2.10 repeats the first row if it antialiases to a single column.
        is_column = options.get("size", [0])[-1] == 1
        options["antialias"] = rank == 2 and dice.random() < 0.5 and not is_column
    shape = (2, 2, *_numbers(dice, rank, 4, 6, 9))
    return functools.partial(F.interpolate, mode=mode, **options), shape


def small_network():
    """For images of 4 channels, whose sides are multiples of 4."""
    return nn.Sequential(
        nn.Conv2d(4, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.Tanh(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3, stride=2, padding=1, groups=2),
        nn.GroupNorm(2, 8),
        nn.Conv2d(8, 8, 3, padding=1, groups=8),
        nn.ConvTranspose2d(8, 4, 4, stride=2, padding=1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    )
