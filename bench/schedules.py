"""The idle time and the memory of `zero_bubble` beside those of 1F1B, from their reports."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from expert_plans import F32, LLAMA_8B, MIXED, Model, Plan, compile_report
from table import Table, against
from torch import nn
from workload import llama

import shardwright as sw

STAGES, MICROBATCHES = 4, 8


class _Stack(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(layers))
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x).square().mean()


def _export_cases(path: Path) -> Iterator[tuple[str, Plan]]:
    """Writes each case's model to `path` before it yields the case."""
    for rows in (256, 4096):
        with torch.device("meta"):
            model, x = _Stack(32, 4096), torch.empty(rows * MICROBATCHES, 4096)
        sw.export(model, (x,), path)
        yield f"MLP, {rows} rows", F32 | {"mesh": {"stage": STAGES}}

    sizes = replace(LLAMA_8B, vocabulary=32000, batch=8 * MICROBATCHES, length=4096)
    Model(llama, sizes).export(path)
    plan = MIXED | {
        "mesh": {"stage": STAGES, "data": 8},
        "shard": {"input_ids": ["data", None]},
        "fsdp": "data",
    }
    yield "Llama", plan
    yield "Llama, recomputed", plan | {"recompute": True}


def beside_1f1b() -> None:
    table = Table(
        f"zero_bubble over 1F1B, on {STAGES} stages with {MICROBATCHES} microbatches",
        [
            "",
            "Idle in 1F1B",
            "Idle",
            "Idle / 1F1B",
            "Memory / 1F1B",
            "Temporary / 1F1B",
            "Deferred",
        ],
        first_width=20,
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mlir")
        for name, plan in _export_cases(path):
            old, new = (
                compile_report(
                    path,
                    plan
                    | {"microbatches": MICROBATCHES, "stages": {"axis": "stage", "schedule": each}},
                )
                for each in ("1f1b", "zero_bubble")
            )
            table.add(
                name,
                f"{old['idle_share']:.1%}",
                f"{new['idle_share']:.1%}",
                against(new["idle_share"] / old["idle_share"], 0.5),
                against(new["total_bytes_per_device"] / old["total_bytes_per_device"], 1.1),
                f"{new['temporary_bytes_per_device'] / old['temporary_bytes_per_device']:.3f}",
                " ".join(str(stage.get("deferred_microbatches", 0)) for stage in new["stages"]),
            )
