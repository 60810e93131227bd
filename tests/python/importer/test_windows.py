"""Convolutions, pools, interpolation and the layers around them on one device, against PyTorch."""

import copy
import functools

import pytest
import torch
import torch.nn.functional as F
import window_cases
from support import Function, assert_close, count_traces, pytorch_gradients
from torch import nn
from window_cases import Branches, assert_cases_train, draw, small_network

import shardwright as sw


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("kind", ["convolution", "pool", "interpolation"])
def test_random_layers(kind):
    assert_cases_train(draw(getattr(window_cases, kind), 20))


def test_the_layers_around_them():
    grid = torch.rand(2, 3, 5, 2) * 2.4 - 1.2
    layers = [
        nn.Conv2d(4, 3, 2, stride=2),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3, groups=2), dim=2),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4, affine=True),
        nn.LocalResponseNorm(3),
        nn.PixelShuffle(2),
        nn.Unfold((2, 3), dilation=(2, 1), padding=1, stride=(1, 2)),
        lambda x: F.fold(
            x.view(2, 16, 12), (5, 7), 2, dilation=(2, 1), padding=(0, 1), stride=(1, 2)
        ),
        functools.partial(F.avg_pool2d, kernel_size=3, divisor_override=2),
        functools.partial(F.pad, pad=(0, 3, 2, 1), mode="reflect"),
        functools.partial(F.grid_sample, grid=grid, align_corners=False),
    ]
    assert_cases_train([(layer, (2, 4, 6, 8)) for layer in layers])


def test_of_equal_maxima_the_first_wins():
    def pool(m, x):
        return *F.max_pool2d_with_indices(x, 3, 2, 1), *F.adaptive_max_pool2d(x, 4, True)

    x = torch.randint(3, (2, 2, 7, 9)).float()
    x[0, 0], x[1, 1, 3, 3] = -torch.inf, torch.nan
    for actual, expected in zip(sw.compile(Function(pool), (x,))(x), pool(None, x), strict=True):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_channel_dropout_drops_whole_channels():
    x = torch.ones(8, 16, 3, 3)
    y = sw.compile(nn.Dropout2d(0.5), (x,))(x).flatten(2)
    assert torch.equal(y.amin(2), y.amax(2))
    assert set(y.unique().tolist()) == {0, 2}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bits_are_as_near_as_autocast(dtype):
    model = Branches([(small_network(), (4, 4, 8, 8))])
    inputs = model.draw_inputs()
    _, exact = pytorch_gradients(model, *inputs)
    with torch.autocast("cpu", dtype):
        _, autocast = pytorch_gradients(model, *inputs)
    step = sw.compile(model, inputs, grad=True, precision={"compute": dtype})
    _, ours = step(*inputs)

    def distance(gradients):
        return sum((gradients[name] - x).square().sum() for name, x in exact.items()).sqrt()

    assert distance(ours) < 2 * distance(autocast)
    # The convolutions did round: f32 would be nearer than this.
    assert distance(ours) > 1e-5 * distance(dict.fromkeys(exact, 0))


def test_a_model_converted_to_16_bits():
    model, x = small_network().eval(), torch.randn(2, 4, 8, 8)
    step = sw.compile(copy.deepcopy(model), (x,), precision="bf16")
    assert_close(step(x).float(), model(x), 0.03)


def test_the_batch_and_the_length_may_vary(monkeypatch):
    layers = nn.Sequential(
        nn.Conv1d(3, 4, 5, stride=2, padding=1),
        nn.GroupNorm(2, 4),
        nn.Conv1d(4, 4, 4, padding=3, groups=4),
        nn.MaxPool2d((1, 3), 1, (0, 1)),
        nn.ConvTranspose1d(4, 2, 3, stride=2),
        nn.AvgPool1d(3, 1, 1, count_include_pad=False),
    )
    model = Function(lambda m, x: m.layers(x).sin().mean())
    model.layers = layers
    step = sw.compile(model, (torch.randn(4, 3, 40),), grad=True)
    traces = count_traces(monkeypatch)
    for batch, length in [(3, 37), (2, 22), (4, 31)]:
        x = torch.randn(batch, 3, length)
        for actual, expected in zip(step(x), pytorch_gradients(model, x), strict=True):
            assert_close(actual, expected)
    assert len(traces) == 1


