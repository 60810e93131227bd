"""What the kit runs, in plain PyTorch."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from machine import SIZES_VARIABLE
from torch import nn


@dataclass(frozen=True)
class GPT2Size:
    layers: int
    width: int
    heads: int
    vocabulary: int
    batch: int
    length: int


@dataclass(frozen=True)
class MixtureSize:
    tokens: int
    width: int
    inner: int
    experts: int
    slots: int


@dataclass(frozen=True)
class Sizes:
    checked: GPT2Size
    timed: GPT2Size
    # Of the memory-bound kernels' input.
    matrix: tuple[int, int]
    # Of the tensor that needs 64-bit indices.
    large_elements: int
    # Batch, heads, length and the size of a head.
    checked_attention: tuple[tuple[int, ...], ...]
    timed_attention: tuple[tuple[int, ...], ...]
    checked_mixture: MixtureSize
    timed_mixtures: tuple[MixtureSize, ...]


SIZES = {
    "gpu": Sizes(
        checked=GPT2Size(layers=2, width=128, heads=4, vocabulary=1003, batch=5, length=33),
        timed=GPT2Size(layers=12, width=768, heads=12, vocabulary=50257, batch=8, length=1024),
        matrix=(65536, 1024),
        large_elements=2**31 + 21,
        checked_attention=((2, 3, 333, 64), (1, 2, 512, 128), (1, 2, 130, 256)),
        timed_attention=((4, 32, 4096, 64), (4, 16, 4096, 128)),
        checked_mixture=MixtureSize(tokens=700, width=136, inner=200, experts=8, slots=2),
        # Mixtral's and Qwen3-30B-A3B's layers, in training and in decoding.
        timed_mixtures=tuple(
            MixtureSize(tokens, *layer)
            for layer in ((4096, 14336, 8, 2), (2048, 768, 128, 8))
            for tokens in (4096, 4)
        ),
    ),
    # Only to test the kit itself, on the simulator.
    "tiny": Sizes(
        checked=GPT2Size(layers=2, width=16, heads=2, vocabulary=19, batch=3, length=5),
        timed=GPT2Size(layers=1, width=16, heads=2, vocabulary=19, batch=3, length=5),
        matrix=(8, 64),
        large_elements=1021,
        checked_attention=((1, 2, 19, 64),),
        timed_attention=((1, 1, 16, 64),),
        checked_mixture=MixtureSize(tokens=9, width=8, inner=8, experts=4, slots=2),
        timed_mixtures=(MixtureSize(tokens=9, width=8, inner=8, experts=4, slots=2),),
    ),
}
sizes = SIZES[os.getenv(SIZES_VARIABLE, "gpu")]

DROPOUT = 0.1

SHARDED = {
    "mesh": {"data": 2, "model": 2},
    "shard": {
        "tokens": ["data", None],
        "*.qkv.weight": ["model", None],
        "*.up.weight": ["model", None],
        "embedding.weight": ["model", None],
    },
    "fsdp": "data",
}

EXPERT_PARALLEL = {
    "mesh": {"data": 4},
    "shard": {"x": ["data", None], "up": ["data", None, None], "down": ["data", None, None]},
}

STAGED = {
    "mesh": {"stage": 2, "data": 2},
    "shard": {"tokens": ["data", None]},
    "stages": "stage",
    "microbatches": 2,
}


class Function(nn.Module):
    def __init__(self, function: Callable):
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> object:
        return self.function(*inputs)


class Attention(nn.Module):
    """Causal attention in bf16. The operands are parameters, so that they get gradients."""

    def __init__(self, shape: tuple[int, ...]):
        super().__init__()
        self.q, self.k, self.v = (nn.Parameter(torch.randn(shape).bfloat16()) for _ in range(3))
        self.slope = nn.Buffer(torch.randn(shape).bfloat16())

    def attend(self) -> torch.Tensor:
        return causal_attention(self.q, self.k, self.v)

    def forward(self) -> torch.Tensor:
        return (self.attend() * self.slope).sum()


def causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def look_experts_up(
    x: torch.Tensor, ids: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    """The form to compile. PyTorch would copy the weights for each token."""
    inner = F.silu(torch.einsum("th,tkih->tki", x, up[ids]))
    return torch.einsum("tki,tkhi->th", inner, down[ids])


def sort_by_expert(
    x: torch.Tensor, ids: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    """The same by PyTorch's grouped products."""
    experts, order = ids.flatten().sort()
    ends = torch.searchsorted(experts, torch.arange(len(up), device=x.device), right=True).int()
    inner = F.silu(F.grouped_mm(x[order // ids.shape[1]], up.mT, offs=ends))
    rows = F.grouped_mm(inner, down.mT, offs=ends)
    return rows[order.argsort()].unflatten(0, ids.shape).sum(1)


class Mixture(nn.Module):
    """A layer of experts whose routing is given, and a loss."""

    def __init__(self, size: MixtureSize, apply_experts: Callable = look_experts_up):
        super().__init__()
        self.apply_experts = apply_experts
        self.up, self.down = (
            nn.Parameter(torch.randn(size.experts, rows, columns) * columns**-0.5)
            for rows, columns in ((size.inner, size.width), (size.width, size.inner))
        )

    def forward(self, x: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return self.apply_experts(x.to(self.up.dtype), ids, self.up, self.down).square().mean()


def routed_batch(size: MixtureSize) -> dict[str, torch.Tensor]:
    ids = torch.rand(size.tokens, size.experts).topk(size.slots).indices
    return {"x": torch.randn(size.tokens, size.width), "ids": ids}


class Block(nn.Module):
    def __init__(self, size: GPT2Size, dropout: float):
        super().__init__()
        self.heads, self.dropout = size.heads, dropout
        self.attention_norm, self.mlp_norm = nn.LayerNorm(size.width), nn.LayerNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.out = nn.Linear(size.width, size.width)
        self.up = nn.Linear(size.width, 4 * size.width)
        self.down = nn.Linear(4 * size.width, size.width)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = (
            part.view(batch, length, self.heads, -1).transpose(1, 2)
            for part in self.qkv(self.attention_norm(x)).split(width, dim=2)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout, is_causal=True)
        x = x + F.dropout(self.out(mixed.transpose(1, 2).reshape(x.shape)), self.dropout)
        hidden = F.gelu(self.up(self.mlp_norm(x)), approximate="tanh")
        return x + F.dropout(self.down(hidden), self.dropout)


class GPT2(nn.Module):
    """GPT-2's architecture, giving the loss."""

    def __init__(self, size: GPT2Size, dropout: float):
        super().__init__()
        self.dropout = dropout
        self.embedding = nn.Embedding(size.vocabulary, size.width)
        self.positions = nn.Parameter(0.02 * torch.randn(size.length, size.width))
        self.blocks = nn.Sequential(*(Block(size, dropout) for _ in range(size.layers)))
        self.norm = nn.LayerNorm(size.width)
        nn.init.normal_(self.embedding.weight, std=0.02)

    def forward(self, tokens, labels):
        x = self.blocks(F.dropout(self.embedding(tokens) + self.positions, self.dropout))
        logits = F.linear(self.norm(x), self.embedding.weight)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


def token_batch(size: GPT2Size) -> dict[str, torch.Tensor]:
    shape = (size.batch, size.length)
    return {name: torch.randint(size.vocabulary, shape) for name in ("tokens", "labels")}


def _layer_norm(x, scale, bias):
    return F.layer_norm(x, scale.shape, scale, bias)


def _residual_norm(x, residual, bias, scale, shift):
    total = residual + F.dropout(x + bias, DROPOUT)
    return total, _layer_norm(total, scale, shift)


@dataclass(frozen=True)
class Kernel:
    """A memory-bound function of `matrices` bf16 matrices and then `vectors` rows."""

    function: Callable
    matrices: int
    vectors: int
    results: int

    def inputs(self, shape: tuple[int, int]) -> list[torch.Tensor]:
        shapes = [shape] * self.matrices + [shape[1:]] * self.vectors
        return [torch.randn(each, dtype=torch.bfloat16) for each in shapes]

    def least_bytes(self, shape: tuple[int, int]) -> int:
        return 2 * shape[0] * shape[1] * (self.matrices + self.results)


KERNELS = {
    "layer_norm": Kernel(_layer_norm, matrices=1, vectors=2, results=1),
    "dropout": Kernel(lambda x: F.dropout(x, DROPOUT), matrices=1, vectors=0, results=1),
    "softmax": Kernel(lambda x: x.softmax(-1), matrices=1, vectors=0, results=1),
    "bias_dropout_residual_norm": Kernel(_residual_norm, matrices=2, vectors=3, results=2),
}
