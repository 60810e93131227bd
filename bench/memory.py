"""The resident memory of spmd-run, beside the report's figure."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from table import Table, against
from workload import TIMED_GPT2, Sizes, Strategy, gpt2, token_batch

import shardwright as sw

# The runtime and its libraries, oneDNN's generated code and scratch memory, and thread stacks.
CONSTANT_BYTES = 48e6

TINY = Sizes(layers=2, width=128, heads=4, vocabulary=1000, batch=4, length=32)
RUNS = [
    ("GPT-2 small", TIMED_GPT2, Strategy(), 3),
    ("GPT-2 small", TIMED_GPT2, Strategy(data=2, fsdp="chosen"), 3),
    ("2 layers of 128", TINY, Strategy(data=2), 1000),
]


def _watch(command: list[str], folder: Path) -> list[dict[str, int]]:
    """Samples the process's present and peak resident bytes until it ends."""
    samples = []
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            fields = (line.split() for line in lines if line.startswith(("VmRSS", "VmHWM")))
            if sample := {name[:-1]: int(size) * 1024 for name, size, _ in fields}:
                samples.append(sample)
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit((folder / "log").read_text())
    return samples


def resident() -> None:
    table = Table(
        f"Training with spmd-run. The target is 1.1 of the report's bytes, plus "
        f"{CONSTANT_BYTES / 1e6:.0f} MB.\nGrowth is from a fifth of the run to nine tenths.",
        ["", "Steps", "Report MB", "Peak MB", "Less constant / report", "Growth MB"],
        first_width=46,
    )
    for name, sizes, strategy, steps in RUNS:
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            sw.export(gpt2(sizes), (), folder / "model.mlir", token_batch(sizes))
            plan = strategy.plan() | {"optimizer": {"kind": "adamw"}}
            (folder / "plan.json").write_text(json.dumps(plan))
            tokens = torch.randint(sizes.vocabulary, (1 << 16,), dtype=torch.int32)
            tokens.to(torch.uint16).numpy().tofile(folder / "tokens.bin")
            build = "spmd-compile model.mlir --plan plan.json -o bundle"
            subprocess.run(build.split(), cwd=folder, check=True, stdout=subprocess.DEVNULL)
            report = json.loads((folder / "bundle" / "report.json").read_text())
            run = f"spmd-run bundle --weights model.safetensors --tokens tokens.bin --steps {steps}"
            samples = _watch(run.split(), folder)
        expected = report["total_bytes_per_device"] * strategy.data * strategy.model
        peak = samples[-1]["VmHWM"]
        early, late = (samples[int(len(samples) * share)]["VmRSS"] for share in (0.2, 0.9))
        table.add(
            f"{name}, {strategy}",
            str(steps),
            f"{expected / 1e6:.0f}",
            f"{peak / 1e6:.0f}",
            against(max(0, peak - CONSTANT_BYTES) / expected, 1.1),
            f"{(late - early) / 1e6:.1f}" if steps > 100 else "-",
        )
