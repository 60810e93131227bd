"""Sorts, scatters, scans, views, unsigned bytes, the CTC loss and torch.cond, against PyTorch."""

import copy

import pytest
import safetensors.torch
import torch
from indexed_cases import (
    CASES,
    assert_kind_matches,
    assert_long_rows_match,
    assert_step_matches,
    count_experts,
    ctc_of_selected,
    make_inputs,
    make_model,
    plain_cond,
)
from support import Function, assert_close, count_collectives, pytorch_gradients
from torch.nn import functional

import shardwright as sw


def run(function, *inputs):
    return sw.compile(Function(lambda _, *x: function(*x)), inputs)(*inputs)


@pytest.mark.filterwarnings("error:the step is")
@pytest.mark.parametrize("kind", CASES)
def test_split_unevenly_and_with_other_sizes(kind):
    step, model = assert_kind_matches(kind, ["rows", "columns", None])
    for rows in (8, 7):
        assert_step_matches(step, model, make_inputs(rows, seed=rows))


def test_long_rows():
    assert_long_rows_match(torch.float32)


@pytest.mark.parametrize("case", [count_experts, ctc_of_selected, CASES["scatters"]["amax False"]])
def test_tokens_stay_on_their_devices(case):
    plan = {"mesh": {"data": 4}, "shard": {"inputs.*": ["data", None, None]}}
    model = make_model({"case": lambda x, ids: case(x, ids).sum()})
    step = sw.compile(model, make_inputs(64), grad=True, **plan)
    assert set(count_collectives(step)) == {"all_reduce"}


def test_the_elementary_functions_are_accurate_near_zero():
    x = torch.logspace(-30, -0.1, 500)
    functions = (torch.expm1, torch.sinh, torch.asinh, torch.atanh, torch.asin, torch.atan)
    actual = run(lambda x: [f(x) for f in functions], torch.cat([x, -x]))
    expected = [f(torch.cat([x, -x]).double()).float() for f in functions]
    torch.testing.assert_close(actual, expected, rtol=5e-7, atol=0)


def test_the_logarithm_of_a_power_is_whole():
    twos, tens = torch.arange(-100.0, 100), torch.arange(11.0)
    actual = run(lambda x, y: (x.log2(), y.log10()), 2**twos, 10**tens)
    torch.testing.assert_close(actual, (twos, tens), rtol=0, atol=0)


def write_pair(x, i, j):
    y = x.clone()
    y[i, j] = 1.0
    return y


@pytest.mark.parametrize("function", [write_pair, lambda x, i, j: x[i, j]])
def test_an_index_out_of_range_is_reported_with_its_own_dimension(function):
    x, fine, large = torch.zeros(3, 4), torch.tensor([0, 1]), torch.tensor([0, 4])
    step = sw.compile(Function(lambda _, *inputs: function(*inputs)), (x, fine, fine))
    with pytest.raises(sw.Error, match=r"dimension 0, of size 3, at .*\.py:\d+"):
        step(x, large, fine)
    with pytest.raises(sw.Error, match="dimension 1, of size 4"):
        step(x, fine, large)


def spell(labels, frames, counts):
    return functional.ctc_loss(torch.zeros(4, 1, 3), labels[None], frames, counts)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: n.bincount(minlength=3), "from 0 to 2 here; give it a larger minlength"),
        (lambda n: n.scatter_add(0, n, n), "a scatter index is out of range"),
        (lambda n: n.scatter_reduce(0, n, n, "prod"), "a scatter index is out of range"),
        (lambda n: n.masked_scatter(n > 0, n[:2]), "selects more places than there are values"),
        (lambda n: n.index_put((n > 0,), n[:2]), "as many places as there are values"),
        (lambda n: spell(n, n[:1], n[2:]), "a label is out of range: there are 3 classes"),
        (lambda n: spell(n * 0, 2 * n[2:], n[:1]), "an input length is out of range"),
        (lambda n: spell(n * 0, n[:1], n[2:] + 1), "a target length is out of range"),
    ],
)
def test_what_pytorch_raises_at_run_time_is_an_error(function, message):
    with pytest.raises(sw.Error, match=message):
        run(function, torch.tensor([1, 2, 3]))


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_takes_joined_labels_and_lists(zero_infinity):
    """The second row has more labels than frames, and the last has none."""

    def losses(module, labels):
        lengths = [6, 6, 5], [3, 9, 0]
        options = {"reduction": "none", "zero_infinity": zero_infinity}
        alone = functional.ctc_loss(module.x[:, 0], labels[:2], [4], [2], **options)
        return functional.ctc_loss(module.x, labels, *lengths, **options) + alone

    model, labels = (
        Function(losses, x=torch.randn(6, 3, 4).log_softmax(2)),
        torch.arange(12) % 3 + 1,
    )
    assert_close(sw.compile(model, (labels,))(labels), model(labels).detach())
    gradients = sw.compile(model, (labels,), grad=True, loss=torch.sum)(labels)[1]
    model(labels).sum().backward()
    torch.testing.assert_close(gradients["x"], model.x.grad, equal_nan=True)


