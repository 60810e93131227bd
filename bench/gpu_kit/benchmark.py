"""Times the back end against its targets. parts.py names the table to print."""

import itertools
import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from machine import MISSED_A_TARGET, choose_architectures, on_gpus
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import (
    DROPOUT,
    GPT2,
    KERNELS,
    Attention,
    Function,
    Mixture,
    MixtureSize,
    causal_attention,
    routed_batch,
    sizes,
    sort_by_expert,
    token_batch,
)

import shardwright as sw
from shardwright.native.gpus import architectures_at_hand

BANDWIDTH_TARGET = 0.85
ATTENTION_TARGET = 0.7
EXPERTS_TARGET = 0.7
RUNS = 9

# Where PyTorch computes what the back end is compared with.
torch_device = "cuda" if torch.cuda.is_available() else "cpu"


def verdict(met: bool) -> str:
    if torch_device == "cpu":
        return "-"
    return "met" if met else "MISSED"


def wall_seconds(function: Callable[[], object]) -> float:
    """The median, after three calls to warm up. `function` waits for its work."""
    times = []
    for _ in range(3 + RUNS):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def pytorch_seconds(function: Callable[[], object]) -> float:
    """The median time between two events around one call, as in the runtime's trace."""
    if torch_device == "cpu":
        return wall_seconds(function)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(3 + RUNS)]
    # Nothing waits in between, so the GPU has work while Python launches the next call.
    for event in events:
        function()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(a.elapsed_time(b) / 1e3 for a, b in itertools.pairwise(events[2:]))


def kernel_seconds(
    module: torch.nn.Module, inputs: Sequence[torch.Tensor], **options: Any
) -> tuple[float, int]:
    """The median time of a call's kernels and products, without transfers, and their number."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        step = sw.compile(module, inputs, **on_gpus(trace=trace) | options)
        for _ in range(1 + RUNS):
            step(*inputs)
        step.close()
        events = json.loads(trace.read_text())["traceEvents"]
    spans = [event["dur"] / 1e6 for event in events if event["ph"] == "X"]
    count = len(spans) // (1 + RUNS)
    calls = [sum(spans[first : first + count]) for first in range(count, len(spans), count)]
    return statistics.median(calls), count


def bandwidth() -> bool:
    source = torch.empty(sizes.matrix, dtype=torch.bfloat16, device=torch_device)
    copy = 2 * source.nbytes / pytorch_seconds(partial(torch.empty_like(source).copy_, source))
    print(f"bf16 {list(sizes.matrix)}; a copy moves {copy / 1e9:.0f} GB/s")
    print(
        f"{'':28}{'kernels':>8}{'us':>9}{'of copy':>9}{'PyTorch us':>12}"
        f"{f'>= {BANDWIDTH_TARGET:.0%}':>9}{'faster':>9}"
    )
    met = []
    for name, kernel in KERNELS.items():
        inputs = kernel.inputs(sizes.matrix)
        ours, count = kernel_seconds(Function(kernel.function), inputs)
        theirs = pytorch_seconds(partial(kernel.function, *(x.to(torch_device) for x in inputs)))
        share = kernel.least_bytes(sizes.matrix) / ours / copy
        met += [share >= BANDWIDTH_TARGET, ours < theirs]
        print(
            f"{name:28}{count:8}{ours * 1e6:9.1f}{share:9.0%}{theirs * 1e6:12.1f}"
            f"{verdict(met[-2]):>9}{verdict(met[-1]):>9}"
        )
    return all(met)


def time_attention(
    shape: tuple[int, ...], gpus: str, *, backward: bool
) -> tuple[float, int, float]:
    """Our time and launches, and FlashAttention's time. With `backward`, both compute a loss."""
    model = Attention(shape)
    if backward:
        ours, count = kernel_seconds(model, (), grad=True, architectures=gpus)
    else:
        inputs = [x.detach().clone() for x in model.parameters()]
        ours, count = kernel_seconds(Function(causal_attention), inputs, architectures=gpus)

    peer = Attention(shape).to(torch_device)
    operands = list(peer.parameters())
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION), torch.set_grad_enabled(backward):
        call = (lambda: torch.autograd.grad(peer(), operands)) if backward else peer.attend
        return ours, count, pytorch_seconds(call)


