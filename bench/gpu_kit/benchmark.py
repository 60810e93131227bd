"""Times the back end against its targets. run.py names the tables to print."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from programs import call, load, sizes, torch_device
from workloads import DROPOUT, GPT2, KERNELS, token_batch

BANDWIDTH_TARGET = 0.85
RUNS = 9


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def wall_seconds(function) -> float:
    """The median, after three calls to warm up. `function` waits for its work."""
    times = []
    for _ in range(3 + RUNS):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def pytorch_seconds(function, *inputs) -> float:
    """The median time between two events around one call, as in the runtime's trace."""
    if torch_device == "cpu":
        return wall_seconds(lambda: function(*inputs))
    times = []
    for _ in range(1 + RUNS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        function(*inputs)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3)
    return statistics.median(times[1:])


def kernel_seconds(name: str, inputs: list[torch.Tensor]) -> tuple[float, int]:
    """The median time of a call's kernels, without the transfers, and their number."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        program = load(name, trace=trace)
        for _ in range(1 + RUNS):
            call(program, *inputs)
        program.close()
        events = json.loads(trace.read_text())["traceEvents"]
    spans = [event["dur"] / 1e6 for event in events if event["ph"] == "X"]
    count = len(spans) // (1 + RUNS)
    calls = [sum(spans[first : first + count]) for first in range(count, len(spans), count)]
    return statistics.median(calls), count


def kernels() -> None:
    source = torch.empty(sizes.matrix, dtype=torch.bfloat16, device=torch_device)
    copy = 2 * source.nbytes / pytorch_seconds(torch.empty_like(source).copy_, source)
    print(f"bf16 {list(sizes.matrix)}; a copy moves {copy / 1e9:.0f} GB/s")
    print(
        f"{'':28}{'kernels':>8}{'us':>9}{'of copy':>9}{'PyTorch us':>12}"
        f"{f'>= {BANDWIDTH_TARGET:.0%}':>9}{'faster':>9}"
    )
    for name, kernel in KERNELS.items():
        inputs = kernel.inputs(sizes.matrix)
        ours, count = kernel_seconds(name, inputs)
        theirs = pytorch_seconds(kernel.function, *(x.to(torch_device) for x in inputs))
        share = kernel.least_bytes(sizes.matrix) / ours / copy
        print(
            f"{name:28}{count:8}{ours * 1e6:9.1f}{share:9.0%}{theirs * 1e6:12.1f}"
            f"{verdict(share >= BANDWIDTH_TARGET):>9}{verdict(ours < theirs):>9}"
        )


def step() -> None:
    model, batch = GPT2(sizes.timed, DROPOUT), token_batch(sizes.timed)
    program = load("step", model.state_dict())
    ours = wall_seconds(lambda: program.run(batch, local=False))
    program.close()
    print(f"bf16 GPT-2 step with dropout and AdamW, {sizes.timed}")
    print(f"{'Shardwright':16}{ours * 1e3:9.1f} ms", flush=True)

    model.to(torch_device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def train(forward) -> float:
        with torch.autocast(torch_device, torch.bfloat16):
            loss = forward(**{name: x.to(torch_device) for name, x in batch.items()})
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    print(f"{'eager PyTorch':16}{wall_seconds(lambda: train(model)) * 1e3:9.1f} ms", flush=True)
    if torch_device == "cuda":
        compiled = torch.compile(model)
        theirs = wall_seconds(lambda: train(compiled))
        print(f"{'torch.compile':16}{theirs * 1e3:9.1f} ms   no slower: {verdict(ours <= theirs)}")


if __name__ == "__main__":
    if torch_device == "cpu":
        print("PyTorch sees no GPU, so these comparisons say nothing of the targets.")
    for table in sys.argv[1:]:
        {"kernels": kernels, "step": step}[table]()
