"""A torch.autograd.Function trains with its own backward()."""

import copy
import subprocess

import pytest
import torch
from support import Function, assert_close, assert_gradients_match, pytorch_gradients
from torch import nn
from torch.utils.checkpoint import checkpoint

import shardwright as sw

SPLIT = {
    "mesh": {"data": 2, "model": 2},
    "shard": {"inputs.0": ["data", None], "w": [None, "model"]},
    "fsdp": "data",
}


def define(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Mine", (torch.autograd.Function,), members).apply


def saving(forward):
    def save(context, *args):
        context.save_for_backward(*args)
        return forward(*args)

    return save


straight_through = define(lambda _, x: (4 * x).floor() / 4, lambda _, grad: grad)
reverse = define(lambda _, x: x.view_as(x), lambda _, grad: -0.5 * grad)
# Its backward() is not linear, and sums over both split dimensions.
normalize = define(lambda _, x: x, lambda _, grad: (grad / grad.norm()).clamp(-0.2, 0.2))
cube = define(saving(lambda x: x**3), lambda c, grad: grad * 3 * c.saved_tensors[0] ** 2)
# The second gradient is left for autograd to sum.
shift = define(lambda _, x, b: x + b, lambda _, grad: (grad, 2 * grad))
only_first = define(lambda _, x, b: x * b, lambda _, grad: (grad, None))


class Several(torch.autograd.Function):
    @staticmethod
    def forward(x, scale=3.0):
        return x * scale, x.argmax(1), x.exp(), "text", x.tanh(), x.cos()

    @staticmethod
    def setup_context(context, inputs, outputs):
        context.scale = inputs[1]
        context.save_for_backward(outputs[2])
        context.mark_non_differentiable(outputs[4])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, first, index, second, text, constant, unused):
        assert context.needs_input_grad == (True, False)
        assert text is None
        return first * context.scale + second * context.saved_tensors[0] + constant + unused, None


def several(x):
    first, index, second, _, constant, _ = Several.apply(x)
    return first * index[:, None] + second * constant


class DoubleInPlace(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(context, grad):
        return grad * 5


def in_place(x):
    DoubleInPlace.apply(x)
    return x


class Overwriting(torch.autograd.Function):
    """Its backward() reuses the memory of its result, which the forward pass still reads."""

    @staticmethod
    def forward(context, x):
        context.result = x.exp()
        return context.result.clone()

    @staticmethod
    def backward(context, grad):
        context.result[:, :2].neg_()
        return context.result.mul_(grad)


def with_no_grad_inside(context, x):
    with torch.no_grad():
        return x.sin()


def in_autocast(x):
    with torch.autocast("cpu", enabled=False):
        skip = x.tanh()
        return cube(x) + skip


USES = {
    "straight through": lambda m, h: straight_through(h),
    "reversed": lambda m, h: reverse(h) + h.sin(),
    "not linear": lambda m, h: normalize(h),
    "in a row": lambda m, h: cube(reverse(cube(h.tanh()))),
    "broadcast": lambda m, h: shift(h, m.b),
    "none": lambda m, h: only_first(h, m.b) + m.b,
    "several results": lambda m, h: several(h),
    "in place": lambda m, h: in_place(h),
    "overwriting": lambda m, h: Overwriting.apply(h),
    "no_grad inside": lambda m, h: define(with_no_grad_inside, lambda _, g: 2 * g)(h) * h,
    "closure": lambda m, h: define(lambda _, x: x * m.b, lambda _, g: g * m.b)(h) + m.b,
    "autocast": lambda m, h: in_autocast(h),
    "checkpoint": lambda m, h: checkpoint(lambda x: cube(x.tanh()).sin(), h, use_reentrant=False),
    "reentrant": lambda m, h: checkpoint(lambda x: cube(x.tanh()).sin(), h, use_reentrant=True),
}


def make(use):
    def forward(m, x):
        return (use(m, x @ m.w) * x[:, :1] + m.b.detach()).sin().sum() + m.b.sum()

    return Function(forward, w=torch.randn(4, 7) / 2, b=torch.randn(7))


@pytest.mark.parametrize("use", USES)
def test_gradients(use):
    assert_gradients_match(make(USES[use]), (torch.randn(5, 4),), **SPLIT)


def test_sizes_that_vary():
    model = make(lambda m, h: shift(normalize(cube(h)), m.b))
    step = sw.compile(model, (torch.randn(5, 4),), grad=True, **SPLIT)
    for rows in (5, 11, 9, 10):
        x = torch.randn(rows, 4)
        assert_close(step(x)[1], pytorch_gradients(model, x)[1])


@pytest.mark.parametrize("precision", ["bf16", {"compute": "bf16"}])
def test_precision(precision):
    model, x = make(lambda m, h: shift(reverse(cube(h.tanh())), m.b)), torch.randn(5, 4)
    expected = pytorch_gradients(model, x)[1]
    _, gradients = sw.compile(model, (x,), grad=True, precision=precision)(x)
    assert_close({name: x.float() for name, x in gradients.items()}, expected, 0.05)


class Layer(nn.Linear):
    def forward(self, x):
        return cube(reverse(super().forward(x)).tanh())


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer(4, 4) for _ in range(2))

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x)
        return x.square().mean()