def test_integers_are_refused():
    x = torch.ones(1, 1, 4, dtype=torch.int64)
    with pytest.raises(sw.Error, match=r"conv1d.default with the type torch.int64"):
        sw.compile(Function(lambda m, x: F.conv1d(x, x)), (x,))


def test_bytes_are_not_interpolated():
    def function(m, x):
        return F.interpolate(x, 3, mode="bilinear") + F.interpolate(
            x, 3, mode="bicubic", antialias=True
        )

    with pytest.raises(sw.Error, match=r"(?s)(uint8; interpolate its float\(\).*){2}"):
        sw.compile(Function(function), (torch.ones(1, 1, 4, 4, dtype=torch.uint8),))


def test_an_infinity_reaches_only_the_windows_that_cover_it():
    def function(m, x):
        return (
            F.interpolate(x, (2, 3), mode="bilinear", antialias=True),
            F.interpolate(x, (2, 11), mode="bicubic", antialias=True),
            F.interpolate(x, scale_factor=(1, 1.1), mode="bilinear")[:, :, :1].isfinite(),
            F.adaptive_avg_pool2d(x, (2, 5)),
        )

    x = (
        torch.where(torch.eye(7, dtype=torch.bool), -torch.inf, 1)
        .view(7, 1, 1, 7)
        .repeat(1, 1, 2, 1)
    )
    actual = sw.compile(Function(function), (x,))(x)
    torch.testing.assert_close(actual, function(None, x), equal_nan=True)


def test_a_bicubic_scale_that_keeps_the_size_has_its_true_gradient():
    """PyTorch's backward takes it for a copy. It is linear, so differences of 1 are exact."""

    def loss(x):
        return (F.interpolate(x, scale_factor=1.1, mode="bicubic") * weights).sum()

    x, weights = torch.randn(2, 1, 1, 3, 4)
    _, gradients = sw.compile(Function(lambda m, y: loss(m.x + y), x=x), (0 * x,), grad=True)(0 * x)
    differences = [loss(x + step) - loss(x) for step in torch.eye(12).view(12, *x.shape)]
    assert_close(gradients["x"], torch.stack(differences).view_as(x))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_keeps_the_batch_split(mode):
    def function(m, x, grid):
        x, grid = x * m.x, grid + m.grid
        results = [
            F.grid_sample(x, grid[..., :2], mode, padding, align_corners)
            for padding in ("zeros", "border", "reflection")
            for align_corners in (False, True)
        ]
        if mode != "bicubic":
            results.append(F.grid_sample(x.view(3, 2, 2, 2, 5), grid[:, None], mode, "zeros", True))
        return sum(y.sin().mean() for y in results)

    inputs = torch.randn(3, 2, 4, 5), 1.2 * torch.randn(3, 3, 2, 3)
    model = Function(function, x=torch.randn(2, 4, 5), grid=torch.zeros(3, 2, 3))
    step = sw.compile(
        model, inputs, grad=True, mesh={"data": 2}, shard={"inputs.*": ["data", None, None, None]}
    )
    loss, gradients = pytorch_gradients(model, *inputs)
    actual_loss, actual = step(*inputs)
    assert_close(actual_loss, loss)
    assert_close(actual, gradients)
    assert {x["kind"] for x in step.report()["collectives"]} == {"all_reduce"}


@pytest.mark.parametrize("split", [["x", None, None, None], [None, "x", None, None]])
def test_instance_norm_and_unpooling_keep_the_batch_or_the_channels_split(split):
    def function(m, x):
        return F.max_unpool2d(*F.max_pool2d(m.norm(x), 2, return_indices=True), 2)

    model, x = Function(function), torch.randn(3, 5, 4, 6)
    model.norm = nn.InstanceNorm2d(5)
    step = sw.compile(model, (x,), mesh={"x": 2}, shard={"inputs.0": split})
    assert_close(step(x), model(x))
    assert not step.report()["collectives"]


def test_instance_norm_tracks_its_statistics():
    model, x = nn.InstanceNorm1d(3, affine=True, track_running_stats=True), torch.randn(3, 3, 5)
    reference = copy.deepcopy(model)
    step = sw.compile(model, (x,), mesh={"x": 2}, shard={"input": ["x", None, None]})
    for training in (True, False):
        model.train(training)
        assert_close(step(x), reference.train(training)(x))
        assert_close(dict(model.state_dict()), dict(reference.state_dict()))
