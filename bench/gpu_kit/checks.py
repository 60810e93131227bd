"""Compares the back end with PyTorch and with the CPU back end. parts.py names the checks."""

import copy
import sys
from collections.abc import Mapping
from typing import Any

import torch
from machine import WRONG_VALUES, on_gpus
from workloads import (
    DROPOUT,
    EXPERT_PARALLEL,
    GPT2,
    SHARDED,
    STAGED,
    Attention,
    Function,
    Mixture,
    routed_batch,
    sizes,
    token_batch,
)

import shardwright as sw

Tensors = Mapping[str, torch.Tensor]


def refuse(message: str) -> None:
    print(message, flush=True)
    sys.exit(WRONG_VALUES)


def compare(name: str, actual: Tensors, expected: Tensors, tolerance: float) -> None:
    """The error of a tensor is relative to its largest magnitude."""
    errors = {
        key: ((actual[key].cpu() - value).abs().max() / value.abs().max()).nan_to_num(1).item()
        for key, value in expected.items()
    }
    worst = max(errors, key=errors.__getitem__)
    print(f"{name}: the largest error is {errors[worst]:.1e}, in {worst}; allowed {tolerance:.0e}")
    if errors[worst] > tolerance:
        refuse(f"{name}: wrong values")


def compare_gradients(
    name: str, model: torch.nn.Module, batch: Tensors, tolerance: float, **options: Any
) -> None:
    """Holds the loss and the gradients against PyTorch's in f64."""
    exact = copy.deepcopy(model).double()
    loss = exact(**batch)
    loss.backward()
    expected = {"loss": loss.detach()} | {key: x.grad for key, x in exact.named_parameters()}
    step = sw.compile(model, (), batch, grad=True, **options)
    runs = [step(**batch) for _ in range(2)]
    first, second = ({"loss": loss, **gradients} for loss, gradients in runs)
    compare(f"{name} against PyTorch", first, expected, tolerance)
    if not all(torch.equal(first[key], second[key]) for key in first):
        refuse(f"{name}: two runs differ")


def gradients() -> None:
    model, batch = GPT2(sizes.checked, 0.0), token_batch(sizes.checked)
    compare_gradients("f32", model, batch, 1e-4, **on_gpus())
    compare_gradients("f32, sharded", model, batch, 1e-4, **SHARDED, **on_gpus(4))
    compare_gradients("bf16", model, batch, 5e-2, precision="bf16", **on_gpus())


def attention() -> None:
    for shape in sizes.checked_attention:
        model = Attention(shape)
        # The loss is then a sum of squares, in which nothing cancels.
        model.slope = model.attend().detach()
        compare_gradients(f"bf16 attention {list(shape)}", model, {}, 5e-2, **on_gpus())


def experts() -> None:
    model, batch = Mixture(sizes.checked_mixture), routed_batch(sizes.checked_mixture)
    compare_gradients("experts in f32", model, batch, 1e-4, **EXPERT_PARALLEL, **on_gpus(4))
    compare_gradients(
        "experts in bf16", model.bfloat16(), batch, 5e-2, **EXPERT_PARALLEL, **on_gpus(4)
    )


def compare_training(name: str, plan: Mapping[str, Any]) -> None:
    """PyTorch draws other masks, so dropout is compared with the CPU back end."""
    initial, batch = GPT2(sizes.checked, DROPOUT), token_batch(sizes.checked)

    def train(**options: Any) -> Tensors:
        model = copy.deepcopy(initial)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4)
        step = sw.compile(model, (), batch, optimizer=optimizer, clip_norm=1.0, seed=1, **options)
        return {"losses": torch.stack([step(**batch) for _ in range(4)])}

    actual, expected = train(**plan, **on_gpus(4)), train(runtime={"processes": False})
    compare(f"AdamW with dropout on {name} against the CPU back end", actual, expected, 1e-4)


def large() -> None:
    x = torch.empty(sizes.large_elements, dtype=torch.int8).random_(-100, 100)
    step = sw.compile(Function(lambda x: x + 1), (x,), **on_gpus())
    if not torch.equal(step(x).cpu(), x + 1):
        refuse(f"a tensor of {x.numel()} elements has wrong values")
    print(f"a tensor of {x.numel()} elements is right")


CHECKS = {
    "gradients": gradients,
    "attention": attention,
    "training": lambda: compare_training("data=2 x model=2", SHARDED),
    "stages": lambda: compare_training("stage=2 x data=2", STAGED),
    "experts": experts,
    "large": large,
}

if __name__ == "__main__":
    for check in sys.argv[1:]:
        torch.manual_seed(0)
        CHECKS[check]()