def test_stages_and_recomputation():
    plan = {"mesh": {"stage": 2}, "stages": "stage", "microbatches": 2, "recompute": True}
    assert_gradients_match(Stack(), (torch.randn(6, 4),), **plan)


def test_the_users_own_loop():
    model, x = Stack(), torch.randn(6, 4)
    expected = pytorch_gradients(model, x)[1]
    sw.parallelize(model, mesh={"data": 2}, shard={"x": ["data", None]})(x).backward()
    assert_close({name: x.grad for name, x in model.named_parameters()}, expected)


def test_a_parameter_without_a_gradient_is_not_decayed():
    model = Function(lambda m, x: only_first(x * m.w, m.b).sum(), w=torch.randn(3), b=torch.ones(3))
    expected, x = copy.deepcopy(model), torch.randn(3)
    optimizer = torch.optim.AdamW(expected.parameters(), lr=0.1)
    expected(x).backward()
    optimizer.step()
    sw.compile(model, (x,), optimizer=torch.optim.AdamW(model.parameters(), lr=0.1))(x)
    assert_close(model.state_dict(), expected.state_dict())


def test_an_exported_model_also_runs_without_gradients(tmp_path):
    sw.export(Stack(), (torch.randn(6, 4),), tmp_path / "model.mlir")
    (tmp_path / "plan.yaml").write_text("{mesh: {data: 2}, shard: {x: [data, null]}, strict: true}")
    assert "nn.with_gradient" in (tmp_path / "model.mlir").read_text()
    subprocess.run(["spmd-check", "model.mlir", "--plan", "plan.yaml"], cwd=tmp_path, check=True)


def test_a_backward_that_never_runs_may_be_anything():
    inverse = define(lambda _, x: x.floor(), lambda _, grad: torch.linalg.inv(grad[:4, :4]).item())
    model = make(lambda m, h: cube(h) * inverse(h).detach())
    assert_gradients_match(model, (torch.randn(5, 4),))


SEEN = {}


def storing(_, grad):
    SEEN["grad"] = grad
    return grad


def running_autograd(context, grad):
    with torch.enable_grad():
        x = context.saved_tensors[0].detach().requires_grad_()
        return torch.autograd.grad(x.sin(), x, grad)


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda _, grad: grad if grad.sum() > 0 else None, r"functions.py:\d+: .*a branch"),
        (lambda _, grad: (grad, grad), "2 gradients for 1 arguments"),
        (lambda _, grad: grad[:2], r"cannot import Mine.backward\(\)"),
        (torch.autograd.Function.backward, "must implement either the backward or vjp"),
        (running_autograd, "runs autograd itself"),
        (storing, "stores a tensor"),
    ],
)
def test_refusals(backward, message):
    apply = define(saving(torch.sin), backward)
    model, x = make(lambda m, h: apply(h)), torch.randn(5, 4)
    with pytest.raises(sw.Error, match=message):
        sw.compile(model, (x,), grad=True)
    assert_close(sw.compile(model, (x,))(x), model(x))


def test_a_backward_may_not_write_to_a_buffer():
    model = make(lambda m, h: define(lambda _, x: x, lambda _, g: g * m.count.add_(1))(h))
    model.register_buffer("count", torch.zeros(()))
    with pytest.raises(sw.Error, match="writes to an input, a parameter or a buffer"):
        sw.compile(model, (torch.randn(5, 4),), grad=True)
