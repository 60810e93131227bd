"""LayerNorm, alone and fused, beside PyTorch's own ops."""

import ctypes
import tempfile
from collections.abc import Callable
from pathlib import Path

import chart
import torch
import torch.nn.functional as F
from race import race

import shardwright as sw
from shardwright.native.compiler import ShardedProgram
from shardwright.native.runtime import LoadedProgram

ROWS, WIDTH, CALLS = 4096, 768, 40


# sw.compile differentiates only a loss, which would add work of its own. So these are in IR.
_TYPES = f"""
!x = tensor<{ROWS}x{WIDTH}xf32>
!w = tensor<{WIDTH}xf32>
!row = tensor<{ROWS}xf32>
"""
_FORWARD = """
func.func @main(%x: !x, %w: !w, %b: !w) -> (!x, !row, !row) {
  %y:3 = nn.layer_norm %x scale %w bias %b axis 1 : (!x, !w, !w) -> (!x, !row, !row)
  return %y#0, %y#1, %y#2 : !x, !row, !row
}
"""
_BACKWARD = """
func.func @main(%g: !x, %x: !x, %mean: !row, %rstd: !row, %w: !w) -> (!x, !w, !w) {
  %d:3 = nn.layer_norm_grad %g, %x, %mean, %rstd scale %w axis 1
      : (!x, !x, !row, !row, !w) -> (!x, !w, !w)
  return %d#0, %d#1, %d#2 : !x, !w, !w
}
"""


def _load(function: str) -> Callable[..., list[torch.Tensor]]:
    with tempfile.TemporaryDirectory() as folder:
        ShardedProgram(_TYPES + function, "", "cpu", "").write_bundle(Path(folder, "bundle"))
        program = LoadedProgram(Path(folder, "bundle"), {}, None)
    return lambda *inputs: list(
        program.run(dict(zip(program.inputs, inputs, strict=True)), local=False).values()
    )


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


def _reuse_memory() -> None:
    """Otherwise malloc may return each result to the system, and page faults are what is timed."""
    trim_threshold, mmap_threshold = -1, -3
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 1 << 30)
    mallopt(mmap_threshold, 32 << 20)


def norms() -> None:
    _reuse_memory()
    (x, other), (scale, bias) = torch.randn(2, ROWS, WIDTH), torch.randn(2, WIDTH)
    forward, backward = _load(_FORWARD), _load(_BACKWARD)

    def ours() -> list[torch.Tensor]:
        y, mean, rstd = forward(x, scale, bias)
        return [y, *backward(other, x, mean, rstd, scale)]

    def theirs() -> list[torch.Tensor]:
        y, mean, rstd = torch.native_layer_norm(x, [WIDTH], scale, bias, 1e-5)
        gradient = torch.ops.aten.native_layer_norm_backward
        return [y, *gradient(other, x, [WIDTH], mean, rstd, scale, bias, [True] * 3)]

    torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=1e-3)
    _compare("LayerNorm, forward and backward", theirs, ours, speed_up=1.2)

    fused = _ResidualNorm()
    compiled = sw.compile(fused, (x, other))
    with torch.no_grad():
        _compare(
            "Bias + dropout + residual + LayerNorm",
            lambda: fused(x, other),
            lambda: compiled(x, other),
            speed_up=3,
        )
