"""The estimate for this machine, beside the time that steps take on it."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import transformers
from table import Table, against
from workload import MIXTURE, Sizes, Strategy, gpt2, llama, mixtral, token_batch

import shardwright as sw

TARGET = 0.25
SECONDS_PER_CASE = 2

GPT2 = Sizes(layers=4, width=384, heads=6, vocabulary=8000, batch=8, length=128)
TINY_GPT2 = Sizes(layers=2, width=128, heads=4, vocabulary=1000, batch=8, length=64)
LLAMA = Sizes(4, 512, 8, vocabulary=8000, batch=2, length=256, key_heads=4, hidden=1408)
LONG_LLAMA = Sizes(2, 256, 4, vocabulary=1000, batch=1, length=2048, key_heads=2, hidden=704)
ENCODER: dict[str, Any] = {
    "hidden_size": 256,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "intermediate_size": 1024,
}

Workload = tuple[torch.nn.Module, dict[str, torch.Tensor]]


def _text(build: Callable[[Sizes], torch.nn.Module], sizes: Sizes) -> Callable[[], Workload]:
    return lambda: (build(sizes), token_batch(sizes))


def _bert() -> Workload:
    config = transformers.BertConfig(vocab_size=8000, **ENCODER)
    return transformers.BertModel(config).eval(), {"input_ids": torch.randint(8000, (16, 128))}


def _images(config: transformers.PreTrainedConfig) -> Callable[[], Workload]:
    batch = {"pixel_values": torch.randn(8, 3, 96, 96), "labels": torch.randint(2, (8,))}
    return lambda: (transformers.AutoModelForImageClassification.from_config(config).train(), batch)


def list_cases() -> dict[str, tuple[Callable[[], Workload], dict[str, Any]]]:
    """Models in training mode take a step of AdamW."""
    vit = transformers.ViTConfig(image_size=96, patch_size=8, **ENCODER)
    resnet = transformers.ResNetConfig(
        layer_type="basic", hidden_sizes=[64, 128, 256, 512], depths=[1, 1, 1, 1]
    )
    by_rows = {"mesh": {"data": 2}, "shard": {"input_ids": ["data", None]}}
    stages = {"mesh": {"stage": 2}, "stages": "stage", "microbatches": 4}
    return {
        "GPT-2": (_text(gpt2, GPT2), {}),
        "GPT-2, data=2": (_text(gpt2, GPT2), by_rows),
        "GPT-2, data=2, model=2": (_text(gpt2, GPT2), Strategy(data=2, model=2).plan()),
        "GPT-2, stage=2, 4 microbatches": (_text(gpt2, GPT2), stages),
        "Tiny GPT-2, model=2": (_text(gpt2, TINY_GPT2), Strategy(model=2).plan()),
        "Llama, products in bf16": (_text(llama, LLAMA), {"precision": {"compute": "bf16"}}),
        "Llama, FSDP on 2": (_text(llama, LLAMA), by_rows | {"fsdp": "data"}),
        "Llama, 2048 tokens, recomputed": (_text(llama, LONG_LLAMA), {"recompute": True}),
        "Mixtral": (_text(mixtral, replace(MIXTURE, layers=2, batch=2)), {}),
        "BERT, forward": (_bert, {}),
        "ViT": (_images(vit), {}),
        "ResNet": (_images(resnet), {}),
    }


def _time(step: sw.Step, batch: dict[str, torch.Tensor]) -> float:
    """The median, without two calls that warm up."""
    seconds: list[float] = []
    while len(seconds) < 7 or sum(seconds[2:]) < SECONDS_PER_CASE:
        start = time.perf_counter()
        step(**batch)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[2:])


def beside_measured_steps() -> None:
    table = Table("The estimate for this CPU", ["", "Measured ms", "Estimate ms", "Error"])
    for name, (build, plan) in list_cases().items():
        model, batch = build()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4) if model.training else None
        step = sw.compile(model, (), batch, optimizer=optimizer, hardware="cpu", **plan)
        estimate, measured = step.report()["estimate"]["step_seconds"], _time(step, batch)
        step.close()
        error = against(abs(estimate / measured - 1), TARGET)
        table.add(name, f"{1e3 * measured:.1f}", f"{1e3 * estimate:.1f}", error)
