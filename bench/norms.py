"""LayerNorm, alone and fused, beside PyTorch's own ops."""

import chart
import torch
import torch.nn.functional as F
from race import race

import shardwright as sw

ROWS, WIDTH, CALLS = 4096, 768, 40


class _Norm(torch.nn.Module):
    """The product with `grad` stands for the rest of a model. `y` is stored, as by PyTorch."""

    def __init__(self) -> None:
        super().__init__()
        self.x = torch.nn.Parameter(torch.randn(ROWS, WIDTH))
        self.norm = torch.nn.LayerNorm(WIDTH)
        self.y = torch.nn.Buffer(torch.zeros(ROWS, WIDTH))

    def forward(self, grad: torch.Tensor) -> torch.Tensor:
        y = self.norm(self.x)
        self.y.copy_(y.detach())
        return (y * grad).sum()


class _ResidualNorm(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(WIDTH))
        self.norm = torch.nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor, residual: torch.Tensor) -> tuple[torch.Tensor, ...]:
        total = residual + F.dropout(x + self.bias, 0.1)
        return total, self.norm(total)


def _compare(label: str, theirs, ours, speed_up: float) -> None:
    def repeat(function) -> None:
        for _ in range(CALLS):
            function()

    contenders = {"PyTorch": lambda: repeat(theirs), "Shardwright": lambda: repeat(ours)}
    seconds = race(f"{label}, f32 [{ROWS}, {WIDTH}], {CALLS} calls from Python", contenders, 7)
    chart.record(label, seconds["Shardwright"] / seconds["PyTorch"], 1 / speed_up)


def norms() -> None:
    x, other = torch.randn(2, ROWS, WIDTH)
    alone, fused = _Norm(), _ResidualNorm()
    differentiated = sw.compile(alone, (other,), grad=True)
    _compare(
        "LayerNorm, forward and backward",
        lambda: torch.autograd.grad(alone.norm(alone.x), list(alone.parameters()), other),
        lambda: differentiated(other),
        speed_up=1.2,
    )
    compiled = sw.compile(fused, (x, other))
    with torch.no_grad():
        _compare(
            "Bias + dropout + residual + LayerNorm",
            lambda: fused(x, other),
            lambda: compiled(x, other),
            speed_up=3,
        )
