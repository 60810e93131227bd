"""Whole models beside PyTorch and JAX, on the same cores and in alternation."""

import copy
import gc
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chart
import jax_peer
import torch
import transformers
from race import Contenders, Worker, race
from timeline import print_profile
from workload import (
    LLAMA,
    MIXTURE,
    TIMED_GPT2,
    Sizes,
    Strategy,
    gpt2,
    llama,
    mixtral,
    step_flops,
    token_batch,
)

import shardwright as sw

OURS = "Shardwright"
ROUNDS = 5

Batch = dict[str, torch.Tensor]


def forward() -> None:
    model, ids = gpt2(TIMED_GPT2).eval(), token_batch(TIMED_GPT2)["input_ids"]
    step = sw.compile(model, (ids,))
    with torch.inference_mode():
        torch.testing.assert_close(step(ids).logits, model(ids).logits, rtol=0, atol=1e-4)
        contenders = {"Eager PyTorch": lambda: model(ids), OURS: lambda: step(ids)}
        seconds = race(f"GPT-2 small, forward, {_shape(TIMED_GPT2)}", contenders, rounds=9)
    chart.record("GPT-2 forward", seconds[OURS] / seconds["Eager PyTorch"], 1)


def _shape(sizes: Sizes, dtype: torch.dtype = torch.float32) -> str:
    precision = "f32" if dtype == torch.float32 else "products in bf16"
    return f"{precision}, batch {sizes.batch}, sequence {sizes.length}"


def _our_step(model: torch.nn.Module, batch: Batch, **plan: Any) -> Callable[[], object]:
    model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    step = sw.compile(model, (), batch, optimizer=optimizer, **plan)
    return lambda: step(**batch)


def _pytorch_peers(model: torch.nn.Module, batch: Batch, dtype: torch.dtype) -> Contenders:
    model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    compiled, is_f32 = torch.compile(model), dtype == torch.float32

    def train(module: Callable) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=not is_f32):
            loss = module(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return {
        "Eager PyTorch, fused AdamW": lambda: train(model),
        "torch.compile, fused AdamW": lambda: train(compiled),
    }


class _Product(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a @ b


def _products_alone(dtype: torch.dtype) -> tuple[Contenders, int]:
    """Large products by each library, and their FLOPs."""
    side, repeats = 2048, 8
    a, b = torch.randn(2, side, side, dtype=dtype)
    ours = sw.compile(_Product(), (a, b))
    contenders = {
        f"{repeats} products of {side}^3, {name}": lambda f=f: [f(a, b) for _ in range(repeats)]
        for name, f in (("PyTorch", torch.mm), (OURS, ours))
    }
    return contenders, repeats * 2 * side**3


def _step_on_one_rank(
    name: str, model: transformers.PreTrainedModel, sizes: Sizes, dtype: torch.dtype = torch.float32
) -> None:
    plan = {} if dtype == torch.float32 else {"precision": {"compute": dtype}}
    batch = token_batch(sizes)
    peers = dict(_pytorch_peers(model, batch, dtype))
    if dtype == torch.float32:
        peers |= jax_peer.contender("JAX", model.config.model_type, sizes, Strategy())
    products, flops = _products_alone(dtype)
    seconds = race(
        f"{name}, with AdamW, {_shape(sizes, dtype)}",
        {**peers, OURS: _our_step(model, batch, **plan), **products},
        ROUNDS,
    )
    chart.record(f"{name}, one rank", seconds[OURS] / min(map(seconds.get, peers)), 0.85)
    rate = flops / min(map(seconds.get, products))
    floor = step_flops(sizes) / rate
    print(
        f"Its products at the faster of those rates, {rate / 1e9:.0f} GFLOP/s, take {floor:.3f} s, "
        f"{floor / seconds[OURS]:.0%} of the step; the target is 90% or more"
    )
    _trace_steps(name, model, batch, **plan)


def _trace_steps(name: str, model: torch.nn.Module, batch: Batch, **plan: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        trace, calls = Path(folder, "trace.json"), 3
        step = _our_step(model, batch, runtime={"trace": str(trace)}, **plan)
        for _ in range(calls):
            step()
        del step  # Freeing it writes the trace.
        gc.collect()
        print_profile(f"{name}, traced", trace, calls, skipped=1)


def one_rank() -> None:
    _step_on_one_rank("GPT-2 step", gpt2(TIMED_GPT2), TIMED_GPT2)


def one_rank_in_bf16() -> None:
    _step_on_one_rank("GPT-2 step in bf16", gpt2(TIMED_GPT2), TIMED_GPT2, torch.bfloat16)


def small_llama() -> None:
    _step_on_one_rank("Llama step", llama(LLAMA), LLAMA)


def _step_beside_pytorch(
    name: str, shape: str, model: torch.nn.Module, batch: Batch, **forms: torch.nn.Module
) -> None:
    """`forms` are other ways in which PyTorch can compute the model."""
    peers = dict(_pytorch_peers(model, batch, torch.float32))
    for form, other in forms.items():
        more = _pytorch_peers(other, batch, torch.float32)
        peers |= {f"{peer}, {form}": train for peer, train in more.items()}
    contenders = {**peers, OURS: _our_step(model, batch)}
    seconds = race(f"{name}, with AdamW, f32, {shape}", contenders, ROUNDS)
    chart.record(f"{name}, one rank", seconds[OURS] / min(map(seconds.get, peers)), 0.8)
    _trace_steps(name, model, batch)


def _classify_images(name: str, config: transformers.PreTrainedConfig, count: int) -> None:
    torch.manual_seed(0)
    model = transformers.AutoModelForImageClassification.from_config(config).train()
    labels = torch.randint(config.num_labels, (count,))
    batch = {"pixel_values": torch.randn(count, 3, 224, 224), "labels": labels}
    _step_beside_pytorch(name, f"batch {count}, 224 x 224", model, batch)


def vit_base() -> None:
    _classify_images("ViT-Base step", transformers.ViTConfig(num_labels=1000), 4)


def resnet_50() -> None:
    _classify_images("ResNet-50 step", transformers.ResNetConfig(num_labels=1000), 8)


def small_mixture() -> None:
    looping, grouping = (
        mixtral(MIXTURE, experts_implementation=x) for x in ("eager", "grouped_mm")
    )
    shape = f"batch {MIXTURE.batch}, sequence {MIXTURE.length}"
    _step_beside_pytorch("Mixture step", shape, looping, token_batch(MIXTURE), grouped_mm=grouping)


def two_ranks() -> None:
    model = gpt2(TIMED_GPT2)
    strategies = {"data": Strategy(data=2), "tensor": Strategy(model=2)}
    ours = {
        f"{OURS}, {x} parallel": _our_step(model, token_batch(TIMED_GPT2), **strategies[x].plan())
        for x in strategies
    }
    with tempfile.TemporaryDirectory() as folder:
        ddp = [sys.executable, Path(__file__).with_name("torch_ddp.py"), Path(folder, "store"), "2"]
        peers = {
            "PyTorch DDP, fused AdamW": Worker([*ddp, "0"], [*ddp, "1"]),
            **jax_peer.contender("JAX, data parallel", "gpt2", TIMED_GPT2, strategies["data"]),
        }
        seconds = race(f"GPT-2's step on two ranks, {_shape(TIMED_GPT2)}", peers | ours, ROUNDS)
    for kind, name in zip(strategies, ours, strict=True):
        ratio = seconds[name] / min(map(seconds.get, peers))
        chart.record(f"GPT-2 step, two ranks, {kind} parallel", ratio, 0.85)