def attention() -> bool:
    print("Causal attention in bf16, on [batch, heads, length, head size]")
    print(
        f"{'':52}{'launches':>9}{'us':>9}{'TFLOP/s':>9}{'FlashAttention us':>19}{'speed':>8}"
        f"{f'>= {ATTENTION_TARGET}x':>9}"
    )
    met = []
    choices = sorted({",".join(architectures_at_hand()), ",".join(choose_architectures())})
    for gpus, shape, backward in itertools.product(choices, sizes.timed_attention, (False, True)):
        ours, count, theirs = time_attention(shape, gpus, backward=backward)
        # Two products forward and five backward, over half of the scores.
        flops = (7 if backward else 2) * math.prod(shape) * shape[2]
        met.append(theirs / ours >= ATTENTION_TARGET)
        name = f"{gpus} {list(shape)} forward{' and backward' if backward else ''}"
        print(
            f"{name:52}{count:9}{ours * 1e6:9.0f}{flops / ours / 1e12:9.0f}{theirs * 1e6:19.0f}"
            f"{theirs / ours:7.2f}x{verdict(met[-1]):>9}"
        )
    return all(met)


def time_mixture(size: MixtureSize, *, backward: bool) -> tuple[float, float]:
    """Our time and PyTorch's, for sorting the tokens, the products and a loss."""
    model, batch = Mixture(size).bfloat16(), list(routed_batch(size).values())
    ours, _ = kernel_seconds(model, batch, grad=backward)
    peer = Mixture(size, sort_by_expert).to(torch_device, torch.bfloat16)
    forward = partial(peer, *(x.to(torch_device) for x in batch))
    with torch.set_grad_enabled(backward):
        weights = list(peer.parameters())
        call = (lambda: torch.autograd.grad(forward(), weights)) if backward else forward
        return ours, pytorch_seconds(call)


def experts() -> bool:
    print("A layer of experts in bf16; with more tokens than experts, forward and backward")
    print(f"{'':80}{'us':>9}{'grouped_mm us':>15}{'speed':>8}{f'>= {EXPERTS_TARGET}x':>9}")
    met = []
    for size in sizes.timed_mixtures:
        ours, theirs = time_mixture(size, backward=size.tokens > size.experts)
        met.append(theirs / ours >= EXPERTS_TARGET)
        print(
            f"{size!s:80}{ours * 1e6:9.0f}{theirs * 1e6:15.0f}{theirs / ours:7.2f}x"
            f"{verdict(met[-1]):>9}"
        )
    return all(met)


def step() -> bool:
    model, batch = GPT2(sizes.timed, DROPOUT), token_batch(sizes.timed)
    optimizer = torch.optim.AdamW(model.parameters())
    # With f32 master weights, like PyTorch's autocast.
    precision = {"compute": "bf16"}
    compiled = sw.compile(model, (), batch, optimizer=optimizer, precision=precision, **on_gpus())
    ours = wall_seconds(lambda: compiled(**batch).item())
    compiled.close()
    print(f"bf16 GPT-2 step with dropout and AdamW, {sizes.timed}")
    print(f"{'Shardwright':16}{ours * 1e3:9.1f} ms")

    peer = GPT2(sizes.timed, DROPOUT).to(torch_device)
    optimizer = torch.optim.AdamW(peer.parameters(), fused=True)

    def train(forward: Callable[..., torch.Tensor]) -> float:
        with torch.autocast(torch_device, torch.bfloat16):
            loss = forward(**{name: x.to(torch_device) for name, x in batch.items()})
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    print(f"{'eager PyTorch':16}{wall_seconds(partial(train, peer)) * 1e3:9.1f} ms")
    if torch_device == "cpu":
        return False
    theirs = wall_seconds(partial(train, torch.compile(peer)))
    print(f"{'torch.compile':16}{theirs * 1e3:9.1f} ms   no slower: {verdict(ours <= theirs)}")
    return ours <= theirs


if __name__ == "__main__":
    table = {table.__name__: table for table in (bandwidth, attention, experts, step)}[sys.argv[1]]
    if torch_device == "cpu":
        print("PyTorch sees no GPU, so these comparisons say nothing of the targets.")
        table()
    else:
        print(torch.cuda.get_device_name())
        sys.exit(0 if table() else MISSED_A_TARGET)
