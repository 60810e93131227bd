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

# GPT-2's rows at batch 4 and sequence 128, which stay in the cache, and more, which do not.
ROWS = (512, 4096)
WIDTH, ROWS_PER_ROUND = 768, 1 << 18


# sw.compile differentiates only a loss, which would add work of its own. So these are in IR.
_TYPES = """
!x = tensor<{rows}x{width}xf32>
!w = tensor<{width}xf32>
!row = tensor<{rows}xf32>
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


def _load(function: str, rows: int) -> Callable[..., list[torch.Tensor]]:
    ir = _TYPES.format(rows=rows, width=WIDTH) + function
    with tempfile.TemporaryDirectory() as folder:
        ShardedProgram(ir, "", "cpu", "").write_bundle(Path(folder, "bundle"))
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


def _compare(name: str, rows: int, theirs, ours, speed_up: float) -> None:
    label, calls = f"{name}, {rows} rows", ROWS_PER_ROUND // rows

    def repeat(function) -> None:
        for _ in range(calls):
            function()

    contenders = {"PyTorch": lambda: repeat(theirs), "Shardwright": lambda: repeat(ours)}
    seconds = race(f"{label}, f32, width {WIDTH}, {calls} calls from Python", contenders, 7)
    chart.record(label, seconds["Shardwright"] / seconds["PyTorch"], 1 / speed_up)


def _reuse_memory() -> None:
    """Otherwise malloc may return each result to the system, and page faults are what is timed."""
    trim_threshold, mmap_threshold = -1, -3
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 1 << 30)
    mallopt(mmap_threshold, 32 << 20)


def _measure(rows: int) -> None:
    (x, other), (scale, bias) = torch.randn(2, rows, WIDTH), torch.randn(2, WIDTH)
    forward, backward = _load(_FORWARD, rows), _load(_BACKWARD, rows)

    def ours() -> list[torch.Tensor]:
        y, mean, rstd = forward(x, scale, bias)
        return [y, *backward(other, x, mean, rstd, scale)]

    def theirs() -> list[torch.Tensor]:
        y, mean, rstd = torch.native_layer_norm(x, [WIDTH], scale, bias, 1e-5)
        gradient = torch.ops.aten.native_layer_norm_backward
        return [y, *gradient(other, x, [WIDTH], mean, rstd, scale, bias, [True] * 3)]

    torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=1e-3)
    _compare("LayerNorm, forward and backward", rows, theirs, ours, speed_up=1.2)

    fused = _ResidualNorm()
    compiled = sw.compile(fused, (x, other))
    with torch.no_grad():
        _compare(
            "Bias + dropout + residual + LayerNorm",
            rows,
            lambda: fused(x, other),
            lambda: compiled(x, other),
            speed_up=3,
        )


def norms() -> None:
    _reuse_memory()
    for rows in ROWS:
        _measure(rows)
