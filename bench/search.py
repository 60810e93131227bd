"""The plans that the search finds, beside those that experts wrote, by the estimate of a step."""

import math
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expert_plans import CASES, Case, Model, compile_report
from table import Table, against


@dataclass(frozen=True)
class Result:
    case: Case
    # The reports of the case's experts, in their order.
    experts: list[dict[str, Any]]
    # That of the found plan, or the error if there is none.
    found: dict[str, Any] | str


def compare(cases: Iterable[Case]) -> Iterator[Result]:
    files: dict[Model, Path] = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            if case.model not in files:
                files[case.model] = Path(folder, f"{case.name}.mlir")
                case.model.export(files[case.model])
            file = files[case.model]
            experts = [compile_report(file, case.expert_plan(x)) for x in case.experts]
            try:
                yield Result(case, experts, compile_report(file, case.open_plan()))
            except subprocess.CalledProcessError as error:
                yield Result(case, experts, error.stderr)


def step_seconds(report: dict[str, Any]) -> float:
    return report["estimate"]["step_seconds"]


def _describe(report: dict[str, Any], memory: int) -> list[str]:
    taken = report["total_bytes_per_device"]
    return [f"{step_seconds(report):.4g}", f"{taken / 1e9:.1f}{' OVER' * (taken > memory)}"]


def beside_the_experts() -> None:
    table = Table(
        "Each case's found plan, and below it the experts'. All figures are of programs that are\n"
        "compiled for CUDA. No ratio should exceed 1, and no found plan be OVER the memory.\n"
        "The search's targets are 1 s for Llama 3 8B, and 5 s for 405B and DeepSeek-V3.",
        ["", "Estimate, s", "Memory, GB", "Found / this", "Search, s   ", "Plan"],
        first_width=44,
    )
    for result in compare(CASES.values()):
        case, found = result.case, result.found
        title = f"{case.name}, {case.devices} devices"
        if isinstance(found, str):
            table.add(title, "-", "-", "MISSED", "-", found.partition("\n")[0])
            continue
        memory = found["search"]["memory_limit"]
        seconds = against(found["seconds"]["search"], case.search_seconds_target or math.inf)
        summary = found["search"]["best"][0]["summary"]
        table.add(title, *_describe(found, memory), "", seconds, summary)
        for expert, report in zip(case.experts, result.experts, strict=True):
            ratio = against(step_seconds(found) / step_seconds(report), 1)
            table.add(f"  {expert.label}", *_describe(report, memory), ratio, "", "")
    print()
