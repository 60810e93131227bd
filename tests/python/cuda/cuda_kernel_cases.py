"""Each way of mapping a kernel to threads, against PyTorch. test_cuda.py runs these."""

import pytest
import torch
import torch.nn.functional as F
from support import Function, assert_close, assert_gradients_match

import shardwright as sw

# Two roundings to the type.
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2**-7, torch.float16: 2**-10}


def on_cuda(function, *inputs, **options):
    return sw.compile(Function(lambda _, *xs: function(*xs)), inputs, target="cuda", **options)


def assert_each_matches(function, inputs):
    """Applies `function` to every input, in one program."""
    results = on_cuda(lambda *xs: [function(x) for x in xs], *inputs)(*inputs)
    for x, actual in zip(inputs, results, strict=True):
        exact = function(x.float() if x.is_floating_point() else x)
        assert actual.dtype == function(x).dtype
        tolerance = TOLERANCES.get(x.dtype, 0)
        assert_close(actual.to(exact.dtype), exact, tolerance, f"{x.dtype} {list(x.shape)}")


def randoms(shapes, dtype=torch.float32):
    return [torch.randn(shape).to(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_maps_with_tails_broadcasts_and_odd_rows(dtype):
    shapes = [(1, 1), (1, 3), (1, 1027), (5, 8), (7, 30), (5, 259), (2, 3, 260)]
    assert_each_matches(lambda x: x * x[..., :1] + x[..., :1, :], randoms(shapes, dtype))


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_rows_of_every_length(dtype):
    # Part of a warp, a warp, a block, shifted packets, and too long for registers.
    lengths = [1, 2, 7, 24, 33, 256, 768, 1003, 4096]
    shapes = [(3, length) for length in lengths] + [(130, 12), (2, 50257)]
    assert_each_matches(lambda x: x.softmax(-1), randoms(shapes, dtype))


def test_layer_norm_over_several_dimensions_with_a_large_mean():
    inputs = [x + 100 for x in randoms([(3, 5, 8), (2, 3, 7), (2, 6, 260)])]
    assert_each_matches(lambda x: F.layer_norm(x, x.shape[1:]), inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_reductions_over_rows_that_are_adjacent_in_memory(dtype):
    shapes = [(3, 8), (40, 2), (70, 5), (33, 64), (200, 100), (1000, 36), (3, 50, 260), (64, 259)]
    assert_each_matches(lambda x: x.sum(-2), randoms(shapes, dtype))
    assert_each_matches(lambda x: x - x.amax(-2, keepdim=True), randoms(shapes, dtype))


def test_reductions_of_everything_accumulate_in_f32():
    inputs = [torch.rand(size).bfloat16() for size in (5, 1000, 70001)]
    assert_each_matches(lambda x: x.sum(), inputs)


def test_long_sums_do_not_drift():
    def function(x):
        return x.sum(), x.cumsum(0)

    x = torch.full((262147,), 0.1)
    for actual, exact in zip(on_cuda(function, x)(x), function(x.double()), strict=True):
        assert_close(actual.double(), exact)


def test_a_maximum_keeps_a_nan():
    x = torch.randn(3, 700)
    x[1, 433] = torch.nan
    assert on_cuda(lambda x: x.amax(1), x)(x).isnan().tolist() == [False, True, False]


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64], ids=str)
def test_integers_are_signed_and_wrap(dtype):
    limit = torch.iinfo(dtype).max
    inputs = [torch.randint(-limit, limit, shape, dtype=dtype) for shape in [(3, 37), (2, 64)]]

    def function(x):
        return torch.where(x < 0, x * x, x // 3) + x.amin(1, keepdim=True)

    assert_each_matches(function, inputs)


def test_scans():
    inputs = [*randoms([(3, 1), (5, 7), (9, 32), (2, 101)]), torch.randint(-9, 9, (40, 45))]
    assert_each_matches(lambda x: x.cumsum(1), inputs)
    assert_each_matches(lambda x: x.cumsum(0), inputs)


def test_data_movement():
    def function(x):
        return torch.cat([F.pad(x[1:, 1::2], (2, 1, 1, 0)), x, x[:, 3:]], 1).T.contiguous()

    assert_each_matches(function, randoms([(4, 8), (5, 37), (8, 300)]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8], ids=str)
def test_transposes_in_whole_and_partial_tiles(dtype):
    shapes = [(32, 32), (64, 96), (33, 47), (3, 40, 70), (2, 72, 33), (257, 32)]
    inputs = [(9 * x).to(dtype) for x in randoms(shapes)]
    assert_each_matches(lambda x: (x.mT + x[..., 0].unsqueeze(-2)).contiguous(), inputs)


@pytest.mark.parametrize(("tokens", "width"), [(9, 6), (200, 8), (131, 135)])
def test_an_embedding_gradient_adds_repeated_tokens(tokens, width):
    table, scale = torch.randn(11, width), torch.randn(tokens, width)
    model = Function(lambda m, ids, s: (F.embedding(ids, m.table) * s).sum(), table=table)
    assert_gradients_match(model, (torch.randint(11, (tokens,)), scale), target="cuda")


def test_a_failed_check_names_its_cause_and_the_step_goes_on_working():
    table, ids = torch.randn(5, 4), torch.tensor([0, 4])
    step = on_cuda(F.embedding, ids, table)
    with pytest.raises(sw.Error, match="out of range"):
        step(ids + 1, table)
    assert torch.equal(step(ids, table), table[ids])


def test_layer_norm_on_more_rows_than_a_grid_has_in_y():
    assert_each_matches(lambda x: F.layer_norm(x, [4]), randoms([(65536, 4), (70001, 4)]))


def test_a_tensor_of_over_2_to_the_31_elements():
    x = torch.empty(2**31 + 2**20, dtype=torch.int8)
    every = 2**20 - 1
    x[::every] = torch.randint(-100, 100, x[::every].shape)
    assert torch.equal(on_cuda(lambda x: x[::every] + 1, x)(x), x[::every] + 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_sums_down_columns_in_bands_of_rows(dtype):
    def sums(x):
        wide = x.float()
        powers = (wide - wide.amax(-1, keepdim=True)).exp()
        centered = wide - wide.mean((0, 1))
        return torch.stack([each.square().sum((0, 1)) for each in (wide, powers, centered)])

    # Part of a warp, partial packets, rows that are not aligned, and several turns.
    shapes = [(3, 12, 16), (2, 16, 44), (1, 32, 259), (2, 16, 768), (1, 32, 4104)]
    inputs = randoms(shapes, dtype)
    results = on_cuda(lambda *xs: [sums(x) for x in xs], *inputs)(*inputs)
    for x, actual in zip(inputs, results, strict=True):
        assert_close(actual, sums(x), name=str(x.shape))


def test_a_residual_norms_gradients_come_from_bands():
    def loss(m, x):
        total = x + m.offset * m.w
        return (F.layer_norm(total, (72,), m.scale, m.bias) * x).square().mean()

    vectors = {name: torch.randn(72) for name in ("offset", "scale", "bias")}
    model = Function(loss, w=torch.randn(5, 8, 72), **vectors)
    assert_gradients_match(model, (torch.randn(5, 8, 72),), target="cuda")
