"""Compile time beside JAX, and its growth with the model and with the mesh."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax_peer
from table import Table, against
from workload import Sizes, Strategy, compile_step, gpt2_on_meta

import shardwright as sw

STRATEGY = Strategy(data=2, model=4, fsdp="width")
GPT3 = Sizes(layers=96, width=12288, heads=96, batch=1024, length=2048)
REPEATS = 7

# A child's peak memory starts from its parent's, so a small process must stand between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def beside_jax() -> None:
    table = Table(
        f"Compiling GPT-2's AdamW step for the CPU: {STRATEGY}.\n"
        "Sharding is, for XLA, the Shardy pass and the partitioner; its target is 0.05 of that.\n"
        "The whole compile includes tracing; its target is 0.2.",
        ["", "Our ops", "Ours s", "JAX's ops", "JAX s", "Ours / JAX's"],
    )

    def add(label: str, ops: int, seconds: float, mode: str, sizes: Sizes, target: float) -> None:
        cells = ["-"] * 3
        if jax_peer.is_installed():
            peer = jax_peer.measure(mode, sizes, STRATEGY)
            ratio = against(seconds / peer["seconds"], target)
            cells = [str(peer["ops"]), f"{peer['seconds']:.3f}", ratio]
        table.add(f"{label}, {sizes.layers} layers", str(ops), f"{seconds:.3f}", *cells)

    compile_step(Sizes(layers=1), STRATEGY)  # Loads the libraries, as JAX's side does beforehand.
    for sizes in (Sizes(layers=12), Sizes(layers=96)):
        report = compile_step(sizes, STRATEGY).report()
        add("Sharding", report["ops"], report["seconds"]["shard"], "partition", sizes, 0.05)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        step = compile_step(Sizes(), STRATEGY)
        step.save(Path(folder, "bundle"))
        seconds = time.perf_counter() - start
    add("Whole compile", step.report()["ops"], seconds, "compile", Sizes(), 0.2)


def _run_compiler(jobs: list[tuple[Sizes, Strategy]]) -> list[list[dict[str, Any]]]:
    """For each job, the reports of spmd-compile in alternation, with their `peak` memory."""
    runs: list[list[dict[str, Any]]] = [[] for _ in jobs]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = {sizes: f"model{index}.mlir" for index, (sizes, _) in enumerate(jobs)}
        for sizes, file in models.items():
            model, batch = gpt2_on_meta(sizes)
            sw.export(model, (), folder / file, batch)
        launcher = [sys.executable, "-S", "-c", _LAUNCHER]
        command = ["spmd-compile", "--plan", "plan.json", "--report", "report.json"]
        for _ in range(REPEATS):
            for (sizes, strategy), reports in zip(jobs, runs, strict=True):
                plan = strategy.plan() | {"optimizer": {"kind": "adamw"}}
                (folder / "plan.json").write_text(json.dumps(plan))
                peak = subprocess.check_output([*launcher, *command, models[sizes]], cwd=folder)
                report = json.loads((folder / "report.json").read_text())
                reports.append(report | {"peak": int(peak)})
    return runs


def _sharding_seconds(reports: list[dict[str, Any]]) -> float:
    return min(report["seconds"]["shard"] for report in reports)


def scaling() -> None:
    runs = _run_compiler([(Sizes(layers=n), STRATEGY) for n in (12, 120)])
    table = Table(
        f"spmd-compile up to the report, median of {REPEATS}. The target is 12 times.",
        ["", "12 layers", "120 layers", "Ratio       "],
    )
    for label, read in (
        ("Sharding, s", lambda report: report["seconds"]["shard"]),
        ("All passes, s", lambda report: sum(report["seconds"].values())),
        ("Peak memory, MB", lambda report: report["peak"] / 1e6),
    ):
        small, large = (statistics.median(map(read, reports)) for reports in runs)
        table.add(label, f"{small:.3f}", f"{large:.3f}", against(large / small, 12))

    strategies = [Strategy(2, 4, "chosen"), Strategy(512, 8, "chosen")]
    runs = _run_compiler([(GPT3, strategy) for strategy in strategies])
    table = Table(
        f"A GPT-3-sized step, batch {GPT3.batch}, sequence {GPT3.length}, per device. "
        f"Best of {REPEATS}; the target is 1.2 times.",
        ["", "Sharding s", "Over 8 devices'", "Sent GB", "Memory GB"],
        first_width=42,
    )
    for strategy, reports in zip(strategies, runs, strict=True):
        seconds, report = _sharding_seconds(reports), reports[0]
        table.add(
            str(strategy),
            f"{seconds:.3f}",
            against(seconds / _sharding_seconds(runs[0]), 1.2),
            f"{report['bytes_sent_per_device'] / 1e9:.1f}",
            f"{report['total_bytes_per_device'] / 1e9:.1f}",
        )
