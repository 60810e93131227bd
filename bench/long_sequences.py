"""Llama 8B's layers on a sequence that is split over 8 devices, and the tiles that masks skip."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from race import race
from table import Table, against

import shardwright as sw

LAYERS, WIDTH, HIDDEN, HEADS, HEAD_SIZE, VOCABULARY = 2, 4096, 14336, 32, 128, 256
DEVICES = 8


def _report(
    length: int, devices: int, key_heads: int = 8, window: int | None = None, **plan: Any
) -> dict[str, Any]:
    """Mistral is Llama with an optional window. The documents are packed."""
    config = transformers.MistralConfig(
        num_hidden_layers=LAYERS,
        hidden_size=WIDTH,
        intermediate_size=HIDDEN,
        num_attention_heads=HEADS,
        num_key_value_heads=key_heads,
        vocab_size=VOCABULARY,
        sliding_window=window,
    )
    with torch.device("meta"):
        model = transformers.MistralForCausalLM(config).train()
        ids = torch.zeros(1, length, dtype=torch.int64)
    batch = {"input_ids": ids, "position_ids": ids, "labels": ids, "use_cache": False}
    split = {"mesh": {"sequence": devices}, "shard": {"input_ids": [None, "sequence"]}}
    return sw.compile(model, (), batch, precision="bf16", **split, **plan).report()


def _formula(length: int, key_heads: int) -> float:
    """The forward bytes of a ring or, if it sends less and has the heads, of an all-to-all."""
    keys, share = key_heads * HEAD_SIZE, (DEVICES - 1) / DEVICES
    ring, all_to_all = keys * share, (WIDTH + keys) * share / DEVICES
    return LAYERS * 2 * length * 2 * (min(ring, all_to_all) if key_heads >= DEVICES else ring)


def _shares() -> None:
    length = 2**17
    columns = ["", "Arithmetic", "Forward bytes", "CPU temporaries", "CUDA temporaries"]
    table = Table("128k tokens on 8 devices, over an even share or the formula.", columns)
    for key_heads in (8, 2, 1):
        ratios = {}
        for target in ("cpu", "cuda"):
            whole, split = (
                _report(length, devices, key_heads, grad=True, target=target)
                for devices in (1, DEVICES)
            )
            for key in ("flops_per_device", "temporary_bytes_per_device"):
                ratios[target, key] = DEVICES * split[key] / whole[key]
        sent = _report(length, DEVICES, key_heads)["bytes_sent_per_device"]
        table.add(
            f"{key_heads} key heads",
            against(ratios["cpu", "flops_per_device"], 1.1),
            against(sent / _formula(length, key_heads), 1.05 if key_heads == 8 else math.inf),
            against(ratios["cpu", "temporary_bytes_per_device"], 1.3),
            against(ratios["cuda", "temporary_bytes_per_device"], 1.3),
        )

    length = 2**15
    weights = LAYERS * WIDTH * (2 * (WIDTH + 8 * HEAD_SIZE) + 3 * HIDDEN) + WIDTH * VOCABULARY
    table = Table("Attention with a window of 1024 at 32k, over the causal.", ["", "Arithmetic"])
    for devices in (1, DEVICES):
        reports = [_report(length, devices, window=x, grad=True) for x in (1024, None)]
        window, causal = (x["flops_per_device"] - 6 * weights * length / devices for x in reports)
        table.add(f"{devices} devices", against(window / causal, 0.1))


class _Attention(torch.nn.Module):
    def __init__(self, length: int, mask: str):
        super().__init__()
        self.q, self.k, self.v = (torch.nn.Parameter(torch.randn(1, 4, length, 64)) for _ in "qkv")
        self.mask = mask

    def forward(self, documents: torch.Tensor) -> torch.Tensor:
        places = torch.arange(len(documents))
        allowed = places[:, None] >= places
        if self.mask == "window":
            allowed = allowed & (places[:, None] - places < 1024)
        elif self.mask == "documents":
            allowed = allowed & (documents[:, None] == documents)
        return F.scaled_dot_product_attention(self.q, self.k, self.v, allowed).sum()


def _skipping() -> None:
    length = 2**14
    places = torch.arange(length)
    cases = {
        "causal": ("causal", places),
        "window of 1024": ("window", places),
        "documents of 1000": ("documents", places // 1000),
        "one document": ("documents", places * 0),
    }
    contenders = {}
    for name, (mask, documents) in cases.items():
        step = sw.compile(_Attention(length, mask), (documents,), grad=True, runtime={"threads": 1})
        contenders[name] = partial(step, documents)
    race("Attention and its gradient on one thread, 4 heads of 64 at 16k tokens", contenders, 3)


def shares_and_skipping() -> None:
    _shares()
    _skipping()