class Pixels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([250, 3, 128, 0, 77], dtype=torch.uint8))

    def forward(self, image):
        self.total += image.amax(0)
        return torch.maximum(image, self.total), image.float()


def test_unsigned_bytes_go_in_and_out_and_into_files(tmp_path):
    model, image = Pixels(), torch.randint(256, (3, 5), dtype=torch.uint8)
    reference = copy.deepcopy(model)
    plan = {"mesh": {"x": 2}, "shard": {"image": ["x", None]}}
    step = sw.compile(model, (image,), **plan)
    torch.testing.assert_close(step(image), reference(image))
    step.save_weights(tmp_path / "weights")
    torch.testing.assert_close(
        safetensors.torch.load_file(tmp_path / "weights"), reference.state_dict()
    )
    loaded = sw.compile(Pixels(), (image,), weights=tmp_path / "weights", **plan)
    torch.testing.assert_close(loaded(image), reference(image))


def choose(module, x):
    return torch.cond(x.sum() > 0, lambda y: y * module.a, lambda y: y.cos() * module.b, (x,)).sum()


def test_cond_gives_the_side_that_does_not_run_gradients_of_zero():
    """So, as in PyTorch, the optimizer decays its parameters."""
    model, x = Function(choose, a=torch.randn(4), b=torch.randn(4)), torch.rand(6, 4)
    idle = model.b.detach().clone()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, weight_decay=1)
    sw.compile(model, (x,), optimizer=optimizer, microbatches=2)(x)
    assert_close(model.b.detach(), idle / 2)


def test_a_side_of_cond_may_change_its_own_tensors_and_read_a_changed_view():
    def loss(module, x):
        y = x * module.w
        row = y[0]
        y += 1

        def side(z):
            own = z * row
            own[1] = 0
            with torch.no_grad():
                scale = module.w.sum()
            return own * scale

        return (torch.cond(x[0, 0] > 0, side, lambda z: z * row, (y,)) * row).sum()

    model, x = Function(loss, w=torch.randn(3)), torch.rand(2, 3)
    step = sw.compile(model, (x,), grad=True)
    for sign in (1, -1):
        with plain_cond():
            expected = pytorch_gradients(model, sign * x)
        torch.testing.assert_close(step(sign * x), expected)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, grad):
        return 2 * grad


def test_gradients_reach_the_first_side_of_cond_alone():
    def loss(module, x):
        return torch.cond(x.sum() > 0, lambda y: Doubled.apply(module.w) * y, torch.sin, (x,)).sum()

    model, x = Function(loss, w=torch.randn(3)), torch.rand(3)
    assert_close(sw.compile(model, (x,), grad=True)(x)[1]["w"], 2 * x)
    sw.parallelize(model)(x).backward()
    assert_close(model.w.grad, 2 * x)


def test_a_write_to_the_result_of_a_dropout_that_is_off_reaches_its_input():
    def written(x):
        y = x * 2
        functional.dropout(y, 0.5, training=False)[0].relu_()
        functional.dropout1d(y, 0.0).mul_(3)
        functional.alpha_dropout(y, 0.5, training=False).add_(1)
        return y

    x = torch.randn(2, 3, 4)
    assert_close(run(written, x), written(x))


def keep(x):
    kept = []
    torch.cond(x.sum() > 0, lambda: kept.append(x.sin()) or x * 2, lambda: x * 3)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.cond(x[0] > 0, torch.sin, torch.sum, (x,)), "the same shapes and types"),
        (
            lambda x: torch.cond(x[0] > 0, torch.sin, torch.cos_, (x * 2,)),
            "from outside it in place",
        ),
        (keep, "keeps a tensor in Python's state"),
    ],
)
def test_what_cond_does_not_allow_is_refused(function, message):
    with pytest.raises(sw.Error, match=message):
        run(function, torch.randn(3))
