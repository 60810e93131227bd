"""The estimate for GPUs, beside the times that others have published. It runs nothing."""

import functools
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import yaml
from expert_plans import CASES, LLAMA_65B, Case, Expert, Model, compile_report, sweep_case
from table import Table, against

MEDIAN_TARGET, PICK_TARGET, MEGATRON_TARGET = 0.15, 0.05, 0.2
COLUMNS = ["", "Published s", "Estimate s", "Error"]

LLAMAS = {
    "13B": replace(LLAMA_65B, layers=40, width=5120, heads=40, key_heads=40, hidden=13824),
    "30B": replace(LLAMA_65B, layers=60, width=6656, heads=52, key_heads=52, hidden=17920),
    "65B": LLAMA_65B,
}

# From a case and one of its experts to the published seconds and the estimate.
Compare = Callable[[Case, Expert], tuple[float, float]]


@contextmanager
def _comparing() -> Iterator[Compare]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.mlir")
        export = functools.lru_cache(maxsize=1)(functools.partial(Model.export, path=file))

        def compare(case: Case, expert: Expert) -> tuple[float, float]:
            assert expert.published_seconds
            export(case.model)
            report = compile_report(file, case.expert_plan(expert))
            return expert.published_seconds, report["estimate"]["step_seconds"]

        yield compare


def _judge(times: list[tuple[float, float]]) -> tuple[str, str]:
    """The median error, and how much slower than the best run the estimate's choice was."""
    median = statistics.median(abs(estimate / published - 1) for published, estimate in times)
    chosen, _ = min(times, key=lambda pair: pair[1])
    best, _ = min(times)
    return against(median, MEDIAN_TARGET), against(chosen / best - 1, PICK_TARGET)


def beside_published_runs() -> None:
    with _comparing() as compare:
        table = Table("Llama 65B on 64 A100s, with examples/hardware/a100_sweep.yaml", COLUMNS)
        sweep, times = CASES["llama_65b_sweep"], []
        for expert in sweep.experts:
            times.append(compare(sweep, expert))
            published, estimate = times[-1]
            error = f"{estimate / published - 1:+.3f}"
            table.add(expert.label, f"{published:.2f}", f"{estimate:.2f}", error)
        print("\nThe median error is {}, and the pick is {} over the best".format(*_judge(times)))

        table = Table("Runs on H100s, with the preset; only Megatron's have a target", COLUMNS)
        for case in CASES.values():
            if case is sweep or not any(expert.published_seconds for expert in case.experts):
                continue
            published, estimate = compare(case, case.experts[0])
            error = estimate / published - 1
            missed = case.name.startswith("megatron") and abs(error) > MEGATRON_TARGET
            cells = f"{published:.3f}", f"{estimate:.3f}", f"{error:+.3f}{' MISSED' * missed}"
            table.add(case.name, *cells)


def beside_other_sweeps() -> None:
    sweeps = yaml.safe_load((Path(__file__).parent / "peers/a100_sweeps.yaml").read_text())
    columns = ["", "Runs", "Median error", "Pick over the best"]
    table = Table("The same cluster's other sweeps, with the same map", columns)
    with _comparing() as compare:
        for sweep in sweeps:
            length, devices = sweep["length"], sweep["devices"]
            sizes = replace(LLAMAS[sweep["model"]], length=length, batch=2**22 // length)
            seconds = {(rows, model, stage): taken for rows, model, stage, taken in sweep["runs"]}
            name = f"{sweep['model']}, {length} tokens, {devices} GPUs"
            case = sweep_case(name, sizes, devices, seconds)
            times = [compare(case, expert) for expert in case.experts]
            table.add(name, str(len(times)), *_judge(times))
